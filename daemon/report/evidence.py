"""All that a folder holds about a night, read once. Any part of it may be missing."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from kayser.analysis.arrays.identities import Identities, identities_of
from kayser.analysis.results.folder import read_summary, run_around
from kayser.analysis.results.maps_file import SUMMARY
from kayser.errors import RunFolderError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, Ended, Entry, PlacedCore, journal_of
from kayser.tile import Window

Json = dict[str, Any]
_Kind = TypeVar("_Kind")


@dataclass(frozen=True, eq=False)
class Evidence:
    folder: Path
    run: RunFolder | None
    full_spectra: RunFolder | None
    entries: list[Entry]
    identities: Identities | None
    results: Json  # the content of summary.json; empty without results that are up to date

    @classmethod
    def of(cls, folder: Path, run: RunFolder | None = None) -> Self:
        """`run` is the folder's, where that has been read already."""
        folder = folder.absolute()
        run, journal = run or _run_in(folder), journal_of(folder)
        # A tile that was set aside since the last final pass would still be in its results.
        current = run is None or (run.closed is not None and not run.closed.analysis_error)
        results = _summary_in(run.results_path if run else folder) if current else {}
        full_spectra = _run_in(folder / "full-spectra")
        return cls(folder, run, full_spectra, journal.entries(), identities_of(folder), results)

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    @cached_property
    def located(self) -> CoresLocated:
        return next(reversed(self.all(CoresLocated)), CoresLocated(()))

    @cached_property
    def ended(self) -> Ended | None:
        """The job's own word, or else the run folder's. None while neither has one."""
        if told := self.all(Ended):
            # One of the same time is the job's verdict on an earlier report, and may be outdated.
            return next(ended for ended in told if ended.time == told[-1].time)
        if self.run is None:
            return Ended("complete") if self.results else None
        if (closed := self.run.closed) is None:
            return None
        return Ended("cancelled" if closed.ending == "cancelled" else "complete", time=closed.time)

    @property
    def maps_path(self) -> Path:
        return (self.run.results_path if self.run else self.folder) / "maps.h5"

    @property
    def regions(self) -> dict[str, Json]:
        regions: dict[str, Json] = self.results.get("regions", {})
        return regions

    @property
    def classes(self) -> list[str]:
        return list(self.results.get("classifier", {}).get("classes", ()))

    def counts_of(self, core: PlacedCore) -> Json:
        """Its own results. Those filed before the cores were located anew are another's."""
        counts: Json = self._filed.get(core.name, {})
        return counts if counts and core.window.overlaps(Window(**counts["window"])) else {}

    @cached_property
    def _filed(self) -> dict[str, Json]:
        return {
            place: counts | {"image": image}
            for image, region in self.regions.items()
            for place, counts in region.get("cores", {}).items()
        }


def require_reportable(folder: Path) -> None:
    if not any((folder / name).is_file() for name in ("run.json", "journal.jsonl", "maps.h5")):
        raise RunFolderError(
            f"{folder} holds no run and no results. Name a run folder, or one that "
            "`kayser analyze` wrote."
        )
    if run_around(folder):
        raise RunFolderError(f"{folder} is a part of a run. Name {folder.parent} itself.")


def _run_in(folder: Path) -> RunFolder | None:
    return RunFolder(folder) if (folder / "run.json").exists() else None


def _summary_in(folder: Path) -> Json:
    return read_summary(folder) if (folder / SUMMARY).exists() else {}
