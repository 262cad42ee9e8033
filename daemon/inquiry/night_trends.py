"""A journal's readings and events, in a bounded size."""

import math
from collections.abc import Sequence

import numpy as np

from kayser.daemon.report.gauges import GAUGES, by_gauge
from kayser.files.runs.journal import Entry, Event, Reading
from kayser.protocol.night import MAX_EVENTS, MAX_READINGS, Gauge, Happening, Trends


def trends_of(entries: Sequence[Entry]) -> Trends:
    readings = sorted((e for e in entries if isinstance(e, Reading)), key=lambda r: r.time)
    events = [Happening(e.time, e.text, e.alert) for e in entries if isinstance(e, Event)]
    gauges = [_gauge(name, own) for name, own in by_gauge(readings).items()]
    return Trends(gauges=[gauge for gauge in gauges if gauge.values], events=events[-MAX_EVENTS:])


def _gauge(name: str, readings: Sequence[Reading]) -> Gauge:
    title, factor = GAUGES[name]
    values = np.array([getattr(reading, name) for reading in readings])
    if name == "noise":  # as instruments are specified: a 100 % line over its rms noise
        title = "Signal to noise, of a pixel"
        values = 1 / (math.log(10) * np.where(values > 0, values, np.nan))
    else:
        values = factor * values
    kept = np.flatnonzero(np.isfinite(values))
    if len(kept) > MAX_READINGS:
        parts = np.array_split(kept, MAX_READINGS // 2)
        kept = np.unique([part[[values[part].argmin(), values[part].argmax()]] for part in parts])
    shown = [readings[index] for index in kept.tolist()]
    return Gauge(
        name=name,
        title=title,
        times_s=[reading.time.timestamp() for reading in shown],
        values=values[kept].tolist(),
        kinds=["bad" if not r.good else "check" if r.tile is None else "tile" for r in shown],
    )
