"""What a path gives the viewer to show: results that are stored, or an image to analyse first."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

import kayser
from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.blocks import require_sample
from kayser.analysis.final_pass import analyze_with
from kayser.analysis.fingerprint import recorded_source
from kayser.analysis.model import Method, require_suited
from kayser.analysis.recipe import load_recipe
from kayser.analysis.result_files import earlier_files, find_maps
from kayser.analysis.results import Result
from kayser.analysis.stored_results import source_image
from kayser.analysis.views import view_folder, viewed_results
from kayser.daemon.inquiry.subject import run_name
from kayser.daemon.stored_map import SUMMARY_NAME, StoredMap, summaries_in
from kayser.errors import KayserError, explain
from kayser.files.journal import CoresLocated, journal_of
from kayser.files.run_folder import RunFolder
from kayser.home import private_folder
from kayser.image import Image, Region, strips
from kayser.protocol.messages import MapUpdate, State, Status
from kayser.tile import Signal, Window

_UNFINISHED = "This run has not ended. Its tiles so far were analysed for this view alone."
_ANEW = "Analysed anew for this view. The run's own results are as they were."


@dataclass(frozen=True)
class Exhibit:
    run: str  # what it is published as
    results: Path
    status: Status  # as it will be in the end, but for what the results add
    windows: Mapping[int, Window]  # by tile
    name: str | None = None  # in the results; None for their only image
    due: tuple[Image, Method] | None = None  # an analysis that must come first
    tiled: bool = True  # the windows are the measurement's tiles, and not just any

    def analyse(self, progress: Callable[[float], None]) -> None:
        assert self.due is not None
        image, method = self.due
        (maps,) = analyze_with(method, image, progress=progress).regions
        if self.run != str(self.results) and (
            located := journal_of(Path(self.run)).last(CoresLocated)
        ):
            maps = file_cores(maps, image, located.cores, lambda done: progress(1))
        private_folder(self.results.parent.name)
        Result([maps]).save(self.results)

    def updates(self) -> Iterator[MapUpdate]:
        """The map comes first, since a slide's layers take seconds. The last update is a status."""
        summaries = summaries_in(self.results)
        name = self.name or next(iter(summaries))
        with StoredMap(self.run, self.results, name, summaries[name]) as stored:
            read = {n: w for n, w in self.windows.items() if stored.has_read(w)}
            unread = (w for n, w in self.windows.items() if n not in read and self.tiled)
            status = msgspec.structs.replace(
                self.status,
                tiles_mapped=len(read),
                failed=(*self.status.failed, *unread),
                notes=tuple(dict.fromkeys([*self.status.notes, *summaries[name]["notes"]])),
            )
            tiles = [stored.tile(number, window) for number, window in read.items()]
            yield msgspec.structs.replace(
                stored.legends(),
                status=msgspec.structs.replace(status, message="Loading"),
                tiles=tuple(codes for each in tiles for codes in each.tiles),
                lookups={n: table for each in tiles for n, table in each.lookups.items()},
                layers={n: layers for each in tiles for n, layers in each.layers.items()},
            )
            for number, window in read.items():
                yield from stored.layers(number, window)
            yield MapUpdate(self.run, status=status)


def exhibits_at(path: Path, method: Method | None, reading: Mapping[str, Any]) -> list[Exhibit]:
    """Refuses whatever is wrong before any work is done."""
    path = path.expanduser().absolute()
    if (maps := find_maps(path)) is not None:
        path = maps.parent
        if path.name != "results" or not (path.parent / "run.json").exists():
            return _of_results(path, method, reading)
        path = path.parent
    image = kayser.open(path, **reading)
    require_sample(image.region.signal)
    if (path / "run.json").exists():
        return [_of_run(RunFolder(path), image, method)]
    folder, windows = view_folder(image), _windows_of(image)
    exhibit = Exhibit(str(folder), folder, _status(image.region, len(windows)), windows)
    return [_analysed_if_due(exhibit, image, method)]


def _of_run(run: RunFolder, image: Image, method: Method | None) -> Exhibit:
    windows = {tile: run.headers[tile].window for tile in run.usable_tiles()}
    image = replace(image, pieces=run.image().pieces)  # a scan may have added some meanwhile
    set_aside = tuple(run.samples[tile].window for tile in run.set_aside if tile in run.samples)
    status = msgspec.structs.replace(_status(image.region, len(windows)), failed=set_aside)
    analysed = run.closed and not run.closed.analysis_error and earlier_files(run.results_path)
    if analysed and method is None:
        return Exhibit(str(run.path), run.results_path, status, windows)
    status = msgspec.structs.replace(status, notes=(_ANEW if run.closed else _UNFINISHED,))
    exhibit = Exhibit(str(run.path), viewed_results(run.path), status, windows)
    return _analysed_if_due(exhibit, image, method)


def _analysed_if_due(exhibit: Exhibit, image: Image, method: Method | None) -> Exhibit:
    if method is None and _were_made_from(exhibit.results, image):
        return exhibit
    method = method or load_recipe()
    require_suited(method, image.region)
    return replace(exhibit, due=(image, method))


def _were_made_from(results: Path, image: Image) -> bool:
    """Whether an earlier view left whole results of this very data, read in this way."""
    with suppress(KayserError, OSError):
        then, now = map(recorded_source, (source_image(results), image))
        if then and now and earlier_files(results):
            return (then.reading, then.fingerprint) == (now.reading, now.fingerprint)
    return False


def _of_results(results: Path, method: Method | None, reading: Mapping[str, Any]) -> list[Exhibit]:
    if method is not None or any(reading.values()):
        raise KayserError(
            f"{results} holds results, which are shown as they are. Leave out the options, or "
            "name the measurement to have it analysed anew."
        )
    if not earlier_files(results):
        raise KayserError(
            f"{results} has no {SUMMARY_NAME}, so its results are not whole. Analyse again."
        )
    summaries = summaries_in(results)
    return [
        _of_stored_image(results, name, summary, len(summaries) > 1)
        for name, summary in summaries.items()
    ]


def _of_stored_image(results: Path, name: str, summary: dict[str, Any], several: bool) -> Exhibit:
    """Its maps are shown even where the measurement is out of reach."""
    rows, columns, notes = summary["rows"], summary["columns"], []
    try:
        windows = _windows_of(source_image(results, name))
    except (KayserError, OSError) as error:
        windows = dict(enumerate(strips(rows, columns, 1), 1))
        notes.append(f"Spectra cannot be shown. {explain(error)}")
    size_um = summary["pixel_size_um"] and tuple(summary["pixel_size_um"])
    region = Region(name, rows, columns, Signal.ABSORBANCE, (), size_um)
    status = msgspec.structs.replace(_status(region, len(windows)), notes=tuple(notes))
    run = run_name(results, name if several else None)
    return Exhibit(run, results, status, windows, name, tiled=not notes)


def _windows_of(image: Image) -> dict[int, Window]:
    return {number: piece.window for number, piece in enumerate(image.pieces, 1)}


def _status(region: Region, tiles: int) -> Status:
    return Status(
        name=region.name,
        state=State.FINISHED,
        rows=region.rows,
        columns=region.columns,
        pixel_size_um=region.pixel_size_um,
        tiles_planned=region.planned_tiles or tiles,
        tiles_stored=tiles,
        tiles_mapped=0,
        failed=(),
        message="",
        notes=(),
    )
