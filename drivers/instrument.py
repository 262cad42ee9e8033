"""From a configuration to open devices, and back to a safe and closed instrument."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from kayser.drivers.config import Config, MicroscopeSettings, PointSettings, QclSettings
from kayser.drivers.devices import Laser, Stage
from kayser.drivers.laser.guarded import open_guarded
from kayser.drivers.microscopes import ArrayMicroscope, Microscope, PointMicroscope, QclMicroscope
from kayser.drivers.registry import Kind, driver_settings
from kayser.drivers.safe import claim_instrument

_ONLY_FOR_CONNECTING = ("name", "port", "producer", "timeout_s", "measure_timeout_s")


@dataclass(frozen=True)
class Instrument:
    settings: MicroscopeSettings
    stage: Stage
    microscope: Microscope
    laser: Laser | None = None
    detector_settings: object = None  # whatever else decides what is measured


@contextmanager
def open_instrument(config: Config) -> Iterator[Instrument]:
    """Connect to every device. Nothing moves, and a laser is left off and disarmed."""
    with claim_instrument(config.table("stage")), open_claimed(config) as instrument:
        yield instrument


@contextmanager
def open_claimed(
    config: Config, on_coadd: Callable[[], None] = lambda: None
) -> Iterator[Instrument]:
    """For an owner that keeps its claim while the devices are closed.

    `on_coadd` shows progress within a field, whose frames come only after its last co-add.
    """
    with ExitStack() as stack:
        # The laser comes last, so it is the first to be closed.
        devices = {
            kind: stack.enter_context(closing(open_device(config, kind)))
            for kind in config.microscope.devices
        }
        microscope = assemble(config.microscope, devices, on_coadd)
        yield Instrument(
            config.microscope,
            devices["stage"],
            microscope,
            devices.get("laser"),
            _measuring(config),
        )


def _measuring(config: Config) -> dict[str, object]:
    """The detector's table, with its exposure or resolution, less what only serves to reach it."""
    table = config.table("camera" if "camera" in config.microscope.devices else "spectrometer")
    return {key: table[key] for key in sorted(table) if key not in _ONLY_FOR_CONNECTING}


def open_device(config: Config, kind: Kind) -> Any:
    table = config.table(kind)
    return open_guarded(table) if kind == "laser" else driver_settings(kind, table).open()


def assemble(
    settings: MicroscopeSettings,
    devices: Mapping[Kind, Any],
    on_coadd: Callable[[], None] = lambda: None,
) -> Microscope:
    if isinstance(settings, QclSettings):
        return QclMicroscope(settings, devices["laser"], devices["camera"])
    if isinstance(settings, PointSettings):
        return PointMicroscope(settings, devices["spectrometer"])
    return ArrayMicroscope(settings, devices["camera"], on_coadd)
