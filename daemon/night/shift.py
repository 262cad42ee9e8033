"""A job's work while its devices are open. It takes up from what the run folder holds."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from kayser.analysis.arrays.identities import identities_of, located_in
from kayser.analysis.gauges.place import TOO_PLAIN
from kayser.daemon.bus.herald import layout_of
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.night.duty import Duty, Released
from kayser.daemon.night.focusing import find_plane
from kayser.daemon.night.itinerary import places_named, steps_over
from kayser.daemon.night.parcel import kept_plan
from kayser.daemon.night.plan import NightPlan
from kayser.daemon.night.precedent import hand_on, precedent_of
from kayser.daemon.night.prelude import Prelude
from kayser.daemon.night.scanning import Scan
from kayser.daemon.night.sketch import area_of
from kayser.daemon.night.supervisor import Supervisor
from kayser.daemon.night.survey import survey
from kayser.daemon.night.survey_picture import SurveyPicture
from kayser.daemon.scan.measuring import TileTaker, region_of
from kayser.daemon.scan.recorder import Recorder
from kayser.drivers.instrument import Instrument
from kayser.drivers.planning.covering import Canvas
from kayser.drivers.planning.facts import facts_of
from kayser.drivers.planning.geometry import Area, Points, Polygon
from kayser.drivers.planning.plan import Step, lay_out
from kayser.errors import RunFolderError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, FocusFitted, journal_of
from kayser.files.runs.writer import RunWriter

_PARAFFIN_SIDE_UM = 100.0  # or one field
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_FOCUS_STEP_UM = 0.5  # a smaller correction is not worth a move
_SAME_CORE = 0.25  # of its radius, between two surveys
_MOVED = "Its cores do not lie where the first survey found them."


class Shift:
    """`lines_cm1` are all that a laser is to measure of the slide; none means a full sweep."""

    def __init__(self, duty: Duty, instrument: Instrument, lines_cm1: Sequence[float]) -> None:
        self._duty, self._in_full = duty, instrument
        self._instrument = instrument
        if lines_cm1:
            self._instrument = replace(
                instrument, microscope=instrument.microscope.on_lines(lines_cm1)
            )
        self._field = instrument.microscope.shape
        self._canvas = Canvas.around(area_of(duty.plan), instrument.settings.mounting, self._field)
        self._height_um: float | None = None
        limits_um = facts_of(instrument, duty.host.config).focus_limits_um
        self._focus_limits_um = limits_um or (-math.inf, math.inf)
        self._fitted = duty.journal.last(FocusFitted)
        self._supervisor = Supervisor(duty, instrument)
        if duty.plan.focus.height_um is not None:
            instrument.stage.focus_to(duty.plan.focus.height_um)
        self._supervisor.begin()

    def require_slide_of(self, earlier: Path, run: RunWriter) -> None:
        """The next section of a block has the same cores in the same places, so tissue must tell.

        `run` is for the looks that it takes.
        """
        shape, steps = self._steps(kept_plan(earlier).plan, earlier)
        difference, own_focus = None, self._fitted
        if steps:
            self._fitted = journal_of(earlier).last(FocusFitted)
            with self._scan(self._instrument, run, shape, steps, None) as scan:
                difference = scan.difference(steps, RunFolder(earlier))
            self._fitted, self._height_um = own_focus, None
        self._require_same_slide(TOO_PLAIN if difference is None else difference, None)

    def paraffin(self, run: RunWriter) -> None:
        mounting, centre_um = self._canvas.mounting, self._duty.plan.slide.paraffin_um
        sides = np.maximum(_PARAFFIN_SIDE_UM / mounting.pixel_size_um, self._field[::-1])
        corners_um = (_SQUARE * sides) @ mounting.matrix.T + centre_um
        shape, steps = self._raster(Polygon(tuple(map(tuple, corners_um.tolist()))))
        with self._scan(self._instrument, run, shape, steps, None) as scan:
            scan.follow(steps)

    def slide(self, run: RunWriter, pipeline: Pipeline | None) -> None:
        """It may have been moved or changed whenever the devices were closed."""
        plan, earlier = self._duty.plan, self._duty.journal.last(CoresLocated)
        located = plan.array and (earlier or self._locate(run))
        if located and run.region is None:  # also if the daemon died just after the survey
            located = self._choose(located, run)
        shape, steps = self._steps(plan, run.path)
        if located:
            spots_um = self._canvas.to_stage([c.centre for c in located.cores] or located.strays)
        else:
            spots_um = np.array([step.centres_um.mean(axis=0) for step in steps])
        with self._scan(self._instrument, run, shape, steps, pipeline) as scan:
            self._require_same_slide(scan.difference(steps, run), earlier)
            if not (self._fitted or run.samples):
                self._find_focus(spots_um)
            scan.follow(steps)

    def in_full(self, run: RunWriter, pipeline: Pipeline, places: Collection[str]) -> None:
        located = self._duty.journal.last(CoresLocated)
        assert located is not None
        steps = steps_over(self._duty.plan, self._canvas, located, places)
        shape = self._canvas.rows, self._canvas.columns
        with self._scan(self._in_full, run, shape, steps, pipeline) as scan:
            scan.follow(steps)

    @contextmanager
    def _scan(
        self,
        instrument: Instrument,
        run: RunWriter,
        shape: tuple[int, int],
        steps: Sequence[Step],
        pipeline: Pipeline | None,
    ) -> Iterator[Scan]:
        duty = self._duty
        region = region_of(instrument, duty.plan.slide.name, shape, len(steps), duty.host.notes)
        if (
            run.samples
            and run.region
            and run.region != structs.replace(region, notes=run.region.notes)
        ):
            raise RunFolderError(
                "The instrument's settings have changed during this job. Submit the plan again."
            )
        run.declare(region)

        def changed() -> None:
            if pipeline:
                pipeline.announce(run, duty.message)

        show: Callable[..., None] = partial(pipeline.preview, run) if pipeline else lambda _: None
        if pipeline:  # which shows the run from here on, also while the devices are closed
            duty.on_saying = lambda: pipeline.announce(run, duty.message, only_if_held=True)
            changed()
            duty.herald.begin(run.path, layout_of(instrument, steps))
        with Recorder(run, changed) as recorder:
            taker = TileTaker(instrument, region, recorder, show, duty.beat, duty.host.clock.now)
            scan = Scan(duty, self._supervisor, run, taker, self._focus)
            scan.take_over()
            yield scan

    def _steps(self, plan: NightPlan, folder: Path) -> tuple[tuple[int, int], list[Step]]:
        """Of a job's slide, with its map's shape. An array has none before its survey."""
        if plan.array is None:
            return self._raster(area_of(plan))
        canvas, steps = Canvas.around(area_of(plan), self._canvas.mounting, self._field), []
        if located := journal_of(folder).last(CoresLocated):
            wanted = {core.name for core in located.cores} - set(located.left_out)
            first = places_named(plan.array.first, located, identities_of(folder)) or ()
            steps = steps_over(plan, canvas, located, wanted, first, not located.left_out)
        return (canvas.rows, canvas.columns), steps

    def _raster(self, area: Area) -> tuple[tuple[int, int], list[Step]]:
        layout = lay_out(area, self._canvas.mounting, *self._field)
        return (layout.rows, layout.columns), layout.steps

    def _locate(self, run: RunWriter) -> CoresLocated:
        duty, picture = self._duty, SurveyPicture(self._canvas, run.path)
        if isinstance(duty.on_saying, Prelude):
            duty.on_saying.fit(self._canvas)
        located = survey(duty, self._instrument, self._supervisor, self._canvas, picture)
        if earlier := precedent_of(run.path):
            self._pause_for("" if _same_cores(located_in(earlier), located) else _MOVED)
            located = hand_on(earlier, run.path, located.time)
        duty.journal.add(located)
        duty.tell(f"The survey found {len(located.cores)} cores.")
        return located

    def _choose(self, located: CoresLocated, run: RunWriter) -> CoresLocated:
        duty, identities = self._duty, identities_of(run.path)
        if identities and identities.withheld:
            duty.tell(f"The cores are measured by position. {identities.withheld}", "identity")
        assert duty.plan.array is not None
        if only := duty.plan.array.only:
            if (places := places_named(only, located, identities)) is None:
                duty.tell(
                    "Without identities `only` cannot be followed, so every core is measured."
                )
            else:
                left_out = tuple(core.name for core in located.cores if core.name not in places)
                duty.journal.add(located := structs.replace(located, left_out=left_out))
        return located

    def _require_same_slide(self, difference: str | None, located: CoresLocated | None) -> None:
        """Where the tiles cannot tell, a second survey does, or else a person."""
        duty = self._duty
        confirmed, duty.asked_to_confirm = duty.asked_to_confirm, False
        if located and difference in (None, TOO_PLAIN):
            again = survey(duty, self._instrument, self._supervisor, self._canvas)
            difference = "" if _same_cores(located, again) else _MOVED
        if not (difference == TOO_PLAIN and confirmed):
            self._pause_for(difference)

    def _pause_for(self, difference: str | None) -> None:
        duty = self._duty
        if not difference:
            return
        if difference == TOO_PLAIN:
            duty.asked_to_confirm = True
            text = (
                "What is measured so far is too plain to show whether the slide has moved, so the "
                "job is paused. If it has not, run `kayser resume`; otherwise cancel the job."
            )
        else:
            text = (
                f"The slide is not as it was, so the job is paused. {difference} Put it back and "
                "run `kayser resume`, or cancel the job."
            )
        duty.ask_for_a_person(text, "slide")
        raise Released

    def _find_focus(self, spots_um: Points) -> None:
        if plane := find_plane(self._duty, self._instrument, self._supervisor, spots_um):
            self._fitted = FocusFitted(plane, time=self._duty.host.clock.now())
            self._duty.journal.add(self._fitted)

    def _focus(self, step: Step) -> None:
        if self._fitted:
            height_um = float(np.dot(self._fitted.plane, [1, *step.centres_um.mean(axis=0)]))
            height_um = float(np.clip(height_um, *self._focus_limits_um))
            if self._height_um is None or abs(height_um - self._height_um) > _FOCUS_STEP_UM:
                self._height_um = self._instrument.stage.focus_to(height_um)


def _same_cores(one: CoresLocated, other: CoresLocated) -> bool:
    """A remnant may be found by one survey and not by the next."""
    centres = {core.name: core.centre for core in other.cores}
    alike = sum(
        math.dist(core.centre, centres.get(core.name, (math.inf,) * 2))
        < _SAME_CORE * core.radius[0]
        for core in one.cores
    )
    return alike >= 0.9 * max(len(one.cores), len(other.cores))
