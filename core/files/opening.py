"""From a path to an image: any file of a vendor's set, or a run folder."""

import dataclasses
import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

import msgspec

from kayser.errors import FormatError
from kayser.files import saved_overrides
from kayser.files.fileset import FileSet, Kind, kind_of, set_of, sets_in
from kayser.files.overrides import Overrides, Ratio
from kayser.files.pieces import FilePiece
from kayser.files.raw import RawCube
from kayser.files.reading import SetReader
from kayser.files.runs.records import is_run
from kayser.files.vendor_image import VendorImage
from kayser.files.vendors import agilent
from kayser.files.vendors.agilent_interferograms import matching_backgrounds
from kayser.files.vendors.numbered import gather
from kayser.files.vendors.opus_blocks import is_opus
from kayser.files.vendors.single_files import require_fitting_name
from kayser.files.vendors.spero import is_field
from kayser.image import Image, PixelSize, Source, pitch_um

_FORMATS = (
    "Agilent tiles and mosaics, PerkinElmer .fsm and .sp, OPUS, Spero .mat, ENVI, tables of "
    "spectra, and its own run folders and .h5 exports"
)


def open(
    path: str | os.PathLike[str],
    *,
    signal: str | None = None,
    axis_unit: str | None = None,
    flip: str | None = None,
    transpose: bool = False,
    pixel_size_um: PixelSize = None,
    grid: tuple[int, int] | None = None,
    serpentine: bool = False,
    from_interferograms: bool = False,
    background: str | os.PathLike[str] | None = None,
    instrument: str | None = None,
    mode: str | None = None,
    saved: bool = True,
) -> Image:
    """Open an image lazily, by any one of its files or by its folder.

    `signal` ("absorbance", "transmittance" or "percent") and `axis_unit` ("cm-1", "um" or "nm")
    override what the file declares. The image is transposed first, and then gets its `flip`
    ("none", "vertical", "horizontal" or "both") and its `pixel_size_um`.
    `grid` is the rows and columns that a series, a table or numbered files fill, row by row.
    `from_interferograms` passes over the vendor's spectra, as does naming a `background` file.
    `instrument` and the optical `mode` are what a classifier compares with those of its training.
    The overrides that are saved for that instrument apply too, unless `saved` is false.
    """
    overrides = Overrides.of(
        signal=signal, axis_unit=axis_unit, flip=flip, transpose=transpose,
        pixel_size_um=pixel_size_um, grid=grid, serpentine=serpentine, instrument=instrument,
        mode=mode, saved=saved,
    )  # fmt: skip
    location, blank = _existing(path), None if background is None else _existing(background)
    image: Image
    if is_run(location):
        image, used = _open_run(location, overrides, from_interferograms, blank), overrides
    else:
        read = _reader(location, overrides, from_interferograms, blank)
        image, used = saved_overrides.read_with(read, overrides)
        if not image.region.wavenumber:
            raise FormatError(
                f"{read.files.folder / read.files.name} has no spectral axis. Put its .dmt file "
                "beside it, or the .bsp file of a background taken with the same settings."
            )
        image = image.noted(*(f"Left out: {problem}" for problem in image.problems))
    others = {"from_interferograms": from_interferograms, "background": blank and str(blank)}
    reading = msgspec.json.decode(msgspec.json.encode(used))
    reading |= {name: value for name, value in others.items() if value}
    return dataclasses.replace(image, source=Source(str(location), reading))


def open_each(paths: Iterable[Path], **options: Any) -> list[Image]:
    """Open several images. Files of one set, as a shell's wildcard gives them, count once."""
    images = []
    taken: set[Path] = set()
    for path in paths:
        if path.resolve() not in taken:
            image = open(path, **options)
            files = image.files if isinstance(image, VendorImage) else ()
            if taken.isdisjoint(own := {each.resolve() for each in (path, *files)}):
                images.append(image)
                taken |= own
    return images


def save_overrides(
    path: Path, from_interferograms: bool = False, background: Path | None = None, **options: Any
) -> tuple[str, Overrides]:
    """Keep overrides for the instrument of a file. Returns its name, and all that it now has."""
    overrides, location = Overrides.of(**options), _existing(path)
    if is_run(location):
        raise FormatError(f"{location} is a run. Save overrides from one of the vendor's files.")
    read = _reader(location, overrides, from_interferograms, background)
    return saved_overrides.save(read, overrides)


