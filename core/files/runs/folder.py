"""Reading a run folder. Everything known about a run is rebuilt from its files."""

from pathlib import Path

from msgspec.structs import replace

from kayser.errors import FormatError, RunFolderError
from kayser.files import durable
from kayser.files.runs.records import (
    RUN_FORMAT,
    Closed,
    Record,
    RegionDeclared,
    TileSetAside,
    noted_last_tile,
)
from kayser.files.runs.tile_file import Role, TileHeader
from kayser.files.runs.tile_store import TileStore
from kayser.files.window_index import WindowIndex
from kayser.image import Image, Region, Source
from kayser.tile import Signal, Window

TEACHING_FOLDER = "teaching"


class RunFolder:
    """A run as its folder stood when it was opened, or last caught up with."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.store = TileStore(self.path)
        self.opening = self.store.opening
        self.region: Region | None = None
        self.headers: dict[int, TileHeader] = {}
        self.samples: dict[int, TileHeader] = {}  # those not superseded, in the order of arrival
        self.set_aside: dict[int, str] = {}
        self.damaged: dict[int, str] = {}  # or missing, with a sentence that says so
        self.closed: Closed | None = None
        self.last_tile = self.last_record = 0
        self._first_closed_at: int | None = None  # the last tile's number then
        self._places = WindowIndex()
        self.catch_up()

    def catch_up(self) -> None:
        """Take in the tiles and records that have been written since."""
        self._read_tiles(max(last_number(self.store.folder, ".h5"), noted_last_tile(self.path)))
        for number in range(self.last_record + 1, last_number(self.path / "records", ".json") + 1):
            record = read_record(self.path, number)
            if isinstance(record, Closed):  # the number of a lost tile is never given to another
                self._read_tiles(record.tiles)
            self._index_record(number, record)

    @property
    def results_path(self) -> Path:
        return self.path / "results"

    @property
    def resumption(self) -> str:
        """What to tell whoever takes the run up. Empty for a new one, or one that has ended."""
        if self.closed or not self.region or not (tiles := len(self.usable_tiles())):
            return ""
        return f"{self.region.name} was interrupted. It keeps its {tiles} tile(s), and goes on."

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
            durable.move(self.results_path, durable.unused_path(self.path / "results-earlier"))

    def shelve_teaching(self) -> None:
        """Set aside what was taught on files that are overwritten, perhaps by another slide's."""
        if (taught := self.path / TEACHING_FOLDER).exists():
            durable.move(taught, durable.unused_path(self.path / f"{TEACHING_FOLDER}-earlier"))

    def image(self, tiles: list[int] | None = None) -> Image:
        """The run as an image, with one piece for each of `tiles`, by default the usable ones."""
        if self.region is None or not self.region.wavenumber:
            raise RunFolderError(f"{self.path} has no spectral axis yet, so it cannot be read.")
        numbers = self.usable_tiles() if tiles is None else tiles
        pieces = [self.store.piece(number, self.headers[number], self.region) for number in numbers]
        left_out = [*self.damaged.values()]
        left_out += [f"Tile {n} {why}." for n, why in self.set_aside.items() if n in self.samples]
        notes = (*self.region.notes, *(f"Left out: {problem}" for problem in left_out))
        if rewritten := len(self.rewritten_tiles()):
            notes += (
                f"{rewritten} of {len(numbers)} tiles were written again after the run had ended. "
                "If that was another slide, this image mixes the two.",
            )
        return Image(replace(self.region, notes=notes), pieces, source=Source(str(self.path)))

    def _read_tiles(self, last: int) -> None:
        for number in range(self.last_tile + 1, last + 1):
            try:
                self._index_tile(number, self.store.header(number))
            except FormatError as error:
                self.last_tile, self.damaged[number] = number, str(error)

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


def record_path(run: Path, number: int) -> Path:
    return run / "records" / f"{number:06}.json"


def read_record(run: Path, number: int) -> Record:
    """Any of them may decide what a map shows, so a run is not read without it."""
    if not (path := record_path(run, number)).exists():
        raise RUN_FORMAT.damaged(run, f"records/{path.name} is missing")
    return RUN_FORMAT.decode(path, path.read_bytes(), Record)  # type: ignore[arg-type]


def last_number(folder: Path, suffix: str) -> int:
    """Of the files whose names are six digits. Numbers are given without a gap, from 1."""
    return max((int(file.stem) for file in folder.glob("[0-9]" * 6 + suffix)), default=0)
