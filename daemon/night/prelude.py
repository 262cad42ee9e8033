"""A job's empty map, for the hour of purge and survey in which it has no tiles to announce."""

from msgspec.structs import replace

from kayser.daemon.night.duty import Duty
from kayser.daemon.night.sketch import area_of
from kayser.drivers.planning.plan import Canvas
from kayser.files.runs.journal import Ended
from kayser.image import Region
from kayser.protocol.messages import MapUpdate, State, Status


class Prelude:
    """It shows what the job says, until a pipeline takes its place as `Duty.on_saying`."""

    def __init__(self, duty: Duty, region: Region | None) -> None:
        mounting = duty.host.config.microscope.mounting
        extent = region or Canvas.around(area_of(duty.plan), mounting, (1, 1))
        self._duty = duty
        self._status = Status(
            name=duty.plan.slide.name,
            state=State.SCANNING,
            rows=extent.rows,
            columns=extent.columns,
            pixel_size_um=(mounting.pixel_size_um,) * 2,
            tiles_planned=None,
            tiles_stored=0,
            tiles_mapped=0,
            failed=(),
            message="",
            notes=duty.host.notes,
        )
        duty.on_saying = self
        self()
        duty.herald.begin(duty.folder)

    def __call__(self) -> None:
        self._show(State.SCANNING, self._duty.message)

    def fit(self, canvas: Canvas) -> None:
        """Only an open camera tells the map's true size."""
        self._status = replace(self._status, rows=canvas.rows, columns=canvas.columns)

    def end(self, ended: Ended) -> None:
        """The job never came to its tiles. Only a failure is worth an empty map."""
        if ended.outcome == "cancelled":
            self._duty.host.hub.publish(MapUpdate(str(self._duty.folder), reset=True))
        else:
            self._show(State.FAILED, ended.text)

    def _show(self, state: State, message: str) -> None:
        status = replace(self._status, state=state, message=message)
        self._duty.host.hub.publish(MapUpdate(str(self._duty.folder), status=status))
