"""One patient, class or day, however it was typed. Two spellings of one patient are a leak."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime

from kayser.errors import TrainingError
from kayser.files.tables.sheet import folded

_TIME = re.compile(r"(t|,? )\d{1,2}:\d\d.*")
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DATE_ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"))


def wording(name: str) -> str:
    """What is left of a class's name without letter case, spacing and a full stop."""
    return folded(name).removesuffix(".")


def identity(name: str) -> str:
    """What is left of an id without letter case, punctuation and leading zeros: P-007 is "p 7"."""
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", folded(name))
    words = re.findall(r"\d+|[^\W\d_]+", text)
    return " ".join(word.lstrip("0") or "0" for word in words) or text


def first_spellings(
    cells: Iterable[str], key: Callable[[str], Hashable] = folded
) -> dict[str, str]:
    """For each cell, the first one that means the same."""
    first: dict[Hashable, str] = {}
    return {cell: first.setdefault(key(cell), cell) for cell in dict.fromkeys(cells)}


def id_spellings(cells: Iterable[str], where: str) -> dict[str, str]:
    """As `first_spellings`. 007 beside 7 may be one id that lost its zeros, or two: refuse."""
    spellings = first_spellings(cells)
    for cell, first in first_spellings(spellings.values(), identity).items():
        if cell != first:
            raise TrainingError(
                f"{where} has both {first!r} and {cell!r}. If they are the same, spell them "
                "alike; if not, let them differ by more than zeros or punctuation."
            )
    return spellings


def day_spellings(cells: Iterable[str], where: str) -> dict[str, str]:
    """Dates as YYYY-MM-DD, or as first spelled if that would be a guess. Times are dropped."""
    filled = [cell for cell in dict.fromkeys(cells) if cell]
    readings = [{cell: _date(cell, order) for cell in filled} for order in _DATE_ORDERS]
    undated = [cell for cell in filled if not any(reading[cell] for reading in readings)]
    if undated == filled:
        return {"": "", **first_spellings(filled, identity)}
    remedy = "Write every date as YYYY-MM-DD."
    if undated:
        raise TrainingError(f"{where} has {undated[0]!r} among its dates. {remedy}")
    possible = [reading for reading in readings if all(reading.values())]
    if possible and possible[0] == possible[-1]:
        return {"": "", **{cell: str(day) for cell, day in possible[0].items()}}
    groupings = [first_spellings(filled, reading.get) for reading in possible]
    if groupings and groupings[0] == groupings[-1]:
        return {"": "", **{cell: _TIME.sub("", first) for cell, first in groupings[0].items()}}
    raise TrainingError(
        f"{where} leaves open whether the day or the month comes first, as in "
        f"{_first_difference(*readings)!r}. {remedy}"
    )


def _first_difference(one: Mapping[str, date | None], other: Mapping[str, date | None]) -> str:
    return next(cell for cell in one if one[cell] != other[cell])


def _date(cell: str, order: tuple[str, ...]) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _TIME.sub("", folded(cell)))
    text = " ".join(re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    for pattern in (*_PLAIN_DATES, *order):
        with suppress(ValueError):
            return datetime.strptime(text, pattern).date()
    return None
