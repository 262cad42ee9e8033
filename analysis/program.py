"""A recipe compiled for one axis: a single pass over each block, from absorbance to features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kayser.analysis.blocks import Array, Block, over_blocks
from kayser.analysis.emsc import emsc_basis
from kayser.analysis.learned_stages import Emsc
from kayser.analysis.stages import BandTest, Screen, Stage
from kayser.analysis.wax import wax_model, wax_spectra
from kayser.axis import Axis
from kayser.tile import Tile

Reasons = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Program:
    bands: slice  # the run of the image's bands that is read
    wavenumber: Axis  # of those bands
    feature_wavenumber: Axis
    stages: tuple[Stage, ...]
    learned: Mapping[str, str] = field(default_factory=dict)  # from where, for the summary

    def run(self, block: Block) -> Array:
        """The block's features. Rejections go to `block.reasons`."""
        values = block.absorbance
        for stage in self.stages:
            values = stage(values, block)
        return values

    def transform(self, spectra: Array, dtype: DTypeLike = np.float32) -> tuple[Array, Reasons]:
        """The features of spectra × bands of absorbance, and the reason for each rejection."""
        features = np.empty((len(spectra), self.feature_wavenumber.size), dtype)
        reasons = np.empty(len(spectra), np.uint8)

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                features[block.pixels] = self.run(block)[:, : block.count].T
                reasons[block.pixels] = block.reasons[: block.count]

        over_blocks(work, Tile(spectra.T), dtype=dtype)
        return features, reasons

    def test(
        self, tile: Tile, chosen: NDArray[np.intp] | None = None, spectra: Array | None = None
    ) -> Reasons:
        """Reasons from the tests before any learned step. Fills `spectra` with absorbance."""
        reasons = np.empty(tile.pixels if chosen is None else len(chosen), np.uint8)
        unlearned = replace(
            self, stages=tuple(takewhile(lambda s: not isinstance(s, Emsc), self.stages))
        )

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                unlearned.run(block)
                reasons[block.pixels] = block.reasons[: block.count]
                if spectra is not None:
                    spectra[block.pixels] = block.absorbance[:, : block.count].T

        over_blocks(work, tile, chosen)
        return reasons

    @cached_property
    def gate(self) -> "Program":
        """The leading masks alone, on the few bands they need: a cheap first look."""
        screen, *rest = self.stages
        assert isinstance(screen, Screen)
        tests = [
            s for s in takewhile(lambda s: isinstance(s, BandTest), rest) if isinstance(s, BandTest)
        ]
        used = np.unique(np.hstack([t.taps.bands.ravel() for t in tests] or [screen.bands[:1]]))
        first, bands = int(used[0]), slice(int(used[0]), int(used[-1]) + 1)
        stages: list[Stage] = [Screen(used - first, screen.ceiling)]
        stages += [test.shifted(first) for test in tests]
        return Program(bands, self.wavenumber[bands], self.wavenumber[bands], tuple(stages))

    @property
    def wants_wax(self) -> bool:
        return any(isinstance(s, Emsc) and s.wax_components is not None for s in self.stages)

    def fit(self, tissue: Array, blank: Array, weights: Array | None = None) -> "Program":
        """Settle what is learned, from the absorbance of kept pixels and of blank ones."""
        stages, learned = list(self.stages), {}
        for index, stage in enumerate(stages):
            if isinstance(stage, Emsc):
                before = replace(self, stages=tuple(stages[:index]), feature_wavenumber=stage.axis)
                spectra, reasons = before.transform(tissue)
                shares = (reasons == 0) * (1.0 if weights is None else weights)
                target = shares[shares > 0] @ spectra[shares > 0] / (shares.sum() or 1)
                interferents = None
                if stage.wax_components is not None:
                    measured, learned["wax_model"] = wax_spectra(blank, self.wavenumber)
                    wax = before.transform(measured)[0].astype(np.float64)
                    interferents = wax_model(
                        wax[np.isfinite(wax).all(axis=1)], stage.wax_components
                    )
                stages[index] = replace(
                    stage, basis=emsc_basis(stage.axis, target, stage.order, interferents)
                )
        return replace(self, stages=tuple(stages), learned=learned)
