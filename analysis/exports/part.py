"""What a format's writer is given: one image or one core, with all that is to be said of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis.exports.cube import Cube
from kayser.analysis.exports.layers import Layer
from kayser.tile import Window

CREDIT = "exported by Kayser"  # only a file that says so is ever replaced
SIGNATURE = f"{CREDIT} {kayser.__version__}"


@dataclass(frozen=True, eq=False)
class Part:
    name: str  # fit for a file
    window: Window  # in its whole image
    pixel_size_um: tuple[float, float] | None  # from row to row, and from column to column
    cube: Cube | None
    layers: Sequence[Layer]
    tables: Mapping[str, Any]  # the results' other arrays, still unread
    model: Path | None
    provenance: dict[str, Any]

    @property
    def contents(self) -> str:
        """As in "Absorbance and clusters of r1c2"."""
        names = [layer.name for layer in self.layers]
        if self.cube:
            names.insert(0, "corrected spectra" if self.cube.program else "absorbance")
        listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
        return f"{listed[0].upper()}{listed[1:]} of {self.name}"

    @property
    def title(self) -> str:
        return f"{self.contents}, {SIGNATURE}"

    def positions(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """y of each row and x of each column, from the whole image's first pixel.

        They are in µm, or in pixels where the size of those is not known.
        """
        spans, pitches = self.window.slices, self.pixel_size_um or (1.0, 1.0)
        y, x = (np.arange(s.start, s.stop) * pitch for s, pitch in zip(spans, pitches, strict=True))
        return y, x

    def provenance_json(self, indent: int | None = None) -> str:
        """In ASCII, which every format can hold."""
        return json.dumps(self.provenance, indent=indent)

    def provenance_lines(self) -> dict[str, str]:
        """For a format that has keys and values: dotted keys, and JSON without a brace."""
        return dict(_flattened("kayser", self.provenance))

    @contextmanager
    def planes(self, scratch: Path) -> Iterator[list[Layer]]:
        """A layer for each of the cube's few bands, and then the maps."""
        if self.cube is None:
            yield list(self.layers)
            return

        def band(index: int, rows: slice, columns: slice) -> NDArray[np.float32]:
            return read(rows)[:, columns, index].copy()

        kind = self.cube.kind.capitalize()
        with self.cube.in_order(scratch) as read:
            bands = [
                Layer(f"{kind} at {band_cm1:.6g} cm-1", partial(band, index))
                for index, band_cm1 in enumerate(self.cube.wavenumber)
            ]
            yield [*bands, *self.layers]


def _flattened(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _flattened(f"{key}.{name}", item)
    else:
        yield key, json.dumps(value).replace("{", r"\u007b").replace("}", r"\u007d")
