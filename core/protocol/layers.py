"""A tile's share of a map of numbers, as a byte for each value."""

import numpy as np
from numpy.typing import NDArray

from kayser.palette import REJECTED, UNKNOWN
from kayser.protocol.messages import Layer

CLASSES, CONFIDENCE, SCORE = "classes", "confidence", "score"  # a classifier's layers

_STEPS = 254  # the byte's last value means "none"
_RANGE_PERCENTILES = (0.1, 99.9)  # so that one wild pixel does not flatten the rest


def pack_layer(
    values: NDArray[np.floating],
    unit: str,
    limits: tuple[float, float] | None = None,
    by_code: bool = False,
) -> Layer:
    known = np.isfinite(values)
    low, high = limits or (
        np.percentile(values[known], _RANGE_PERCENTILES).tolist() if known.any() else (None, None)
    )
    if low is None or high is None:
        return Layer(None, unit, b"")
    levels = np.rint(np.clip((values - low) / ((high - low) or 1), 0, 1) * _STEPS)
    return Layer(
        (low, high), unit, np.where(known, levels, 255).astype(np.uint8).tobytes(), by_code
    )


def pack_classes(classes: NDArray[np.int16], count: int) -> Layer:
    """Each byte is a class, or `count` for "unknown"."""
    values = np.select([classes >= 0, classes == UNKNOWN], [classes, count], 255)
    return Layer((0, _STEPS), "", values.astype(np.uint8).tobytes())


def class_table(count: int) -> NDArray[np.int16]:
    """The class of each byte."""
    return np.array([*range(count), UNKNOWN, *[REJECTED] * (255 - count)], np.int16)


def layer_table(layer: Layer) -> NDArray[np.float32]:
    """The value of each byte: of the layer's own, or of its tile's codes if it goes by those."""
    table = np.full(256, np.nan, np.float32)
    if layer.limits:
        table[: _STEPS + 1] = np.linspace(*layer.limits, _STEPS + 1)
    return (
        table[np.frombuffer(layer.values.ljust(256, b"\xff"), np.uint8)] if layer.by_code else table
    )
