"""A watch that lasts as long as the daemon, whatever happens to its folder."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.arrays.sheet import CoreSheet, read_core_sheet
from kayser.analysis.final_pass import choose_method
from kayser.analysis.recipe import built_in_recipes
from kayser.daemon.arrays.results import Array
from kayser.daemon.bus.desk import explain_discreetly
from kayser.daemon.bus.hub import Hub
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.service.settings import Settings, WatchTable
from kayser.daemon.watching.watch import Watch, check_folders
from kayser.drivers.folder import WatchSettings
from kayser.errors import ConfigError
from kayser.files.overrides import Overrides
from kayser.files.raw import Stamp
from kayser.files.runs.journal import Event
from kayser.protocol.messages import MapUpdate
from kayser.protocol.service import WatchStatus

_RETRY_S = 5.0
_KEEPS_TRYING = "The runs are kept, and Kayser keeps trying."


class LastingWatch:
    """A mistake in its table is raised at once. A missing folder or sheet is waited for."""

    def __init__(self, table: WatchTable, settings: Settings) -> None:
        self._table = table
        self._overrides = Overrides.of(
            **{k: getattr(table, k) for k in Overrides.__struct_fields__}
        )
        self._folder = settings.path(table.folder)
        self._out = settings.path(table.out) if table.out else settings.runs
        self._sheet = settings.path(table.sheet) if table.sheet else None
        if (table.a1 or table.rows_run) and not (table.sheet and table.a1 and table.rows_run):
            raise ConfigError("In [[watch]], an orientation takes `sheet`, `a1` and `rows_run`.")
        if self._out.resolve().is_relative_to(self._folder.resolve()):
            raise ConfigError(
                f"The runs would go to {self._out}, inside the watched folder, where Kayser never "
                "writes. Give [[watch]] an `out` outside it."
            )
        recipe = table.recipe
        if recipe and recipe.lower() not in built_in_recipes():
            recipe = str(settings.path(recipe))
        changes = {
            key: str(settings.path(str(value))) if key.endswith("file") and value else value
            for key, value in table.settings.items()
        }
        model = settings.path(table.model) if table.model else None
        self._method = choose_method(recipe, changes, table.clusters, model)
        self._first_sheet: CoreSheet | None = None
        self._runs: tuple[str, ...] = ()
        self._problems: tuple[str, ...] = ()
        self._lapsed = False
        self._stopping = threading.Event()
        self._watch: Watch | None = None

    def status(self) -> WatchStatus:
        return WatchStatus(
            folder=str(self._folder), out=str(self._out), runs=self._runs, problems=self._problems
        )

    def stop(self) -> None:
        self._stopping.set()
        if watch := self._watch:
            watch.stop()

    def run(self, hub: Hub, tell: Callable[[Event], None], beat: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            beat()
            try:
                self._follow(hub, tell, beat)
            except Exception as error:
                if self._problems != (problems := (explain_discreetly(error),)):
                    text = f"{self._folder} is not being watched. {problems[0]} {_KEEPS_TRYING}"
                    tell(Event(text, "watch"))
                    self._lapsed = True
                self._runs, self._problems = (), problems
                self._stopping.wait(_RETRY_S)

    def _follow(self, hub: Hub, tell: Callable[[Event], None], beat: Callable[[], None]) -> None:
        """Until it is stopped, or the sheet changes: the next slide must not get the old one."""

        def look() -> None:
            beat()
            self._runs = tuple(map(str, watch.unfinished))
            self._problems = tuple(watch.unresolved)
            if self._stopping.is_set() or self._sheet_stamp() != stamp:
                watch.stop()

        def withdraw() -> None:
            """Or a map whose files never return would stay, as if it were being scanned."""
            for run in () if self._stopping.is_set() else watch.unfinished:
                hub.publish(MapUpdate(str(run), reset=True))
                hub.methods.pop(str(run), None)

        check_folders(self._folder, self._out)
        table, stamp = self._table, self._sheet_stamp()
        array = self._array(tell, stamp.changed_ns if stamp else 0)
        reading = WatchSettings(table.settle_s, table.idle_s, table.axis_cm1, self._overrides)
        with ExitStack() as afterwards, Pipeline(self._method, hub=hub) as pipeline:
            watch = self._watch = Watch(
                self._folder,
                self._out,
                pipeline,
                reading,
                lambda problem: tell(Event(problem, "watch")),
                array=array,
                on_event=tell,
                beat=look,
                stall_s=table.stall_s,
            )
            afterwards.callback(watch.release)
            afterwards.callback(withdraw)
            if self._lapsed:
                self._lapsed = False
                tell(Event(f"{self._folder} is being watched again."))
            watch.run()

    def _array(self, tell: Callable[[Event], None], saved_ns: int) -> Array | None:
        if self._sheet is None:
            return None
        sheet, table = read_core_sheet(self._sheet), self._table
        if table.a1:  # a mosaic keeps the sheet that it began with
            return Array(sheet, Orientation(table.a1, table.rows_run), saved_ns)
        self._first_sheet = self._first_sheet or sheet
        if sheet == self._first_sheet:
            return Array(sheet)
        text = (
            f"The sheet for {self._folder} has changed, and the files there may be of the earlier "
            "slide. No more cores are filed. Leave only this sheet's files, and restart the daemon."
        )
        tell(Event(text, "identity"))
        return None

    def _sheet_stamp(self) -> Stamp | None:
        with suppress(OSError):
            return Stamp.of(self._sheet.stat()) if self._sheet else None
        return None
