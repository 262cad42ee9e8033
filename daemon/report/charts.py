"""The gauges through the night, against local time."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from kayser.analysis.figures.scales import FAINT
from kayser.analysis.pages import chart
from kayser.daemon.report.gauges import GAUGES, by_gauge
from kayser.files.runs.journal import Event, Reading

COLOURS = {"check": "#0072b2", "tile": FAINT, "bad": "#a63603"}

_WIDTH_IN = 8.5
_MOST_DRAWN = 500  # points as vectors; more become a picture within the chart
_MOST_ALERTS = 200
_LABELS_ACROSS = 40


def charts(readings: Sequence[Reading], alerts: Sequence[Event]) -> dict[str, str]:
    """The address of a chart for each gauge that was read. Alerts are numbered from 1."""
    times = [entry.time for entries in (readings, alerts) for entry in entries]
    return {
        gauge: chart(partial(_draw, gauge, own, alerts, min(times), max(times)), _WIDTH_IN, 1.5)
        for gauge, own in by_gauge(readings).items()
    }


def _draw(
    gauge: str,
    readings: Sequence[Reading],
    alerts: Sequence[Event],
    first: datetime,
    last: datetime,
    axes: Axes,
) -> None:
    title, factor = GAUGES[gauge]
    series: list[tuple[str, list[Reading], dict[str, Any]]] = [
        ("tile", [r for r in readings if r.tile is not None], {"ls": "", "marker": ".", "ms": 3}),
        ("check", [r for r in readings if r.tile is None], {"marker": ".", "ms": 3}),
        ("bad", [r for r in readings if not r.good], {"ls": "", "marker": "x", "ms": 4.5}),
    ]
    for kind, own, style in series:
        axes.plot(
            [_days(reading.time) for reading in own],
            [factor * getattr(reading, gauge) for reading in own],
            color=COLOURS[kind],
            rasterized=len(own) > _MOST_DRAWN,
            **style,
        )
    margin = max((last - first) / 50, timedelta(seconds=5))
    axes.set(xlim=(_days(first - margin), _days(last + margin)), ylabel=title)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 90 if gauge == "light" else 0), high + (high - low) / 20)
    labelled = None
    for number, alert in enumerate(alerts[:_MOST_ALERTS], 1):
        at = _days(alert.time)
        axes.axvline(at, color=COLOURS["bad"], lw=0.6, ls=":", zorder=0)
        if labelled is None or alert.time - labelled > (last - first) / _LABELS_ACROSS:
            above = {"transform": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
            axes.text(at, 1.01, str(number), above, color=COLOURS["bad"], size=7)
            labelled = alert.time
    span = last - first
    style_of_time = "%H:%M:%S" if span < timedelta(minutes=10) else "%H:%M"
    style_of_time = "%d %b %H:%M" if span > timedelta(days=1) else style_of_time
    axes.xaxis_date(first.astimezone().tzinfo)  # for ticks on the local hours
    axes.xaxis.set_major_formatter(
        lambda days, _: datetime.fromtimestamp(round(86400 * days)).strftime(style_of_time)
    )


def _days(time: datetime) -> float:
    """Since 1970, as matplotlib counts."""
    return time.timestamp() / 86400
