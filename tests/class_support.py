"""A small simulated array, and classifiers for it that take a moment to make."""

from dataclasses import replace
from functools import cache

import numpy as np
from cohort_support import colon_tma

from kayser.analysis.classifying.network import Network
from kayser.analysis.training.learners.graph import INPUT, Graph
from kayser.analysis.training.trainer import train
from kayser.simulators.cohorts import measured_cores

ARRAY_AXIS = np.arange(950.0, 1801.0, 10.0)
ARRAY_PIXEL_UM = 37.5
_HALO = 3


@cache
def array_cube(rows=3, columns=4, seed=2):
    """Absorbance of an array whose cores are 16 pixels across, at a pitch of 24."""
    tma = colon_tma(seed, rows, columns, torn_fraction=0)
    left_um, top_um = np.mean([core.centre_um for core in tma.cores], axis=0)
    x_um = left_um + ARRAY_PIXEL_UM * (np.arange(24 * columns) - 12 * columns)
    y_um = top_um + ARRAY_PIXEL_UM * (np.arange(24 * rows) - 12 * rows)
    cube = np.stack(list(tma.absorbance(x_um, y_um, ARRAY_AXIS)), axis=2)
    cube += 0.001 * np.random.default_rng(seed).standard_normal(cube.shape, np.float32)
    cube[10:14, 10:14] += np.exp(-(((ARRAY_AXIS - 1100) / 40) ** 2))  # unlike any tissue
    return cube


@cache
def pixel_classifier():
    cores = measured_cores(colon_tma(1, 3, 4), ARRAY_AXIS, ARRAY_PIXEL_UM)
    return train(cores, "lda", settings={"training.folds": 2}).classifier


@cache
def spatial_classifier():
    return looking_around(pixel_classifier())


def looking_around(base):
    """Random weights over 7 × 7 pixels, so that any neighbour that is missed shows."""
    side = 2 * _HALO + 1
    channels = len(base.novelty.basis) + 1
    graph = Graph("pictures", channels, "rows", "columns")
    weights = np.random.default_rng(0).normal(0, 0.05, (2, channels, side, side))
    probabilities = graph.add("Softmax", graph.add("Conv", INPUT, weights), axis=1)
    return replace(base, network=Network(graph.finish(probabilities=probabilities)), halo=_HALO)


@cache
def scoring_classifier():
    """Its scores follow the first component, and pass both ends of 0–10."""
    base = pixel_classifier()
    novelty, graph = base.novelty, Graph("pixels", base.novelty.mean.size)
    centred, direction = (
        graph.add("Sub", INPUT, novelty.mean),
        novelty.basis[0] / novelty.spreads[0],
    )
    margins = graph.add("MatMul", centred, np.column_stack([-direction, direction]))
    outputs = {
        "probabilities": graph.add("Softmax", margins, axis=1),
        "score": graph.add("Add", graph.add("MatMul", centred, 8 * direction), 5.0),
    }
    return replace(base, network=Network(graph.finish(**outputs)))
