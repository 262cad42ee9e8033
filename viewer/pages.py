"""The files of the page. They hold no data, so they need no token."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

import msgspec

from kayser import palette
from kayser.viewer import squares

# Not by `mimetypes`: on Windows the registry may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".txt": "text/plain"}


def page_files() -> dict[str, tuple[bytes, str]]:
    """The content and type at each path."""
    found = dict(_files(files("kayser.viewer.static"), "/"))
    return found | {"/": found["/index.html"], "/palette.js": (_palette_module(), _TYPES[".js"])}


def _files(folder: Traversable, prefix: str) -> Iterator[tuple[str, tuple[bytes, str]]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files(entry, f"{prefix}{entry.name}/")
        elif content_type := _TYPES.get(PurePosixPath(entry.name).suffix):
            yield prefix + entry.name, (entry.read_bytes(), content_type)


def _palette_module() -> bytes:
    """What the page and the gateway must agree on, so that it is written once."""
    shared = {
        "clusters": {name: palette.cluster_colours(name) for name in palette.CLUSTER_PALETTES},
        "ramps": palette.RAMPS,
        "rejected": palette.REJECTED_COLOUR,
        "notScanned": palette.NOT_SCANNED_COLOUR,
        "unknown": palette.UNKNOWN_COLOUR,
        "side": squares.SIDE,
        "bytes": {
            "top": squares.TOP,
            "pending": squares.PENDING,
            "unknown": squares.UNKNOWN_BYTE,
            "notScanned": squares.NOT_SCANNED_BYTE,
            "none": squares.NONE_BYTE,
        },
    }
    return b"export const PALETTES = " + msgspec.json.encode(shared) + b";\n"
