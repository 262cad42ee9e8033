"""What a path gives the viewer to show: results that are stored, or an image to analyse first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

import kayser
from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.compute.blocks import require_sample
from kayser.analysis.final_pass import analyze_with
from kayser.analysis.model import Method, require_suited
from kayser.analysis.recipe import load_recipe
from kayser.analysis.results.fingerprint import recorded_source
from kayser.analysis.results.folder import earlier_files, find_maps, run_around
from kayser.analysis.results.maps_file import MAPS, open_maps
from kayser.analysis.results.result import Result
from kayser.analysis.results.stored import source_image
from kayser.analysis.views import view_folder, viewed_results
from kayser.daemon.inquiry.subject import run_name, split_run_name
from kayser.daemon.showing.stored_map import StoredMap, summaries_in
from kayser.errors import DamageError, KayserError, explain
from kayser.files.home import private_folder
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import CoresLocated, journal_of
from kayser.files.runs.records import is_run
from kayser.files.runs.tile_file import TileHeader
from kayser.image import Image, Region, strips
from kayser.protocol.messages import Layout, MapUpdate, State, Status
from kayser.tile import Signal, Window

MAX_IMAGES, MAX_PIXELS = 256, 1 << 28  # of a results folder whose images are all shown

_UNFINISHED = "This run has not ended. Its tiles so far were analysed for this view alone."
_LOST = (
    "The run's own results are damaged or missing. Its tiles are kept, and were analysed for this "
    "view by the default recipe. Run `kayser analyze` with the run's results folder as --out."
)
_ANEW = "Analysed anew for this view. The run's own results are as they were."


@dataclass(frozen=True)
class Exhibit:
    run: str  # what it is published as
    results: Path
    status: Status  # as it will be in the end, but for what the results add
    windows: Mapping[int, Window] | None  # by tile; None until the results' source is opened
    name: str | None = None  # in the results; None for their only image
    layout: Layout | None = None
    due: tuple[Image, Method] | None = None  # an analysis that must come first

    def analyse(self, progress: Callable[[float], None]) -> None:
        assert self.due is not None
        image, method = self.due
        (maps,) = analyze_with(method, image, progress=progress).regions
        if located := journal_of(Path(self.run)).last(CoresLocated):
            maps = file_cores(maps, image, located.cores, lambda done: progress(1))
        private_folder(self.results.parent.name)
        Result([maps]).save(self.results)

    def updates(self) -> Iterator[MapUpdate]:
        """The map comes whole and first, since a slide's layers take seconds."""
        summaries, (windows, problem) = summaries_in(self.results), self._windows()
        name = self.name or next(iter(summaries))
        with StoredMap(self.run, self.results, name, summaries[name]) as stored:
            read = {n: w for n, w in windows.items() if stored.has_read(w)}
            unread = [] if problem else [w for n, w in windows.items() if n not in read]
            notes = [problem, *self.status.notes, *summaries[name]["notes"]]
            status = structs.replace(
                self.status,
                tiles_planned=self.status.tiles_planned or len(read) + len(unread),
                tiles_stored=len(read) + len(unread),
                tiles_mapped=len(read),
                failed=(*self.status.failed, *unread),
                notes=tuple(dict.fromkeys(filter(None, notes))),
            )
            tiles = [stored.tile(number, window) for number, window in read.items()]
            yield structs.replace(
                stored.legends(),
                status=structs.replace(status, message="Loading"),
                tiles=tuple(codes for each in tiles for codes in each.tiles),
                lookups={n: table for each in tiles for n, table in each.lookups.items()},
                layers={n: layers for each in tiles for n, layers in each.layers.items()},
                layout=self.layout,
            )
            for number, window in read.items():
                yield from stored.layers(number, window)
            yield MapUpdate(self.run, status=status)

    def _windows(self) -> tuple[Mapping[int, Window], str]:
        """Where the measurement is out of reach, any will do; and then it says why."""
        try:
            return self.windows or _windows_of(source_image(self.results, self.name)), ""
        except (KayserError, OSError) as error:
            windows = strips(self.status.rows, self.status.columns, bytes_per_pixel=1)
            return dict(enumerate(windows, 1)), f"Spectra cannot be shown. {explain(error)}"


def exhibits_at(path: Path, method: Method | None, reading: Mapping[str, Any]) -> list[Exhibit]:
    """Refuses whatever is wrong before any work is done."""
    path, name = split_run_name(path.expanduser().absolute())
    if (maps := find_maps(path)) is not None:
        path = maps.parent
        if not run_around(path):
            return _of_results(path, name, method, reading)
        path = path.parent
    image = kayser.open(path, **reading)
    require_sample(image.region.signal)
    if is_run(path):
        return [_of_run(RunFolder(path), image, method)]
    folder = view_folder(image)
    exhibit = Exhibit(str(folder), folder, _status(image.region), _windows_of(image))
    return [_analysed_if_due(exhibit, image, method)]


