"""Files of one spectrum each, numbered in the order in which they fill a declared grid."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from kayser.axis import TOLERANCE_CM1
from kayser.errors import FormatError
from kayser.files.fileset import FileSet, Kind
from kayser.files.overrides import Overrides
from kayser.files.pieces import DecodedPiece
from kayser.files.raw import Stamp
from kayser.files.signals import SignalDoubtError, signals_at_level
from kayser.files.vendor_image import VendorImage
from kayser.files.vendors.grids import Grid
from kayser.files.vendors.single_files import read_file
from kayser.image import Region
from kayser.tile import Signal, Tile

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)")
_ANY_SIGNAL = "absorbance"  # the values are the same whichever is stated


@dataclass(frozen=True)
class _Member:
    spectra: int
    axis: tuple[float, ...]  # its length, and enough of it to tell it from another
    signal: Signal | None  # None where this spectrum alone leaves doubt
    could_be: frozenset[Signal]

    @classmethod
    def of(cls, region: Region, signal: Signal | None, could_be: frozenset[Signal]) -> "_Member":
        axis = region.wavenumber
        marks = (len(axis), axis[0], axis[len(axis) // 2], axis[-1])
        return cls(region.rows * region.columns, marks, signal, could_be)


def gather(sets: Iterable[FileSet], overrides: Overrides) -> list[FileSet]:
    """Join the files whose names differ in one number: an OPUS extension, or else the last."""
    if overrides.grid is None:
        return list(sets)
    joined: list[FileSet] = []
    loose: list[FileSet] = []
    for files in sets:
        (loose if files.kind in (Kind.OPUS, Kind.SP, Kind.TABLE) else joined).append(files)
    stems = Counter(files.paths[0].stem for files in loose if files.kind is Kind.OPUS)
    groups: dict[str, list[tuple[int, FileSet]]] = defaultdict(list)
    for files in loose:
        path = files.paths[0]
        if files.kind is Kind.OPUS and stems[path.stem] > 1:
            groups[f"{path.stem}.#"].append((int(path.suffix[1:]), files))
        elif parts := _LAST_NUMBER.fullmatch(path.stem):
            groups[f"{parts[1]}#{parts[3]}{path.suffix.lower()}"].append((int(parts[2]), files))
        else:
            joined.append(files)
    for pattern, members in groups.items():
        first = members[0][1]
        if len(members) == 1 or _holds_several(first.paths[0], overrides):
            joined += [files for _, files in members]
        else:
            numbered = sorted((number, files.paths[0]) for number, files in members)
            joined.append(FileSet(first.folder, pattern, kind=first.kind, numbered=numbered))
    return joined


def read_numbered(
    files: FileSet, grid: Grid, overrides: Overrides, only: Collection[Path]
) -> VendorImage:
    name = Path(files.key).stem.replace("#", "").strip(" _-.()") or files.folder.name
    places, notes = _places(files, grid)
    stamps = {path: Stamp.of(path.stat()) for path in places if path in only}
    members, problems = _alike(stamps, overrides)
    signal = _signal(members, overrides)
    for path in [path for path, member in members.items() if signal not in member.could_be]:
        del members[path]
        problems.append(
            f"{path} does not look like {signal}, as the others do. If it is, give --signal."
        )
    axis = _axis(next(iter(members)), overrides)
    present = {places[path]: path for path in members}
    pieces = []
    for _, run in itertools.groupby(enumerate(present), lambda pair: pair[1] - pair[0]):
        first, *others = (place for _, place in run)
        for start, window in grid.stretches(first, 1 + len(others), most_rows=1):
            paths = [present[start + step] for step in range(window.columns)]
            read = partial(_read_row, paths, signal, overrides)
            held = {path: stamps[path] for path in paths}
            growing = window.columns < grid.columns
            pieces.append(DecodedPiece(window, read, held, grid.turn_of(window.top), growing))
    region = Region(
        name, grid.rows, grid.columns, signal, axis, planned_tiles=grid.rows, notes=notes,
        instrument=files.maker,
    )  # fmt: skip
    return VendorImage(region, pieces, len(present) == grid.places, tuple(problems))


def _places(files: FileSet, grid: Grid) -> tuple[dict[Path, int], tuple[str, ...]]:
    for (number, path), (following, other) in itertools.pairwise(files.numbered):
        if number == following:
            raise FormatError(f"{path} and {other.name} have the same number. Move one away.")
    (first, path), (last, _) = files.numbered[0], files.numbered[-1]
    if (span := last - first + 1) > grid.places:
        raise FormatError(
            f"The files like {path} are numbered {first} to {last}, and a grid of {grid.rows} × "
            f"{grid.columns} takes only {grid.places:,}. Check --grid."
        )
    if span < grid.places and files.key.endswith(".#") and last < grid.places:
        first = 0  # OPUS always counts from there
    elif span < grid.places and first > 1:
        raise FormatError(
            f"The files like {path} are numbered {first} to {last}, which does not fill a grid of "
            f"{grid.rows} × {grid.columns}, nor show where they lie. Check --grid."
        )
    note = (
        f"The numbers end at {last}, before the grid does. Number {first} is taken for its first "
        "place; check --grid."
    )
    places = {path: number - first for number, path in files.numbered}
    return places, (note,) * (last - first + 1 < grid.places)


def _alike(
    stamps: dict[Path, Stamp], overrides: Overrides
) -> tuple[dict[Path, _Member], list[str]]:
    found = {path: _member(path, stamp, overrides) for path, stamp in stamps.items()}
    members = {path: each for path, each in found.items() if isinstance(each, _Member)}
    errors = [each for each in found.values() if isinstance(each, FormatError)]
    if not members:
        raise copy(errors[0]) if errors else FormatError("No spectrum is ready yet.")
    usual = Counter(member.axis for member in members.values()).most_common(1)[0][0]
    problems = list(map(str, errors))
    for path, member in list(members.items()):
        unlike = member.spectra > 1 or not np.allclose(
            member.axis, usual, rtol=0, atol=TOLERANCE_CM1
        )
        if unlike or member.signal is Signal.SINGLE_BEAM:
            problems.append(f"{path} is not one sample's spectrum on the axis of the others.")
            del members[path]
    if not members:
        raise FormatError(problems[-1])
    return members, problems


def _signal(members: dict[Path, _Member], overrides: Overrides) -> Signal:
    examples = {member.signal: path for path, member in members.items() if member.signal}
    if len(examples) > 1:
        kinds = " and ".join(f"{path} holds {signal}" for signal, path in examples.items())
        raise FormatError(f"{kinds}. Save all the spectra of one grid alike.")
    # Where none is beyond doubt, reading one raises that doubt.
    return next(iter(examples), None) or read_file(next(iter(members)), overrides).region.signal


def _axis(path: Path, overrides: Overrides) -> tuple[float, ...]:
    return read_file(path, replace(overrides, signal=_ANY_SIGNAL, grid=None)).region.wavenumber


def count_spectra(path: Path, overrides: Overrides) -> int:
    member = _member(path, Stamp.of(path.stat()), overrides)
    if isinstance(member, FormatError):
        raise copy(member)
    return member.spectra


def _holds_several(path: Path, overrides: Overrides) -> bool:
    with suppress(FormatError, OSError):
        return count_spectra(path, overrides) > 1
    return False


@lru_cache(maxsize=1 << 16)
def _member(path: Path, stamp: Stamp, overrides: Overrides) -> _Member | FormatError:
    """A watcher looks at all of a set's files whenever one more has come."""
    alone = replace(overrides, grid=None)
    try:
        try:
            region = read_file(path, alone).region
            return _Member.of(region, region.signal, frozenset([region.signal]))
        except SignalDoubtError:
            image = read_file(path, replace(alone, signal=_ANY_SIGNAL))
            spectrum = image.pieces[0].load(slice(None)).values[:, 0]
            return _Member.of(image.region, None, signals_at_level(spectrum))
    except FormatError as error:
        return copy(error)  # without its traceback, which holds the file's content


def _read_row(paths: list[Path], signal: Signal, overrides: Overrides, bands: slice) -> Tile:
    stated = replace(overrides, signal=_ANY_SIGNAL, grid=None)
    spectra = [read_file(path, stated).pieces[0].load(bands).values for path in paths]
    if len({len(spectrum) for spectrum in spectra}) > 1:
        raise FormatError(f"{paths[0]} or a file after it has changed since it was opened.")
    return Tile(np.concatenate(spectra, axis=1), signal)
