"""Checking that a run folder still holds what was committed to it."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import msgspec

from kayser.errors import DamageError, FormatError, explain
from kayser.files.raw import checksum_of
from kayser.files.runs.folder import RunFolder, last_number, read_record
from kayser.files.runs.records import read_opening
from kayser.files.runs.tile_file import read_sealed


class Verification(msgspec.Struct):
    ok: bool
    tiles: int
    finished: bool
    problems: list[str]


def verify(path: Path, progress: Callable[[float], None] = lambda done: None) -> Verification:
    """Check every record and tile, and each vendor's file that a current tile points to."""
    records = range(1, last_number(path / "records", ".json") + 1)
    found = (problem_of(partial(read_record, path, number)) for number in records)
    problems = list(filter(None, [problem_of(partial(read_opening, path)), *found]))
    run = None if problems else RunFolder(path)
    tiles = run.last_tile if run else last_number(path / "tiles", ".h5")
    checksum = cache(checksum_of)

    def check(number: int) -> None:
        if run and number in run.damaged:
            raise FormatError(run.damaged[number])
        read_sealed(path / "tiles" / f"{number:06}.h5")
        if run and number in run.samples and (vendor := run.samples[number].vendor):
            for cube in filter(None, (vendor.cube, vendor.background)):
                source = Path(cube.path)
                if not source.exists() or checksum(source) != cube.checksum:
                    raise FormatError(
                        f"{source} {'has changed' if source.exists() else 'is missing'}. Tile "
                        f"{number} only points to it. All other tiles are kept. Put the file back "
                        "as it was measured."
                    )

    for number in range(1, tiles + 1):
        problems += filter(None, [problem_of(partial(check, number))])
        progress(number / tiles)
    return Verification(not problems, tiles, bool(run and run.closed), problems)


def problem_of(check: Callable[[], object]) -> str:
    """Empty if it passes. What a newer Kayser wrote cannot be judged, and raises."""
    try:
        check()
    except (DamageError, FormatError, OSError) as error:
        return explain(error)
    return ""
