"""Opening an HDF5 file that ``kayser export`` wrote.

One wrong byte can make the HDF5 library hang or misplace the spectra. The file therefore ends in a
seal, which that library ignores: a checksum of all but the spectra, and where those lie.
"""

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import xxhash

from kayser.errors import FormatError
from kayser.files.fileset import FileImage
from kayser.files.formats import Format, lengthen_hdf5
from kayser.files.pieces import pieces_of
from kayser.files.raw import RawCube, Stamp
from kayser.image import Region, pitch_um
from kayser.tile import Signal

EXPORT_FORMAT, EXPORT_VERSION = "kayser-export", 1

# The checksum; the spectra's first byte and length; the groups; the version; the format.
_SEAL = struct.Struct("<16sQQII13s")
_CHUNK_BYTES = 1 << 20


def seal(file: BinaryIO, groups: int, start: int, length: int) -> None:
    """Only a file of one group can be opened again, so no other needs a checksum."""
    lengthen_hdf5(file, _SEAL.size)
    end = file.seek(0, os.SEEK_END)
    checksum = _checksum(file, start, length, end) if groups == 1 else b""
    file.seek(end)
    file.write(_SEAL.pack(checksum, start, length, groups, EXPORT_VERSION, EXPORT_FORMAT.encode()))


def read_export(path: Path, stated: Signal | None = None) -> FileImage:
    """Its one image or core. The spectra are read as plain numbers."""
    import h5py  # it is slow to import

    stamp = Stamp.of(path.stat())
    with path.open("rb") as raw:
        start = _unsealed(path, raw, max(0, stamp.size - _SEAL.size))
        with h5py.File(raw, "r") as file:
            (group,) = file.values()
            rows, columns, bands = _spectra(path, group, stated).shape
            said = msgspec.json.decode(group["provenance"][()])
            region = Region(
                path.stem,
                rows,
                columns,
                Signal.ABSORBANCE,
                tuple(group["wavenumber"][:].tolist()),
                pitch_um(group.attrs.get("pixel_size_um")),
                notes=tuple(said.get("notes", ())),
                instrument=said["spectra"].get("instrument", ""),
                mode=said["spectra"].get("mode", ""),
            )
    cube = RawCube(str(path), stamp, start, "<f4", "bip", rows, columns, bands)
    return FileImage(region, pieces_of(cube, region.signal))


def _unsealed(path: Path, file: BinaryIO, end: int) -> int:
    """Where the spectra start."""
    file.seek(end)
    checksum, start, length, groups, version, name = _SEAL.unpack(file.read().ljust(_SEAL.size))
    if name != EXPORT_FORMAT.encode():
        raise FormatError(
            f"{path} is not an HDF5 file as Kayser exported it: it is cut short, was changed, or "
            "is another program's. Export it again, or save the image as ENVI."
        )
    Format("an export", EXPORT_VERSION).require(path, version)
    if groups > 1:
        raise FormatError(
            f"{path} holds {groups} images or cores, and Kayser opens a file of one. "
            "Export the whole image, or one with --core or --image."
        )
    if start + length > end or checksum != _checksum(file, start, length, end):
        raise FormatError(f"{path} is damaged, or was changed. Copy or export it again.")
    return int(start)


def _checksum(file: BinaryIO, start: int, length: int, end: int) -> bytes:
    digest = xxhash.xxh3_128()
    for first, last in ((0, start), (start + length, end)):
        file.seek(first)
        for at in range(first, last, _CHUNK_BYTES):
            digest.update(file.read(min(_CHUNK_BYTES, last - at)))
    return digest.digest()


def _spectra(path: Path, group: Any, stated: Signal | None) -> Any:
    if "absorbance" in group:
        return group["absorbance"]
    if "corrected" not in group:
        raise FormatError(f"{path} holds maps and no spectra. Export it with --spectra raw.")
    if stated is None:
        raise FormatError(
            f"{path} holds corrected spectra, which may be derivatives. To analyse them as they "
            "are, give --signal absorbance."
        )
    return group["corrected"]
