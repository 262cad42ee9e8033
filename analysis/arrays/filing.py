"""Each located core's own share of an image's maps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute import block_kernels
from kayser.analysis.compute.blocks import Block, over_blocks
from kayser.analysis.labelling import LabelMap, SpectrumSums
from kayser.analysis.model import matching_bands
from kayser.analysis.reasons import Reason
from kayser.analysis.results.result import RegionMaps
from kayser.analysis.spectra import load_spectra
from kayser.files.runs.journal import PlacedCore
from kayser.image import Image
from kayser.palette import NOT_SCANNED, REJECTED
from kayser.tile import Tile, Window

_Map = TypeVar("_Map", bound=NDArray[Any] | None)

_REACH = 1.3  # radii: tissue that lies further from every centre is nobody's


@dataclass(frozen=True, eq=False)
class FiledCore:
    placed: PlacedCore
    window: Window  # the part of its own that lies in the image
    neighbours: tuple[PlacedCore, ...]  # those that reach into it
    scanned_share: float  # of its disc
    sums: SpectrumSums

    @property
    def name(self) -> str:
        return self.placed.name

    def own_pixels(self, window: Window | None = None) -> NDArray[np.bool_]:
        """By default in its window."""
        return own_pixels(self.placed, self.neighbours, window or self.window)

    def cut(self, whole: RegionMaps) -> RegionMaps:
        """The maps in its window, with every pixel that was scanned and is not its own rejected."""
        part, (rows, columns) = self.window.slices, self.window.shape
        foreign = ~self.own_pixels() & (whole.labels[part] != NOT_SCANNED)

        def cut(layer: _Map, fill: float = math.nan) -> _Map:
            if layer is None:
                return layer
            return cast(_Map, np.where(foreign, layer.dtype.type(fill), layer[..., *part]))

        region = msgspec.structs.replace(whole.region, name=self.name, rows=rows, columns=columns)
        found = whole.classified
        return replace(
            whole,
            region=region,
            labels=cut(whole.labels, REJECTED),
            reasons=cut(whole.reasons, Reason.OUTSIDE_CORE),
            sums=self.sums,
            leaves=cut(whole.leaves, REJECTED),
            memberships=cut(whole.memberships),
            bands={name: cut(layer) for name, layer in whole.bands.items()},
            classified=found
            and replace(
                found,
                classes=cut(found.classes, REJECTED),
                reasons=cut(found.reasons, Reason.OUTSIDE_CORE),
                confidence=cut(found.confidence),
                scores=cut(found.scores),
            ),
            cores=(),
        )


def own_pixels(core: PlacedCore, others: Iterable[PlacedCore], window: Window) -> NDArray[np.bool_]:
    """Those within its reach that are nearer to it than to any other."""
    distances = _squared_radii(core, window)
    own = distances <= _REACH**2
    for other in others:
        if other is not core and _disc_box(other, _REACH).overlaps(window):
            own &= distances < _squared_radii(other, window)
    return own


def file_cores(
    maps: RegionMaps,
    image: Image,
    cores: Sequence[PlacedCore],
    progress: Callable[[float], None] = lambda done: None,
) -> RegionMaps:
    """Add the cores to an image's maps. Each tile with tissue of one is read once more.

    A classifier's results are then those of these cores; with none, of the image as a whole.
    """
    whole = Window(0, 0, *maps.labels.shape)
    reaches = [_disc_box(core, _REACH) for core in cores]
    filed = tuple(
        FiledCore(
            core,
            core.window.overlap(whole),
            tuple(
                other
                for other, reach in zip(cores, reaches, strict=True)
                if other is not core and reach.overlaps(core.window)
            ),
            _scanned_share(core, maps.labels),
            SpectrumSums.zeros(*maps.sums.sums.shape),
        )
        for core in cores
    )
    bands = matching_bands(maps.model.program, image.region)
    for done, piece in enumerate(image.pieces, 1):
        tile = None
        for core in (core for core in filed if core.window.overlaps(piece.window)):
            shared = core.window.overlap(piece.window)
            labels = maps.labels[shared.slices]
            rows, columns = np.nonzero(core.own_pixels(shared) & (labels >= 0))
            if rows.size:
                tile = tile or load_spectra(piece, bands)
                top, left = shared.top - piece.window.top, shared.left - piece.window.left
                pixels = (top + rows) * piece.window.columns + left + columns
                _add_spectra(core.sums, tile, pixels, labels[rows, columns])
        progress(done / len(image.pieces))
    if found := maps.classified:
        # onnxruntime is slow to import.
        from kayser.analysis.classifying.class_maps import core_result

        calls = tuple(
            core_result(
                found.classifier, c.name, c.window, found.classes[c.window.slices][c.own_pixels()]
            )
            for c in filed
        )
        found = replace(
            found, filed=calls or (core_result(found.classifier, "", whole, found.classes),)
        )
    return replace(maps, cores=filed, classified=found)


def _add_spectra(
    sums: SpectrumSums, tile: Tile, pixels: NDArray[np.intp], labels: LabelMap
) -> None:
    def work(blocks: Iterator[Block]) -> SpectrumSums:
        own = SpectrumSums.zeros(*sums.sums.shape)
        for block in blocks:
            spectra = block.by_pixel(block.absorbance)
            block_kernels.add_by_label(spectra, labels[block.pixels], own.sums, own.gaps)
        return own

    for share in over_blocks(work, tile, pixels):
        sums.add(share)
    sums.pixels += np.bincount(labels, minlength=len(sums.pixels))


def _scanned_share(core: PlacedCore, labels: LabelMap) -> float:
    """What lies beyond the image's edge was not scanned."""
    box = _disc_box(core, 1)
    seen = box.overlap(Window(0, 0, *labels.shape))
    scanned = (_squared_radii(core, seen) <= 1) & (labels[seen.slices] != NOT_SCANNED)
    return round(int(scanned.sum()) / max(1, int((_squared_radii(core, box) <= 1).sum())), 4)


def _squared_radii(core: PlacedCore, window: Window) -> NDArray[np.float32]:
    """Each pixel's distance from the core's centre, in radii, squared."""
    down, across = (
        np.square((np.arange(span.start, span.stop) + 0.5 - centre) / radius, dtype=np.float32)
        for span, centre, radius in zip(window.slices, core.centre, core.radius, strict=True)
    )
    return np.add.outer(down, across)


def _disc_box(core: PlacedCore, radii: float) -> Window:
    reach = radii * np.array(core.radius)
    first, last = np.floor(core.centre - reach), np.ceil(core.centre + reach)
    return Window(*map(int, first), *map(int, last - first))
