"""From an input to the images and cores that it holds, none of them read yet."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py

import kayser
from kayser.analysis.arrays.identities import Identities, identities_of
from kayser.analysis.arrays.sheet import SheetEntry
from kayser.analysis.arrays.sources import run_of
from kayser.analysis.model_file import MODEL_NAME
from kayser.analysis.results.fingerprint import (
    RecordedSource,
    files_behind,
    fingerprint,
    recorded_source,
)
from kayser.analysis.results.folder import find_maps, read_summary, run_around
from kayser.analysis.results.maps_file import open_maps
from kayser.analysis.results.stored import source_image, source_of
from kayser.errors import KayserError
from kayser.files.durable import safe_name
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, journal_of
from kayser.image import Image
from kayser.tile import Window


@dataclass(frozen=True)
class Core:
    place: str
    group: str
    window: Window
    scanned_share: float
    entry: SheetEntry | None  # only where its identity is beyond doubt
    doubts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Results:
    """A whole set of results."""

    maps: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        return read_summary(self.maps.parent)

    @cached_property
    def run(self) -> Path | None:
        return run_around(self.maps.resolve().parent)

    @cached_property
    def identities(self) -> Identities | None:
        return identities_of(self.run or self.maps.parent)

    def open(self) -> h5py.File:
        return open_maps(self.maps)

    def origins(self, image: Image | None = None) -> list["Origin"]:
        located = journal_of(self.run or self.maps.parent).last(CoresLocated)
        found = {name: Origin(name, image, self) for name in self.summary["regions"]}
        with self.open() as file:
            for name, group in file.items():
                if "window" in group.attrs:
                    origin = found[group.attrs["image"]]
                    origin.cores.append(self._core(name, group.attrs, located))
        return list(found.values())

    def _core(self, group: str, stored: Mapping[str, Any], located: CoresLocated | None) -> Core:
        place, window = group.rpartition(" ")[2], Window(*stored["window"].tolist())
        # The journal may have gone on to other cores since these maps were made.
        placed = next(
            (
                core
                for core in (located.cores if located else ())
                if (core.name, core.image or stored["image"]) == (place, stored["image"])
                and (max(core.window.top, 0), max(core.window.left, 0)) == (window.top, window.left)
            ),
            None,
        )
        entry, doubts = None, []
        if located and placed:
            entry = self.identities.entries.get(place) if self.identities else None
            doubts = [d.text for d in located.doubts if d.place == (placed.row, placed.column)]
        return Core(place, group, window, float(stored["scanned_share"]), entry, tuple(doubts))


@dataclass(frozen=True, eq=False)
class Origin:
    """An image, its results, or both."""

    name: str
    given: Image | None
    results: Results | None = None
    cores: list[Core] = field(default_factory=list)

    def image(self) -> Image:
        if self.given:
            return self.given
        assert self.results is not None
        if (run := self.results.run) and not RunFolder(run).closed:
            raise KayserError(f"{run} has changed since its results were made. Let it finish.")
        return source_image(self.results.maps, self.name)

    def recorded_source(self) -> RecordedSource | None:
        assert self.results is not None
        with self.results.open() as file:
            return source_of(file[self.name])

    def model_path(self) -> Path | None:
        if self.results is None:
            return None
        listed = self.results.summary["files"]
        names = (name for name in (MODEL_NAME, f"{self.name}-{MODEL_NAME}") if name in listed)
        return next((self.results.maps.with_name(name) for name in names), None)

    def files(self) -> Iterator[Path]:
        """All that it was made from, whether or not the export reads them."""
        if self.results and (source := self.recorded_source()):
            yield Path(source.path)
            with suppress(KayserError, OSError):
                yield from files_behind(kayser.open(source.path, **source.reading))
        if self.given:
            yield from files_behind(self.given)


def origins_of(
    source: Path | Image, results: Path | None, reading: Mapping[str, Any]
) -> list[Origin]:
    if isinstance(source, Path) and (maps := find_maps(source)):
        given = {**reading, "results": results}
        if stated := [key for key, value in given.items() if value and key != "saved"]:
            raise KayserError(
                f"{source} holds results, whose image is read as it was for the analysis. "
                f"Omit --{stated[0].removesuffix('_um').replace('_', '-')}."
            )
        return Results(maps).origins()
    image = kayser.open(source, **reading) if isinstance(source, Path) else source
    maps = find_maps(results) if results else _own_results(image)
    found = Results(maps).origins(image) if maps else []
    if results and len(found) != 1:
        raise KayserError(f"{results} must hold the results of this image alone.")
    then = results and found[0].recorded_source()
    if then and (now := recorded_source(image)) and not then.is_like(now):
        raise KayserError(
            f"{results} holds the results of another image, or of this one read in another way. "
            "Export that folder itself."
        )
    return found or [Origin(safe_name(image.name), image)]


def _own_results(image: Image) -> Path | None:
    """Those of a run that has not changed since its final pass, and is read as it was then."""
    run = run_of(image)
    if run is None or not RunFolder(run).closed:
        return None
    return (
        find_maps(run / "results") if fingerprint(image) == fingerprint(kayser.open(run)) else None
    )
