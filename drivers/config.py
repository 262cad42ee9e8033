"""An instrument's configuration: TOML, with a table for the microscope and for each device."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
from msgspec import Meta

from kayser.axis import MAX_BANDS, Axis
from kayser.drivers.planning.geometry import Mounting
from kayser.drivers.registry import Kind, driver_settings
from kayser.errors import ConfigError
from kayser.files.toml import cause_of, read_toml
from kayser.transform import Apodization, Transform

Table = dict[str, Any]

_Wavenumber = Annotated[float, Meta(gt=0, le=1e5)]
_Range = Annotated[tuple[_Wavenumber, _Wavenumber], Meta(description="The range to keep, in cm-1")]


def _count(description: str, least: int = 1) -> Meta:
    return Meta(ge=least, le=MAX_BANDS, description=description)


class _Microscope(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"
):
    devices: ClassVar[tuple[Kind, ...]]

    pixel_size_um: Annotated[
        float,
        Meta(
            gt=0,
            le=1e4,
            description="A pixel's pitch on the sample; for a point detector, the raster's step",
            examples=[5.5],
        ),
    ]
    rotation_deg: Annotated[
        float,
        Meta(
            ge=-360,
            le=360,
            description="From the stage's x axis to the columns; see `kayser calibrate`",
        ),
    ] = 0.0
    mirrored: Annotated[bool, Meta(description="Whether rows run against the stage's y axis")] = (
        False
    )

    name: Annotated[
        str, Meta(max_length=80, description="A classifier marks results from any other instrument")
    ] = ""
    mode: Annotated[
        Literal["transmission", "transflection", "reflection", "atr"] | None,
        Meta(
            description="The optical mode: transmission, transflection, reflection or atr",
            examples=["transmission"],
        ),
    ] = None
    field_s: Annotated[
        Annotated[float, Meta(gt=0, le=86400)] | None,
        Meta(
            description="One field's time with these settings, as measured, for a plan's forecast",
            examples=[30.0],
        ),
    ] = None

    @property
    def instrument(self) -> str:
        return self.name or f"{str(self.__struct_config__.tag).upper()} microscope"

    @property
    def mounting(self) -> Mounting:
        return Mounting(self.pixel_size_um, self.rotation_deg, self.mirrored)


class QclSettings(_Microscope, frozen=True, kw_only=True, tag="qcl"):
    devices = ("stage", "camera", "laser")

    range_cm1: _Range = (950, 1800)
    step_cm1: Annotated[float, Meta(ge=0.05, description="From band to band in a full sweep")] = 2.0
    bands_cm1: Annotated[
        tuple[_Wavenumber, ...], Meta(description="A few bands to measure instead of a full sweep")
    ] = ()
    settle_frames: Annotated[int, _count("Frames to drop after each tune", 0)] = 3
    dark_frames: Annotated[int, _count("Laser-off frames to average before each sweep")] = 16

    @property
    def wavenumber(self) -> Axis:
        """In the order of a sweep, from high to low."""
        if self.bands_cm1:
            return np.unique(np.array(self.bands_cm1, np.float64))[::-1]
        low, high = sorted(self.range_cm1)
        return high - self.step_cm1 * np.arange(int((high - low) / self.step_cm1 + 1e-6) + 1.0)


class _ArraySettings(_Microscope, frozen=True, kw_only=True):
    devices = ("stage", "camera")

    laser_cm1: Annotated[_Wavenumber, Meta(description="The interferometer's reference laser")] = (
        15798.0
    )
    undersampling: Annotated[
        int, _count("Zero crossings of that laser from trigger to trigger")
    ] = 4
    points: Annotated[
        int,
        Meta(
            ge=16, le=MAX_BANDS, description="Triggers in one sweep of the mirror", examples=[1024]
        ),
    ]
    zero_path: Annotated[
        int | None, Meta(description="The centre burst's index; left out, it is found in the data")
    ] = None
    coadds: Annotated[int, _count("Sweeps to average for the sample")] = 16
    background_coadds: Annotated[int, _count("Sweeps to average for the background")] = 64
    range_cm1: _Range = (900, 3800)
    apodization: Annotated[Apodization, Meta(description="The window")] = "blackman-harris-3"
    zero_filling: Annotated[
        Literal[1, 2, 4, 8], Meta(description="Beyond the next power of two")
    ] = 1
    phase: Annotated[Literal["mertz", "power"], Meta(description="Phase correction")] = "mertz"
    nonlinearity: Annotated[
        float, Meta(description="a, for a detector that gives x - a x^2 counts")
    ] = 0.0

    @property
    def transform(self) -> Transform:
        return Transform(
            step_cm=self.undersampling / (2 * self.laser_cm1),
            points=self.points,
            fft_length=self.zero_filling << (self.points - 1).bit_length(),
            range_cm1=self.range_cm1,
            zero_path=self.zero_path,
            apodization=self.apodization,
            phase=self.phase,
            nonlinearity=self.nonlinearity,
        )


class FpaSettings(_ArraySettings, frozen=True, kw_only=True, tag="fpa"):
    pass


class LineSettings(_ArraySettings, frozen=True, kw_only=True, tag="line"):
    pass


class PointSettings(_Microscope, frozen=True, kw_only=True, tag="point"):
    devices = ("stage", "spectrometer")

    aperture_um: Annotated[
        float,
        Meta(
            gt=0,
            le=1e4,
            description="As set on the microscope; it is recorded with the run",
            examples=[20.0],
        ),
    ]
    range_cm1: _Range = (800, 4000)


MicroscopeSettings = QclSettings | FpaSettings | LineSettings | PointSettings


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each device's table stays plain data until its driver, found by name, has checked it."""

    microscope: MicroscopeSettings
    stage: Table | None = None
    camera: Table | None = None
    laser: Table | None = None
    spectrometer: Table | None = None
    serve: Table | None = None  # this and the next are for `kayser serve`, which checks them
    watch: tuple[Table, ...] = ()

    def table(self, kind: Kind) -> Table:
        if (table := getattr(self, kind)) is None:
            raise ConfigError(f"This kind of microscope needs a [{kind}] table.")
        return dict(table)


def load_config(path: Path) -> Config:
    """Read a configuration and check all of it, without touching a device."""
    if not path.is_file():
        raise ConfigError(f"{path} does not exist. `kayser init` writes a configuration.")
    try:
        config = msgspec.convert(read_toml(path), Config)
        for kind in config.microscope.devices:
            driver_settings(kind, config.table(kind))
    except (msgspec.ValidationError, ConfigError) as error:
        cause = cause_of(error)
        kinds = ' It is "qcl", "fpa", "line" or "point".' if cause.endswith(".kind`") else ""
        raise ConfigError(f"{path}: {cause}.{kinds}") from None
    return config
