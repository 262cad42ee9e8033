"""The cores of a tissue microarray, found in a mask of its tissue and numbered by their grid."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from kayser.analysis.cores.blobs import Cover, Discs, block_means, find_discs, likely_radii
from kayser.analysis.cores.grid import Numbering, fit_grid
from kayser.errors import ConfigError
from kayser.files.runs.journal import Doubt
from kayser.tile import Window

Pair = tuple[float, float]  # down, then across

_MOST_CELLS = 120_000
_REACH = (1.15, 1.4)  # radii: the limits on half the pitch, beyond which tissue is not a core's
_DIAMETERS_UM = (240, 3800)  # 0.3–3 mm, and a step of the search to spare


@dataclass(frozen=True)
class Core:
    row: int  # from 0, down the picture
    column: int  # from 0, to the right
    centre: Pair  # of the whole disc, even if it is torn; pixel (0, 0) spans 0…1
    window: Window  # bounds all of its tissue

    @property
    def name(self) -> str:
        return f"r{self.row + 1}c{self.column + 1}"


def _no_grid(row: float, column: float) -> Pair:
    return math.nan, math.nan


@dataclass(frozen=True)
class CoreArray:
    """Empty outer rows and columns cannot be seen, so numbers start at the first with a core."""

    cores: tuple[Core, ...] = ()  # row by row; none if the picture is no array
    rows: int = 0
    columns: int = 0
    diameter: float = 0.0  # in pixel widths
    grid: Callable[[float, float], Pair] = _no_grid  # the centre of any row and column
    doubts: tuple[Doubt, ...] = ()  # why the numbers might be wrong
    strays: tuple[Pair, ...] = ()  # the centres of orientation marks and of doubtful cores
    aspect: float = 1.0  # a pixel's height over its width
    reach: float = 0.0  # how far from its centre a core's tissue may lie, in pixel widths

    def owners(self, window: Window) -> NDArray[np.int16]:
        """For each pixel, the index in `cores` whose tissue it would be, or −1.

        That is the nearest core within `reach`. A stray's tissue is nobody's.
        """
        owners = np.full(window.shape, -1, np.int16)
        nearest = np.full(window.shape, self.reach**2, np.float32)
        reach = (self.reach / self.aspect, self.reach)
        half = np.divide(window.shape, 2)
        middle = np.add(half, (window.top, window.left))
        near = (np.abs(self._centres - middle) <= half + reach + 1).all(axis=1)
        for index in np.flatnonzero(near).tolist():
            box = _box(centre := self._centres[index].tolist(), reach, window)
            if box.pixels:
                down = (np.arange(box.top, box.bottom) + 0.5 - centre[0]) * self.aspect
                across = np.arange(box.left, box.right) + 0.5 - centre[1]
                squared = (down**2).astype(np.float32)[:, None] + (across**2).astype(np.float32)
                part = Window(box.top - window.top, box.left - window.left, *box.shape).slices
                owners[part][squared < nearest[part]] = index if index < len(self.cores) else -1
                np.minimum(nearest[part], squared, out=nearest[part])
        return owners

    @cached_property
    def _centres(self) -> NDArray[np.float64]:
        return np.reshape([*(core.centre for core in self.cores), *self.strays], (-1, 2))


def find_cores(tissue: NDArray[np.bool_], pixel_size_um: Pair | None = None) -> CoreArray:
    """Find and number the cores. What has not been scanned yet counts as no tissue.

    `pixel_size_um` is from row to row, then from column to column. Without it, the shape of
    the pixels is judged from that of the cores. A core must be at least 6 pixels across.
    """
    if pixel_size_um and not all(0 < size < math.inf for size in pixel_size_um):
        raise ConfigError(f"A pixel cannot measure {pixel_size_um} µm. Correct the pixel size.")
    if not tissue.any():
        return CoreArray()
    if pixel_size_um:
        return _find(tissue, pixel_size_um[0] / pixel_size_um[1], pixel_size_um[1])
    # Cores that touch in pairs look stretched too, so square pixels are always tried.
    arrays = (_find(tissue, aspect, None) for aspect in dict.fromkeys((1.0, _aspect(tissue))))
    return max(arrays, key=lambda array: (bool(array.cores) and not array.doubts, len(array.cores)))


def _find(tissue: NDArray[np.bool_], aspect: float, width_um: float | None) -> CoreArray:
    finest = min(1.0, aspect)
    cell = max(finest, math.sqrt(tissue.size * aspect / _MOST_CELLS))  # in pixel widths
    cover = _cover(tissue, (cell / aspect, cell))
    array = _search(tissue, cover, cell, aspect, width_um)
    # A survey of a whole slide has more pixels than cells, and yet only a few to a core.
    blurred = np.square(cover).sum() < 0.85 * cover.sum()
    too_coarse = cell > finest and (not width_um or cell * width_um > _DIAMETERS_UM[0] / 4)
    if array.diameter < 6 * cell and blurred and too_coarse:
        cell = max(finest, cell / 2.5)
        return _search(tissue, _cover(tissue, (cell / aspect, cell)), cell, aspect, width_um)
    return array


def _search(
    tissue: NDArray[np.bool_], cover: Cover, cell: float, aspect: float, width_um: float | None
) -> CoreArray:
    """The smallest discs that form a grid: larger ones would be whole sectors."""
    limits = [d / (2 * cell * width_um) for d in _DIAMETERS_UM] if width_um else []
    for radius in likely_radii(cover, *limits):
        discs = find_discs(cover, radius)
        if discs and (numbering := fit_grid(discs.centres, 2 * discs.radius)):
            return _array(tissue, discs, numbering, cell, aspect)
    return CoreArray()


def _cover(tissue: NDArray[np.bool_], cell: Pair) -> Cover:
    """The share of tissue in cells of that many pixels, which need not be a whole number."""
    block = (max(1, int(cell[0])), max(1, int(cell[1])))
    cover = block_means(tissue, block)
    for axis in (0, 1):
        step, length = cell[axis] / block[axis], cover.shape[axis]
        if step != 1:
            edges = np.minimum(np.arange(math.ceil(length / step) + 1) * step, length)
            cells = np.minimum(edges.astype(np.intp), length - 1)
            lines = np.moveaxis(cover, axis, 0)
            summed = np.cumsum(lines, axis=0)[cells] - (cells + 1 - edges)[:, None] * lines[cells]
            cover = np.moveaxis(np.diff(summed, axis=0) / step, 0, axis).astype(np.float32)
    return cover


def _aspect(tissue: NDArray[np.bool_]) -> float:
    """1, unless most of the larger pieces of tissue are stretched alike."""
    stride = math.ceil(math.sqrt(tissue.size / _MOST_CELLS))
    boxes = ndimage.find_objects(ndimage.label(tissue[::stride, ::stride])[0])
    heights, widths = np.array([[s.stop - s.start for s in box] for box in boxes]).reshape(-1, 2).T
    areas = heights * widths
    ratios = (widths / heights)[(areas > 30) & (areas > areas.max(initial=0) / 8)]
    if len(ratios) < 4:
        return 1.0
    ratio = float(np.median(ratios))
    alike = np.mean(abs(ratios / ratio - 1) < 0.15) > 0.6
    return ratio if alike and 1.2 < max(ratio, 1 / ratio) < 4.5 else 1.0


def _array(
    tissue: NDArray[np.bool_], discs: Discs, numbering: Numbering, cell: float, aspect: float
) -> CoreArray:
    def in_pixels(point: Pair) -> Pair:
        return point[0] * cell / aspect, point[1] * cell

    centres = [in_pixels(centre) for centre in discs.centres.tolist()]
    reach = float(np.clip(min(numbering.grid.pitches) / 2, *np.multiply(_REACH, discs.radius)))
    whole = Window(0, 0, *tissue.shape)
    boxes = [_box(centre, in_pixels((reach, reach)), whole) for centre in centres]
    cores = tuple(
        Core(*place, centres[i], _trimmed(tissue, boxes[i]))
        for i, place in numbering.places.items()
    )
    return CoreArray(
        cores,
        numbering.rows,
        numbering.columns,
        2 * discs.radius * cell,
        lambda row, column: in_pixels(numbering.grid(row, column)),
        numbering.doubts,
        tuple(centre for i, centre in enumerate(centres) if i not in numbering.places),
        aspect,
        reach * cell,
    )


def _box(centre: Pair, reach: Pair, within: Window) -> Window:
    top = max(within.top, math.floor(centre[0] - reach[0]))
    left = max(within.left, math.floor(centre[1] - reach[1]))
    bottom = min(within.bottom, math.ceil(centre[0] + reach[0]))
    right = min(within.right, math.ceil(centre[1] + reach[1]))
    return Window(top, left, max(0, bottom - top), max(0, right - left))


def _trimmed(tissue: NDArray[np.bool_], box: Window) -> Window:
    rows, columns = (np.flatnonzero(tissue[box.slices].any(axis)).tolist() for axis in (1, 0))
    return Window(
        box.top + rows[0],
        box.left + columns[0],
        rows[-1] - rows[0] + 1,
        columns[-1] - columns[0] + 1,
    )
