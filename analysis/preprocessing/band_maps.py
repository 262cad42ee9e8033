"""Chemical maps: band heights, areas and ratios of raw absorbance."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Block, over_blocks
from kayser.analysis.preprocessing.band_settings import Band, BandMap
from kayser.analysis.preprocessing.stages import Linear
from kayser.analysis.preprocessing.taps import Taps
from kayser.analysis.spectra import load_spectra
from kayser.axis import TOLERANCE_CM1, Axis, span_text
from kayser.errors import RecipeError
from kayser.image import Piece

_WIDEST_STEP_CM1 = 20.0  # that a value is interpolated across


class BandMaps:
    """Maps compiled for one axis. Each band is one row of weights on the spectrum."""

    def __init__(self, maps: Sequence[BandMap], axis: Axis) -> None:
        self.units = {each.name: _unit(each) for each in maps}
        self._maps, rows = maps, []
        for each in maps:
            try:
                rows += [_weights(band, axis) for band in (each, each.over) if band]
            except RecipeError as error:
                raise RecipeError(
                    f"The map {each.name} does not suit data of {span_text(axis)}: {error}. "
                    "Change the recipe's `maps`, as with --set maps=[]."
                ) from None
        used = [np.flatnonzero(row) for row in rows]
        first, last = min((u[0] for u in used), default=0), max((u[-1] for u in used), default=0)
        self._bands = slice(int(first), int(last) + 1)
        self._measures = [
            Linear(Taps((u - first)[None], row[None, u])) for u, row in zip(used, rows, strict=True)
        ]

    def of(self, piece: Piece, kept: NDArray[np.bool_]) -> dict[str, NDArray[np.float32]]:
        """A value for each of a piece's pixels: NaN where it is not `kept`, or has none."""
        if not self._maps:
            return {}
        values = np.empty((len(self._measures), kept.size), np.float32)

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                for row, measure in zip(values, self._measures, strict=True):
                    row[block.pixels] = measure(block.absorbance, block)[0, : block.count]

        over_blocks(work, load_spectra(piece, self._bands))
        values[~(np.isfinite(values) & kept)] = np.nan
        rows, found = iter(values), {}
        for each in self._maps:
            found[each.name] = next(rows)
            if each.over:
                divisor = next(rows)
                found[each.name] /= np.where(divisor > 0, divisor, np.nan)
        return found


def _unit(band: BandMap) -> str:
    return "ratio" if band.over else "absorbance × cm⁻¹" if band.area_cm1 else "absorbance"


def _weights(band: Band, axis: Axis) -> NDArray[np.float64]:
    if band.area_cm1:
        low, high = sorted(band.area_cm1)
        knots = np.concatenate([[low], axis[(axis > low) & (axis < high)], [high]])
        if np.diff(knots).max() > _WIDEST_STEP_CM1:
            raise RecipeError(f"{low:g}–{high:g} cm⁻¹ is not measured throughout")
        shares = np.convolve(np.diff(knots), [0.5, 0.5])  # the trapezium rule
    else:
        knots, shares = np.array([band.height_cm1], np.float64), np.ones(1)
    weights = shares @ np.array([_value_at(knot, axis) for knot in knots])
    if ends := band.baseline_cm1 or band.area_cm1:
        along = shares @ (knots - ends[0]) / ((ends[1] - ends[0]) or 1)
        weights -= (shares.sum() - along) * _value_at(ends[0], axis) + along * _value_at(
            ends[1], axis
        )
    if not weights.any():
        raise RecipeError("it would be zero everywhere")
    return np.asarray(weights)


def _value_at(wavenumber_cm1: float, axis: Axis) -> NDArray[np.float64]:
    """The weights of a linear interpolation."""
    weights, above = np.zeros(axis.size), int(np.searchsorted(axis, wavenumber_cm1 - TOLERANCE_CM1))
    if above < axis.size and axis[above] <= wavenumber_cm1 + TOLERANCE_CM1:
        weights[above] = 1
    elif 0 < above < axis.size and (step_cm1 := axis[above] - axis[above - 1]) <= _WIDEST_STEP_CM1:
        weights[above - 1 : above + 1] = (
            axis[above] - wavenumber_cm1,
            wavenumber_cm1 - axis[above - 1],
        )
        weights /= step_cm1
    else:
        raise RecipeError(f"{wavenumber_cm1:g} cm⁻¹ is not measured")
    return weights