def _of_run(run: RunFolder, image: Image, method: Method | None) -> Exhibit:
    headers = {tile: run.headers[tile] for tile in run.usable_tiles()}
    image = replace(image, pieces=run.image().pieces)  # a scan may have added some meanwhile
    set_aside = tuple(run.samples[tile].window for tile in run.set_aside if tile in run.samples)
    exhibit = Exhibit(
        str(run.path),
        run.results_path,
        structs.replace(_status(image.region), failed=set_aside),
        {tile: header.window for tile, header in headers.items()},
        layout=_layout_of(list(headers.values())),
    )
    note = _ANEW if run.closed else _UNFINISHED
    if run.closed and not run.closed.analysis_error and method is None:
        if _are_sound(run.results_path):
            return exhibit
        note = _LOST
    status = structs.replace(exhibit.status, notes=(note,))
    exhibit = replace(exhibit, results=viewed_results(run.path), status=status)
    return _analysed_if_due(exhibit, image, method)


def _layout_of(tiles: Sequence[TileHeader]) -> Layout | None:
    """From where the stage stood for each tile. Tiles in one line leave a mirroring open."""
    placed = [(tile.window, tile.stage_um) for tile in tiles if tile.stage_um]
    middles = np.array([(1, w.top + w.rows / 2, w.left + w.columns / 2) for w, _ in placed])
    if len(placed) < 3 or np.linalg.matrix_rank(middles) < 3:
        return None
    fitted = np.linalg.lstsq(middles, [stage_um for _, stage_um in placed])[0]
    origin_um, per_row_um, per_column_um = map(tuple, fitted.tolist())
    return Layout(
        planned=(), origin_um=origin_um, per_row_um=per_row_um, per_column_um=per_column_um
    )


def _analysed_if_due(exhibit: Exhibit, image: Image, method: Method | None) -> Exhibit:
    if method is None and _were_made_from(exhibit.results, image):
        return exhibit
    method = method or load_recipe()
    require_suited(method, image.region)
    return replace(exhibit, due=(image, method))


def _are_sound(results: Path) -> bool:
    with suppress(DamageError, FileNotFoundError), open_maps(results / MAPS):
        return bool(earlier_files(results))
    return False


def _were_made_from(results: Path, image: Image) -> bool:
    """Whether an earlier view left whole results of this very data, read in this way."""
    with suppress(KayserError, OSError):
        then, now = map(recorded_source, (source_image(results), image))
        if then and now and earlier_files(results):
            return then.is_like(now)
    return False


def _of_results(
    results: Path, only: str | None, method: Method | None, reading: Mapping[str, Any]
) -> list[Exhibit]:
    if method is not None or any(reading.values()):
        raise KayserError(
            f"{results} holds results, which are shown as they are. Leave out the options, or "
            "name the measurement to have it analysed anew."
        )
    summaries = summaries_in(results)
    open_maps(results / MAPS).close()
    shown = {name: summary for name, summary in summaries.items() if only in (None, name)}
    pixels = sum(summary["rows"] * summary["columns"] for summary in shown.values())
    if not shown or (len(shown) > 1 and (len(shown) > MAX_IMAGES or pixels > MAX_PIXELS)):
        cause = "has too many images to show at once" if shown else f"has no image {only}"
        example = run_name(results, next(iter(summaries)))
        raise KayserError(f"{results} {cause}. Name one, as in {example}")
    exhibits = []
    for name, summary in shown.items():
        size_um = summary["pixel_size_um"] and tuple(summary["pixel_size_um"])
        region = Region(name, summary["rows"], summary["columns"], Signal.ABSORBANCE, (), size_um)
        run = run_name(results, name if len(summaries) > 1 else None)
        exhibits.append(Exhibit(run, results, _status(region), None, name))
    return exhibits


def _windows_of(image: Image) -> dict[int, Window]:
    return {number: piece.window for number, piece in enumerate(image.pieces, 1)}


def _status(region: Region) -> Status:
    return Status(
        name=region.name,
        state=State.FINISHED,
        rows=region.rows,
        columns=region.columns,
        pixel_size_um=region.pixel_size_um,
        tiles_planned=region.planned_tiles,
        tiles_stored=0,
        tiles_mapped=0,
        failed=(),
        message="",
        notes=(),
    )
