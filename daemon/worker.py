"""The analysis process. It holds nothing that cannot be rebuilt from the run folder.

An unforeseen error ends it, and the daemon starts another.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.codebook import make_codebook
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.export import absorbance
from kayser.analysis.final_pass import analyze, analyze_with
from kayser.analysis.model import Classification, Method, recipe_of
from kayser.analysis.results import RegionMaps, Result
from kayser.axis import Axis
from kayser.daemon.array_results import cores_of_run
from kayser.daemon.helper_process import join_daemon
from kayser.daemon.live_analysis import Layers, LiveAnalysis, membership_layers
from kayser.daemon.tasks import Done, FinalPass, MapTile, Reply, Task, Working, method_from_bytes
from kayser.errors import KayserError, explain
from kayser.files.run_folder import RunFolder
from kayser.image import Image
from kayser.palette import NOT_SCANNED
from kayser.protocol.layers import CLASSES, pack_layer
from kayser.protocol.messages import Cluster, MapUpdate, TileCodes
from kayser.tile import Window
from kayser.transform import Transform


class Worker:
    def __init__(self, method: Method, send: Callable[[Reply], None]) -> None:
        self._method, self._send = method, send
        self._live: dict[str, LiveAnalysis] = {}

    def perform(self, task: Task) -> Done:
        try:
            return self._map_tile(task) if isinstance(task, MapTile) else self._final_pass(task)
        except (KayserError, OSError) as error:
            return Done(error=explain(error))

    def _map_tile(self, task: MapTile) -> Done:
        live = self._live.get(task.run)
        if live is None or not live.suits(task.region):
            self._drop(task.run)
            live = self._live[task.run] = LiveAnalysis(Path(task.run), task.region, self._method)
        live.follow(task.region)
        for tile in task.remove:
            self._publish_layers(task.run, live.remove(tile))
        problem = None
        try:
            if task.add is not None:
                codes, layers = live.add(task.add)
                self._publish_tile(task.run, codes, layers.pop(task.add))
                self._publish_layers(task.run, layers)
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
        except KayserError:
            run.shelve_results()  # they no longer describe the run
            raise
        if live is not None:
            maps = replace(
                maps, model=replace(maps.model, colours=live.colourist.colours_of(maps.model))
            )
        windows = {tile: run.headers[tile].window for tile in tiles}
        read = {t: w for t, w in windows.items() if maps.labels[w.top, w.left] != NOT_SCANNED}
        if unread := tuple(tile for tile in task.tiles if tile not in read):
            run.shelve_results()  # they may hold those tiles' only map
        Result([maps]).save(run.results_path)
        self._publish_final(task.run, maps, read)
        return Done(unread=unread)

    def _publish_final(self, run: str, maps: RegionMaps, windows: dict[int, Window]) -> None:
        legend = tuple(map(Cluster, maps.model.colours, maps.sums.pixels.tolist()))
        self._send(Working(MapUpdate(run, legend=legend)))
        if maps.classified:
            from kayser.daemon import live_classes  # onnxruntime is slow to import

            self._send(Working(MapUpdate(run, classes=live_classes.final_summary(maps.classified))))
        for tile, window in windows.items():
            codes = TileCodes(tile, window, maps.labels[window.slices].astype(np.uint8).tobytes())
            layers = {
                n: pack_layer(maps.bands[n][window.slices], u) for n, u in maps.band_units.items()
            }
            if maps.memberships is not None:
                layers |= membership_layers(maps.memberships[:, *window.slices])
            if maps.classified:
                layers |= live_classes.final_layers(maps.classified, window)
            self._publish_tile(run, codes, layers, bytes(range(len(legend))))

    def _publish_tile(
        self, run: str, codes: TileCodes, layers: Layers, lookup: bytes | None = None
    ) -> None:
        """New codes drop a tile's layers, so its classes go with them, and never blink."""
        lookups = {} if lookup is None else {codes.tile: lookup}
        classes = {codes.tile: {CLASSES: layers.pop(CLASSES)}} if CLASSES in layers else {}
        self._send(Working(MapUpdate(run, tiles=(codes,), lookups=lookups, layers=classes)))
        self._publish_layers(run, {codes.tile: layers})

    def _publish_layers(self, run: str, by_tile: dict[int, Layers]) -> None:
        """Each layer goes alone, so that no update is much larger than a tile's codes."""
        for tile, layers in by_tile.items():
            for name, layer in layers.items():
                self._send(Working(MapUpdate(run, layers={tile: {name: layer}})))


def warm_up(method: Method) -> None:
    """Compile or load the kernels while the instrument takes its background."""
    image, recipe = _protein_field(np.arange(950.0, 1801.0, 2.0)), recipe_of(method)
    with suppress(KayserError):
        make_codebook(image.pieces[0], compile_recipe(recipe, image.region.wavenumber), 0)
        analyze(image, recipe=recipe)
    if isinstance(method, Classification):
        from kayser.daemon.live_classes import final_summary

        field = _protein_field(np.array(method.classifier.wavenumber))
        with suppress(KayserError, OSError):
            final_summary(method.classifier.predict(field))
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
