"""Single-point spectra from a Bruker FTIR, through the HTTP interface of OPUS on this computer."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
from brukeropus import read_opus
from msgspec import Meta
from numpy.typing import NDArray

from kayser.axis import Axis, ascending
from kayser.drivers.registry import DriverSettings
from kayser.drivers.spectrometer.link import Parameters, ask, parameter_list, unexpected
from kayser.errors import DeviceError, FormatError, explain

_OWN_PARAMETERS = {
    "EXP": "experiment",
    "XPP": "experiment",
    "RES": "resolution_cm1",
    "NSS": "coadds",
    "NSR": "background_coadds",
    "APT": "aperture",
}


class OpusSettings(DriverSettings, frozen=True, kw_only=True):
    experiment: Annotated[
        str,
        Meta(
            description="The whole path of an experiment that saves the sample's single channel",
            examples=["C:/Users/Public/Documents/Bruker/XPM/microscope.xpm"],
        ),
    ]
    resolution_cm1: Annotated[float, Meta(gt=0, le=256, description="The resolution")] = 4.0
    coadds: Annotated[int, Meta(ge=1, le=65_535, description="Scans at each point")] = 16
    background_coadds: Annotated[
        int, Meta(ge=1, le=65_535, description="Scans for a background")
    ] = 64
    aperture: Annotated[
        str | None,
        Meta(
            description="The bench's aperture as OPUS names it, instead of the experiment's",
            examples=["6 mm"],
        ),
    ] = None
    parameters: Annotated[
        Parameters,
        Meta(description="Further OPUS parameters, by their three letters: { PTH = 'D:/points' }"),
    ] = {}  # noqa: RUF012 (msgspec copies it)
    port: Annotated[int, Meta(ge=1, le=65_535, description="Where OPUS's web server listens")] = 80
    timeout_s: Annotated[
        float, Meta(gt=0, le=600, description="How long to wait for the answer to a query")
    ] = 10.0
    measure_timeout_s: Annotated[
        float, Meta(gt=0, le=86_400, description="How long to wait for one measurement")
    ] = 1000.0

    def __post_init__(self) -> None:
        for name in self.parameters:
            if setting := _OWN_PARAMETERS.get(name.upper()):
                raise ValueError(f"Set `{setting}` instead of the parameter {name}")
        parameter_list(self.measurement)

    @property
    def measurement(self) -> Parameters:
        """What every measurement is told, so that nothing rests on what OPUS last did."""
        experiment = Path(self.experiment)
        return {
            "EXP": experiment.name,
            "XPP": str(experiment.parent),
            "RES": self.resolution_cm1,
            **({"APT": self.aperture} if self.aperture else {}),
            **self.parameters,
        }

    def open(self) -> "Opus":
        opus = Opus(self)
        opus.identify()
        return opus


class Opus:
    def __init__(self, settings: OpusSettings) -> None:
        self._settings = settings

    def identify(self) -> str:
        version = self._ask("GET_VERSION_EXTENDED")
        if not re.fullmatch(r"\d[ -~]*", version[0]):
            raise unexpected("GET_VERSION_EXTENDED", version)
        experiment = Path(self._settings.experiment)
        if not (experiment.is_absolute() and experiment.is_file()):
            raise DeviceError(
                f"OPUS has no experiment {experiment}. "
                "Set `experiment` to the whole path of an .xpm file."
            )
        return f"OPUS {version[0]}, with {experiment.name}"

    def measure(self, background: bool) -> tuple[Axis, NDArray[np.float32]]:
        coadds = self._settings.background_coadds if background else self._settings.coadds
        if background:
            # OPUS needs a reference for the results in its own files, but saves no file for one.
            self._measure("MeasureReference", {"NSR": coadds})
        reply = self._measure("MeasureSample", {"NSS": coadds})
        if not (named := re.search(r'"([^"\x00-\x1f]+)"', "\n".join(reply))):
            raise unexpected("MeasureSample", reply)
        unload = f'UNLOAD_FILE "{named[1]}"'
        if (reply := self._ask(unload))[0] != "OK":
            raise unexpected(unload, reply)
        return read_single_beam(Path(named[1]), self._settings.resolution_cm1, coadds)

    def close(self) -> None:
        """Nothing is held between commands."""

    def _ask(self, command: str) -> list[str]:
        return ask(self._settings.port, command, self._settings.timeout_s)

    def _measure(self, function: str, scans: Parameters) -> list[str]:
        command = f"{function}(0,{parameter_list({**self._settings.measurement, **scans})})"
        reply = ask(self._settings.port, command, self._settings.measure_timeout_s)
        if reply[0] != "OK":
            raise unexpected(function, reply)
        return reply


def read_single_beam(
    path: Path, resolution_cm1: float, coadds: int
) -> tuple[Axis, NDArray[np.float32]]:
    """The sample's single channel, once the file shows that it was measured as asked."""
    damaged = f"OPUS's result {path} is damaged. Check the disk, and measure once in OPUS."
    try:
        file = read_opus(str(path))
    except OSError as error:
        raise DeviceError(
            f"OPUS's result cannot be read: {explain(error)} "
            "Kayser must be allowed to read the folder that the experiment saves to."
        ) from None
    except Exception:  # brukeropus lets out whatever a damaged file happens to cause
        raise DeviceError(damaged) from None
    if not file.is_opus:
        raise DeviceError(damaged)
    if "sm" not in file.data_keys or dict(file.sm.params.items()).get("dxu") != "WN":
        # Sound files can hold blocks that brukeropus does not know, so these alone prove nothing.
        if file.parse_error_blocks or file.unmatched_data_blocks:
            raise DeviceError(damaged)
        raise DeviceError(
            f"OPUS's result {path} has no single channel in wavenumbers. "
            "In the experiment, tick Single Channel among the data blocks to be saved."
        )
    recorded = dict(file.params.items())
    for name, asked in (("res", resolution_cm1), ("nss", coadds)):
        if not np.isclose(recorded.get(name, asked), asked):
            raise DeviceError(
                f"OPUS measured {path} with {name.upper()} = {recorded[name]:g}, not {asked:g}. "
                "Choose a value that the instrument offers, and let OPUS finish each measurement."
            )
    try:
        wavenumber, descending = ascending(file.sm.x)
    except FormatError:
        raise DeviceError(damaged) from None
    beam = np.array(file.sm.y[::-1] if descending else file.sm.y, np.float32)
    if not np.isfinite(beam).all():
        raise DeviceError(damaged)
    return wavenumber, beam
