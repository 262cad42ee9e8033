"""Checking that a run folder still holds what was committed to it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import msgspec

from kayser.errors import FormatError, explain
from kayser.files.raw import checksum_of
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.tile_file import read_sealed


class Verification(msgspec.Struct):
    ok: bool
    tiles: int
    finished: bool
    problems: list[str]


def verify(path: Path, progress: Callable[[float], None] = lambda done: None) -> Verification:
    """Check every tile, and each vendor's file that a current tile points to."""
    run = RunFolder(path)
    checksum = cache(checksum_of)
    problems = []
    for number in range(1, run.last_tile + 1):
        try:
            run.store.header(number)
            read_sealed(run.store.path(number))
            if number in run.samples and (vendor := run.samples[number].vendor):
                for cube in filter(None, (vendor.cube, vendor.background)):
                    if checksum(source := Path(cube.path)) != cube.checksum:
                        raise FormatError(f"{source} has changed since tile {number} recorded it.")
        except FileNotFoundError as error:
            problems.append(f"{error.filename} is missing (tile {number}).")
        except (FormatError, OSError) as error:
            problems.append(explain(error))
        progress(number / run.last_tile)
    return Verification(not problems, run.last_tile, run.closed is not None, problems)
