"""A validation as one HTML file that needs nothing else."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from kayser import palette
from kayser.analysis.classifying.calls import SCORE_RANGE
from kayser.analysis.pages import indexed_picture, render
from kayser.analysis.training.report.charts import LATENT_SHOWN, charts, latent_colour
from kayser.analysis.training.report.scoring import histogram
from kayser.analysis.training.report.units import core_name, core_units
from kayser.analysis.training.validation import metrics
from kayser.analysis.training.validation.metrics import Json
from kayser.analysis.training.validation.outcome import CorePicture, Outcome

_MOST_ROWS = 300  # of a table; the JSON has them all
_LONGEST_SIDE = 512  # of a core's picture


def page(outcome: Outcome, summary: Json) -> str:
    """`summary` is what `summarise` made of `outcome`."""
    return render(
        "training/report/report.html",
        {"percent": _percent, "span": _span, "plainly": _plainly},
        **summary,
        charts=charts(outcome, summary),
        colours=outcome.colours,
        colour_of=dict(zip(outcome.classes, outcome.colours, strict=True)),
        latent_colours=[latent_colour(number) for number in range(LATENT_SHOWN)],
        gallery=_gallery(outcome),
        core_count=len(outcome.origins),
        shown={"core": _shown(summary["cores"]), "patient": _shown(summary["patients"])},
        palette=palette,
        metrics=metrics,
    )


def _shown(rows: list[Json]) -> list[Json]:
    if len(rows) <= _MOST_ROWS:
        return rows
    return sorted(rows, key=lambda row: row["call"] == row["truth"])[:_MOST_ROWS]


def _gallery(outcome: Outcome) -> list[Json]:
    if not outcome.pictures:
        return []
    units = core_units(outcome, outcome.probabilities.argmax(axis=1))
    names = dict(enumerate(outcome.classes))
    calls: defaultdict[int, list[Json]] = defaultdict(list)
    for core, truth, call in zip(units.core, units.truth, units.calls(outcome), strict=True):
        calls[int(core)].append({"truth": names[truth], "call": names.get(call)})
    return [
        {
            "core": core_name(outcome, picture.core),
            "patient": outcome.origins[picture.core].patient,
            "calls": calls[picture.core],
            "wrong": any(each["call"] != each["truth"] for each in calls[picture.core]),
            **_pictures(picture, outcome.colours),
        }
        for picture in outcome.pictures
    ]


def _pictures(picture: CorePicture, colours: Sequence[str]) -> Json:
    step = math.ceil(max(picture.classes.shape) / _LONGEST_SIDE)
    height, width = np.multiply(picture.classes.shape, picture.pixel_size_um or 1)
    if not picture.pixel_size_um:
        size = f"{width} × {height} pixels"
    elif max(height, width) < 1000:
        size = f"{width:.0f} × {height:.0f} µm"
    else:
        size = f"{width / 1000:.2f} × {height / 1000:.2f} mm"
    levels = picture.classes[::step, ::step] - palette.UNKNOWN
    drawn = {
        "classes": indexed_picture(levels, palette.class_palette(colours)),
        "size": size,
        "width_percent": round(100 * width / max(height, width), 2),
        "height_percent": round(100 * height / max(height, width), 2),
        "scores": None,
    }
    if picture.scores is not None:
        scale = np.interp(picture.scores[::step, ::step], SCORE_RANGE, (0, 254))
        counts = histogram(picture.scores)
        drawn["scores"] = indexed_picture(
            np.nan_to_num(scale, nan=255).round(), palette.ramp_palette()
        )
        drawn["bars"] = (counts / max(counts.max(), 1)).round(3).tolist()
    return drawn


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def _span(interval: Sequence[float] | None) -> str:
    return "–".join(map(_percent, interval or ()))


def _plainly(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_plainly, value))
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_plainly(each)}" for key, each in value.items())
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "–" if value is None else str(value)
