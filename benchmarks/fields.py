"""Full-size QCL fields to time on."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis import absorbance
from kayser.axis import within
from kayser.drivers.config import QclSettings
from kayser.drivers.microscopes import chip_for
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.optics import BOLOMETER_FULL_SCALE, Artefacts, Bench, Geometry
from kayser.simulators.slides import BowelWall

DATA = Path(os.environ.get("KAYSER_TEST_DATA", "../shared/data"))
QCL = QclSettings(pixel_size_um=4.25)
FIELD_UM = 480 * QCL.pixel_size_um


@cache
def simulated_counts() -> dict[str, NDArray]:
    """The arguments of `Image.from_counts` for a field that is all tissue."""
    position_um = [0.0, 0.0, 0.0]
    slide, geometry = BowelWall(2 * FIELD_UM, 2 * FIELD_UM), Geometry(480, 480, QCL.pixel_size_um)
    bench = Bench(slide, lambda: tuple(position_um), geometry, Artefacts())

    def sweep(at_um: float) -> NDArray:
        position_um[:2] = at_um, at_um
        return np.stack(
            [bench.bolometer_frame((band, chip_for(band, CHIPS_CM1))) for band in QCL.wavenumber]
        )

    return {
        "frames": sweep(FIELD_UM),
        "wavenumber": QCL.wavenumber,
        "background": sweep(-FIELD_UM),
        "dark": np.mean([bench.bolometer_frame(None) for _ in range(16)], axis=0, dtype=np.float32),
        "full_scale": np.array(BOLOMETER_FULL_SCALE),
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
