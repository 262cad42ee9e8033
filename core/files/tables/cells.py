"""What the cells of a table of spectra mean: wavenumbers, values, units and Orange's flags."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from kayser.errors import FormatError
from kayser.files.tables.sheet import Row, Sheet, folded, is_missing, number

MAX_ROWS = 5_000_000
SUMMARY_NAME = re.compile(
    r"(grand )?(total|sum|mean|average|median|std|sd|stdev)\W*", re.IGNORECASE
)

_MAX_FOOTER_ROWS = 1000
_LONGEST_HEADING = 80  # characters that are looked at, so that no cell can make a pattern slow
_STEPS_JUDGED = 8
_YEAR = re.compile(r"X?(19[5-9]|20\d)\d")
_PER_CM, _WAVELENGTH = r"cm\W*1?|1/cm", r"[uμ]m|microns?|micromet(?:er|re)s?|nm|nanomet(?:er|re)s?"
_HEADING = re.compile(
    rf"(?:c?#|x|wn|wavenumber)?[ _]?(\d[\d.,' e+]*?)[ _.]*[(\[]?({_PER_CM}|{_WAVELENGTH})?[)\].]?"
)
_AXIS_TITLE = re.compile(
    r"\W*(wave[ _]?numbers?|wn|wave[ _]?lengths?|lambda|λ|x[ _-]?(?:units?|axis)?)?"
    rf"[\W_]*(?:in )?({_PER_CM}|{_WAVELENGTH})?\W*"
)
_QUANTITY = re.compile(
    r"(?:.*[(\[]|\W*(?:y[ _-]?(?:units?|axis)|units?|data mode)\W*?)?"
    r"((?:% ?)?(?:absorbance|abs|transmittance|reflectance)|% ?(?:[tr]|transmission)|[tr] ?%"
    r"|log ?\(?1/[rt]|kubelka.munk|single.beam|raman.shift.*)(?: units| spectr(?:um|a))?"
    r"(?:[ _/(\[]*(%|a\.?u\.?|[tr]))?[)\].]*"
)
_ORANGE_PREFIX = re.compile(r"([cmi]?)[CDST]?#(?=.)")
_ORANGE_FLAGS = re.compile(r"((class|meta|ignore|weight|[cmiw]|\S+=\S*) *)*")


def wavenumber_in(heading: str) -> float | None:
    """The number in a heading such as 1650, X1650.5, "1650,5 cm-1" or "1,650.5"."""
    if not (found := _HEADING.fullmatch(folded(heading)[:_LONGEST_HEADING])):
        return None
    return number(re.sub(r"(?<=\d)([' ](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))", "", found[1]))


def axis_unit_in(heading: str) -> str:
    """The unit that a band's heading ends in, or that an axis's title names; or nothing."""
    text = folded(heading)[:_LONGEST_HEADING]
    if not (found := _HEADING.fullmatch(text) or _AXIS_TITLE.fullmatch(text)):
        return ""
    if found[2]:
        return "cm-1" if "cm" in found[2] else found[2]
    return "cm-1" if re.match(r"wave.?n|wn", found[1] or "") else ""


def quantity_in(cell: str) -> str:
    """What a cell says that the values are. A name that only contains such a word says nothing."""
    found = _QUANTITY.fullmatch(folded(cell)[-_LONGEST_HEADING:])
    return "" if found is None else found[1] + " %" * (found[2] == "%")


def values_in(
    sheet: Sheet, row: Row, columns: Sequence[int], header: Row | None
) -> NDArray[np.float64]:
    """NaN for an empty cell."""
    padded = row.cells + [""] * (max(columns) + 1 - len(row.cells))
    cells = [padded[column] for column in columns]
    values = None
    if "_" not in (text := "\0".join(cells)):  # Python would read 1_0 as ten
        with suppress(ValueError):
            plain = text.replace(",", ".").split("\0") if "," in text else cells
            values = np.array(plain, np.float64)
    if values is None:
        values = np.array([_value(sheet, row, column, header) for column in columns])
    values[np.abs(values) > np.finfo(np.float32).max] = np.nan
    return values


def require_length(sheet: Sheet, row: Row, last_column: int, header: Row | None) -> None:
    """Only a workbook leaves out a row's empty end. In text, it means a line that was cut off."""
    if sheet.tab is None and len(row.cells) <= last_column:
        raise FormatError(
            f"Line {row.line} of {sheet} ends before column {_title(len(row.cells), header)}. "
            "Complete it or remove it."
        )


