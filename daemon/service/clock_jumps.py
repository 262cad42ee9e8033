"""Noticing that the time of day has been set, which moves every timed start."""

import time

_LEAST_JUMP_S = 60.0
_UNITS_S = {"years": 365.25 * 86400, "days": 86400, "hours": 3600, "minutes": 60}


class ClockJumps:
    def __init__(self) -> None:
        self._offset_s = _offset_s()

    def news(self) -> str:
        """Of a jump since the last call, if there was one."""
        before_s, self._offset_s = self._offset_s, _offset_s()
        if abs(jump_s := self._offset_s - before_s) < _LEAST_JUMP_S:
            return ""
        unit = next((u for u, unit_s in _UNITS_S.items() if abs(jump_s) > 1.5 * unit_s), "minutes")
        span = f"{abs(jump_s) / _UNITS_S[unit]:.1f} {unit}"
        way = f"ahead by {span}, or the computer has slept" if jump_s > 0 else f"back by {span}"
        return (
            f"The clock has jumped {way}. Measurements go on and are kept, but their times and "
            "timed starts follow the clock. Set it right if it is wrong, and see `kayser status`."
        )


def _offset_s() -> float:
    return time.time() - time.monotonic()
