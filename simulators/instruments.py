"""A whole simulated instrument: stand-ins on one optical bench, and their configuration.

Only the devices are simulated. The configuration opens the drivers that a lab would use.
"""

from bisect import insort
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from kayser.drivers.config import Config, MicroscopeSettings, PointSettings, QclSettings
from kayser.drivers.planning.geometry import Mounting
from kayser.files.drafts import draft_folder
from kayser.simulators import camera, laser, opus, stages
from kayser.simulators.optics import (
    BOLOMETER_FULL_SCALE,
    FPA_FULL_SCALE,
    Artefacts,
    Bench,
    Geometry,
)
from kayser.simulators.slides import Slide

_BOLOMETER_HZ = 60.0
_PURGED_S = 1200.0  # before the scan begins
_STAGE_TABLE = {
    "x_limits_um": [-50_000, 50_000],
    "y_limits_um": [-35_000, 35_000],
    "focus_limits_um": [-500, 500],
}
_TYPICAL = Artefacts()

_Seen = TypeVar("_Seen")


@dataclass
class Exposures:
    """The bench's clock. It runs with what is measured, so a scan comes out the same every time."""

    elapsed_s: float = 0.0
    _due: list[tuple[float, Callable[[], None]]] = field(default_factory=list)

    def at(self, time_s: float, happen: Callable[[], None]) -> None:
        """Have something happen when the clock gets there, or at once if it has."""
        insort(self._due, (time_s, happen), key=lambda each: each[0])

    def take(self, duration_s: float, look: Callable[[], _Seen]) -> _Seen:
        until_s = self.elapsed_s + duration_s
        while self._due and self._due[0][0] <= until_s:
            self.elapsed_s, happen = self._due.pop(0)
            happen()
        self.elapsed_s = until_s
        return look()


@dataclass(frozen=True)
class VirtualInstrument:
    config: Config
    bench: Bench
    exposures: Exposures
    stand_ins: dict[str, Any]  # by kind of device, for injecting faults


@contextmanager
def virtual_instrument(
    settings: MicroscopeSettings,
    slide: Slide,
    shape: tuple[int, int] = (1, 1),
    *,
    artefacts: Artefacts = _TYPICAL,
    time_scale: float = 0.0,
    stage_driver: str = "prior",
    true_mounting: Mounting | None = None,
    laser_stand_in: Any = None,
    stage_port: int = 0,
    fpa_hz: float = 1250.0,
) -> Iterator[VirtualInstrument]:
    """`shape` is the detector's pixels. A `time_scale` of 1 is real time; 0 never waits.

    `true_mounting` puts the detector otherwise than the settings say.
    """
    with ExitStack() as stack:
        stage = stack.enter_context(
            stages.stand_in(stage_driver, time_scale=time_scale, tcp_port=stage_port)
        )
        aperture_um = settings.aperture_um if isinstance(settings, PointSettings) else None
        geometry = Geometry(
            *shape, aperture_um=aperture_um, **asdict(true_mounting or settings.mounting)
        )
        # A camera's noise is added by its stand-in, after the sensor's lag.
        quiet = replace(artefacts, bolometer_noise_counts=0, fpa_noise_counts=0)
        exposures = Exposures()
        bench = Bench(slide, stage.position_um, geometry, quiet, lambda: exposures.elapsed_s)
        exposures.elapsed_s = _PURGED_S

        others: dict[str, Any] = {}
        if isinstance(settings, PointSettings):

            def single_beam(resolution_cm1: float, coadds: int) -> Any:
                return exposures.take(
                    0.2 * coadds, lambda: bench.single_beam(resolution_cm1, coadds)
                )

            folder = stack.enter_context(draft_folder())
            others["spectrometer"] = stack.enter_context(
                opus.stand_in(single_beam, folder, time_scale=time_scale)
            )
        elif isinstance(settings, QclSettings):
            source = others["laser"] = laser_stand_in or stack.enter_context(
                laser.stand_in(time_scale=time_scale)
            )
            others["camera"] = stack.enter_context(
                camera.stand_in(
                    lambda: exposures.take(0.1, lambda: bench.bolometer_frame(source.light())),
                    shape=shape,
                    full_scale=BOLOMETER_FULL_SCALE,
                    frame_rate_hz=_BOLOMETER_HZ,
                    time_scale=time_scale,
                    noise_counts=artefacts.bolometer_noise_counts,
                )
            )
        else:
            points = settings.points
            sweep = (settings.transform.step_cm, points, settings.zero_path or points // 2)
            others["camera"] = stack.enter_context(
                camera.stand_in(
                    lambda: exposures.take(
                        points / fpa_hz, lambda: bench.interferogram_sweep(*sweep)
                    ),
                    shape=shape,
                    full_scale=FPA_FULL_SCALE,
                    frame_rate_hz=fpa_hz,
                    time_scale=time_scale,
                    noise_counts=artefacts.fpa_noise_counts,
                )
            )
        tables: dict[str, Any] = {kind: dict(stand_in.table) for kind, stand_in in others.items()}
        config = Config(
            settings, {"driver": stage_driver, "port": stage.port, **_STAGE_TABLE}, **tables
        )
        yield VirtualInstrument(config, bench, exposures, {"stage": stage, **others})
