"""The inputs that suites share: full-size QCL fields, and cubes of any size."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis import absorbance
from kayser.axis import within
from kayser.drivers.config import QclSettings
from kayser.drivers.laser.chips import chip_for
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.optics import BOLOMETER_FULL_SCALE, Artefacts, Bench, Geometry
from kayser.simulators.slides import BowelWall

DATA = Path(os.environ.get("KAYSER_TEST_DATA", "../shared/data"))
SECTION = DATA / "tissue/waxed-section.fsm"
CUBE_AXIS = np.arange(900.0, 1801.0, 2.0)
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
    if not SECTION.exists():
        return None
    image = kayser.open(SECTION)
    bands = within(image.wavenumber, (950, 1800))
    cube = np.tile(absorbance(image)[..., bands], (6, 6, 1))[:480, :480]
    noise = np.random.default_rng(0).standard_normal(cube.shape, np.float32)
    return {
        "cube": np.ascontiguousarray(cube + 0.001 * noise),
        "wavenumber": image.wavenumber[bands],
    }


def field_spectra() -> tuple[NDArray, NDArray, str]:
    """An axis, a field's finite spectra, and whether they are "measured" or "simulated"."""
    if (measured := measured_cube()) is not None:
        axis, cube, source = measured["wavenumber"], measured["cube"], "measured"
    else:
        image = kayser.Image.from_counts(**simulated_counts())
        axis, cube, source = image.wavenumber, absorbance(image), "simulated"
    spectra = cube.reshape(-1, axis.size)
    return axis, spectra[np.isfinite(spectra).all(axis=1)], source  # the peers refuse the rest


def tissue_spectra(count: int, bands: int) -> tuple[str, NDArray]:
    """Some of those that are tissue, resampled and normalised."""
    axis, pixels, source = field_spectra()
    height = pixels[:, np.abs(axis - 1650).argmin()] - pixels[:, axis.argmax()]
    tissue = np.flatnonzero(height > 0.05)
    chosen = pixels[np.random.default_rng(0).choice(tissue, count, replace=False)]
    positions = np.linspace(0, axis.size - 1, bands)
    spectra = np.array([np.interp(positions, np.arange(axis.size), row) for row in chosen])
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True)
    return f"{source} spectra", spectra.astype(np.float32)


def bowel_cube(rows: int, columns: int, axis: NDArray = CUBE_AXIS) -> NDArray[np.float32]:
    """A waxed bowel wall of 3 mm, with noise."""
    x_um, y_um = ((np.arange(count) + 0.5) * 3000 / count for count in (columns, rows))
    cube = np.stack(list(BowelWall(3000, 3000).absorbance(x_um, y_um, axis)), axis=2)
    return cube + 0.001 * np.random.default_rng(0).standard_normal(cube.shape, np.float32)


def write_envi_header(path: Path, rows: int, columns: int, axis: np.ndarray) -> None:
    path.write_text(
        f"ENVI\nsamples = {columns}\nlines = {rows}\nbands = {axis.size}\ndata type = 4\n"
        "interleave = bip\nz plot titles = {Wavenumber, Absorbance}\n"
        f"wavelength = {{{','.join(map(str, axis))}}}\n"
    )
