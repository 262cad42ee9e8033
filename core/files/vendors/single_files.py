"""Formats that keep all of a measurement in one file."""

from functools import partial
from pathlib import Path

from kayser.errors import FormatError
from kayser.files.fileset import Kind, kind_of
from kayser.files.overrides import Overrides
from kayser.files.own_export import read_export
from kayser.files.tables.image import read_table
from kayser.files.vendor_image import VendorImage, decoded
from kayser.files.vendors import agilent, opus_blocks, perkinelmer
from kayser.files.vendors.opus import read_opus
from kayser.files.vendors.spero import read_mat

# How a file starts, what that makes it, and the remedy if it has another extension.
_SIGNATURES = (
    (perkinelmer.IMAGE_SIGNATURE, Kind.FSM, "a PerkinElmer image. Give it the extension .fsm"),
    (perkinelmer.SPECTRUM_SIGNATURE, Kind.SP, "a PerkinElmer spectrum. Give it the extension .sp"),
    (opus_blocks.SIGNATURE, Kind.OPUS, "an OPUS file. Give it a number as its extension, as in .0"),
    (b"MATLAB ", Kind.MAT, "a MATLAB file. Give it the extension .mat"),
    (b"\x89HDF\r\n", Kind.HDF5, "an HDF5 file. Kayser reads only its own exports, as .h5"),
    (agilent.SIGNATURE, Kind.SET, "Agilent data. Give it back its name, beside its .bsp or .dmt"),
    (b"Spectral Data File", None, "a Thermo OMNIC file. Export it from OMNIC as ENVI or CSV"),
    (b"Spectral Exte File", None, "a Thermo OMNIC file. Export it from OMNIC as ENVI or CSV"),
)


def require_fitting_name(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(64)
    for signature, kind, what in _SIGNATURES:
        if start.startswith(signature) and (kind is None or kind is not kind_of(path.name)):
            raise FormatError(f"By its content, {path} is {what}.")


def read_file(path: Path, overrides: Overrides) -> VendorImage:
    """As it is stored. An OPUS file may have any name."""
    if opus_blocks.is_opus(path):
        return read_opus(path, overrides)
    require_fitting_name(path)
    match kind_of(path.name):
        case Kind.FSM:
            return perkinelmer.read_fsm(path, overrides)
        case Kind.SP:
            return perkinelmer.read_sp(path, overrides)
        case Kind.MAT:
            return read_mat(path, overrides)
        case Kind.TABLE:
            units = overrides.stated_signal, overrides.axis_unit
            return decoded(path, partial(read_table, path, *units))
        case Kind.HDF5:
            return read_export(path, overrides.stated_signal)
        case _:
            return read_opus(path, overrides)
