"""The scans that ``kayser demo`` runs. The daemon finds them as entry points."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

import kayser
from kayser.axis import span_text
from kayser.drivers.config import (
    Config,
    FpaSettings,
    LineSettings,
    MicroscopeSettings,
    PointSettings,
    QclSettings,
)
from kayser.drivers.planning.geometry import Rectangle
from kayser.drivers.planning.plan import Plan
from kayser.errors import FormatError
from kayser.simulators.instruments import VirtualInstrument, virtual_instrument
from kayser.simulators.optics import IDEAL, Artefacts
from kayser.simulators.slides import (
    BowelWall,
    Cervix,
    ColonTma,
    ImageSlide,
    Skin,
    Slide,
    Soiled,
    TmaLayout,
)

_MAX_SAMPLE_BYTES = 1 << 30
_CORE_PITCH_UM = 1020.0


@dataclass(frozen=True)
class DemoScene:
    instrument: VirtualInstrument
    plan: Plan
    notes: tuple[str, ...]
    slide: Any
    origin_um: float  # of the scanned area, in x and in y

    @property
    def config(self) -> Config:
        return self.instrument.config

    def truth(self, shape: tuple[int, int]) -> NDArray[np.int8]:
        size_um = self.config.microscope.pixel_size_um
        y_um, x_um = (self.origin_um + size_um * (np.arange(side) + 0.5) for side in shape)
        return np.asarray(self.slide.truth(x_um, y_um))


@dataclass(frozen=True)
class Demo:
    title: str
    settings: MicroscopeSettings
    shape: tuple[int, int]
    slide: Callable[[float, float], Slide]  # from its width and height in µm
    stage_driver: str
    tiles: int
    clock_factor: int
    fields_per_line: int | None = None  # for a detector whose tile is a raster line
    margin_um: float = 0  # of the slide, which is not scanned

    @contextmanager
    def __call__(
        self, tiles: int | None, sample: Path | None, fast: bool, ideal: bool
    ) -> Iterator[DemoScene]:
        rows, columns = self._pixels(tiles or self.tiles)
        settings = replace(self.settings, name=f"simulated {self.title}", mode="transmission")
        if sample is None:
            slide = self.slide(columns * settings.pixel_size_um, rows * settings.pixel_size_um)
        else:
            settings, slide = _lay_on_stage(sample, settings, rows, columns)
        size_um = settings.pixel_size_um
        clean_um = -float(math.ceil(2 * max(self.shape) * size_um) + 200)
        corner_um = self.margin_um + columns * size_um, self.margin_um + rows * size_um
        area = Rectangle((self.margin_um, self.margin_um), corner_um)
        seen = f"the measured image {sample.name}" if sample else "a simulated section"
        clock = (
            "with no waiting"
            if fast
            else f"on a clock up to {self.clock_factor} times faster than real"
        )
        note = f"Simulated {self.title} scanning {seen}, {clock}{', without artefacts' * ideal}."
        name = sample.stem if sample else "demo"
        with virtual_instrument(
            settings,
            slide,
            self.shape,
            artefacts=IDEAL if ideal else Artefacts(),
            time_scale=0 if fast else 1 / self.clock_factor,
            stage_driver=self.stage_driver,
        ) as instrument:
            plan = Plan(name, area, (clean_um, clean_um))
            yield DemoScene(instrument, plan, (note,), slide, self.margin_um)

    def _pixels(self, tiles: int) -> tuple[int, int]:
        down = (
            tiles
            if self.fields_per_line
            else max(n for n in range(1, math.isqrt(tiles) + 1) if tiles % n == 0)
        )
        return down * self.shape[0], (self.fields_per_line or tiles // down) * self.shape[1]


def _lay_on_stage(
    sample: Path, settings: MicroscopeSettings, rows: int, columns: int
) -> tuple[MicroscopeSettings, Slide]:
    """The image at its true size, under an objective with which it just fits the scan."""
    from kayser.analysis import absorbance  # numba is slow to import

    image = kayser.open(sample)
    if 4 * math.prod(image.shape) > _MAX_SAMPLE_BYTES:
        raise FormatError(f"{sample} is over the demo's limit of 1 GB. Use `kayser analyze` on it.")
    axis, (low, high) = image.wavenumber, settings.range_cm1
    shared_cm1 = max(low, math.ceil(axis[0])), min(high, math.floor(axis[-1]))
    if shared_cm1[0] >= shared_cm1[1]:
        raise FormatError(
            f"{sample} covers {span_text(axis)}, and this instrument {low:g}–{high:g} cm⁻¹."
        )
    pitch_um = image.pixel_size_um or (settings.pixel_size_um,) * 2
    size_um = max(image.shape[0] * pitch_um[0] / rows, image.shape[1] * pitch_um[1] / columns)
    slide = ImageSlide(np.moveaxis(absorbance(image), 2, 0), axis, (pitch_um[0], pitch_um[1]))
    return replace(settings, pixel_size_um=size_um, range_cm1=shared_cm1), slide


def _soiled_tma(width_um: float, height_um: float) -> Slide:
    """Four cores to a field, with a hair, fat and collagen in three of them."""
    rows, columns = (round(side_um / _CORE_PITCH_UM) for side_um in (height_um, width_um))
    tma = ColonTma(TmaLayout(rows, columns, _CORE_PITCH_UM, 780, stray_um=40), seed=11)
    places = [core.centre_um for core in tma.cores]
    return Soiled(tma, *(places[len(places) * sixths // 6] for sixths in (1, 3, 5)))


qcl_demo = Demo(
    "QCL microscope", QclSettings(pixel_size_um=4.25), (480, 480), BowelWall, "prior", 6, 500
)
colon_tma_demo = dataclasses.replace(qcl_demo, slide=_soiled_tma, margin_um=_CORE_PITCH_UM / 2)
fpa_demo = Demo(
    "FTIR microscope with a focal-plane array",
    FpaSettings(pixel_size_um=5.5, points=1024, zero_path=128, coadds=16, background_coadds=32),
    (64, 64), Cervix, "asi", 9, 20,
)  # fmt: skip
line_demo = Demo(
    "FTIR microscope with a line of 16 pixels",
    LineSettings(pixel_size_um=10, points=512, zero_path=64, coadds=2, background_coadds=32),
    (16, 1), Skin, "tango", 5, 100, fields_per_line=96,
)  # fmt: skip
point_demo = Demo(
    "FTIR microscope with a single detector",
    PointSettings(pixel_size_um=20, aperture_um=20),
    (1, 1), Cervix, "prior", 36, 1000, fields_per_line=48,
)  # fmt: skip
