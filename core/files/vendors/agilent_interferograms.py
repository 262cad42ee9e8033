"""Agilent's interferograms (``.seq`` and ``.drd``): their background and their transform."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from kayser.axis import same_axis
from kayser.errors import ConfigError, FormatError
from kayser.files.fileset import FileImage, FileSet, set_of, sets_in
from kayser.files.pieces import FileBackground
from kayser.files.raw import RawCube
from kayser.files.vendors.agilent import Tiles, mosaic_metadata, read_cube, read_tiles
from kayser.files.vendors.agilent_metadata import Metadata, read_metadata
from kayser.tile import Signal
from kayser.transform import RESOLVING_PATH, Apodization, Transform

# For a mosaic whose .dmt has not been written yet: from one of its tiles to a background's file.
BackgroundSource = Callable[[RawCube], Path | None]

_WINDOWS: dict[str, Apodization] = {
    "boxcar": "boxcar",
    "triangular": "triangular",
    "happgenzel": "happ-genzel",
    "blackmanharris3term": "blackman-harris-3",
    "blackmanharris4term": "blackman-harris-4",
    "nortonbeerweak": "norton-beer-weak",
    "nortonbeermedium": "norton-beer-medium",
    "nortonbeerstrong": "norton-beer-strong",
}
_HONOURED = {
    "Phase Correction": ("Auto", "Mertz"),
    "Phase Apodization": ("Auto",),
    "Phase Size": ("Auto",),
    "Generate magnitude output": ("No",),
    "Gain Factor": ("1",),
}


def read_interferograms(
    files: FileSet, background: Path | None, assume: BackgroundSource, only: Collection[Path]
) -> FileImage:
    """Whatever there is of a set's interferograms, in the files among `only`.

    The background is the one given, else the one that the metadata names, else an assumed one.
    """
    problems: list[str] = []
    tiles, metadata = _tiles(files, only, problems)
    if metadata and metadata.is_background:
        return tiles.image(Signal.SINGLE_BEAM, metadata.wavenumber, metadata.pixel_size_um)
    notes = []
    if background is None and metadata:
        background = _named_background(files, metadata)
    if background is None and (background := assume(tiles.first)) is None:
        raise FormatError(
            f"{files.folder / files.name} has no .dmt or .bsp file, and no single background near "
            "it matches its interferograms. Put that file beside it, or give --background."
        )
    blank, blank_metadata = _read_background(background, tiles.first)
    if metadata is None:
        if (metadata := blank_metadata) is None:
            raise FormatError(f"Neither {files.name} nor {blank.path} has its .dmt or .bsp file.")
        notes.append(
            f"No .dmt or .bsp file: taken with the background {Path(blank.path).name} "
            "and its settings."
        )
    transform = _transform(metadata, tiles.first)
    if blank_metadata and blank_metadata.sweep not in (None, metadata.sweep):
        raise FormatError(
            f"{blank.path} was measured at another resolution or sampling than {files.name}. "
            "Give the sample's own background with --background."
        )
    return tiles.image(
        Signal.INTERFEROGRAM, metadata.wavenumber, metadata.pixel_size_um, notes,
        FileBackground(blank, transform),
    )  # fmt: skip


def matching_backgrounds(sets: Iterable[FileSet], sample: RawCube) -> list[Path]:
    """The interferograms of those sets that say they are backgrounds and have a tile's shape."""
    found = []
    for files in sets:
        with suppress(FormatError, OSError):
            if (
                {".seq", ".bsp"} <= files.members.keys()
                and read_metadata(files.members[".bsp"]).is_background
                and _shape(read_cube(files.members[".seq"], sample.bands)) == _shape(sample)
            ):
                found.append(files.members[".seq"])
    return found


def _tiles(
    files: FileSet, only: Collection[Path], problems: list[str]
) -> tuple[Tiles, Metadata | None]:
    if files.is_mosaic:
        paths, metadata = files.interferograms, mosaic_metadata(files, only, problems)
    else:
        paths = {(0, 0): files.members[".seq"]} if ".seq" in files.members else {}
        metadata = read_metadata(files.members[".bsp"]) if ".bsp" in files.members else None
    if not paths:
        raise FormatError(f"{files.folder / files.name} has no interferograms (.seq or .drd).")
    points = metadata.sweep.points if metadata and metadata.sweep else None
    return read_tiles(files, paths, metadata, points, only, problems, files.is_mosaic), metadata


def _named_background(files: FileSet, metadata: Metadata) -> Path:
    """The path is one on the instrument's PC, so only its last part is of use."""
    if not (stem := PureWindowsPath(metadata.settings["Background Filename"]).stem):
        raise FormatError(f"{metadata.path} names no background. Give one with --background.")
    for folder in (files.folder, files.folder.parent):
        named = [s for s in sets_in(folder) if s.name.casefold() == stem.casefold()]
        for near in sorted(named, key=lambda s: s.name != stem):
            if ".seq" in near.members:
                return near.members[".seq"]
    raise FormatError(
        f"The background of {files.name}, {stem}.seq, is neither in {files.folder} nor in the "
        "folder above. Put it there, or give --background."
    )


def _read_background(path: Path, sample: RawCube) -> tuple[RawCube, Metadata | None]:
    members = files.members if (files := set_of(path)) else {}
    if ".seq" not in members:
        raise FormatError(f"{path} is not an Agilent background with a .seq of interferograms.")
    metadata = read_metadata(members[".bsp"]) if ".bsp" in members else None
    cube = read_cube(
        members[".seq"], metadata.sweep.points if metadata and metadata.sweep else None
    )
    if _shape(cube) != _shape(sample):
        raise FormatError(
            f"{cube.path} has {_shape(cube)}, and the sample {_shape(sample)}. "
            "Give the sample's own background with --background."
        )
    return cube, metadata


def _shape(cube: RawCube) -> str:
    return f"{cube.rows} × {cube.columns} pixels of {cube.bands} points"


def _transform(metadata: Metadata, sample: RawCube) -> Transform:
    def refusal(what: str) -> FormatError:
        return FormatError(
            f"Kayser cannot transform the interferograms of {metadata.path} as the vendor would: "
            f"{what} Use the vendor's spectra."
        )

    settings, axis = metadata.settings, metadata.wavenumber
    if (sweep := metadata.sweep) is None:
        raise refusal("it does not say how they were sampled.")
    window = _WINDOWS.get(re.sub(r"\W", "", settings["Apodization Type"]).lower())
    unknown = [n for n, allowed in _HONOURED.items() if settings[n] not in ("", *allowed)]
    if window is None or unknown:
        name = unknown[0] if unknown else "Apodization Type"
        raise refusal(f"its {name} is {settings[name]!r}.")
    try:
        transform = Transform(
            step_cm=sweep.step_cm,
            points=sample.bands,
            fft_length=round(1 / (sweep.step_cm * metadata.step_cm1)),
            range_cm1=(float(axis[0]), float(axis[-1])),
            zero_path=sweep.zero_path,
            apodization=window,
            # The vendor takes the phase from all of the two-sided part.
            phase_resolution_cm1=RESOLVING_PATH / (sweep.points * sweep.step_cm),
        )
    except ConfigError as error:
        raise refusal(str(error)) from None
    if not same_axis(transform.wavenumber, axis):
        raise refusal("its axis is not that of a Fourier transform of them.")
    return transform
