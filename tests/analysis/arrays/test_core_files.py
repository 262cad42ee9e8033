from types import SimpleNamespace

import numpy as np
import pytest

from kayser.analysis.arrays.core_files import positions_in
from kayser.analysis.arrays.locating import only_core
from kayser.analysis.arrays.sheet import CoreSheet

SHEET = CoreSheet(rows=8, columns=12, entries=())


@pytest.mark.parametrize(
    ("name", "positions"),
    [
        ("A1", "A1"),
        ("a01", "A1"),
        ("TMA7_B-12", "B12"),
        ("TMA7B12", "B12"),
        ("coreC 3 128 scans", "C3"),
        ("S1_A3_2", "A3"),
        ("slideB2_A3", "B2 A3"),
        ("A1B2", "A1 B2"),
        ("A1_a01", "A1"),
        ("A13", ""),
        ("TMA7", ""),
        ("area1", ""),
        ("3fa1c9", ""),
        ("r1c2", ""),
        ("R1C2", ""),
        ("row1_c2", ""),
        ("r2_c3_B3", "B3"),
    ],
)
def test_positions_in_a_name(name, positions):
    assert [SHEET.name_at(*place) for place in positions_in(name, SHEET)] == positions.split()


def discs(*centres):
    pixels = np.stack(np.indices((100, 100)), axis=-1) + 0.5
    return np.any([np.linalg.norm(pixels - centre, axis=-1) < 15 for centre in centres], axis=0)


def core_of(tissue):
    region = SimpleNamespace(pixel_size_um=(30, 30))
    labels, reasons = np.where(tissue, 0, -1), np.where(tissue, 0, 3)
    return only_core(SimpleNamespace(region=region, labels=labels, reasons=reasons), 0, 0)


def test_one_core_may_be_torn_or_have_slivers_of_its_neighbours():
    torn = discs((40, 40), (40, -8), (-9, 40))
    torn[38:42] = False
    core = core_of(torn)
    assert core.centre == pytest.approx((40, 40))
    assert core.radius == pytest.approx((15, 15), abs=0.5)
    assert core_of(np.ones((40, 40), bool)).window.shape == (40, 40)


@pytest.mark.parametrize(
    "centres",
    [
        [(20, 20), (60, 60)],
        [(20, 20), (20, 60), (60, 20)],
        [(50, 40), (50, 0)],
        [(50, 30), (50, 59)],
    ],
)
def test_several_cores_are_never_taken_for_one(centres):
    assert core_of(discs(*centres)) == "several cores"
