import numpy as np
from support import SMALL_OPTICS, envi_files, simulated_section, write_files

from kayser import Image
from kayser.analysis import absorbance
from kayser.simulators.demo import qcl_demo
from kayser.simulators.qcl import SimulatedQcl
from kayser.simulators.slides import BowelWall


def measure(microscope, position_um):
    microscope.move_to((-1e4, -1e4))
    background = np.stack(list(microscope.sweep()))
    microscope.move_to(position_um)
    frames = np.stack(list(microscope.sweep()))
    optics = microscope.optics
    return absorbance(
        Image.from_counts(
            frames, optics.wavenumber, background=background, dark=microscope.dark_frame()
        )
    )


def test_without_noise_the_counts_give_back_the_slide():
    microscope = SimulatedQcl(
        BowelWall(2560, 1920), SMALL_OPTICS, field_s=0, noise_counts=0, dead_fraction=0
    )
    x_um, y_um = 700 + 25 * (np.arange(40) + 0.5), 500 + 25 * (np.arange(32) + 0.5)
    expected = np.stack(
        list(BowelWall(2560, 1920).absorbance(x_um, y_um, SMALL_OPTICS.wavenumber[::-1])), 2
    )
    np.testing.assert_allclose(measure(microscope, (1200, 900)), expected, atol=1e-3)


def test_the_demo_is_a_full_size_instrument_that_says_it_is_simulated():
    scan = qcl_demo(6, None, fast=False)
    optics = scan.microscope.optics
    assert (optics.rows, optics.columns, optics.wavenumber.size) == (480, 480, 426)
    assert len(list(scan.plan.fields(optics))) == 6
    assert "Simulated" in scan.notes[0]
    assert "20 times faster" in scan.notes[0]


def test_a_sample_is_laid_on_the_stage_at_its_true_size_the_right_way_up(tmp_path):
    cube = simulated_section(12, 24)[0][..., 340:360]
    axis = np.arange(1630.0, 1670.0, 2.0)
    write_files(tmp_path, envi_files(cube, axis, pixel_size="{1e-5, 1e-5}"))
    scan = qcl_demo(1, tmp_path / "cube.hdr", fast=True)
    ((_, centre_um),) = scan.plan.fields(scan.microscope.optics)
    seen = measure(scan.microscope, centre_um)
    assert scan.microscope.optics.pixel_size_um == 0.5
    pixels = np.nanmedian(seen.reshape(24, 20, 24, 20, -1), axis=(1, 3))
    np.testing.assert_allclose(pixels, np.pad(cube, [(0, 12), (0, 0), (0, 0)]), atol=2e-3)
