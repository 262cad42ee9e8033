"""Small simulated cohorts and classifiers, each made once."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

import kayser
from kayser.analysis import absorbance
from kayser.analysis.training import SpectraTable, train
from kayser.simulators.cohorts import measured_cores
from kayser.simulators.slides import BladderTma, ColonTma, TmaLayout
from kayser.tile import Window

COARSE_AXIS = np.arange(950.0, 1801.0, 5.0)
QUICK = {"training.samples": 2000, "training.folds": 2}


def layout(rows, columns, **rest):
    return TmaLayout(rows, columns, 900, 600, missing_fraction=0, **rest)


def colon_tma(seed, rows=4, columns=6, **rest):
    return ColonTma(layout(rows, columns, **rest), seed)


def bladder_cores(seed, rows=5, columns=8):
    return measured_cores(BladderTma(layout(rows, columns), seed), COARSE_AXIS, 30)


@cache
def colon_cores(seed, rows=4, columns=6):
    return measured_cores(colon_tma(seed, rows, columns), COARSE_AXIS, 20)


@cache
def colon_model(method="lda", bands=0):
    return train(colon_cores(3), method, bands=bands, settings=QUICK).classifier


def patient_table(effect, patients=12, each=20, seed=0):
    """Every patient has a look of their own, far stronger than the classes' `effect`."""
    generator = np.random.default_rng(seed)
    peaks = np.exp(-(((COARSE_AXIS - np.linspace(1000, 1700, 15)[:, None]) / 25) ** 2))
    patient = np.repeat(np.arange(patients), each)
    heights = 0.5 + 0.05 * generator.standard_normal((patients, 15))[patient]
    heights += 0.005 * generator.standard_normal(heights.shape)
    heights[:, 3] += effect * (patient % 2)
    spectra = heights @ peaks + 1e-4 * generator.standard_normal((len(patient), COARSE_AXIS.size))
    labels, names = np.array(["a", "b"])[patient % 2], [f"P{seed}-{n:03}" for n in patient]
    return SpectraTable.from_arrays(spectra, COARSE_AXIS, labels, names)


def with_origins(table, **columns):
    """Each keyword is a function of the patient's number."""
    origins = [
        replace(o, **{name: of(int(o.patient[-3:])) for name, of in columns.items()})
        for o in table.origins
    ]
    return replace(table, origins=origins)


@dataclass(frozen=True)
class _Part:
    window: Window
    whole: object

    def load(self, bands):
        places = np.arange(self.whole.window.pixels).reshape(self.whole.window.shape)
        return self.whole.load(bands).take(places[self.window.slices].ravel())


def tiled(image, rows, columns):
    """An image of one piece in tiles, the last first."""
    (whole,), (height, width, _) = image.pieces, image.shape
    windows = [
        Window(top, left, min(rows, height - top), min(columns, width - left))
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]
    return replace(image, pieces=[_Part(window, whole) for window in windows[::-1]])


def mosaic_of(cores, columns):
    """Cores side by side with room between them, as one image."""
    cubes = [np.pad(absorbance(core.image), [(6, 6), (6, 6), (0, 0)]) + 1e-3 for core in cores]
    rows = [np.hstack(cubes[first : first + columns]) for first in range(0, len(cubes), columns)]
    return kayser.Image.from_array(np.vstack(rows), COARSE_AXIS, pixel_size_um=20, name="array")
