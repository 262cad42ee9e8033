"""The analysis process. It holds nothing that cannot be rebuilt from the run folder.

An unforeseen error ends it, and the daemon starts another.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.clustering.codebook import make_codebook
from kayser.analysis.cubes import absorbance
from kayser.analysis.final_pass import analyze, analyze_with
from kayser.analysis.model import Classification, Method, recipe_of
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.results.result import Result
from kayser.analysis.tile_reader import NothingReadError
from kayser.axis import Axis
from kayser.daemon.arrays.results import cores_of_run
from kayser.daemon.helper_process import join_daemon
from kayser.daemon.live.analysis import LiveAnalysis
from kayser.daemon.live.tasks import (
    Done,
    FinalPass,
    MapTile,
    Reply,
    Task,
    Working,
    method_from_bytes,
)
from kayser.daemon.showing.stored_map import StoredMap, layer_updates, summaries_in
from kayser.errors import KayserError, explain, is_unwritable
from kayser.files.runs.folder import RunFolder
from kayser.image import Image
from kayser.palette import NOT_SCANNED
from kayser.protocol.layers import CLASSES
from kayser.protocol.messages import MapUpdate
from kayser.transform import Transform


class Worker:
    def __init__(self, method: Method, send: Callable[[Reply], None]) -> None:
        self._method, self._send = method, send
        self._live: dict[str, LiveAnalysis] = {}

    def perform(self, task: Task) -> Done:
        try:
            return self._map_tile(task) if isinstance(task, MapTile) else self._final_pass(task)
        except (KayserError, OSError) as error:
            return Done(error=explain(error), unwritable=is_unwritable(error))

    def _map_tile(self, task: MapTile) -> Done:
        live = self._live.get(task.run)
        if live is None or not live.suits(task.region):
            self._drop(task.run)
            live = self._live[task.run] = LiveAnalysis(Path(task.run), task.region, self._method)
        live.follow(task.region)
        for tile in task.remove:
            self._publish(layer_updates(task.run, live.remove(tile)))
        problem = None
        try:
            if task.add is not None:
                codes, layers = live.add(task.add)
                own = layers[task.add]  # its classes go with its codes, which drop the old ones
                classes = {task.add: {CLASSES: own.pop(CLASSES)}} if CLASSES in own else {}
                self._publish([MapUpdate(task.run, tiles=(codes,), layers=classes)])
                self._publish(layer_updates(task.run, {task.add: own} | layers))
        except (KayserError, OSError) as error:
            problem = explain(error)
        return Done(live.recolour() if task.recolour else None, problem)

    def _drop(self, run: str) -> LiveAnalysis | None:
        if (live := self._live.pop(run, None)) is not None:
            live.close()
        return live

    def _final_pass(self, task: FinalPass) -> Done:
        live, run = self._drop(task.run), RunFolder(Path(task.run))
        tiles = [tile for tile in task.tiles if tile in run.headers]

        def alive(done: float) -> None:
            self._send(Working())

        try:
            (maps,) = analyze_with(self._method, image := run.image(tiles), progress=alive).regions
            if located := cores_of_run(run, maps):
                maps = file_cores(maps, image, located.cores, alive)
        except KayserError as error:
            if is_unwritable(error):
                raise
            run.shelve_results()  # they no longer describe the run
            unread = task.tiles if isinstance(error, NothingReadError) else ()
            return Done(error=explain(error), unread=unread)
        if live is not None:
            maps = replace(
                maps, model=replace(maps.model, colours=live.colourist.colours_of(maps.model))
            )
        windows = {tile: run.headers[tile].window for tile in tiles}
        read = {t: w for t, w in windows.items() if maps.labels[w.top, w.left] != NOT_SCANNED}
        unread = tuple(tile for tile in task.tiles if tile not in read)
        if set(unread) - set(run.closed.unread if run.closed else ()):
            run.shelve_results()  # they may hold those tiles' only map
        Result([maps]).save(run.results_path)
        ((name, summary),) = summaries_in(run.results_path).items()
        with StoredMap(task.run, run.results_path, name, summary) as stored:
            self._publish([stored.legends()])
            for tile, window in read.items():
                self._publish([stored.tile(tile, window), *stored.layers(tile, window)])
        return Done(unread=unread)

    def _publish(self, updates: Iterable[MapUpdate]) -> None:
        for update in updates:
            self._send(Working(update))


def warm_up(method: Method) -> None:
    """Compile or load the kernels while the instrument takes its background."""
    image, recipe = _protein_field(np.arange(950.0, 1801.0, 2.0)), recipe_of(method)
    with suppress(KayserError):
        make_codebook(image.pieces[0], compile_recipe(recipe, image.region.wavenumber), 0)
        analyze(image, recipe=recipe)
    if isinstance(method, Classification):
        field = _protein_field(np.array(method.classifier.wavenumber))
        with suppress(KayserError, OSError):
            _ = method.classifier.predict(field).cores
    burst = np.exp(-(np.arange(-32, 32, dtype=np.float32) ** 2))[:, None, None] * np.ones(
        (2, 2), np.float32
    )
    transform = Transform(step_cm=1e-4, points=64, fft_length=64, range_cm1=(900, 1800))
    absorbance(Image.from_interferograms(burst, transform, background=burst))


def _protein_field(axis: Axis) -> Image:
    band = np.exp(-(((axis - 1650) / 30) ** 2))[:, None, None]
    frames = 9000 - 5000 * band - np.random.default_rng(0).integers(200, size=(axis.size, 8, 8))
    background = np.full(frames.shape, 9000, np.uint16)
    return Image.from_counts(frames.astype(np.uint16), axis, background=background)


def main() -> None:
    link, orders = join_daemon()

    def send(reply: Reply) -> None:
        link.send(msgspec.msgpack.encode(reply))

    warm_up(method := method_from_bytes(orders))
    send(Done())
    worker, decoder = Worker(method, send), msgspec.msgpack.Decoder(Task)
    while True:
        send(worker.perform(decoder.decode(link.recv())))


if __name__ == "__main__":
    main()
