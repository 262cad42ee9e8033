"""Where a model and its report may be written: over their own kind, and nothing else."""

from pathlib import Path

from kayser.analysis.classifying.classifier import Classifier
from kayser.errors import FormatError, KayserError
from kayser.files.durable import make_folder

_HEAD_BYTES = 512
_SIGNS = {".html": b'name="generator" content="Kayser', ".json": b'"kayser-validation"'}


def make_room_for_model(path: Path) -> None:
    """Called before the work is done, so that a refusal wastes none."""
    if path.exists():
        try:
            Classifier.load(path)
        except FormatError:
            raise _in_the_way(path) from None
    make_folder(path.parent)


def make_room_for_report(page: Path) -> None:
    if page.suffix != ".html":
        raise KayserError(f"A report's name ends in .html; got {page}.")
    for suffix, sign in _SIGNS.items():
        if (path := page.with_suffix(suffix)).exists():
            with path.open("rb") as file:
                if sign not in file.read(_HEAD_BYTES):
                    raise _in_the_way(path)
    make_folder(page.parent)


def _in_the_way(path: Path) -> KayserError:
    return KayserError(f"{path} holds something else, and is left as it is. Choose another name.")
