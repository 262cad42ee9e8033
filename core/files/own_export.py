"""Opening an HDF5 file that ``kayser export`` wrote."""

from pathlib import Path
from typing import Any

import msgspec

from kayser.axis import MAX_BANDS, ascending
from kayser.errors import FormatError
from kayser.files.fileset import FileImage
from kayser.files.raw import RawCube, Stamp, pieces_of
from kayser.image import Region, pitch_um
from kayser.tile import Signal

EXPORT_FORMAT, EXPORT_VERSION = "kayser-export", 1


class _Spectra(msgspec.Struct):
    instrument: str = ""
    mode: str = ""


class _Provenance(msgspec.Struct):
    spectra: _Spectra
    notes: tuple[str, ...] = ()


def read_export(path: Path, stated: Signal | None = None) -> FileImage:
    """Its one image or core. HDF5 only says where the values lie, and they are read plainly."""
    import h5py  # it is slow to import

    stamp = Stamp.of(path.stat())
    try:
        with h5py.File(path, "r", locking=False) as file:
            return _image(path, stamp, _only_group(path, file), stated)
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError):
        raise FormatError(
            f"{path} is damaged, cut short, or not an HDF5 file that Kayser exported. "
            "Copy or export it again."
        ) from None


def _only_group(path: Path, file: Any) -> Any:
    if file.attrs.get("format") != EXPORT_FORMAT:
        raise FormatError(f"{path} is HDF5, but not Kayser's export. Save the image as ENVI.")
    if file.attrs["version"] > EXPORT_VERSION:
        raise FormatError(f"{path} was exported by a later Kayser. Upgrade to open it.")
    if len(file) != 1:
        raise FormatError(
            f"{path} holds {len(file)} images or cores, and Kayser opens a file of one. "
            "Export the whole image, or one with --core or --image."
        )
    return next(iter(file.values()))


def _image(path: Path, stamp: Stamp, group: Any, stated: Signal | None) -> FileImage:
    if "absorbance" not in group and not ("corrected" in group and stated):
        if "corrected" in group:
            raise FormatError(
                f"{path} holds corrected spectra, which may be derivatives. To analyse them "
                "as they are, give --signal absorbance."
            )
        raise FormatError(f"{path} holds maps and no spectra. Export it with --spectra raw.")
    spectra = group["absorbance" if "absorbance" in group else "corrected"]
    rows, columns, bands = spectra.shape
    if group["wavenumber"].shape != (bands,) or bands > MAX_BANDS or group["provenance"].shape:
        raise ValueError("not as it was written")
    if (offset := spectra.id.get_offset()) is None or spectra.dtype.str != "<f4":
        raise FormatError(f"{path} was compressed or changed by another program. Export it again.")
    axis, descending = ascending(group["wavenumber"][:], str(path))
    cube = RawCube(
        str(path), stamp, offset, "<f4", "bip", rows, columns, bands, descending=descending
    )
    cube.require_length()
    said, signal = msgspec.json.decode(group["provenance"][()], type=_Provenance), Signal.ABSORBANCE
    region = Region(
        path.stem,
        rows,
        columns,
        signal,
        tuple(axis.tolist()),
        pitch_um(group.attrs.get("pixel_size_um")),
        notes=said.notes,
        instrument=said.spectra.instrument,
        mode=said.spectra.mode,
    )
    return FileImage(region, pieces_of(cube, signal))
