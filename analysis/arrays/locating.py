"""Where the cores lie, for the journal: in one image of an array, or in a file for each."""

from collections.abc import Callable

from kayser.analysis.cores import CoreArray
from kayser.files.journal import CoresLocated, Pair, PlacedCore


def located(array: CoreArray, stage_um: Callable[[Pair], Pair] | None = None) -> CoresLocated:
    """In the pixels of the mask that was searched. `stage_um` is given each core's centre."""
    radius = array.diameter / 2 / array.aspect, array.diameter / 2
    cores = (
        PlacedCore(
            row=int(core.row),
            column=int(core.column),
            centre=(float(core.centre[0]), float(core.centre[1])),
            radius=(float(radius[0]), float(radius[1])),
            window=core.window,
            stage_um=stage_um(core.centre) if stage_um else None,
        )
        for core in array.cores
    )
    return CoresLocated(cores=tuple(cores), doubts=array.doubts)