def without_footer(rows: Iterable[Row], is_data: Callable[[Row], bool]) -> Iterator[Row]:
    """Words after the last of the data are dropped. Those among the data are for the caller."""
    held: list[Row] = []
    for row in rows:
        held.append(row)
        if is_data(row) or len(held) > _MAX_FOOTER_ROWS:
            yield from held
            held.clear()


def orange_flags(header: Row, rows: Iterator[Row]) -> tuple[list[set[str]], Iterator[Row]]:
    """Each column's flags, and the rows after Orange's line of types and line of flags."""
    flags = [set(found[1] if (found := _ORANGE_PREFIX.match(h)) else "") for h in header.cells]
    bands = [c for c, heading in enumerate(header.cells) if wavenumber_in(heading) is not None]
    row = next(rows, None)
    if row and 2 * sum(row.cell(column) in ("c", "continuous") for column in bands) > len(bands):
        row = next(rows, None)
        if row and all(map(_ORANGE_FLAGS.fullmatch, row.cells)):
            return [set(row.cell(column).split()) for column in range(len(flags))], rows
    return flags, chain([row] if row else [], rows)


def band_columns(header: Row, flags: Sequence[set[str]]) -> dict[int, float]:
    """The columns that are bands, in the order of their numbers. A 0 only fills a corner."""
    found = {
        column: value
        for column, heading in enumerate(header.cells)
        if (value := wavenumber_in(heading))
        and not flags[column] & {"class", "c", "meta", "m", "ignore", "i"}
    }
    return dict(sorted(found.items(), key=itemgetter(1)))


def other_headings(
    sheet: Sheet, header: Row, flags: Sequence[set[str]], bands: Iterable[int]
) -> dict[int, str]:
    """Those of the columns that are not bands, without Orange's prefixes."""
    spectral = set(bands)
    headings = {
        column: heading[prefix.end() :] if (prefix := _ORANGE_PREFIX.match(heading)) else heading
        for column, heading in enumerate(header.cells)
        if column not in spectral
    }
    first, last = min(spectral), max(spectral)
    for column, heading in headings.items():
        # A mistyped wavenumber would silently cost its band.
        if first - 1 <= column <= last + 1 and not flags[column] and re.match(r"X?\d{3}", heading):
            raise FormatError(
                f"The heading {heading!r} on line {header.line} of {sheet} is not a wavenumber. "
                "Correct it, or begin it with a word."
            )
    require_no_stray(sheet, [header.cells[column] for column in sorted(spectral)])
    return {
        column: heading for column, heading in headings.items() if heading or column <= last + 1
    }


def require_no_stray(sheet: Sheet, headings: Sequence[str]) -> None:
    """A year or a dose beside the bands, which are in the table's order, would pass for one."""
    for inwards in (headings, headings[::-1]):
        if len(inwards) > 1 and re.fullmatch(r"X?\d+", inwards[0]) and _is_stray(inwards):
            raise FormatError(
                f"The heading {inwards[0]!r} in {sheet} does not continue the wavenumbers beside "
                f"it. If it is no band, begin it with a word. If it is one, add its unit."
            )


def _is_stray(headings: Sequence[str]) -> bool:
    """Of the first. Chosen bands may lie anywhere, so among them only a year is suspect."""
    first, *others = (wavenumber_in(heading) or 0 for heading in headings)
    steps, is_year = np.abs(np.diff(others[: _STEPS_JUDGED + 1])), _YEAR.fullmatch(headings[0])
    if not steps.size or steps.max() > 2 * steps.min():
        return bool(is_year and first % 50)  # a round number is more often a baseline's point
    if not is_year and steps.size < _STEPS_JUDGED:
        return False
    # Headings that were sorted as text continue the axis's other end.
    gap = min(abs(first - other) for other in (others[0], min(others), max(others)))
    return bool(gap > 1 + steps.max() * (1.2 if is_year else 4))


def _value(sheet: Sheet, row: Row, column: int, header: Row | None) -> float:
    cell = row.cell(column)
    if (value := number(cell)) is not None:
        return value
    if is_missing(cell) or cell.lower().lstrip("+-") in ("", "inf", "infinity", "nan"):
        return np.nan
    raise FormatError(
        f"Line {row.line} of {sheet} has {cell[:40]!r} in column {_title(column, header)}, "
        "where a number or an empty cell should be."
    )


def _title(column: int, header: Row | None) -> str:
    return repr(header.cell(column)[:40]) if header and header.cell(column) else str(column + 1)
