"""The moving parts of a stage. Position is a function of time, so nothing needs to tick."""

import math
import time
from dataclasses import dataclass

X, Y, Z = range(3)
Travel = tuple[tuple[float, float], tuple[float, float], tuple[float, float]]
TRAVEL_UM: Travel = ((-57_000, 57_000), (-37_500, 37_500), (-5_000, 5_000))

# These fit a ProScan with an H101A stage: 0.5 mm in 0.159 s, 2 mm in 0.303 s, 10 mm in 0.655 s.
START_S = 0.016
ACCELERATION_UM_S2 = 98_000.0
SPEED_UM_S = 32_000.0


@dataclass(frozen=True)
class _Leg:
    start_s: float
    end_s: float
    from_um: float
    to_um: float

    def at(self, now_s: float) -> float:
        if now_s >= self.end_s:
            return self.to_um
        done = (now_s - self.start_s) / (self.end_s - self.start_s)
        return self.from_um + done * (self.to_um - self.from_um)


class Mechanics:
    """One thread drives it, and any may look: an axis's legs are replaced, never changed."""

    def __init__(self, time_scale: float = 1.0, travel_um: Travel = TRAVEL_UM) -> None:
        self.time_scale = time_scale
        self.travel_um = travel_um
        self.speed_um_s = [SPEED_UM_S] * 3
        self.origin_um = [0.0] * 3  # the true position that the controller calls zero
        self._legs: list[tuple[_Leg, ...]] = [(_Leg(0, 0, 0.0, 0.0),)] * 3

    def true_um(self, axis: int) -> float:
        legs = self._legs[axis]
        now_s = time.monotonic()
        return next(leg for leg in reversed(legs) if leg.start_s <= now_s).at(now_s)

    def labelled_um(self, axis: int) -> float:
        return self.true_um(axis) - self.origin_um[axis]

    def relabel(self, axis: int, as_um: float) -> None:
        self.origin_um[axis] = self.true_um(axis) - as_um

    def moving(self, axis: int) -> bool:
        return time.monotonic() < self._legs[axis][-1].end_s

    def until_rest_s(self) -> float:
        return max(0.0, max(legs[-1].end_s for legs in self._legs) - time.monotonic())

    def at_end_stop(self, axis: int, upper: bool) -> bool:
        return self.true_um(axis) == self.travel_um[axis][upper]

    def travel_s(self, axis: int, distance_um: float) -> float:
        speed = min(self.speed_um_s[axis], math.sqrt(distance_um * ACCELERATION_UM_S2))
        return START_S + distance_um / speed + speed / ACCELERATION_UM_S2 if speed else 0.0

    def go(self, axis: int, labelled_um: float) -> None:
        """Head for a position now. An end stop cuts the move short."""
        self._legs[axis] = (self._leg(axis, self.true_um(axis), labelled_um, time.monotonic()),)

    def queue(self, targets_um: dict[int, float]) -> None:
        """Head for a position once every earlier move is over."""
        now_s = time.monotonic()
        start_s = max(now_s, *(legs[-1].end_s for legs in self._legs))
        for axis, labelled_um in targets_um.items():
            legs = self._legs[axis]
            over = sum(leg.end_s < now_s for leg in legs)
            leg = self._leg(axis, legs[-1].to_um, labelled_um, start_s)
            self._legs[axis] = (*legs[max(over - 1, 0) :], leg)

    def place(self, axis: int, true_um: float) -> None:
        self._legs[axis] = (_Leg(0, 0, true_um, true_um),)

    def halt(self) -> None:
        for axis in (X, Y, Z):
            self.place(axis, self.true_um(axis))

    def _leg(self, axis: int, from_um: float, labelled_um: float, start_s: float) -> _Leg:
        low_um, high_um = self.travel_um[axis]
        to_um = float(min(max(labelled_um + self.origin_um[axis], low_um), high_um))
        duration_s = self.time_scale * self.travel_s(axis, abs(to_um - from_um))
        return _Leg(start_s, start_s + duration_s, from_um, to_um)
