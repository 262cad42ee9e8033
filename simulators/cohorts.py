"""Labelled cohorts: the cores of a simulated TMA, each measured as a field of its own."""

import math

import numpy as np

from kayser.analysis.arrays.names import name_of
from kayser.analysis.training.data.labelled import Specimen
from kayser.axis import Axis
from kayser.drivers.laser.chips import chip_for
from kayser.image import Image
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.optics import BOLOMETER_FULL_SCALE, Artefacts, Bench, Geometry
from kayser.simulators.slides import ColonTma, Slide, TmaLayout
from kayser.simulators.slides.tma import Tma

QCL_AXIS = np.arange(950.0, 1801.0, 2.0)
QCL_PIXEL_UM = 4.25

# The colon task on which methods are compared. It is fixed, so that none is tuned to win it.
COLON_TRAINING_SEED, COLON_TEST_SEEDS = 1, (101, 102)
_COLON_LAYOUTS = {
    "training": TmaLayout(8, 10, 900, 600, missing_fraction=0),
    "test": TmaLayout(5, 8, 900, 600, missing_fraction=0),
}

_TYPICAL = Artefacts()
_PURGED_S = 1200.0
_FIELD_S = 10.0
_DARK_FRAMES = 16


def colon_task(seed: int) -> list[Specimen]:
    """Forty patients for the training seed, and twenty for any other, with two cores each."""
    layout = _COLON_LAYOUTS["training" if seed == COLON_TRAINING_SEED else "test"]
    return measured_cores(ColonTma(layout, seed))


def measured_cores(
    tma: Tma,
    wavenumber: Axis = QCL_AXIS,
    pixel_size_um: float = QCL_PIXEL_UM,
    artefacts: Artefacts = _TYPICAL,
    slide: Slide | None = None,
) -> list[Specimen]:
    """Counts from the simulated QCL microscope, labelled by core as a pathologist's list would.

    `slide` is measured in the array's place, such as a soiled copy of it.
    """
    side = math.ceil(tma.layout.diameter_um / pixel_size_um)
    position, elapsed_s = (-2.0 * side * pixel_size_um,) * 2, 0.0
    bench = Bench(
        slide or tma,
        lambda: (*position, 0.0),
        Geometry(side, side, pixel_size_um),
        artefacts,
        lambda: elapsed_s,
        tma.seed,
    )
    lights = [(band, chip_for(band, CHIPS_CM1)) for band in wavenumber.tolist()]
    elapsed_s = _PURGED_S
    dark = np.mean([bench.bolometer_frame(None) for _ in range(_DARK_FRAMES)], axis=0)
    background = np.array([bench.bolometer_frame(light) for light in lights])
    specimens = []
    for core in tma.cores:
        position, elapsed_s = core.centre_um, elapsed_s + _FIELD_S
        image = Image.from_counts(
            np.array([bench.bolometer_frame(light) for light in lights]),
            wavenumber,
            background=background,
            dark=dark,
            full_scale=BOLOMETER_FULL_SCALE,
            pixel_size_um=pixel_size_um,
            name=name_of(core.row, core.column),
        )
        image = image.made_on("simulated QCL microscope", "transmission")
        specimens.append(Specimen(image=image, patient=core.patient, label=core.label))
    return specimens
