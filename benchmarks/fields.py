"""Full-size QCL fields to time on."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis import absorbance
from kayser.axis import within
from kayser.simulators.qcl import QCL_OPTICS, SimulatedQcl
from kayser.simulators.slides import BowelWall

DATA = Path(os.environ.get("KAYSER_TEST_DATA", "../shared/data"))
FIELD_UM = QCL_OPTICS.columns * QCL_OPTICS.pixel_size_um


@cache
def simulated_counts() -> dict[str, NDArray]:
    """The arguments of `Image.from_counts` for a field that is all tissue."""
    microscope = SimulatedQcl(BowelWall(2 * FIELD_UM, 2 * FIELD_UM), field_s=0)
    microscope.move_to((-FIELD_UM, -FIELD_UM))
    background = np.stack(list(microscope.sweep()))
    microscope.move_to((FIELD_UM, FIELD_UM))
    return {
        "frames": np.stack(list(microscope.sweep())),
        "wavenumber": QCL_OPTICS.wavenumber,
        "background": background,
        "dark": microscope.dark_frame(),
        "full_scale": np.array(QCL_OPTICS.full_scale),
    }


def measured_cube() -> dict[str, NDArray] | None:
    """The real section, repeated to a field's size with noise so that no two pixels are alike."""
    if not (path := DATA / "tissue/waxed-section.fsm").exists():
        return None
    image = kayser.open(path)
    bands = within(image.wavenumber, (950, 1800))
    cube = np.tile(absorbance(image)[..., bands], (6, 6, 1))[:480, :480]
    noise = np.random.default_rng(0).standard_normal(cube.shape, np.float32)
    return {
        "cube": np.ascontiguousarray(cube + 0.001 * noise),
        "wavenumber": image.wavenumber[bands],
    }
