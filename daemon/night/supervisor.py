"""Checking the purge and the light on the clean spot, and waiting for them to be right."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.gauges.beams import Look, drift, light_ratio, vapour_height
from kayser.analysis.gauges.water import line_height
from kayser.axis import Axis
from kayser.daemon.night.clean_spot import clean_spot, gauge_look
from kayser.daemon.night.duty import Duty, GivenUpError
from kayser.drivers.instrument import Instrument
from kayser.errors import FormatError
from kayser.files.runs.journal import Beam, Reading

_SETTLING_S = 120.0  # between looks while waiting
_QUIET_S = 600.0  # a purge still has far to go when its decay sinks into the gauge's noise
_LONGEST_PURGE_S = 1800.0
_SETTLED = 1 / 3  # of each limit, from one such look to the next
_FADING_PER_HOUR = 0.03  # what a healthy source may lose
_STANDARD_ERRORS = 4.0
_ERRORS_OF_PARTS = 2.0  # more would hide a lost purge from a noisy line
_PARTS, _MOST_PIXELS_IN_PARTS = 16, 128
_LEAST_LIGHT = 0.5  # of that at the start

_Seen = TypeVar("_Seen")


@dataclass(frozen=True)
class Fault:
    alert: str
    text: str  # without its full stop
    remedy: str


@dataclass(frozen=True, eq=False)
class Sight:
    """What the clean spot showed at one time."""

    beam: Axis
    time: datetime
    elapsed_s: float  # by the clock that cannot be set
    vapour: float | None
    parts: NDArray[np.float64] | None = None  # beams of groups of pixels, which show the noise


class Supervisor:
    """For as long as the devices are open. What was good before that, it takes from the journal."""

    def __init__(self, duty: Duty, instrument: Instrument) -> None:
        self._duty, self._instrument, self._limits = duty, instrument, duty.plan.supervision
        self._earlier = duty.journal.all(Beam)
        self.spot_um = self._earlier[-1].spot_um if self._earlier else duty.plan.slide.background_um
        self._axis: Axis = np.empty(0)
        self._first: Sight | None = None
        self.good: Sight | None = None
        self._before_good: Sight | None = None
        self._at_background: Sight | None = None
        self.drifted = False

    def begin(self) -> None:
        """Return once the instrument is fit to measure, on a spot that is clean."""
        if not self._earlier:
            self._settle(None)
            if (spot_um := clean_spot(self._duty, self._instrument)) != self.spot_um:
                self.spot_um, self.good, self._first = spot_um, None, None
                self._settle(None)

    def check(self) -> Fault | None:
        """A fault must show twice, so that noise sets nothing aside."""
        return self._judge(self._look()) and self._judge(self._look())

    def recover(self, fault: Fault) -> None:
        self._duty.tell(f"{fault.text}, so the job is suspended. {fault.remedy}", fault.alert)
        self._settle(fault)
        self._duty.tell("The instrument is well again, and the job goes on.")

    def vouched(self, look: Callable[[], _Seen]) -> _Seen:
        """For what is not stored as tiles: it is seen again until a good check follows it."""
        for _ in range(self._limits.attempts):
            seen = look()
            if (fault := self.check()) is None:
                return seen
            self.recover(fault)
        raise GivenUpError("A fault came back at every attempt to survey or to focus.")

    def background_taken(self) -> None:
        self._at_background, self.drifted = self.good, False

    def as_entry(self, last_tile: int) -> Beam:
        assert self.good is not None
        return Beam(self.good.beam.tolist(), self.spot_um, last_tile, time=self.good.time)

    def _settle(self, fault: Fault | None) -> None:
        """Until looks are alike and within every limit, and long after the last that was not."""
        duty, clock = self._duty, self._duty.host.clock
        began_s, before, looks = clock.elapsed_s(), None, 0
        earliest_s = began_s + _QUIET_S * bool(fault)
        while True:
            seen, now_s, looks = self._look(), clock.elapsed_s(), looks + 1
            steady, cause = looks > 1 and self._is_steady(before, seen), self._fault(seen)
            if steady and seen and cause and not self._first and now_s > began_s + _LONGEST_PURGE_S:
                # A poor purge, or a filter's edge that the gauge takes for vapour: both cancel.
                duty.tell("The vapour is still high, but steady, so the job starts.", "purge")
                self._first, cause, earliest_s = seen, None, now_s
            if cause or (looks > 1 and not steady):
                earliest_s = now_s + _QUIET_S
            elif steady and now_s >= earliest_s and self._judge(seen) is None:
                return
            if now_s > began_s + self._limits.patience_s:
                cause = fault or cause
                raise GivenUpError(
                    f"{cause.text if cause else 'The purge or the light did not settle'}, and that "
                    f"did not pass in {self._limits.patience_s / 3600:.3g} hours."
                )
            if steady and cause and not fault:
                fault = cause
                duty.tell(f"{fault.text}, so the job cannot start. {fault.remedy}", fault.alert)
            duty.say(fault.text if fault else "Waiting for the purge", suspended=bool(fault))
            duty.wait(_SETTLING_S)
            before = seen

    def _look(self) -> Sight | None:
        """None if there is no light to speak of."""
        self._duty.beat()
        try:
            look = gauge_look(self._instrument, self.spot_um)
            beam, self._axis = look.beam, look.axis
        except FormatError:  # interferograms without a centre burst
            return None
        if not np.nanmean(beam) > 0:
            return None
        if self.good is None and self._earlier:
            self._first, self.good = (
                self._sight(np.array(each.values), each.time)
                for each in (self._earlier[0], self._earlier[-1])
            )
        seen = replace(self._sight(beam, self._duty.host.clock.now()), parts=_parts(look))
        held = self._at_background
        self._duty.journal.add(
            Reading(
                time=seen.time,
                good=self._fault(seen) is None,
                vapour=seen.vapour,
                light=light_ratio(beam, self._first.beam) if self._first else None,
                drift=drift(beam, held.beam, self._axis) if held else None,
            )
        )
        return seen

    def _sight(self, beam: Axis, time: datetime) -> Sight:
        clock = self._duty.host.clock
        elapsed_s = clock.elapsed_s() - max(0.0, (clock.now() - time).total_seconds())
        return Sight(beam, time, elapsed_s, vapour_height(beam, self._axis))

    def _judge(self, seen: Sight | None) -> Fault | None:
        if (fault := self._fault(seen)) is None:
            assert seen is not None
            self._first, self._before_good, self.good = self._first or seen, self.good, seen
            if held := self._at_background:
                moved = abs(drift(seen.beam, held.beam, self._axis)) > self._limits.drift
                self.drifted = (
                    moved or abs(self._damper(seen, held)) > self._limits.vapour_change / 2
                )
        return fault

    def _fault(self, seen: Sight | None) -> Fault | None:
        limits, good = self._limits, self.good
        remedy = "Check the laser." if self._instrument.laser else "Refill the detector's dewar."
        if seen is None:
            return Fault("detector", "The detector sees no light", remedy)
        if good and self._first:
            hours = (seen.elapsed_s - good.elapsed_s) / 3600
            light = light_ratio(seen.beam, self._first.beam)
            least = 1 - limits.light_loss - _FADING_PER_HOUR * hours
            if light_ratio(seen.beam, good.beam) < least or light < _LEAST_LIGHT:
                text = f"The signal has fallen to {100 * light:.0f} % of that at the start"
                return Fault("detector", text, remedy)
        if seen.vapour is not None:
            earlier = filter(None, [good, self._before_good])  # one may have been an outlier
            rise = min((self._damper(seen, each) for each in earlier), default=0)
            start = (self._first.vapour or 0) + 2 * limits.vapour_change if self._first else 0
            if seen.vapour > max(limits.most_vapour, start) or rise > limits.vapour_change:
                text = f"Water vapour absorbs {seen.vapour:.3f}"
                return Fault("purge", text, "Check the purge gas, and that the enclosure is shut.")
        return None

    def _is_steady(self, before: Sight | None, seen: Sight | None) -> bool:
        if before is None or seen is None:
            return before is seen
        light_change = abs(light_ratio(seen.beam, before.beam) - 1)
        dry = abs(self._damper(seen, before)) <= _SETTLED * self._limits.vapour_change
        return dry and light_change <= _SETTLED * self._limits.light_loss

    def _damper(self, seen: Sight, earlier: Sight) -> float:
        """The rise in vapour, or 0 where noise explains it. The source cancels in the ratio."""
        with np.errstate(divide="ignore", invalid="ignore"):
            rise = line_height(np.log10(earlier.beam / seen.beam), self._axis)
            if rise is None or abs(rise.value) <= _STANDARD_ERRORS * rise.error:
                return 0.0
            if seen.parts is None or earlier.parts is None:
                return rise.value
            ratios = np.log10(earlier.parts / seen.parts)
        lit = ratios[np.isfinite(ratios).all(axis=1)]
        scatter = line_height(lit, self._axis) if len(lit) else None
        return 0.0 if scatter and abs(rise.value) < _ERRORS_OF_PARTS * scatter.error else rise.value


def _parts(look: Look) -> NDArray[np.float64] | None:
    """Only for an interferometer with few pixels, whose coarse bands hide the noise from a fit."""
    records = look.frames.reshape(len(look.frames), 1, -1)
    if look.transform is None or not _PARTS <= records.shape[2] <= _MOST_PIXELS_IN_PARTS:
        return None
    groups = np.array_split(records, _PARTS, axis=2)
    return np.array([replace(look, frames=group).beam for group in groups])
