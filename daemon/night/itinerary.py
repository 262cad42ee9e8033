"""From the cores that were located to the tiles that are to be measured, in their order."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from kayser.analysis.arrays.identities import Identities
from kayser.analysis.arrays.names import place_named
from kayser.daemon.night.plan import NightPlan
from kayser.drivers.planning.covering import SCANNED_RADIUS, Canvas, cover
from kayser.drivers.planning.plan import Step
from kayser.drivers.planning.routing import ordered
from kayser.files.runs.journal import CoresLocated

_PLACE = re.compile(r"r\d+c\d+")


def places_named(
    names: Sequence[str], located: CoresLocated, identities: Identities | None
) -> list[str] | None:
    """The places that a plan's names mean. None if a sheet's name cannot be told yet."""
    places: list[str] = []
    for name in names:
        if _PLACE.fullmatch(name.lower()):
            places.append(name.lower())
        elif located.by_name:
            wanted = identities.sheet.place_of(name) if identities else place_named(name)
            places += [core.name for core in located.cores if (core.row, core.column) == wanted]
        elif identities and not identities.withheld:
            wanted = identities.sheet.place_of(name)
            places += [p for p, e in identities.entries.items() if (e.row, e.column) == wanted]
        else:
            return None
    return places


def steps_over(
    plan: NightPlan,
    canvas: Canvas,
    located: CoresLocated,
    wanted: Collection[str],
    first: Sequence[str] = (),
    strays: bool = False,
) -> list[Step]:
    assert plan.array is not None
    cores = [core for core in located.cores if core.name in wanted]
    centres = np.reshape([*(core.centre for core in cores), *located.strays * strays], (-1, 2))
    radii_um = (core.radius[0] * canvas.mounting.pixel_size_um for core in cores)
    diameter_um = 2 * max(radii_um, default=plan.array.core_um / 2)
    patches = cover(canvas, canvas.to_stage(centres), SCANNED_RADIUS * diameter_um)
    index_of = {core.name: index for index, core in enumerate(cores)}
    early = [index_of[name] for name in first if name in index_of]
    seed = plan.array.seed if plan.array.order == "shuffled" else None
    return [patch.step for patch in ordered(patches, plan.slide.background_um, early, seed)]
