"""The study's network without its repeated work.

The image's rows are all the same, so after each round of convolution and pooling only those near
the padded top and bottom differ from the middle: there are three distinct rows at most.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.learners.descent import Learned
from kayser.analysis.training.learners.graph import INPUT, Graph

# Each distinct row under a kernel, with the rows of the kernel that lie on it.
Convolution = tuple[tuple["Row", tuple[int, ...]], ...]


class Row(NamedTuple):
    depth: int = 0  # rounds of convolution and pooling
    convolutions: tuple[Convolution, ...] = ()  # the one or two that it is the maximum of


class Scaling(NamedTuple):
    """From features to the image's row."""

    resize: Floats  # bands × columns
    mean: float
    spread: float


@cache
def pooled_rows(side: int) -> tuple[Row, ...]:
    """From top to bottom, after both rounds. Rows that are equal here have equal values."""
    rows = [Row()] * side
    for depth in (1, 2):
        convolved = [_convolution(rows, centre) for centre in range(len(rows))]
        pairs = zip(convolved[::2], convolved[1::2], strict=False)
        rows = [Row(depth, tuple(dict.fromkeys(pair))) for pair in pairs]
    return tuple(rows)


def _convolution(rows: list[Row], centre: int) -> Convolution:
    under = {k: rows[centre + k - 1] for k in range(3) if 0 <= centre + k - 1 < len(rows)}
    return tuple(
        (row, tuple(k for k in under if under[k] == row)) for row in dict.fromkeys(under.values())
    )


def export(learned: Learned, scaling: Scaling) -> bytes:
    """Values are laid out as one picture, 1 × channels × columns × pixels, which runs fastest."""
    bands, side = scaling.resize.shape
    graph = Graph("pixels", bands)
    offset = np.full((side, 1), -scaling.mean / scaling.spread)
    line = graph.add("Gemm", scaling.resize.T / scaling.spread, INPUT, offset, transB=1)
    line = graph.add("Pad", line, [0, 0, 0, 1])  # a spare pixel, as Conv refuses an empty picture

    @cache
    def convolved(sources: Convolution) -> str:
        weight, bias = learned[sources[0][0].depth]
        total = ""
        for source, kernel_rows in sources:
            kernel = weight[:, :, kernel_rows].sum(axis=2)[..., None]
            term = graph.add("Conv", values(source), kernel, bias * (not total), pads=[1, 0, 1, 0])
            total = graph.add("Add", term, total) if total else term
        return graph.add("MaxPool", graph.add("Relu", total), kernel_shape=[2, 1], strides=[2, 1])

    @cache
    def values(row: Row) -> str:
        if not row.depth:
            return graph.add("Unsqueeze", line, [0, 1])
        pooled = [convolved(each) for each in row.convolutions]
        return graph.add("Max", *pooled) if pooled[1:] else pooled[0]

    rows = pooled_rows(side)
    weight, bias = learned[2]
    by_row = weight.reshape(len(weight), -1, len(rows), len(rows))
    hidden: str | Floats = bias
    for row in dict.fromkeys(rows):
        summed = by_row[:, :, [each == row for each in rows]].sum(axis=2).reshape(len(weight), -1)
        flat = graph.add("Flatten", values(row), axis=3)
        hidden = graph.add("Gemm", flat, summed.T, hidden, transA=1)
    hidden = graph.add("Slice", hidden, [0], [-1], [0])
    logits = graph.add("Gemm", graph.add("Relu", hidden), *learned[3], transB=1)
    return graph.finish(probabilities=graph.add("Softmax", logits, axis=1))
