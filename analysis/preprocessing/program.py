"""A recipe compiled for one axis: a single pass over each block, from absorbance to features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, takewhile

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from kayser.analysis.compute.blocks import Array, Block, map_spectra, over_blocks
from kayser.analysis.compute.transpose import copy_values
from kayser.analysis.preprocessing.learning import Evidence, Learning, Remembering, State, stored
from kayser.analysis.preprocessing.stages import BandTest, PixelTest, Screen, Stage
from kayser.axis import Axis
from kayser.errors import FormatError
from kayser.tile import Tile

Reasons = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Program:
    bands: slice  # the run of the image's bands that is read
    wavenumber: Axis  # of those bands
    feature_wavenumber: Axis
    stages: tuple[Stage, ...]
    learned: Mapping[str, str] = field(default_factory=dict)  # from where, for the summary

    def run(self, block: Block, stop_if_empty: bool = False) -> Array:
        """The block's features. Rejections go to `block.reasons`.

        With `stop_if_empty`, they mean nothing if every pixel is rejected, as on bare slide.
        """
        values = block.absorbance
        for stage in self.stages:
            values = stage(values, block)
            if stop_if_empty and isinstance(stage, PixelTest) and block.reasons.all():
                break
        return values

    def transform(self, spectra: Array, dtype: DTypeLike = np.float32) -> tuple[Array, Reasons]:
        """The features of spectra × bands of absorbance, and the reason for each rejection."""
        features = np.empty((len(spectra), self.feature_wavenumber.size), dtype)
        return features, map_spectra(self.run, spectra, features)

    def test(
        self, tile: Tile, chosen: NDArray[np.intp] | None = None, spectra: Array | None = None
    ) -> Reasons:
        """Reasons from the tests before any learned step. Fills `spectra` with absorbance."""
        reasons = np.empty(tile.pixels if chosen is None else len(chosen), np.uint8)

        def work(blocks: Iterator[Block]) -> None:
            for block in blocks:
                self._unlearned.run(block)
                reasons[block.pixels] = block.reasons[: block.count]
                if spectra is not None:
                    copy_values(block.absorbance[:, : block.count], spectra[block.pixels].T)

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

    @cached_property
    def _unlearned(self) -> "Program":
        stages = takewhile(lambda stage: not isinstance(stage, Learning), self.stages)
        return replace(self, stages=tuple(stages))

    @property
    def wants_blank(self) -> bool:
        return any(getattr(stage, "wants_blank", False) for stage in self.stages)

    @property
    def wants_neighbours(self) -> bool:
        return any(getattr(stage, "wants_neighbours", False) for stage in self.stages)

    def fit(
        self,
        tissue: Array,
        blank: Array,
        weights: Array | None = None,
        neighbours: Array | None = None,
    ) -> "Program":
        """Settle what is learned, from the absorbance of kept pixels and of blank ones.

        `neighbours` is pairs × 2 × bands, of kept pixels that lie side by side.
        """
        stages: list[Stage] = []
        learned: dict[str, str] = {}
        for stage in self.stages:
            if isinstance(stage, Learning):
                before = replace(self, stages=tuple(stages), feature_wavenumber=stage.axis)
                untested = (s for s in stages if not isinstance(s, Screen | PixelTest))
                changes = (getattr(s, "for_standards", s) for s in untested)
                ways = before.transform, replace(before, stages=tuple(changes)).transform
                sample = tissue, blank, weights, neighbours
                stages.append(stage.fitted(Evidence(self.wavenumber, *sample, *ways, learned)))
            else:
                stages.append(stage)
        return replace(self, stages=tuple(stages), learned=learned)

    def state(self) -> dict[str, Array]:
        """All that a fitted program holds beyond its recipe and axis, as plain numeric arrays."""
        remembering = [stage for stage in self.stages if isinstance(stage, Remembering)]
        state = {
            f"{index}.{name}": array
            for index, stage in enumerate(remembering)
            for name, array in stage.state().items()
        }
        return state | {"learned": np.frombuffer(msgspec.json.encode(self.learned), np.uint8)}

    def restored(self, state: State) -> "Program":
        """The fitted program again, from the `state` of one of the same recipe and axis."""
        stages, indices = list(self.stages), count()
        for position, stage in enumerate(stages):
            if isinstance(stage, Remembering):
                prefix = f"{next(indices)}."
                own = {key.removeprefix(prefix): state[key] for key in state}
                stages[position] = stage.restored(own)
        text = stored(state, "learned", None).clip(0, 255).astype(np.uint8).tobytes()
        try:
            learned = msgspec.json.decode(text, type=dict[str, str])
        except ValueError:
            raise FormatError("The model's notes are damaged. Fit it again.") from None
        return replace(self, stages=tuple(stages), learned=learned)
