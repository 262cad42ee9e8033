"""A figure and its table as two files, which replace only their own kind.

A picture carries the checksum of its table, so that a table that someone has worked on since is
not taken for ours. So does an SVG of itself, because drawing programs keep its metadata.
"""

import io
import warnings
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from kayser.analysis.csv_text import csv_bytes
from kayser.analysis.figures.parts import Drawing
from kayser.errors import KayserError
from kayser.files.durable import make_folder, write_atomically

PICTURE_SUFFIXES = (".png", ".svg")
_MARK = "Kayser figure; its table has the checksum "
_DPI, _LONGEST_SIDE_DOTS = 300, 6000


def write_drawing(drawing: Drawing, picture_path: Path, overwrite: bool) -> tuple[Path, Path]:
    table_path = picture_path.with_suffix(".csv")
    table = csv_bytes(drawing.tables)
    if not overwrite:
        if picture_path.exists() and not _earlier_picture(picture_path):
            raise _in_the_way(picture_path)
        if table_path.exists() and not _earlier_table(table_path, table):
            raise _in_the_way(table_path)
    picture = _picture_bytes(drawing, picture_path.suffix.lower(), _table_mark(table))
    make_folder(picture_path.parent)
    write_atomically(table_path, table)
    write_atomically(picture_path, picture)
    return picture_path, table_path


def _picture_bytes(drawing: Drawing, suffix: str, mark: str) -> bytes:
    memory = io.BytesIO()
    metadata = {"Description": mark} | ({"Date": None} if suffix == ".svg" else {})
    dpi = min(_DPI, _LONGEST_SIDE_DOTS / max(drawing.figure.get_size_inches()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the picture shows as much
        drawing.figure.savefig(memory, format=suffix[1:], dpi=dpi, metadata=metadata)
    picture = memory.getvalue()
    return _sealed(picture) if suffix == ".svg" else picture


def _sealed(svg: bytes) -> bytes:
    return svg + f"<!-- {xxh3_64_hexdigest(svg)} -->\n".encode()


def _table_mark(table: bytes) -> str:
    return _MARK + xxh3_64_hexdigest(table)


def _earlier_picture(path: Path) -> bool:
    content = path.read_bytes()
    if path.suffix.lower() == ".svg" and content != _sealed(content.rpartition(b"<!--")[0]):
        return False
    return _MARK.encode() in content


def _earlier_table(path: Path, new: bytes) -> bool:
    old = path.read_bytes()
    pictures = (
        each
        for each in path.parent.iterdir()
        if each.stem == path.stem and each.suffix.lower() in PICTURE_SUFFIXES
    )
    return old == new or any(_table_mark(old).encode() in each.read_bytes() for each in pictures)


def _in_the_way(path: Path) -> KayserError:
    return KayserError(
        f"{path} is not an earlier figure's, or has been edited, and is left as it is. "
        "Choose another name, or give --overwrite."
    )
