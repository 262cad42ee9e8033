"""Running a fitted program on data that samples its range in another way."""

from dataclasses import replace

import numpy as np

from kayser.analysis.preprocessing.program import Program
from kayser.analysis.preprocessing.stages import Linear, Screen, Stage
from kayser.analysis.preprocessing.taps import Taps, interpolation, measured
from kayser.axis import TOLERANCE_CM1, Axis, same_axis, span_text
from kayser.errors import RecipeError

_LONGEST_REACH_CM1 = 8.0


def on_axis(program: Program, axis: Axis, name: str) -> Program:
    """The program that reads the bands of `axis`, which is that of the data called `name`."""
    wanted, screen = program.wavenumber, program.stages[0]
    assert isinstance(screen, Screen)
    first = int(np.searchsorted(axis, wanted[0] - TOLERANCE_CM1))
    if same_axis(wanted, axis[first : first + wanted.size]):
        return replace(program, bands=slice(first, first + wanted.size))
    # Two grids over one range seldom end on the same band, so an end may reach out by a step.
    steps_cm1 = np.diff(axis)[[0, -1]] if axis.size > 1 else np.zeros(2)
    reach_cm1 = np.where(steps_cm1 <= _LONGEST_REACH_CM1, steps_cm1, 0) + TOLERANCE_CM1
    near = (wanted >= axis[0] - reach_cm1[0]) & (wanted <= axis[-1] + reach_cm1[1])
    places = np.where(near, wanted.clip(axis[0], axis[-1]), wanted)
    if (missing := wanted[screen.bands][~measured(axis, places[screen.bands])]).size:
        raise RecipeError(
            f"{name} ({axis.size} bands, {span_text(axis)}) lacks {missing.size} of the "
            f"{screen.bands.size} bands that are needed, from {missing[0]:.0f} to "
            f"{missing[-1]:.0f} cm⁻¹. Measure them, or train on the bands that it has."
        )
    taps = interpolation(axis, places)
    used = np.unique(taps.bands[screen.bands])
    bands = slice(int(used[0]), int(used[-1]) + 1)
    taps = Taps(taps.bands.clip(bands.start, bands.stop - 1) - bands.start, taps.weights)
    front: list[Stage] = [replace(screen, bands=used - bands.start), Linear(taps)]
    return replace(
        program, bands=bands, wavenumber=axis[bands], stages=(*front, *program.stages[1:])
    )
