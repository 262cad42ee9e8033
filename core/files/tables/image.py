"""A table of spectra as an image: a map where the table gives positions, and else one column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kayser.files.signals import AxisUnit, OneFileDoubtError, by_values, signal_in
from kayser.files.tables import workbook
from kayser.files.tables.sheet import folded
from kayser.files.tables.spectra import Spectra, spectra_in
from kayser.image import Image, Region, strips
from kayser.tile import Signal, Tile, Window

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dpt", ".prn", ".asc", ".xy")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *workbook.SUFFIXES)

_JUDGED_SPECTRA = 256
_MOST_PIXELS_A_SPECTRUM = 64  # in a map with gaps
_OFF_GRID = 0.2  # of a step: how far a stage's position may be from its place

Coordinates = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class _Piece:
    window: Window
    spectra: NDArray[np.float32]  # spectra × bands
    chosen: Indices  # rows × columns of the whole image; −1 where the table has no spectrum
    signal: Signal

    def load(self, bands: slice) -> Tile:
        chosen = self.chosen[self.window.slices].ravel()
        values = np.asarray(self.spectra[chosen, bands])
        values[chosen < 0] = np.nan
        return Tile(values.T, self.signal)


def read_table(path: Path, stated: Signal | None, axis_unit: AxisUnit | None = None) -> Image:
    found = spectra_in(path, axis_unit)
    values, notes = found.values, found.notes
    some = np.unique(np.linspace(0, len(values) - 1, _JUDGED_SPECTRA).astype(int))

    def sample() -> NDArray[np.float32]:
        spectra = values[some].T
        return np.compress(np.isfinite(spectra).any(axis=1), spectra, axis=0)

    signal = signal_in(path, sample, "" if stated else _declaration(path, found), stated)
    chosen, pixel_size_um = np.arange(len(values))[:, None], None
    if sides := _sides(found.positions):
        if (mapped := _map_of(*sides)) is None:
            notes += ("The table's positions repeat or form no grid, so its spectra are a list.",)
        else:
            chosen, pixel_size_um = mapped, _pixel_size_um(found.positions, mapped)
    rows, columns = chosen.shape
    if not (stated or sides) and 1 < rows <= _JUDGED_SPECTRA:  # it may be put together by hand
        _require_one_signal(path, sample())
    axis = tuple(found.axis.tolist())
    region = Region(path.stem, rows, columns, signal, axis, pixel_size_um, notes=notes)
    windows = strips(rows, columns, bytes_per_pixel=4 * len(axis))
    return Image(region, [_Piece(window, values, chosen, signal) for window in windows])


def _declaration(path: Path, found: Spectra) -> str:
    words = sorted(found.quantities)
    if len({word.startswith(("a", "log")) for word in words}) > 1:
        raise OneFileDoubtError(
            f"{path} has both {' and '.join(words)} in its headings. Keep the spectra of one kind."
        )
    return next((word for word in words if "%" in word), words[0] if words else "")


def _require_one_signal(path: Path, spectra: NDArray[np.float32]) -> None:
    seen = {by_values(spectrum[:, None]): count for count, spectrum in enumerate(spectra.T, 1)}
    if len(kinds := [f"spectrum {n} looks like {kind}" for kind, n in seen.items() if kind]) > 1:
        raise OneFileDoubtError(
            f"In {path}, {' and '.join(kinds)}. Keep the spectra of one kind, or "
            "give --signal if they are."
        )


def _column(positions: Mapping[str, Coordinates], pattern: str) -> Coordinates | None:
    named = (at for name, at in positions.items() if re.fullmatch(pattern, folded(name)))
    return next(named, None)


def _sides(positions: Mapping[str, Coordinates]) -> tuple[Coordinates, Coordinates] | None:
    """Each spectrum's place down the map and across it."""
    for patterns in (
        ("rows?", "col(umn)?s?"),
        (r"(\w+[ _.]?)?y\b.*|y_.*", r"(\w+[ _.]?)?x\b.*|x_.*"),
    ):
        down, across = (_column(positions, pattern) for pattern in patterns)
        if down is not None and across is not None:
            return down, across
    return None


def _map_of(down: Coordinates, across: Coordinates) -> Indices | None:
    rows, columns = _steps_along(down), _steps_along(across)
    if rows is None or columns is None:
        return None
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    if shape[0] * shape[1] > _MOST_PIXELS_A_SPECTRUM * len(rows):
        return None
    chosen = np.full(shape, -1, np.intp)
    chosen[rows, columns] = np.arange(len(rows))
    return chosen if np.count_nonzero(chosen >= 0) == len(rows) else None


def _steps_along(at: Coordinates) -> Indices | None:
    """How many steps each position is from the least, if all lie on one ruler."""
    if not (np.abs(at) < 1e15).all():
        return None
    distinct, which = np.unique(at, return_inverse=True)
    if not (gaps := np.diff(distinct)).size:
        return which
    # A stage comes back to a place only nearly, so gaps far below the largest may be none.
    for jitter in (0, _OFF_GRID * gaps.max()):
        step = np.quantile(gaps[gaps > jitter], 0.5, method="lower")
        if distinct[-1] - distinct[0] > _MOST_PIXELS_A_SPECTRUM * len(at) * step:
            continue
        steps = np.concatenate([[0], np.rint(gaps / step).cumsum()])
        ruler = np.polyval(np.polyfit(steps, distinct - distinct[0], 1), steps) + distinct[0]
        if np.abs(ruler - distinct).max() <= _OFF_GRID * step and steps[-1] < 4 * len(distinct):
            return steps.astype(np.intp)[which]
    return None


def _pixel_size_um(
    positions: Mapping[str, Coordinates], chosen: Indices
) -> tuple[float, float] | None:
    """Only from headings that say µm: without, positions are as often counts of pixels."""
    sizes_um, places = [], np.nonzero(chosen >= 0)
    for letter, steps in zip("yx", places, strict=True):
        at = _column(positions, rf"(\w+[ _.]?)?{letter}[\W_]*[uμ]m\W*")
        if at is not None and np.isfinite(at).all() and np.ptp(steps):
            sizes_um.append(float(f"{abs(np.polyfit(steps, at[chosen[places]], 1)[0]):.6g}"))
    return (sizes_um[0], sizes_um[-1]) if sizes_um and min(sizes_um) > 0 else None
