"""Which files in a folder belong to one acquisition, judged by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from kayser.axis import Axis
from kayser.files.pieces import FilePiece, pieces_of
from kayser.files.raw import RawCube
from kayser.files.tables.image import TABLE_SUFFIXES
from kayser.files.vendor_image import VendorImage
from kayser.image import Region
from kayser.tile import Signal

ENVI_DATA_SUFFIXES = (".dat", ".img", ".bsq", ".bil", ".bip", ".raw", ".bin", "")
_SUFFIXES = {".hdr", ".bsp", ".seq", ".dmt", ".dms", *ENVI_DATA_SUFFIXES}
_MOSAIC_TILE = re.compile(r"(.+)_(\d{4})_(\d{4})\.(dmd|drd)", re.IGNORECASE)
_MOSAIC_GRID_FILE = "irmosaicinfo.cfg"


class Kind(Enum):
    SET = auto()  # Agilent or ENVI: several files of one name
    FSM = auto()
    SP = auto()
    OPUS = auto()
    MAT = auto()
    TABLE = auto()
    HDF5 = auto()


_KINDS = {
    ".fsm": Kind.FSM,
    ".sp": Kind.SP,
    ".mat": Kind.MAT,
    **dict.fromkeys(TABLE_SUFFIXES, Kind.TABLE),
    **dict.fromkeys((".h5", ".hdf5"), Kind.HDF5),
}
_MAKERS = {Kind.FSM: "PerkinElmer", Kind.SP: "PerkinElmer", Kind.OPUS: "Bruker", Kind.MAT: "Spero"}


@dataclass(frozen=True, repr=False)
class FileImage(VendorImage):
    """An image whose values lie in cubes, so that a run need only point to them."""

    pieces: Sequence[FilePiece]


def cube_image(
    name: str,
    cube: RawCube,
    signal: Signal,
    axis: Axis,
    pixel_size_um: tuple[float, float] | None = None,
    instrument: str = "",
) -> FileImage:
    region = Region(
        name, cube.rows, cube.columns, signal, tuple(axis.tolist()), pixel_size_um,
        instrument=instrument,
    )  # fmt: skip
    return FileImage(region, pieces_of(cube, signal))


@dataclass
class FileSet:
    """The files of one acquisition."""

    folder: Path
    key: str  # the same for every spelling of the name that vendors use within one set
    members: dict[str, Path] = field(default_factory=dict)  # by lower-case suffix
    tiles: dict[tuple[int, int], Path] = field(default_factory=dict)  # by tile row and column
    interferograms: dict[tuple[int, int], Path] = field(default_factory=dict)  # likewise
    kind: Kind = Kind.SET
    fields: list[Path] = field(default_factory=list)  # a folder's .mat files
    numbered: list[tuple[int, Path]] = field(default_factory=list)  # in order

    @classmethod
    def of_one(cls, path: Path, kind: Kind) -> "FileSet":
        return cls(path.parent, path.name, {path.suffix.lower(): path}, kind=kind)

    @property
    def maker(self) -> str:
        is_agilent = self.is_mosaic or self.members.keys() & {".bsp", ".seq"}
        return "Agilent" if is_agilent and self.kind is Kind.SET else _MAKERS.get(self.kind, "")

    @property
    def grows(self) -> bool:
        """Whether some of it can be read while more is being written."""
        return bool(self.tiles or self.interferograms or self.fields or self.numbered)

    @property
    def is_mosaic(self) -> bool:
        return bool(self.tiles or self.interferograms or {".dmt", ".dms"} & self.members.keys())

    @property
    def has_only_interferograms(self) -> bool:
        spectra = self.tiles or {".dms", ".dat"} & self.members.keys()
        return bool(self.interferograms or ".seq" in self.members) and not spectra

    @property
    def paths(self) -> list[Path]:
        named = (*self.tiles.values(), *self.interferograms.values(), *self.members.values())
        return [*named, *self.fields, *(path for _, path in self.numbered)]

    @property
    def name(self) -> str:
        """The name as the user typed it: metadata files are often lower-cased, data files not."""
        by_trust = sorted(self.paths, key=lambda path: path.suffix.lower() in (".dmt", ".hdr"))
        return _stem(by_trust[0])

    @property
    def envi_data(self) -> Path | None:
        return next((self.members[s] for s in ENVI_DATA_SUFFIXES if s in self.members), None)

    def add(self, path: Path) -> None:
        if (tile := _MOSAIC_TILE.fullmatch(path.name)) is None:
            self.members[path.suffix.lower()] = path
        elif tile[4].lower() == "dmd":
            self.tiles[int(tile[3]), int(tile[2])] = path
        else:
            self.interferograms[int(tile[3]), int(tile[2])] = path


def kind_of(name: str) -> Kind | None:
    suffix = Path(name).suffix.lower()
    if suffix in _SUFFIXES or _MOSAIC_TILE.fullmatch(name):
        return Kind.SET
    return Kind.OPUS if re.fullmatch(r"\.[0-9]{1,9}", suffix) else _KINDS.get(suffix)


def group_files(folder: Path, names: Iterable[str]) -> list[FileSet]:
    """Sort a folder's file names into acquisitions. Names that belong to none are dropped."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    sets, grid_file = [], None
    fields = FileSet(folder, f"{folder.name}.mat", kind=Kind.MAT)
    for name in sorted(names):
        path = folder / name
        if name.startswith((".", "~$")):
            continue
        if name.lower() == _MOSAIC_GRID_FILE:
            grid_file = path
        elif (kind := kind_of(name)) is Kind.SET:
            by_stem[_stem(path).casefold()].append(path)
        elif kind is Kind.MAT:
            fields.fields.append(path)
        elif kind:
            sets.append(FileSet.of_one(path, kind))
    for stem, paths in by_stem.items():
        # Where letter case alone tells two files apart, it tells their sets apart too.
        case_matters = len({path.name.casefold() for path in paths}) < len(paths)
        found: dict[str, FileSet] = {}
        for path in paths:
            key = _stem(path) if case_matters else stem
            found.setdefault(key, FileSet(folder, key)).add(path)
        sets += [s for s in found.values() if s.is_mosaic or s.members.keys() - {"", ".bin"}]
    # The grid file has no name of its own, so it is trusted only beside a single mosaic.
    if grid_file and len(mosaics := [s for s in sets if s.is_mosaic]) == 1:
        mosaics[0].add(grid_file)
    return [*sets, fields] if fields.fields else sets


def sets_in(folder: Path) -> list[FileSet]:
    return group_files(folder, (entry.name for entry in os.scandir(folder) if entry.is_file()))


def set_of(path: Path) -> FileSet | None:
    """Only namesakes are grouped, since a cohort may keep thousands of images in one folder."""
    names = [entry.name for entry in os.scandir(path.parent) if entry.is_file()]
    if _MOSAIC_GRID_FILE not in map(str.lower, names):  # whose that is depends on all the others
        stem = _stem(path).casefold()
        names = [name for name in names if name.casefold().startswith(stem)]
    return next((files for files in group_files(path.parent, names) if path in files.paths), None)


def _stem(path: Path) -> str:
    if tile := _MOSAIC_TILE.fullmatch(path.name):
        return tile[1]
    stem = Path(path.stem)
    doubled = path.suffix.lower() == ".hdr" and stem.suffix.lower() in ENVI_DATA_SUFFIXES
    return stem.stem if doubled else path.stem
