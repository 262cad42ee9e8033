"""A cohort's table: a row for each image, each of its cores, and each input that was left out."""

import codecs
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.csv_text import csv_bytes
from kayser.analysis.results.summary import Summary
from kayser.errors import KayserError

TABLE_NAME = "results.csv"

_START = codecs.BOM_UTF8 + b"image,core,"
_UNKNOWN = "percent unlike the training data"

Row = dict[str, Any]


def table_bytes(summary: Summary) -> bytes:
    rows = [row for name, region in summary["regions"].items() for row in _rows(name, region)]
    rows += [{"input": each["input"], "left out": each["cause"]} for each in summary["left_out"]]
    last = ["input", "left out", "notes"]
    headings = dict.fromkeys(heading for row in rows for heading in row if heading not in last)
    # Objects, so that a count stays a whole number beside an empty cell.
    table = {heading: _column([row.get(heading) for row in rows]) for heading in [*headings, *last]}
    return csv_bytes([table])


def require_no_foreign_table(out: Path) -> None:
    if (path := out / TABLE_NAME).exists():
        with path.open("rb") as file:
            if file.read(len(_START)) != _START:
                raise KayserError(
                    f"{path} is not as Kayser wrote it, and is left as it is. "
                    "Rename it, or choose another folder."
                )


def _rows(name: str, region: dict[str, Any]) -> Iterator[Row]:
    classified, size_um = region.get("classified", {}), region["pixel_size_um"]
    called = {core["name"]: core for core in classified.get("cores", ())}
    located = region.get("cores", {})
    whole = {"image": name, "core": "", **_counts(region, size_um)}
    if classified:
        counts = {**classified["pixels"], None: classified["unknown"]}
        *known, unknown = _percentages(list(counts.values()), 2)
        percent = dict(zip(classified["pixels"], known, strict=True))
        whole |= _classes({"call": None, "percent": percent, "unknown_percent": unknown})
        whole |= _classes(called[""]) if "" in called else {}
    notes = " ".join([*region["notes"], *classified.get("marks", ())])
    yield whole | {"input": region["input"], "notes": notes}
    for core in filter(None, dict.fromkeys([*located, *called])):
        yield {
            "image": name,
            "core": core,
            **(_counts(located[core], size_um) if core in located else {}),
            **(_classes(called[core]) if core in called else {}),
            "input": region["input"],
        }


def _counts(counted: dict[str, Any], size_um: list[float] | None) -> Row:
    shares = _percentages(counted["cluster_pixels"], 4)
    return {
        "kept pixels": counted["kept"],
        "kept area mm2": size_um and round(counted["kept"] * math.prod(size_um) / 1e6, 6),
        "rejected pixels": counted["rejected"],
        "not scanned pixels": counted.get("not_scanned"),
        **{f"percent cluster {label}": share for label, share in enumerate(shares)},
    }


def _classes(core: dict[str, Any]) -> Row:
    return {
        "call": core["call"],
        **{f"percent class {name}": percent for name, percent in core["percent"].items()},
        _UNKNOWN: core["unknown_percent"],
    }


def _percentages(counts: list[int], digits: int) -> list[float | None]:
    """Of nothing there is no share, not even zero."""
    total = sum(counts)
    return [round(100 * count / total, digits) if total else None for count in counts]


def _column(cells: list[Any]) -> NDArray[Any]:
    empty = "" if any(isinstance(cell, str) for cell in cells) else math.nan
    return np.array([empty if cell is None else cell for cell in cells], object)
