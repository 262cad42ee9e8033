"""From a path to an image: any file of a vendor's set, or a run folder."""

import dataclasses
import os
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kayser.errors import FormatError
from kayser.files import agilent, opus
from kayser.files.agilent_interferograms import matching_backgrounds, read_interferograms
from kayser.files.envi import read_envi
from kayser.files.fileset import ENVI_DATA_SUFFIXES, FileImage, FileSet, set_of, sets_in
from kayser.files.perkinelmer import read_fsm
from kayser.files.raw import FilePiece, RawCube
from kayser.image import Image, Source, ratio_signal
from kayser.tile import Signal

_FORMATS = (
    "Agilent tiles and mosaics, PerkinElmer .fsm, OPUS spectra, ENVI, and its own run folders"
)


def open(
    path: str | os.PathLike[str],
    *,
    signal: str | None = None,
    from_interferograms: bool = False,
    background: str | os.PathLike[str] | None = None,
    instrument: str | None = None,
    mode: str | None = None,
) -> Image:
    """Open an image lazily, by any one of its files or by its run folder.

    `signal` ("absorbance", "transmittance" or "percent") overrides what the file declares.
    `from_interferograms` passes over the vendor's spectra, as does naming a `background` file.
    `instrument` and the optical `mode` are what a classifier compares with those of its training.
    """
    location, blank = _existing(path), None if background is None else _existing(background)
    image = _open(location, signal, from_interferograms or blank is not None, blank)
    reading = {
        "signal": signal, "from_interferograms": from_interferograms,
        "background": blank and str(blank), "instrument": instrument, "mode": mode,
    }  # fmt: skip
    source = Source(str(location), {key: value for key, value in reading.items() if value})
    return dataclasses.replace(image.made_on(instrument, mode), source=source)


def _open(
    location: Path, signal: str | None, from_interferograms: bool, blank: Path | None
) -> Image:
    if (location / "run.json").exists():
        return _open_run(location, from_interferograms, blank)
    stated = None if signal is None else ratio_signal(signal)
    if location.is_file() and opus.is_opus(location):
        return opus.read_opus(location, stated, from_interferograms, blank)
    files = find_file_set(location)
    near = (files.folder, files.folder.parent)
    if from_interferograms or files.has_only_interferograms:
        image = read_interferograms(files, blank, partial(_only_background, near), files.paths)
    else:
        backgrounds = (p for folder in near for p in folder.glob("*.[bB][sS][pP]"))
        image = read_file_set(files, partial(agilent.background_axis, backgrounds), stated)
    if not image.region.wavenumber:
        raise FormatError(
            f"{files.folder / files.name} has no spectral axis. Put its .dmt file beside it, or "
            "the .bsp file of a background taken with the same settings."
        )
    notes = (*image.region.notes, *(f"Left out: {problem}" for problem in image.problems))
    return FileImage(replace(image.region, notes=notes), image.pieces, image.complete)


def open_each(paths: Iterable[Path], **options: Any) -> list[Image]:
    """Open several images. Files of one set, as a shell's wildcard gives them, count once."""
    images: dict[object, Image] = {}
    for path in paths:
        image = open(path, **options)
        first = Path(image.pieces[0].cube.path) if isinstance(image, FileImage) else path
        images.setdefault(first.resolve(), image)
    return list(images.values())


def files_of(image: Image) -> list[Path]:
    """Every file of the vendor's set that an image is read from, and of its background's."""
    piece = image.pieces[0] if image.pieces else None
    if isinstance(piece, FilePiece):
        cubes = [piece.cube, piece.background.cube] if piece.background else [piece.cube]
    else:  # a run's tile may point to one
        vendor = getattr(getattr(piece, "header", None), "vendor", None)
        cubes = [vendor.cube] if vendor else []
    return [path for cube in cubes for path in find_file_set(Path(cube.path)).paths]


def find_file_set(location: Path) -> FileSet:
    """The acquisition that a file belongs to, or the only one in a folder."""
    sets = sets_in(location) if location.is_dir() else list(filter(None, [set_of(location)]))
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
    if len(rivals := [files.members[s].name for s in ENVI_DATA_SUFFIXES if s in files.members]) > 1:
        raise FormatError(
            f"{files.folder / files.name} has several data files, {' and '.join(rivals)}, "
            "for one header. Move all but one away."
        )
    if header and data:
        return read_envi(header, data, stated, bottom_up=agilent.is_agilent_data(data))
    missing = "data file" if header else ".hdr header or .bsp file"
    raise FormatError(f"{files.paths[0]} has no {missing} of the same name beside it.")


def _existing(path: str | os.PathLike[str]) -> Path:
    if not (location := Path(path).expanduser().absolute()).exists():
        raise FormatError(f"{path} does not exist.")
    return location


def _open_run(location: Path, from_interferograms: bool, background: Path | None) -> Image:
    from kayser.files.run_folder import RunFolder  # h5py is slow to import

    image = RunFolder(location).image()
    if background:
        raise FormatError(f"{location} is a run, which names its backgrounds. Omit --background.")
    if from_interferograms and image.region.transform is None:
        raise FormatError(f"{location} is a run of {image.region.signal}, not of interferograms.")
    return image


def _only_background(folders: Iterable[Path], sample: RawCube) -> Path | None:
    """The background in the nearest folder that has any that fit, unless it has several."""
    for folder in folders:
        if found := matching_backgrounds(sets_in(folder), sample):
            return found[0] if len(found) == 1 else None
    return None
