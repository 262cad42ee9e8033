"""A simulated array as a vendor's files, whose every core can be told by its spectra."""

import h5py
import numpy as np
from class_support import ARRAY_AXIS, ARRAY_PIXEL_UM, array_cube
from support import envi_files, mosaic_files

from kayser.analysis.arrays.identities import identities_of
from kayser.simulators.vendor.agilent_files import metadata_bytes

GAPS = ("A1", "A2", "B4", "D2", "D3")
PITCH = 24
NAMES = [f"{row}{column}" for row in "ABCD" for column in range(1, 6)]
_MARK_CM1 = 1790  # a core's absorbance there, over that of the next band, is its number


def cell(name):
    row, column = divmod(NAMES.index(name), 5)
    return np.s_[PITCH * row : PITCH * (row + 1), PITCH * column : PITCH * (column + 1)]


def tma(gaps=GAPS):
    """With A1 at the top left, and rows running across."""
    cube, (mark,) = array_cube(4, 5).copy(), np.flatnonzero(ARRAY_AXIS == _MARK_CM1)
    for number, name in enumerate(NAMES):
        part = cube[cell(name)]
        if name in gaps:
            part[:] = cube[0, 0]
        part[..., mark] = part[..., mark + 1] + number / 1000
    return cube


def write_sheet(path, gaps=GAPS):
    lines = [f"{name},{'empty' if name in gaps else f'patient-{name}'}" for name in NAMES]
    path.write_text("\n".join(["position,patient", *lines]))
    return path


def envi(cube, name):
    return envi_files(cube, ARRAY_AXIS, name, pixel_size="{37.5e-6, 37.5e-6}")


def mosaic(cube):
    """Its 12 tiles, and then its .dmt."""
    metadata = metadata_bytes(ARRAY_AXIS, (3, 4), pixel_size_um=ARRAY_PIXEL_UM)
    return mosaic_files(cube, 32, axis=ARRAY_AXIS) | {"scan.dmt": metadata}


def core_files(names, prefix="TMA7_"):
    return {k: v for name in names for k, v in envi(tma()[cell(name)], prefix + name).items()}


def filed_names(folder):
    """The positions that have an identity, each checked against its core's stored spectra."""
    entries = identities_of(folder).entries
    with h5py.File(next(folder.glob("**/maps.h5"))) as file:
        for place, entry in entries.items():
            spectra, axis = file[place]["mean_spectra"][:], file[place]["wavenumber"][:]
            (mark,) = np.flatnonzero(axis == _MARK_CM1)
            number = 1000 * np.nanmean(spectra[:, mark] - spectra[:, mark + 1])
            assert entry.patient == f"patient-{NAMES[round(number)]}"
    return sorted(entry.name for entry in entries.values())
