"""One unattended job, from its first look to its report."""

from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec
import xxhash

from kayser.analysis.arrays.identities import attach, identities_of
from kayser.analysis.arrays.matching import Orientation
from kayser.analysis.model import Classification, Method, recipe_of
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.recipe import load_recipe
from kayser.analysis.results.folder import read_summary
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.night.duty import Duty
from kayser.daemon.night.host import Host
from kayser.daemon.night.parcel import kept_plan, method_of, sheet_of, unpack
from kayser.daemon.night.persisting import Cancelled, with_devices
from kayser.daemon.night.plan import Parcel
from kayser.daemon.night.precedent import precedent_of
from kayser.daemon.night.prelude import Prelude
from kayser.daemon.night.scanning import is_measured, lacking, set_aside_unchecked
from kayser.daemon.night.shift import Shift
from kayser.daemon.report.writing import Report, write_report
from kayser.daemon.scan.control import Phase
from kayser.drivers.config import QclSettings
from kayser.errors import ConfigError, KayserError, UnwritableError, explain, is_unwritable
from kayser.files.durable import try_writing
from kayser.files.runs.journal import CoresLocated, Ended, journal_of
from kayser.files.runs.records import Ending, read_opening
from kayser.files.runs.writer import RunWriter

# Sub-runs; the slide's own is "".
_SAME_SLIDE, _PARAFFIN, _IN_FULL = "same-slide", "paraffin", "full-spectra"


def run_night(parcel: Parcel, folder: Path, host: Host, *, arm: bool) -> Ended:
    """Begin a job in a new folder, or take it up in its own. `arm` permits arming a laser."""
    if host.config.laser and not arm:
        raise ConfigError("This job needs the laser, and was not submitted with --arm.")
    source = f"plan: {xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode(parcel))}"
    with ExitStack() as stack:
        duty = Duty(parcel.plan, folder.absolute(), host)
        run = stack.enter_context(duty.despite_disk(partial(RunWriter, folder, source)))
        duty.despite_disk(partial(unpack, parcel, run.path))
        if run.resumption:
            duty.tell(run.resumption)
        night = _Night(duty, run, stack)
        ended = night.measure()
        duty.herald.end()
        ended = night.conclude(ended)
        if isinstance(prelude := duty.on_saying, Prelude):
            prelude.end(ended)
        duty.on_saying = lambda: None
    try:
        report = _report(duty, ended)
    except (KayserError, OSError) as error:
        text = f"{ended.text} The report could not be written. {explain(error)}"
        duty.tell(text.strip(), "analysis")
        return ended
    if report.redo and ended.outcome == "complete":
        ended = Ended("incomplete", report.headline, time=ended.time)
        with suppress(OSError):
            duty.journal.add(ended)
    needs_a_look = ended.outcome != "cancelled" and not report.summary["well"]
    duty.tell(" ".join(dict.fromkeys([ended.text, report.headline])).strip(), "job" * needs_a_look)
    return ended


def _report(duty: Duty, ended: Ended) -> Report:
    def write() -> Report:
        duty.say("Writing the report")
        if duty.journal.last(Ended) != ended:
            duty.journal.add(ended)
        return write_report(duty.folder)

    return duty.despite_disk(write)


def conclude_night(folder: Path, host: Host, ended: Ended) -> Ended:
    """The final pass of a job that ended away from its own thread. It opens no device."""
    duty = Duty(kept_plan(folder).plan, folder, host)
    with ExitStack() as stack:
        run = stack.enter_context(RunWriter(folder, read_opening(folder).source))
        return _Night(duty, run, stack).conclude(ended)


