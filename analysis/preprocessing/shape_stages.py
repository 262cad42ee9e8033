"""Stages that change each spectrum's shape: baselines, centring and alignment."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing import shape_kernels
from kayser.analysis.preprocessing.stages import Bands, Constants, Filter
from kayser.analysis.preprocessing.taps import Taps, polynomials, segment_edges
from kayser.axis import Axis


@dataclass(frozen=True, eq=False)
class _OnEveryBand:
    axis: Axis

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.axis.size)


@dataclass(frozen=True, eq=False)
class Hull(_OnEveryBand):
    """Subtracts each spectrum's lower convex hull, on the true wavenumbers."""

    def __call__(self, values: Array, block: Block) -> Array:
        slopes, out = (block.scratch((self, name), len(values)) for name in ("slopes", "out"))
        shape_kernels.rubber_band(values, self.axis, block.reasons, slopes, out)
        return out


@dataclass(frozen=True, eq=False)
class Polynomial(_OnEveryBand):
    """Subtracts a polynomial fitted on `anchors`, refitted `iterations` times without the peaks."""

    order: int
    anchors: Bands
    iterations: int

    @cached_property
    def _constants(self) -> Constants:
        terms = polynomials(self.axis, self.order)
        # Coordinates in a basis that is orthonormal on the anchors lose least in float32.
        basis, triangle = np.linalg.qr(terms[self.anchors])
        projection = np.zeros(terms.T.shape)
        projection[:, self.anchors] = basis.T
        return Constants(projection, np.linalg.solve(triangle.T, terms.T).T)

    def __call__(self, values: Array, block: Block) -> Array:
        projection, terms = self._constants[block]

        def fitted(spectra: Array) -> Array:
            return block.product(terms, block.product(projection, spectra, (self, "z")), self)

        baseline = fitted(values)
        for _ in range(self.iterations):
            clipped = np.minimum(values, baseline, out=block.scratch((self, "low"), len(values)))
            baseline = fitted(clipped)
        np.subtract(values, baseline, out=baseline)
        return baseline


@dataclass(frozen=True, eq=False)
class Centre(_OnEveryBand):
    """Subtracts each spectrum's mean."""

    def __call__(self, values: Array, block: Block) -> Array:
        out = block.scratch(self, len(values))
        shape_kernels.centre(values, block.line((self, "mean")), out)
        return out


@dataclass(frozen=True, eq=False)
class Align(_OnEveryBand):
    """Slides each spectrum along the axis, so that its peak among `search` meets `target_cm1`."""

    search: Bands
    smoothing: Taps  # gives the bands of `search`
    target_cm1: float
    maximum_shift_cm1: float

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.smoothing)

    @cached_property
    def _reach(self) -> Bands:
        """The first and last band that each band can be read from. None lies across a gap."""
        first = np.searchsorted(self.axis, self.axis - self.maximum_shift_cm1, "right") - 1
        last = np.searchsorted(self.axis, self.axis + self.maximum_shift_cm1)
        reach = np.column_stack([first, last])
        for start, stop in pairwise(segment_edges(self.axis)):
            reach[start:stop] = reach[start:stop].clip(start, stop - 1)
        return reach

    def __call__(self, values: Array, block: Block) -> Array:
        smooth, offsets = block.scratch((self, "peak"), self.search.size), block.line((self, "by"))
        self._filter(values, block, smooth)
        shape_kernels.peak_positions(smooth, self.axis[self.search] - self.target_cm1, offsets)
        offsets.clip(-self.maximum_shift_cm1, self.maximum_shift_cm1, out=offsets)
        out = block.scratch(self, len(values))
        shape_kernels.read_at_offsets(values, self.axis, self._reach, offsets, out)
        return out