def files_of(image: Image) -> list[Path]:
    """Every file of the vendor's set that an image is read from, and of its background's."""
    if isinstance(image, VendorImage):
        piece, files = image.pieces[0], list(image.files)
        if isinstance(piece, FilePiece) and piece.background:
            return files + find_file_set(Path(piece.background.cube.path)).paths
        blank = image.source and image.source.reading.get("background")
        return [*files, Path(blank)] if blank else files
    # A run's tiles may point to such files.
    pointers = (getattr(getattr(piece, "header", None), "vendor", None) for piece in image.pieces)
    cubes = (cube for rows in pointers if rows for cube in (rows.cube, rows.background) if cube)
    found: dict[Path, None] = {}
    for path in (Path(cube.path) for cube in cubes):
        if path not in found and path.exists():
            found |= dict.fromkeys(find_file_set(path).paths)
    return list(found)


def find_file_set(location: Path, overrides: Overrides | None = None) -> FileSet:
    """The acquisition that a file belongs to, or the only one in a folder."""
    gathered = partial(gather, overrides=overrides or Overrides())
    if location.is_dir():
        sets = gathered(sets_in(location))
        ranks = list(map(_rank, sets))
        best = max(ranks, default=0)
        sets = [files for files, rank in zip(sets, ranks, strict=True) if rank == best]
    elif not location.is_file():
        sets = []
    elif (kind := Kind.OPUS if is_opus(location) else kind_of(location.name)) is Kind.SET:
        sets = list(filter(None, [set_of(location)]))
    elif kind and overrides and overrides.grid:
        numbered = (s for s in gathered(sets_in(location.parent)) if s.numbered)
        sets = [s for s in numbered if location in s.paths] or [FileSet.of_one(location, kind)]
    else:
        sets = [FileSet.of_one(location, kind)] if kind else []
    if not sets:
        if location.is_file():
            require_fitting_name(location)
        raise FormatError(f"{location} is not an image that Kayser reads. It reads {_FORMATS}.")
    if len(sets) > 1:
        examples = ", ".join(files.paths[0].name for files in sets[:3])
        remedy = " If they are numbered spectra, give --grid." * (sets[0].kind is not Kind.SET)
        raise FormatError(
            f"{location} holds {len(sets)} images; name one, such as {examples}.{remedy}"
        )
    return sets[0]


def _rank(files: FileSet) -> int:
    """References, notes and exports often lie beside an image."""
    if files.kind in (Kind.SET, Kind.FSM) or files.numbered or any(map(is_field, files.fields)):
        return 2
    return int(files.kind in (Kind.OPUS, Kind.SP))


def _reader(
    location: Path, overrides: Overrides, from_interferograms: bool, blank: Path | None
) -> SetReader:
    files = find_file_set(location, overrides)
    near = (files.folder, files.folder.parent)
    backgrounds = (path for folder in near for path in folder.glob("*.[bB][sS][pP]"))
    return SetReader(
        files,
        set(files.paths),
        cache(partial(agilent.background_axis, backgrounds)),
        partial(_only_background, near),
        from_interferograms or blank is not None,
        blank,
    )


def _existing(path: str | os.PathLike[str]) -> Path:
    """As on the instrument's PC, letter case does not matter, unless it tells two files apart."""
    location = Path(path).expanduser().absolute()
    if location.exists():
        return location
    beside = location.parent.iterdir() if location.parent.is_dir() else ()
    alike = [each for each in beside if each.name.casefold() == location.name.casefold()]
    if len(alike) != 1 or not alike[0].exists():
        raise FormatError(f"{path} does not exist.")
    return alike[0]


def _open_run(
    location: Path, overrides: Overrides, from_interferograms: bool, background: Path | None
) -> Image:
    from kayser.files.runs.folder import RunFolder  # h5py is slow to import

    image = RunFolder(location).image()
    if background:
        raise FormatError(f"{location} is a run, which names its backgrounds. Omit --background.")
    if from_interferograms and image.region.transform is None:
        raise FormatError(f"{location} is a run of {image.region.signal}, not of interferograms.")
    is_ratio = image.region.signal in get_args(Ratio)
    other_signal = is_ratio and overrides.signal not in (None, image.region.signal)
    if overrides.turn or overrides.grid or overrides.axis_unit or other_signal:
        raise FormatError(
            f"{location} is a run, which keeps the orientation, grid and units that it was "
            "recorded with. Omit those options, or give them with the vendor's file."
        )
    pixel_size_um = pitch_um(overrides.pixel_size_um) or image.pixel_size_um
    region = msgspec.structs.replace(image.region, pixel_size_um=pixel_size_um)
    return dataclasses.replace(image, region=region).made_on(overrides.instrument, overrides.mode)


def _only_background(folders: Iterable[Path], sample: RawCube) -> Path | None:
    """The background in the nearest folder that has any that fit, unless it has several."""
    for folder in folders:
        if found := matching_backgrounds(sets_in(folder), sample):
            return found[0] if len(found) == 1 else None
    return None
