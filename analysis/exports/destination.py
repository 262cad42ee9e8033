"""What an export may replace: an earlier export, when asked, and never what it is made from."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

from kayser.analysis.exports.formats import ENVI, Format
from kayser.analysis.exports.part import CREDIT, SIGNATURE
from kayser.errors import KayserError
from kayser.files.durable import entries_of
from kayser.files.fileset import group_files
from kayser.files.runs.records import is_run

_MANIFEST = "export.json"
_HEAD_BYTES = 1 << 14


class _Manifest(msgspec.Struct, frozen=True):
    credit: str
    files: list[str]


def write_manifest(folder: Path) -> None:
    manifest = _Manifest(SIGNATURE, sorted(path.name for path in folder.iterdir()))
    (folder / _MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))


def require_fit_place(output: Path) -> None:
    folder = output.resolve().parent
    if folder.name in ("tiles", "records") and is_run(folder.parent):
        raise KayserError(f"{folder} holds a run's raw data. Choose another folder.")
    if output.name == "maps.h5":
        raise KayserError(
            "An export called maps.h5 would be taken for results. Choose another name."
        )


def require_free(
    targets: Sequence[Path], kind: Format, inputs: Callable[[], Iterable[Path]], overwrite: bool
) -> None:
    """The targets are the files of one export, or its folder."""
    if targets[0].is_dir():
        present = entries_of(targets[0])
        listed = _listed(targets[0])
        ours = {path for path in present if path.name in listed and path.is_file()}
    else:
        rivals = _namesakes(targets[-1]) if kind is ENVI else []
        present = [path for path in dict.fromkeys([*targets, *rivals]) if path.exists()]
        ours = set(targets) if any(map(_is_credited, targets)) else set()
    sources = {_identity(path) for path in inputs() if path.exists()} if present else set()
    for path in present:
        if path.exists() and _identity(path) in sources:
            raise KayserError(f"{path} is part of the input. Choose another name for the export.")
    for path in present:
        if path not in ours:
            raise KayserError(f"{path} is in the way, and is left as it is. Choose another name.")
    if present and not overwrite:
        raise KayserError(f"{targets[-1]} exists. Choose another name, or give --overwrite.")


def _identity(path: Path) -> object:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _is_credited(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return CREDIT.encode() in file.read(_HEAD_BYTES)


def _listed(folder: Path) -> list[str]:
    if not _is_credited(path := folder / _MANIFEST):
        return []
    try:
        return [_MANIFEST, *msgspec.json.decode(path.read_bytes(), type=_Manifest).files]
    except (msgspec.DecodeError, UnicodeDecodeError):
        return []


def _namesakes(header: Path) -> list[Path]:
    """A reader would take any of them for part of the export."""
    names = {header.name, *(path.name for path in header.parent.iterdir() if path.is_file())}
    sets = group_files(header.parent, names)
    return [path for files in sets if header in files.paths for path in files.paths]
