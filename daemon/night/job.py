"""One unattended job, from its first look to its report.

A pause, a device's failure and a crash all end alike: the devices are closed, and a new shift
takes up from what the run folder holds.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import xxhash

from kayser.analysis.arrays.identities import attach, identities_of
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.model import Classification, Method, recipe_of
from kayser.analysis.recipe import load_recipe
from kayser.daemon.control import Phase
from kayser.daemon.night.duty import Duty, Released
from kayser.daemon.night.duty import Interrupted as Interrupted
from kayser.daemon.night.host import Host
from kayser.daemon.night.parcel import method_of, sheet_of, unpack
from kayser.daemon.night.plan import Parcel
from kayser.daemon.night.scanning import set_aside_unchecked
from kayser.daemon.night.shift import Shift
from kayser.daemon.pipeline import Pipeline
from kayser.daemon.report.writing import write_report
from kayser.drivers.config import QclSettings
from kayser.drivers.instrument import Instrument, open_claimed
from kayser.errors import ConfigError, DeviceError, KayserError, explain
from kayser.files.journal import CoresLocated, Ended, journal_of
from kayser.files.records import Ending
from kayser.files.run_writer import RunWriter

_IN_FULL = "full-spectra"
_FIRST_RETRY_S = 15.0  # and four times as long each further time
_LONGEST_RETRY_S = 1800.0


class _Cancelled(Exception):  # noqa: N818
    pass


def run_night(parcel: Parcel, folder: Path, host: Host, *, arm: bool) -> Ended:
    """Begin a job in a new folder, or take it up in its own. `arm` permits arming a laser."""
    if host.config.laser and not arm:
        raise ConfigError("This job needs the laser, and was not submitted with --arm.")
    source = f"plan: {xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode(parcel))}"
    with ExitStack() as stack:
        run = stack.enter_context(RunWriter(folder, source))
        unpack(parcel, run.path)
        duty = Duty(parcel.plan, run.path, host)
        ended = _Night(duty, run, stack).work()
    with suppress(OSError):
        duty.journal.add(ended)
    duty.say("Writing the report")
    try:
        report = write_report(run.path)
    except (KayserError, OSError) as error:
        duty.tell(f"The report could not be written. {explain(error)}", "analysis")
        return ended
    if report.redo and ended.outcome == "complete":
        ended = Ended("incomplete", report.headline, time=ended.time)
        duty.journal.add(ended)
    needs_a_look = ended.outcome != "cancelled" and not report.summary["well"]
    duty.tell(" ".join(dict.fromkeys([ended.text, report.headline])).strip(), "job" * needs_a_look)
    return ended


class _Night:
    def __init__(self, duty: Duty, run: RunWriter, stack: ExitStack) -> None:
        self._duty, self._run, self._stack = duty, run, stack
        self._method = method_of(duty.plan, run.path / "plan")
        self._runs = {"": run}
        self._pipelines: dict[str, Pipeline] = {}
        self._trusted = False  # that the slide lies as it did for the run's tiles
        self._lacking = 0  # tiles
        classifier = self._method.classifier if isinstance(self._method, Classification) else None
        few = classifier and classifier.selected_lines and duty.plan.analysis.bands == "model"
        has_laser = isinstance(duty.host.config.microscope, QclSettings)
        self._lines_cm1 = classifier.wavenumber if classifier and few and has_laser else ()

    def work(self) -> Ended:
        ended = self._measure()
        for name in list(self._pipelines):
            try:
                self._analyse(name, "cancelled" if ended.outcome == "cancelled" else "complete")
            except KayserError as error:
                ended = Ended("failed", f"{ended.text} {error}".strip())
        return msgspec.structs.replace(ended, time=self._duty.host.clock.now())

    def _measure(self) -> Ended:
        try:
            self._attach_sheet()
            self._with_devices(self._slide)
            self._analyse("", "complete")
            if places := self._unsure():
                self._duty.tell(f"{len(places)} core(s) are unsure, and get a full spectrum.")
                self._with_devices(lambda shift: self._in_full(shift, places))
        except _Cancelled:
            return Ended("cancelled", "The job was cancelled.")
        except (KayserError, OSError) as error:
            with suppress(OSError):
                for run in self._runs.values():
                    set_aside_unchecked(self._duty, run, "could not be checked")
            return Ended("failed", explain(error))
        if self._lacking:
            return Ended("incomplete", f"{self._lacking} tile(s) were spoiled at every attempt.")
        return Ended("complete")

    def _attach_sheet(self) -> None:
        array, folder = self._duty.plan.array, self._run.path
        if (
            array
            and not identities_of(folder)
            and (sheet := sheet_of(self._duty.plan, folder / "plan"))
        ):
            stated = Orientation(
                array.a1 or "top-left", array.rows_run or "across", array.a1_confirmed
            )
            attach(folder, sheet, stated)

    def _slide(self, shift: Shift) -> None:
        if "" not in self._pipelines:
            if self._duty.plan.slide.paraffin_um:
                self._take_paraffin(shift)
            self._follow("", self._method)
        self._lacking = len(shift.slide(self._run, self._pipelines[""], self._trusted))

    def _take_paraffin(self, shift: Shift) -> None:
        run = self._sub_run("paraffin")
        shift.paraffin(run)
        try:
            method = method_of(self._duty.plan, self._run.path / "plan", run.path)
            compile_recipe(recipe_of(method), run.image().region.wavenumber)
        except KayserError:
            self._duty.tell(
                "The paraffin image shows no wax alone, so EMSC does without it.", "analysis"
            )
        else:
            self._method = method

    def _in_full(self, shift: Shift, places: list[str]) -> None:
        if not self._trusted:
            shift.slide(self._run, None, trusted=False)
        run = self._sub_run(_IN_FULL)
        if _IN_FULL not in self._pipelines:
            located = self._duty.journal.last(CoresLocated)
            assert located is not None
            cores = tuple(core for core in located.cores if core.name in places)
            journal_of(run.path).add(msgspec.structs.replace(located, cores=cores, strays=()))
            self._follow(_IN_FULL, load_recipe())
        self._lacking += len(shift.in_full(run, self._pipelines[_IN_FULL], places))

    def _unsure(self) -> list[str]:
        if not (self._lines_cm1 and self._duty.plan.array and self._run.closed):
            return []
        summary = json.loads((self._run.results_path / "summary.json").read_bytes())
        cores = next(iter(summary["regions"].values())).get("cores", {})
        least = 100 * self._duty.plan.analysis.unsure_below
        return [
            n
            for n, core in cores.items()
            if core["kept"] and core["percent"].get(core["call"], 0) < least
        ]

    def _sub_run(self, name: str) -> RunWriter:
        if name not in self._runs:
            writer = RunWriter(self._run.path / name, f"{name} of {self._run.opening.source}")
            self._runs[name] = self._stack.enter_context(writer)
        return self._runs[name]

    def _follow(self, name: str, method: Method) -> None:
        self._pipelines[name] = self._stack.enter_context(Pipeline(method, hub=self._duty.host.hub))

    def _analyse(self, name: str, ending: Ending) -> None:
        run, pipeline = self._runs[name], self._pipelines.pop(name)
        if run.region is None:
            return
        self._duty.say("Final pass")
        pipeline.announce(run, "", ending)
        pipeline.wait(self._duty.beat)
        if run.closed and run.closed.analysis_error and run.usable_tiles():
            raise KayserError(f"The tiles are kept, but have no map. {run.closed.analysis_error}")

    def _with_devices(self, work: Callable[[Shift], None]) -> None:
        duty, failures, tiles = self._duty, 0, self._tiles()
        while True:
            if not duty.host.control.checkpoint(lambda: None, duty.host.beat):
                raise Interrupted if duty.host.control.phase is Phase.ENDED else _Cancelled
            try:
                with open_claimed(duty.host.config) as instrument:
                    self._armed(instrument, work)
                self._trusted = True
                return
            except Released:
                self._trusted = False
            except (DeviceError, OSError) as error:
                self._trusted = False
                failures, tiles = 1 + failures * (self._tiles() == tiles), self._tiles()
                if failures >= duty.plan.supervision.attempts:
                    raise
                wait_s = min(_FIRST_RETRY_S * 4 ** (failures - 1), _LONGEST_RETRY_S)
                text = f"{explain(error)} The job tries again in {wait_s:.0f} s."
                duty.tell(text, "device" if isinstance(error, DeviceError) else "disk")
                duty.say(text, suspended=True)
                with suppress(Released):
                    duty.wait(wait_s)

    def _armed(self, instrument: Instrument, work: Callable[[Shift], None]) -> None:
        """Closing the instrument disarms the laser."""
        laser = instrument.laser
        try:
            if laser:
                self._duty.say("Arming the laser")
                laser.arm()
            work(Shift(self._duty, instrument, self._lines_cm1))
        except DeviceError:
            try:
                if laser:
                    laser.require_safe()
            except DeviceError as error:
                text = f"{error} The job is paused until `kayser resume`."
                self._duty.ask_for_a_person(text, "laser")
                raise Released from None
            raise

    def _tiles(self) -> int:
        return sum(len(run.samples) for run in self._runs.values())
