"""The analysis process. It holds nothing that cannot be rebuilt from the run folder.

An unforeseen error ends it, and the daemon starts another.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import zmq

from kayser.analysis.codebook import make_codebook
from kayser.analysis.compiler import compile_recipe
from kayser.analysis.export import absorbance
from kayser.analysis.final_pass import analyze
from kayser.analysis.recipe import Recipe
from kayser.daemon.live_analysis import LiveAnalysis
from kayser.daemon.tasks import Briefing, Done, FinalPass, MapTile, Reply, Task, Working
from kayser.errors import KayserError, explain
from kayser.files.run_folder import RunFolder
from kayser.image import Image
from kayser.palette import NOT_SCANNED, cluster_colour
from kayser.protocol.keys import Socket, connect
from kayser.protocol.messages import Cluster, MapUpdate, TileCodes
from kayser.transform import Transform


class Worker:
    def __init__(self, recipe: Recipe, send: Callable[[Reply], None]) -> None:
        self._recipe, self._send = recipe, send
        self._live: dict[str, LiveAnalysis] = {}

    def perform(self, task: Task) -> Done:
        try:
            return self._map_tile(task) if isinstance(task, MapTile) else self._final_pass(task)
        except (KayserError, OSError) as error:
            return Done(error=explain(error))

    def _map_tile(self, task: MapTile) -> Done:
        live = self._live.get(task.run)
        if live is None or not live.suits(task.region):
            live = self._live[task.run] = LiveAnalysis(Path(task.run), task.region, self._recipe)
        for tile in task.remove:
            live.remove(tile)
        tiles, problem = [], None
        try:
            if task.add is not None:
                tiles.append(live.add(task.add))
        except (KayserError, OSError) as error:
            problem = explain(error)
        update = (
            live.recolour(tuple(tiles))
            if task.recolour
            else MapUpdate(task.run, tiles=tuple(tiles))
        )
        return Done(update, problem)

    def _final_pass(self, task: FinalPass) -> Done:
        live, run = self._live.get(task.run), RunFolder(Path(task.run))
        if live is not None:
            live.release_tiles()
        tiles = [tile for tile in task.tiles if tile in run.headers]
        try:
            image = run.image(tiles)
            result = analyze(image, recipe=self._recipe, progress=lambda _: self._send(Working()))
        except KayserError:
            run.shelve_results()  # they no longer describe the run
            raise
        finally:
            self._live.pop(task.run, None)
        count = len(result.model.centres)
        order = live.clustering.live_labels_of(result.model) if live else range(count)
        colours = [cluster_colour(label) for label in order]
        maps = {
            tile: (piece.window, result.labels[piece.window.slices])
            for tile, piece in zip(tiles, image.pieces, strict=True)
        }
        unread = [t for t in task.tiles if t not in maps or maps[t][1].flat[0] == NOT_SCANNED]
        if unread:
            run.shelve_results()  # they may hold those tiles' only map
        result.save(run.results_path, colours)

        pixels = result.regions[0].sums.pixels.tolist()
        self._send(Working(MapUpdate(task.run, legend=tuple(map(Cluster, colours, pixels)))))
        for tile in sorted(maps.keys() - set(unread)):
            window, labels = maps[tile]
            codes = TileCodes(tile, window, labels.astype(np.uint8).tobytes())
            self._send(
                Working(MapUpdate(task.run, tiles=(codes,), lookups={tile: bytes(range(count))}))
            )
        return Done(unread=tuple(unread))


def warm_up(recipe: Recipe) -> None:
    """Compile or load the kernels while the instrument takes its background."""
    axis = np.arange(950.0, 1801.0, 2.0)
    band = np.exp(-(((axis - 1650) / 30) ** 2))[:, None, None]
    frames = 9000 - 5000 * band - np.random.default_rng(0).integers(200, size=(axis.size, 8, 8))
    background = np.full(frames.shape, 9000, np.uint16)
    image = Image.from_counts(frames.astype(np.uint16), axis, background=background)
    with suppress(KayserError):
        make_codebook(image.pieces[0], compile_recipe(recipe, image.region.wavenumber), 0)
        analyze(image, recipe=recipe)
    burst = np.exp(-(np.arange(-32, 32, dtype=np.float32) ** 2))[:, None, None] * np.ones(
        (2, 2), np.float32
    )
    transform = Transform(step_cm=1e-4, points=64, fft_length=64, range_cm1=(900, 1800))
    absorbance(Image.from_interferograms(burst, transform, background=burst))


def _exit_with_daemon(link_events: Socket) -> None:
    link_events.recv_multipart()
    os._exit(0)


def main() -> None:
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C is for the daemon, which ends this process
    briefing = msgspec.json.decode(sys.stdin.buffer.read(), type=Briefing)
    link = connect(zmq.Context(), zmq.DEALER, briefing.endpoint, briefing.server_key, briefing.keys)
    link_events = link.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED)
    threading.Thread(target=_exit_with_daemon, args=[link_events], daemon=True).start()

    def send(reply: Reply) -> None:
        link.send(msgspec.msgpack.encode(reply))

    warm_up(briefing.recipe)
    send(Done())
    worker, decoder = Worker(briefing.recipe, send), msgspec.msgpack.Decoder(Task)
    while True:
        send(worker.perform(decoder.decode(link.recv())))


if __name__ == "__main__":
    main()
