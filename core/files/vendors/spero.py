"""MATLAB files: Daylight Spero fields and mosaics, and OCTAVVS's lists of spectra."""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from kayser.axis import Axis, same_axis
from kayser.errors import FormatError
from kayser.files.fileset import FileImage, cube_image
from kayser.files.overrides import Overrides
from kayser.files.pieces import FilePiece, pieces_of
from kayser.files.raw import RawCube
from kayser.files.signals import PixelSizeDoubtError, axis_in
from kayser.files.turning import Turn
from kayser.files.unfilled import require_written
from kayser.files.vendor_image import NoImageError
from kayser.files.vendors.matlab import Array, read_arrays
from kayser.image import Region
from kayser.tile import Signal, Window

MAX_FIELDS = 4096
_VARIABLES = {"r", "wn"}
_FIELD_WIDTHS_UM = (2025.0, 650.0)  # of the two objectives
_STAGE_TOLERANCE = 0.025  # of a field's width
_UNCONFIRMED = "Kayser has never seen a real Spero file. Check the orientation with info --preview."


@dataclass(frozen=True)
class _Field:
    cube: RawCube
    turn: Turn
    axis: Axis
    stage_um: tuple[float, ...]  # x and y, where they are given

    @property
    def shape(self) -> tuple[int, int]:
        return self.turn.sides((self.cube.rows, self.cube.columns))

    def pieces(self, signal: Signal, top: int, left: int) -> list[FilePiece]:
        pieces = []
        for piece in pieces_of(self.cube, signal):
            at = self.turn.window(piece.window, (self.cube.rows, self.cube.columns))
            window = Window(top + at.top, left + at.left, *at.shape)
            pieces.append(dataclasses.replace(piece, window=window, turn=self.turn))
        return pieces


def is_field(path: Path) -> bool:
    with suppress(FormatError):
        return read_arrays(path).keys() >= _VARIABLES
    return False


def read_mat(path: Path, overrides: Overrides) -> FileImage:
    """One field, or a list of spectra."""
    arrays, signal = read_arrays(path), overrides.stated_signal or Signal.ABSORBANCE
    if "AB" in arrays and "r" not in arrays:
        return _spectra(path, arrays["AB"], signal, overrides)
    field = _field(path, arrays, overrides)
    return FileImage(_region(path.stem, field.shape, signal, field), field.pieces(signal, 0, 0))


def read_mosaic(folder: Path, paths: Collection[Path], overrides: Overrides) -> FileImage:
    """The fields among `paths`, each where the stage was."""
    if len(paths) > MAX_FIELDS:
        raise FormatError(f"{folder} holds over {MAX_FIELDS:,} .mat files, a mosaic's limit.")
    fields, problems, others = _alike(paths, overrides)
    if not fields:
        none = NoImageError(f"{folder} holds no Spero field. Name one of its files.")
        raise FormatError(problems[0]) if problems else none
    (rows, columns), corners, pixel_um = fields[0].shape, [(0, 0)], None
    if len(fields) > 1:
        if unplaced := next((f for f in fields if len(f.stage_um) < 2), None):
            raise FormatError(
                f"{unplaced.cube.path} has no stage position, so it has no place among the other "
                "fields. Move it out of their folder."
            )
        x_um, y_um = np.array([field.stage_um for field in fields]).T
        stated_um = None if overrides.pixel_size_um is None else np.mean(overrides.pixel_size_um)
        pixel_um = float(stated_um or _pixel_um(folder, (-y_um, x_um), (rows, columns)))
        tops, lefts = _offsets(-y_um, rows, pixel_um), _offsets(x_um, columns, pixel_um)
        _require_apart(fields, tops, lefts)
        corners = list(zip(tops, lefts, strict=True))
    signal = overrides.stated_signal or Signal.ABSORBANCE
    shape = max(top for top, _ in corners) + rows, max(left for _, left in corners) + columns
    region = replace(
        _region(folder.name, shape, signal, fields[0]),
        pixel_size_um=None if pixel_um is None else (pixel_um, pixel_um),
    )
    pieces = [p for f, at in zip(fields, corners, strict=True) for p in f.pieces(signal, *at)]
    image = FileImage(region, pieces, False, tuple(problems))  # no file says how many will come
    return image.noted(*(f"{path.name} is no Spero field, and is left out." for path in others))


def _region(name: str, shape: tuple[int, int], signal: Signal, field: _Field) -> Region:
    axis = tuple(field.axis.tolist())
    return Region(name, *shape, signal, axis, notes=(_UNCONFIRMED,), instrument="Spero")


def _spectra(path: Path, table: Array, signal: Signal, overrides: Overrides) -> FileImage:
    """The first column is the axis."""
    if len(table.shape) != 2 or table.shape[1] < 2:
        raise FormatError(f"{path}: AB must have a column of wavenumbers, and then the spectra.")
    bands, columns = table.shape
    axis, descending = axis_in(path, table.numbers(bands), "cm-1", overrides.axis_unit)
    cube = table.cube("bip", columns - 1, 1, bands)
    cube = replace(cube, offset=cube.offset + cube.pixel_bytes, descending=descending)
    return cube_image(path.stem, cube, signal, axis)


