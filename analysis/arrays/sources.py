"""What the run or the files behind an image say about it."""

from pathlib import Path

from kayser.files.fileset import FileImage
from kayser.files.raw import RawCube
from kayser.files.runs.journal import CoresLocated, Reading, journal_of
from kayser.image import Image
from kayser.tile import Window


def run_of(image: Image) -> Path | None:
    store = getattr(image.pieces[0], "store", None) if image.pieces else None
    return store.folder.parent if store else None


def cores_of(image: Image) -> CoresLocated | None:
    """As its run's report places them. Another search could number them otherwise."""
    run = run_of(image)
    return journal_of(run).last(CoresLocated) if run else None


def vendor_files(image: Image) -> list[RawCube]:
    if isinstance(image, FileImage):
        return [piece.cube for piece in image.pieces]
    headers = (getattr(piece, "header", None) for piece in image.pieces)
    return [header.vendor.cube for header in headers if header and header.vendor]


def spoiled_windows(image: Image) -> list[Window]:
    """Of the tiles that its run measured while the instrument showed a fault."""
    run = run_of(image)
    good = {each.tile: each.good for each in journal_of(run).all(Reading)} if run else {}
    return [piece.window for piece in image.pieces if not good.get(getattr(piece, "number", -1), 1)]