class _Night:
    """Each stage is skipped if the run folder shows it to be done."""

    def __init__(self, duty: Duty, run: RunWriter, stack: ExitStack) -> None:
        self._duty, self._run, self._stack = duty, run, stack
        self._method = method = method_of(duty.plan, run.path / "plan")
        self._runs = {"": run}
        self._pipelines: dict[str, Pipeline] = {}
        classifier = method.classifier if isinstance(method, Classification) else None
        few = classifier and classifier.selected_lines and duty.plan.analysis.bands == "model"
        has_laser = isinstance(duty.host.config.microscope, QclSettings)
        self._lines_cm1 = classifier.wavenumber if classifier and few and has_laser else ()

    def measure(self) -> Ended:
        try:
            self._duty.despite_disk(self._attach_sheet)
            if not is_measured(self._run):
                Prelude(self._duty, self._run.region)
                with_devices(self._duty, self._lines_cm1, self._slide)
            self._analyse("", "complete")
            in_full = partial(self._open, _IN_FULL)
            if (places := self._unsure()) and not is_measured(self._duty.despite_disk(in_full)):
                self._duty.tell(f"{len(places)} core(s) are unsure, and get a full spectrum.")
                with_devices(self._duty, self._lines_cm1, partial(self._in_full, places))
        except Cancelled:
            return Ended("cancelled", "The job was cancelled.")
        except (KayserError, OSError) as error:
            cancelled = self._duty.host.control.phase is Phase.CANCELLING and is_unwritable(error)
            return Ended("cancelled" if cancelled else "failed", explain(error))
        if tiles := sum(lacking(run) for name, run in self._runs.items() if name in ("", _IN_FULL)):
            return Ended("incomplete", f"{tiles} tile(s) were spoiled at every attempt.")
        return Ended("complete")

    def conclude(self, ended: Ended) -> Ended:
        """However the job ended, its checked tiles are analysed, and no others."""
        cancelled = ended.outcome == "cancelled"
        for name in ("", _IN_FULL):
            try:
                if (self._run.path / name).exists():
                    set_aside_unchecked(self._duty, self._open(name), "could not be checked")
                    self._analyse(name, "cancelled" if cancelled else "complete")
            except (KayserError, OSError) as error:
                texts = dict.fromkeys([ended.text, explain(error)])
                ended = Ended("cancelled" if cancelled else "failed", " ".join(texts).strip())
        return msgspec.structs.replace(ended, time=self._duty.host.clock.now())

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
        if (earlier := precedent_of(self._run.path)) and not self._run.usable_tiles():
            shift.require_slide_of(earlier, self._open(_SAME_SLIDE))
        wants_paraffin = self._duty.plan.slide.paraffin_um and self._run.region is None
        if wants_paraffin and not is_measured(self._open(_PARAFFIN)):
            shift.paraffin(self._open(_PARAFFIN))
        shift.slide(self._run, self._pipeline(""))

    def _in_full(self, places: list[str], shift: Shift) -> None:
        closed, tiles = self._run.closed, self._run.usable_tiles()
        shift.slide(self._run, None)  # which by now only checks that it has not moved
        if closed and self._run.usable_tiles() == tiles:  # so its results still hold
            self._run.record(msgspec.structs.replace(closed, tiles=self._run.last_tile))
        run, located = self._open(_IN_FULL), self._duty.journal.last(CoresLocated)
        if located and not journal_of(run.path).last(CoresLocated):
            cores = tuple(core for core in located.cores if core.name in places)
            journal_of(run.path).add(msgspec.structs.replace(located, cores=cores, strays=()))
        shift.in_full(run, self._pipeline(_IN_FULL), places)

    def _unsure(self) -> list[str]:
        if not (self._lines_cm1 and self._duty.plan.array and self._run.usable_tiles()):
            return []
        summary = read_summary(self._run.results_path)
        cores = next(iter(summary["regions"].values())).get("cores", {})
        least = 100 * self._duty.plan.analysis.unsure_below
        return [
            n
            for n, core in cores.items()
            if core["kept"] and core["percent"].get(core["call"], 0) < least
        ]

    def _open(self, name: str) -> RunWriter:
        if name not in self._runs:
            writer = RunWriter(self._run.path / name, f"{name} of {self._run.opening.source}")
            self._runs[name] = self._stack.enter_context(writer)
        return self._runs[name]

    def _pipeline(self, name: str) -> Pipeline:
        if name not in self._pipelines:
            method = load_recipe() if name == _IN_FULL else self._with_wax()
            pipeline = Pipeline(method, hub=self._duty.host.hub)
            self._pipelines[name] = self._stack.enter_context(pipeline)
        return self._pipelines[name]

    def _with_wax(self) -> Method:
        if self._duty.plan.slide.paraffin_um:
            run = self._open(_PARAFFIN)
            with suppress(KayserError):
                method = method_of(self._duty.plan, self._run.path / "plan", run.path)
                compile_recipe(recipe_of(method), run.image().region.wavenumber)
                return method
            text = "The paraffin image shows no wax alone, so EMSC does without it."
            self._duty.tell(text, "analysis")
        return self._method

    def _analyse(self, name: str, ending: Ending) -> None:
        run = self._open(name)
        if run.region and not run.closed:
            self._duty.despite_disk(partial(self._final_pass, name, ending))
        if run.usable_tiles() and (cause := run.closed and run.closed.analysis_error):
            raise KayserError(f"The tiles are kept, but have no map. {cause}")

    def _final_pass(self, name: str, ending: Ending) -> None:
        if not name:  # a job that was taken up again may have stopped in its prelude
            self._duty.on_saying = lambda: None
        try_writing(self._run.path)  # before minutes of work
        self._duty.say("Final pass")
        run, pipeline = self._open(name), self._pipeline(name)
        pipeline.announce(run, "", ending)
        pipeline.wait(self._duty.beat)
        if cause := pipeline.unstored.pop(run.path, None):
            raise UnwritableError(cause)
