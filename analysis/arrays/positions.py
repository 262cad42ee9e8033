"""Where a folder's cores lie, as a table for a vendor's program. It names no patient."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from kayser.analysis.arrays.identities import identities_of, located_in
from kayser.analysis.csv_text import Table
from kayser.analysis.results.stored import open_regions
from kayser.errors import KayserError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Pair
from kayser.files.runs.records import is_run

_UNKNOWN = (math.nan, math.nan)


def positions_table(folder: Path) -> Table:
    """Image coordinates run right and down from the top left corner of the first pixel."""
    cores, identities = located_in(folder).cores, identities_of(folder)
    names = {place: entry.name for place, entry in identities.entries.items()} if identities else {}
    sizes_um = _pixel_sizes_um(folder)
    pixel_um = np.array([sizes_um.get(core.image) or _UNKNOWN for core in cores])
    stage_um = np.array([core.stage_um or _UNKNOWN for core in cores], float)
    centres = np.array([core.centre for core in cores], float)
    numbers = {
        "stage_x_um": stage_um[:, 0],
        "stage_y_um": stage_um[:, 1],
        "image_x_um": centres[:, 1] * pixel_um[:, 1],
        "image_y_um": centres[:, 0] * pixel_um[:, 0],
        "image_x_pixels": centres[:, 1],
        "image_y_pixels": centres[:, 0],
        "diameter_um": 2 * pixel_um[:, 1] * [core.radius[1] for core in cores],
    }
    return {
        "place": np.array([core.name for core in cores]),
        "name": np.array([names.get(core.name, "") for core in cores]),
        **{heading: values.round(2) for heading, values in numbers.items()},
    }


def _pixel_sizes_um(folder: Path) -> dict[str, Pair | None]:
    """By the name of a core's image, which is empty where one image holds them all."""
    if is_run(folder):
        region = RunFolder(folder).region
        return {"": region.pixel_size_um, region.name: region.pixel_size_um} if region else {}
    with suppress(KayserError), open_regions([folder]) as regions:
        return {"": regions[0].pixel_size_um} | {r.name: r.pixel_size_um for r in regions}
    return {}