def _field(path: Path, arrays: dict[str, Array], overrides: Overrides) -> _Field:
    if not arrays.keys() >= _VARIABLES:
        raise NoImageError(
            f"{path} has neither the variables r and wn of a Spero field, nor OCTAVVS's AB."
        )
    values, bands = arrays["r"], arrays["wn"].size
    axis, descending = axis_in(path, arrays["wn"].numbers(bands), "cm-1", overrides.axis_unit)
    side = math.isqrt(values.size // bands)
    square = side > 0 and side * side * bands == values.size
    # The first of r's two pixel indices is horizontal. In a list of pixels it is the slower one.
    if len(values.shape) == 3 and values.shape[2] == bands and values.size:
        cube, turn = values.cube("bsq", values.shape[1], values.shape[0], bands), Turn()
    elif square and values.shape in ((side * side, bands), (side, side)):
        cube, turn = values.cube("bsq", side, side, bands), Turn(values.shape[1] == bands)
    elif square and max(values.shape) == values.size:
        cube, turn = values.cube("bip", side, side, bands), Turn(transpose=True)
    else:
        raise FormatError(
            f"{path}: r is {' × '.join(map(str, values.shape))}, which is not a square field with "
            f"the {bands} bands of wn last."
        )
    require_written(cube)
    stage = [arrays.get(f"stage_{side}_um") for side in "XY"]
    stage_um = [float(each.numbers(1)[0]) for each in stage if each and each.size == 1]
    plausible_um = tuple(value for value in stage_um if abs(value) < 1e7)
    return _Field(replace(cube, descending=descending), turn, axis, plausible_um)


def _alike(
    paths: Collection[Path], overrides: Overrides
) -> tuple[list[_Field], list[str], list[Path]]:
    """The fields of the usual size and axis, what is wrong with the others, and other files."""
    fields, problems, others = [], [], []
    for path in sorted(paths):
        try:
            fields.append(_field(path, read_arrays(path), overrides))
        except NoImageError:
            others.append(path)
        except FormatError as error:
            problems.append(str(error))
    if not fields:
        return [], problems, others
    kinds = [(field.shape, field.axis.round(1).tobytes()) for field in fields]
    usual, alike = fields[kinds.index(Counter(kinds).most_common(1)[0][0])], []
    for field in fields:
        if field.shape == usual.shape and same_axis(field.axis, usual.axis):
            alike.append(field)
        else:
            problems.append(f"{field.cube.path} differs from the other fields in size or axis.")
    return alike, problems, others


def _pixel_um(folder: Path, positions_um: tuple[Axis, Axis], shape: tuple[int, int]) -> float:
    """From the stage's steps, if they are an objective's field, so that the fields abut."""
    steps_um = [np.diff(np.sort(along)) for along in positions_um]
    for width_um in _FIELD_WIDTHS_UM:
        sizes_um = np.concatenate([
            steps[np.abs(steps / width_um - 1) <= _STAGE_TOLERANCE] / side
            for steps, side in zip(steps_um, shape, strict=True)
        ])  # fmt: skip
        if sizes_um.size:
            # Scatter shortens each step between neighbours, but not the whole span.
            spans_um = np.ptp(positions_um, axis=1)
            longest = int(spans_um.argmax())
            count = spans_um[longest] / (np.median(sizes_um) * shape[longest])
            whole = abs(count - round(count)) <= 2 * _STAGE_TOLERANCE
            exact_um = spans_um[longest] / (round(count) * shape[longest])
            return float(exact_um if whole else np.median(sizes_um))
    raise PixelSizeDoubtError(
        f"The stage positions of the fields in {folder} do not show how large a field is. If they "
        "are one mosaic, give --pixel-size. Otherwise give each a folder, or name one file."
    )


def _offsets(positions_um: Axis, side: int, pixel_um: float) -> list[int]:
    """In pixels from the first. A step of nearly a whole number of fields is taken as exact."""
    order = np.argsort(positions_um)
    steps = np.diff(positions_um[order]) / (side * pixel_um)
    whole = np.abs(steps - steps.round()) <= _STAGE_TOLERANCE * np.maximum(1, steps.round())
    pixels = np.where(whole, steps.round(), steps) * side
    offsets = np.concatenate([[0], pixels.round().cumsum()])[np.argsort(order)]
    return [int(offset) for offset in offsets]


def _require_apart(fields: list[_Field], tops: list[int], lefts: list[int]) -> None:
    corners = np.array([tops, lefts], np.float64).T
    for index, field in enumerate(fields):
        overlaps = (np.abs(corners[:index] - corners[index]) < field.shape).all(axis=1)
        if overlaps.any():
            raise FormatError(
                f"{field.cube.path} and {Path(fields[overlaps.argmax()].cube.path).name} overlap "
                "on the stage. Give each mosaic a folder of its own, and check any --pixel-size."
            )
