"""The headings that people give the columns of a sheet, and the rows under them."""

import re

from kayser.errors import FormatError
from kayser.files.tables.sheet import Row, Sheet, folded

_ID = "(id|identifier|no|nr|num|number|code|name)?"
PERSON = "patient|pat|pt|subject|case|donor|participant|individual|animal|mouse|rat"
_HEADINGS = {
    "label": "(tissue|cell)?(label|class|type|diagnosis|category|target)(label|name)?",
    "patient": f"(id)?({PERSON}|sample|specimen|biopsy){_ID}|pid",
    "core": f"(tma)?core{_ID}",
    "slide": f"(slide|tma){_ID}",
    "day": "(acquisition|measurement|scan)?(day|date)",
    "instrument": f"instrument{_ID}",
    "mode": "(optical|measurement)?mode",
    "file": "(file|run|path|image)(file|folder)?(name|path)?",
    "annotations": "(annotation|mask)(file|path)?",
    "names": "(class|cluster)names|names",
    "position": "(map|pixel|pos)?[xyz](um)?|row|col|column|index|unnamed0",
    "place": f"(tma|core|grid|array|map)?(position|pos|place|location|coordinate|spot|well){_ID}",
    "row": f"(tma|core|grid|array)?row({_ID}|letter|index)",
    "column": f"(tma|core|grid|array)?col(umn)?({_ID}|letter|index)",
}


def is_heading_of(role: str, heading: str) -> bool:
    key = re.sub(r"[\W_]", "", re.sub(r"\(.*\)", "", folded(heading)))
    return bool(re.fullmatch(_HEADINGS[role], key)) or (
        role != "names" and bool(re.fullmatch(_HEADINGS[role], key.removesuffix("s")))
    )


def is_record(sheet: Sheet, row: Row, header: Row) -> bool:
    """False for a comment, and for the header again, as files that were joined have it."""
    if row.cells == header.cells or (row.cells[0].startswith("#") and not any(row.cells[1:])):
        return False
    if any(row.cells[len(header.cells) :]):
        raise FormatError(
            f"Line {row.line} of {sheet} has more cells than there are headings on line "
            f"{header.line}. Give every column a heading, and quote cells that hold the separator."
        )
    return True
