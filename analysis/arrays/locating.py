"""Where the cores lie, for the journal: in a picture of an array, or in a picture of one core."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from kayser.analysis.cores.finding import CoreArray, find_cores
from kayser.analysis.reasons import Reason
from kayser.analysis.results.result import RegionMaps
from kayser.files.runs.journal import CoresLocated, Pair, PlacedCore
from kayser.tile import Window

_CRUMB, _LARGE = 0.05, 0.3  # shares of the largest piece's area, or of the whole core's
_LEAST_TISSUE = 0.01  # of the scanned pixels
_ROUND = 0.6  # of the circle about a piece's middle; half a disc fills 0.42
_LONGEST_TORN = 1.8  # length over width; two discs side by side have at least 2.2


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


def cores_in(maps: RegionMaps) -> CoresLocated:
    """Of a whole array. There are none if the image is no array."""
    return located(find_cores(_tissue(maps), maps.region.pixel_size_um))


def only_core(maps: RegionMaps, row: int, column: int) -> PlacedCore | str:
    """The core of an image that should hold one, or else what it holds.

    The core may be torn, or fill the image. Slivers of its neighbours at the edges are not its own.
    """
    tissue, size_um = _tissue(maps), maps.region.pixel_size_um
    scale = np.array([size_um[0] / size_um[1] if size_um else 1, 1])
    numbers, count = ndimage.label(ndimage.binary_fill_holes(tissue), np.ones((3, 3)))
    areas = np.bincount(numbers.ravel())[1:]
    if not count or areas.max() < _LEAST_TISSUE * (tissue.sum() + np.count_nonzero(maps.reasons)):
        return "no core"
    at_edge = np.isin(np.arange(1, count + 1), [*numbers[[0, -1]].flat, *numbers[:, [0, -1]].flat])
    core_area = max(areas.max(), areas[~at_edge].sum())
    is_own = areas >= np.where(at_edge, _LARGE * core_area, _CRUMB * areas.max())
    own, large = (1 + np.flatnonzero(is_own & (areas >= s * areas.max())) for s in (0, _LARGE))
    points = np.argwhere(np.isin(numbers, own)) + 0.5
    round_pieces = sum(_is_round(np.argwhere(numbers == n) * scale, scale[0]) for n in large)
    width, length = np.linalg.eigvalsh(np.cov((points * scale).T, bias=True))
    too_long = len(large) > 1 and length > _LONGEST_TORN**2 * width
    if round_pieces > 1 or too_long or len(find_cores(tissue, size_um).cores) > 1:
        return "several cores"
    first, last = points.min(axis=0), points.max(axis=0)
    centre = (first + last) / 2
    radius = max(0.5, np.linalg.norm((points - centre) * scale, axis=1).max()) / scale
    return PlacedCore(
        row=row,
        column=column,
        centre=tuple(centre.tolist()),
        radius=tuple(radius.tolist()),
        window=Window(*map(int, first), *map(int, last - first + 1)),
    )


def _is_round(points: NDArray[np.float64], pixel_area: float) -> bool:
    squared_radius = np.square(points - points.mean(axis=0)).sum(axis=1).max()
    return bool(len(points) * pixel_area > _ROUND * np.pi * squared_radius)


def _tissue(maps: RegionMaps) -> NDArray[np.bool_]:
    reasons = maps.reasons
    tissue = (maps.labels >= 0) | (reasons == Reason.THICK) | (reasons == Reason.OTHER_CLUSTER)
    return np.asarray(tissue)
