"""From a path to an image: any file of a vendor's set, or a run folder."""

import os
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from kayser.errors import FormatError
from kayser.files import agilent
from kayser.files.envi import read_envi
from kayser.files.fileset import FileImage, FileSet, group_files
from kayser.files.perkinelmer import read_fsm
from kayser.image import Image, ratio_signal
from kayser.tile import Signal

_FORMATS = "Agilent tiles and mosaics, PerkinElmer .fsm, ENVI, and its own run folders"


def open(path: str | os.PathLike[str], *, signal: str | None = None) -> Image:
    """Open an image lazily, by any one of its files or by its run folder.

    `signal` ("absorbance", "transmittance" or "percent") overrides what the file declares.
    """
    location = Path(path).expanduser().absolute()
    if not location.exists():
        raise FormatError(f"{path} does not exist.")
    if (location / "run.json").exists():
        from kayser.files.run_folder import RunFolder  # h5py is slow to import

        return RunFolder(location).image()
    stated = None if signal is None else ratio_signal(signal)
    files = find_file_set(location)
    backgrounds = (
        p for near in (files.folder, files.folder.parent) for p in near.glob("*.[bB][sS][pP]")
    )
    image = read_file_set(files, partial(agilent.background_axis, backgrounds), stated)
    if not image.region.wavenumber:
        raise FormatError(
            f"{files.folder / files.name} has no spectral axis. Put its .dmt file beside it, or "
            "the .bsp file of a background taken with the same settings."
        )
    notes = (*image.region.notes, *(f"Left out: {problem}" for problem in image.problems))
    return FileImage(replace(image.region, notes=notes), image.pieces, image.complete)


def open_each(paths: Iterable[Path], *, signal: str | None = None) -> list[Image]:
    """Open several images. Files of one set, as a shell's wildcard gives them, count once."""
    images: dict[object, Image] = {}
    for path in paths:
        image = open(path, signal=signal)
        first = Path(image.pieces[0].cube.path) if isinstance(image, FileImage) else path
        images.setdefault(first.resolve(), image)
    return list(images.values())


def find_file_set(location: Path) -> FileSet:
    """The acquisition that a file belongs to, or the only one in a folder."""
    folder = location if location.is_dir() else location.parent
    sets = group_files(folder, (entry.name for entry in os.scandir(folder) if entry.is_file()))
    if not location.is_dir():
        sets = [files for files in sets if location in files.paths]
    if not sets:
        raise FormatError(f"{location} is not an image that Kayser reads. It reads {_FORMATS}.")
    if len(sets) > 1:
        examples = ", ".join(files.paths[0].name for files in sets[:3])
        raise FormatError(f"{location} holds {len(sets)} images; name one, such as {examples}.")
    return sets[0]


def read_file_set(
    files: FileSet,
    assume: agilent.AxisSource,
    stated: Signal | None = None,
    only: Collection[Path] | None = None,
) -> FileImage:
    """Read a set's headers with the reader that its members call for.

    `only` limits a mosaic to the files that are known to be ready.
    """
    if ".fsm" in files.members:
        return read_fsm(files.members[".fsm"], stated)
    if files.is_mosaic:
        return agilent.read_mosaic(
            files, assume, stated, set(files.paths) if only is None else only
        )
    if ".bsp" in files.members:
        return agilent.read_single_tile(files, stated)
    header, data = files.members.get(".hdr"), files.envi_data
    if header and data:
        return read_envi(header, data, stated, bottom_up=agilent.is_agilent_data(data))
    missing = "data file" if header else ".hdr header or .bsp file"
    raise FormatError(f"{files.paths[0]} has no {missing} of the same name beside it.")
