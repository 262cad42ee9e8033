"""Microscopes: devices put together so as to measure one field, wherever the stage stands."""

from collections.abc import Callable, Generator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kayser.axis import Axis, same_axis, span_text, within
from kayser.drivers.camera.frames import FreshFrames, coadded_interferograms
from kayser.drivers.config import FpaSettings, LineSettings, PointSettings, QclSettings
from kayser.drivers.devices import Camera, Laser, Spectrometer
from kayser.drivers.laser.chips import chip_for, reached
from kayser.errors import ConfigError, DeviceError
from kayser.tile import Signal
from kayser.transform import Transform

Frame = NDArray[Any]
Sweep = Generator[Frame, None, None]


@dataclass(frozen=True, eq=False)
class Sampling:
    """What a field's frames are."""

    signal: Signal
    dtype: type[np.generic]
    wavenumber: Axis  # in the order of the frames; for interferograms, that of their spectra
    transform: Transform | None = None
    full_scale: float | None = None

    @property
    def frames(self) -> int:
        return self.wavenumber.size if self.transform is None else self.transform.record_points


class Microscope(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """A field's rows and columns."""

    @property
    def sampling(self) -> Sampling: ...

    def dark_frame(self) -> NDArray[np.float32] | None:
        """With the source off, for a detector that needs one before each sweep."""

    def sweep(self, background: bool) -> Sweep:
        """Yield a field's frames. A caller that stops early must close the generator."""

    def on_lines(self, lines_cm1: Sequence[float]) -> "Microscope":
        """A laser's takes only those of the lines that it reaches. Any other is unchanged."""

    def quick(self) -> "Microscope":
        """With no more averaging than finding tissue needs."""


class QclMicroscope:
    """A tunable laser and a microbolometer: one frame for each band."""

    def __init__(self, settings: QclSettings, laser: Laser, camera: Camera) -> None:
        self.shape, self._laser, self._camera = camera.shape, laser, camera
        self._frames = FreshFrames(camera, settings.settle_frames)
        self._set(settings)
        camera.start(triggered=False)

    def on_lines(self, lines_cm1: Sequence[float]) -> Self:
        bands_cm1 = reached(lines_cm1, self._laser.chips_cm1)
        return copy(self)._set(replace(self._settings, bands_cm1=bands_cm1))

    def quick(self) -> Self:
        return copy(self)._set(replace(self._settings, dark_frames=2))

    def _set(self, settings: QclSettings) -> Self:
        self._settings, axis = settings, settings.wavenumber
        self.sampling = Sampling(Signal.COUNTS, np.uint16, axis, full_scale=self._camera.full_scale)
        # Chosen once, so that a band has the same chip in the sample and in the background.
        self._tunings = [(band, chip_for(band, self._laser.chips_cm1)) for band in axis.tolist()]
        return self

    def dark_frame(self) -> NDArray[np.float32]:
        # The shutter correction moves every pixel's offset, so it comes here and nowhere else.
        self._camera.correct_offsets()
        return self._frames.mean(self._settings.dark_frames)

    def sweep(self, background: bool) -> Sweep:
        try:
            for index, (wavenumber_cm1, chip) in enumerate(self._tunings):
                self._laser.tune(wavenumber_cm1, chip)
                if index == 0:
                    self._laser.emit()
                frame = self._frames.take()
                self._laser.require_valid_light()
                yield frame
        finally:
            self._laser.extinguish()


class ArrayMicroscope:
    """An interferometer that triggers a focal-plane array or a line: one frame for each point."""

    def __init__(
        self,
        settings: FpaSettings | LineSettings,
        camera: Camera,
        on_coadd: Callable[[], None] = lambda: None,
    ) -> None:
        rows, columns = camera.shape
        if (1 in camera.shape) != isinstance(settings, LineSettings):
            raise ConfigError(
                f"The camera has {rows} × {columns} pixels, which does not suit the kind under "
                '[microscope]. Use "line" for one row or column of pixels, and else "fpa".'
            )
        # A line always counts as a column, which the stage moves sideways.
        self.shape = (columns, 1) if rows == 1 else (rows, columns)
        transform = settings.transform
        self.sampling = Sampling(
            Signal.INTERFEROGRAM, np.float32, transform.wavenumber, transform, camera.full_scale
        )
        self._settings, self._camera, self._on_coadd = settings, camera, on_coadd
        camera.start(triggered=True)

    def on_lines(self, lines_cm1: Sequence[float]) -> Self:
        return self

    def quick(self) -> Self:
        quick = copy(self)
        quick._settings = replace(self._settings, coadds=1)
        return quick

    def dark_frame(self) -> None:
        return None  # an interferogram's constant part is discarded

    def sweep(self, background: bool) -> Sweep:
        settings = self._settings
        coadds = settings.background_coadds if background else settings.coadds
        mean = coadded_interferograms(self._camera, settings.points, coadds, self._on_coadd)
        yield from mean.reshape(-1, *self.shape)


class PointMicroscope:
    """An FTIR with one detector behind an aperture: a field is one pixel's single beam."""

    shape = (1, 1)

    def __init__(self, settings: PointSettings, spectrometer: Spectrometer) -> None:
        self._range_cm1, self._spectrometer = settings.range_cm1, spectrometer

    @cached_property
    def sampling(self) -> Sampling:
        """Only a measurement tells the spectrometer's axis, so the first call takes one."""
        return Sampling(Signal.COUNTS, np.float32, self._measure(background=False)[0])

    def on_lines(self, lines_cm1: Sequence[float]) -> Self:
        return self

    def quick(self) -> Self:
        return self  # the spectrometer's experiment file sets its scans

    def dark_frame(self) -> None:
        return None

    def sweep(self, background: bool) -> Sweep:
        expected = self.sampling.wavenumber
        axis, single_beam = self._measure(background)
        if not same_axis(axis, expected):
            raise DeviceError(
                "The spectrometer's axis changed during the scan. Leave its settings alone while "
                "Kayser drives it."
            )
        yield from single_beam.reshape(-1, 1, 1)

    def _measure(self, background: bool) -> tuple[Axis, NDArray[np.float32]]:
        axis, single_beam = self._spectrometer.measure(background)
        if not (kept := within(axis, self._range_cm1)).any():
            raise ConfigError(
                f"The spectrometer gives {span_text(axis)}, outside range_cm1 under [microscope]."
            )
        return axis[kept], single_beam[kept]
