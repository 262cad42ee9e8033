"""Reading a run folder. Everything known about a run is rebuilt from its files."""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kayser.errors import FormatError, RunFolderError
from kayser.files import durable
from kayser.files.runs.records import (
    RUN_VERSION,
    Closed,
    Opening,
    Record,
    RegionDeclared,
    TileSetAside,
)
from kayser.files.runs.tile_file import Role, TileHeader, read_header
from kayser.files.runs.tile_store import TileStore
from kayser.files.window_index import WindowIndex
from kayser.image import Image, Region, Source
from kayser.tile import Signal, Window

TEACHING_FOLDER = "teaching"

_Stored = TypeVar("_Stored")


class RunFolder:
    """A run as its folder stood when it was opened, or last caught up with."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.opening = read_opening(self.path)
        self.store = TileStore(self.path)
        self.region: Region | None = None
        self.headers: dict[int, TileHeader] = {}
        self.samples: dict[int, TileHeader] = {}  # those not superseded, in the order of arrival
        self.set_aside: dict[int, str] = {}
        self.damaged: list[str] = []
        self.closed: Closed | None = None
        self.last_tile = self.last_record = 0
        self._first_closed_at: int | None = None  # the last tile's number then
        self._places = WindowIndex()
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the tiles and records that have been written since."""
        for number, file in numbered(self.store.folder, ".h5", after=self.last_tile):
            try:
                self._index_tile(number, read_header(file))
            except FormatError as error:
                self.last_tile = number
                self.damaged.append(str(error))
        for number, file in numbered(self.path / "records", ".json", after=self.last_record):
            self._index_record(number, _decode(file, Record))  # type: ignore[arg-type]

    @property
    def results_path(self) -> Path:
        return self.path / "results"

    def usable_tiles(self) -> list[int]:
        """The samples that make up the region as it was last declared."""
        return list(filter(self.is_usable, self.samples))

    def is_usable(self, number: int) -> bool:
        region, header = self.region, self.samples.get(number)
        return (
            region is not None
            and header is not None
            and number not in self.set_aside
            and header.window.bottom <= region.rows
            and header.window.right <= region.columns
            # A vendor's interferograms give way as soon as it has made spectra of any of them.
            and (header.signal is Signal.INTERFEROGRAM) == (region.signal is Signal.INTERFEROGRAM)
        )

    def samples_meeting(self, window: Window) -> dict[int, TileHeader]:
        return {n: self.samples[n] for n in self._places.meeting(window) if n in self.samples}

    def rewritten_tiles(self) -> list[int]:
        """Tiles that were replaced after the run had ended, while others were not."""
        attempts = {number: self.headers[number].attempt for number in self.usable_tiles()}
        fewest, ended = min(attempts.values(), default=0), self._first_closed_at or self.last_tile
        return [
            number for number, attempt in attempts.items() if attempt > fewest and number > ended
        ]

    def shelve_results(self) -> None:
        """Keep results that cannot be made again, as ``results-earlier``."""
        if self.results_path.exists():
            durable.replace(self.results_path, durable.unused_path(self.path / "results-earlier"))

    def shelve_teaching(self) -> None:
        """Set aside what was taught on files that are overwritten, perhaps by another slide's."""
        if (taught := self.path / TEACHING_FOLDER).exists():
            durable.replace(taught, durable.unused_path(self.path / f"{TEACHING_FOLDER}-earlier"))

    def image(self, tiles: list[int] | None = None) -> Image:
        """The run as an image, with one piece for each of `tiles`, by default the usable ones."""
        if self.region is None or not self.region.wavenumber:
            raise RunFolderError(f"{self.path} has no spectral axis yet, so it cannot be read.")
        numbers = self.usable_tiles() if tiles is None else tiles
        pieces = [self.store.piece(number, self.headers[number], self.region) for number in numbers]
        left_out = [*self.damaged]
        left_out += [f"Tile {n} {why}." for n, why in self.set_aside.items() if n in self.samples]
        notes = (*self.region.notes, *(f"Left out: {problem}" for problem in left_out))
        if rewritten := len(self.rewritten_tiles()):
            notes += (
                f"{rewritten} of {len(numbers)} tiles were written again after the run had ended. "
                "If that was another slide, this image mixes the two.",
            )
        return Image(replace(self.region, notes=notes), pieces, source=Source(str(self.path)))

    def _index_tile(self, number: int, header: TileHeader) -> None:
        self.last_tile, self.closed = number, None
        self.headers[number] = header
        if header.role is Role.SAMPLE:
            self.samples[number] = header
            self._places.add(number, header.window)
            for old in header.supersedes:
                self.samples.pop(old, None)

    def _index_record(self, number: int, record: Record) -> None:
        self.last_record, self.closed = number, None
        match record:
            case RegionDeclared():
                self.region = record.region
            case TileSetAside():
                self.set_aside[record.tile] = record.reason
            case Closed():
                self._first_closed_at = self._first_closed_at or record.tiles
                self.closed = record if record.tiles >= self.last_tile else None
                # The number of a lost tile is never given to another.
                self.last_tile = max(self.last_tile, record.tiles)


def read_opening(run: Path) -> Opening:
    path = run / "run.json"
    if not path.is_file():
        raise RunFolderError(f"{run} is not a run folder: it has no run.json.")
    version = _decode(path, dict).get("version")
    if isinstance(version, int) and version > RUN_VERSION:
        raise RunFolderError(
            f"{run} is a run folder of version {version}, and this Kayser reads up to version "
            f"{RUN_VERSION}. Upgrade Kayser to open it."
        )
    return _decode(path, Opening)


def numbered(folder: Path, suffix: str, after: int = -1) -> list[tuple[int, Path]]:
    """The files in a folder whose names are numbers, in order."""
    files = (file for file in folder.glob(f"*{suffix}") if file.stem.isdecimal())
    return sorted((int(file.stem), file) for file in files if int(file.stem) > after)


def _decode(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RunFolderError(f"{path} is damaged ({error}). Restore it from a copy.") from None
