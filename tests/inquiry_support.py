"""A scan that is analysed in the test's own process, so that it can be questioned at any stage."""

import numpy as np
from support import AXIS, simulated_section

from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.live.agenda import Agenda
from kayser.daemon.live.push import LiveRun
from kayser.daemon.live.worker import Worker
from kayser.daemon.showing.exhibits import exhibits_at
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.protocol.live_map import apply_update
from kayser.protocol.messages import MapUpdate
from kayser.protocol.questions import AskLayer
from kayser.tile import Signal, Window

ROWS, COLUMNS = 36, 66
WINDOWS = [Window(top, left, 18, 22) for top in (0, 18) for left in (0, 22, 44)]
DEAD, BLACK = (9, 30), (25, 40)

CUBE = simulated_section(ROWS, COLUMNS)[0]
CUBE[*DEAD, 350] = np.nan
CUBE[*BLACK] += 4
CUBE.flags.writeable = False


def shown_map(path, method=None, **reading):
    """The map that `showing` ends with, of the first image. It needs no daemon."""
    exhibit, maps = exhibits_at(path, method, reading)[0], {}
    if exhibit.due:
        exhibit.analyse(lambda done: None)
    for update in exhibit.updates():
        apply_update(maps, update)
    return maps[exhibit.run]


class Scan:
    """It stands in for the pipeline: the same agenda and worker, with no process or socket."""

    def __init__(self, folder, method, region=None):
        region = region or Region("section", ROWS, COLUMNS, Signal.ABSORBANCE, tuple(AXIS.tolist()))
        self.method, self.maps = method, {}
        self.run = RunWriter(folder, "test")
        self.run.declare(region)
        self.agenda = Agenda(self.run, region)
        self.worker = Worker(method, lambda working: working.update and self._apply(working.update))
        self.pusher = LiveRun(self.run, self, region, None if region.transform else AXIS, None)

    def push(self, *windows, cube=CUBE):
        for window in windows:
            frames = np.moveaxis(cube[window.slices], 2, 0)
            self.pusher.push(frames, top=window.top, left=window.left)
        return self.subject

    def announce(self, run):
        self.agenda.refresh()
        self._apply(MapUpdate(str(run.path), status=self.agenda.status()))
        self._perform()

    def finish(self):
        self.agenda.finish("complete")
        self._perform()
        self.run.release()
        return self.subject

    @property
    def subject(self):
        return Subject(self.maps[str(self.run.path)], self.method)

    def _perform(self):
        task = self.agenda.next_task()
        self._apply(self.agenda.done(task, self.worker.perform(task)))

    def _apply(self, update):
        apply_update(self.maps, update)


def ask(subject, question, **fields):
    """As the inquiry process does, with a new subject for each request."""
    return answer(question(run=subject.live.run, **fields), Subject(subject.live, subject.method))


def layers_of(subject, **fields):
    """Every tile's layer, and the names that came with them."""
    tiles, names = {}, {}
    while missing := [tile for tile in subject.live.tiles if tile not in tiles]:
        reply = ask(subject, AskLayer, tiles=missing, **fields)
        tiles, names = tiles | reply.tiles, names | reply.names
    return tiles, names


def byte_map(subject, **fields):
    """Rows × columns of a layer's bytes, with −1 for "none" and −2 where there is no tile."""
    whole = np.full(subject.live.labels.shape, -2)
    for tile, layer in layers_of(subject, **fields)[0].items():
        values = np.frombuffer(layer.values, np.uint8).astype(int)
        subject.live.tiles[tile].window.place(whole, np.where(values == 255, -1, values))
    return whole


def cut(merges, count):
    """Each leaf's cluster, as a client finds it: by making all merges but the last `count` − 1."""
    members = {leaf: [leaf] for leaf in range(len(merges) + 1)}
    for node, (one, other, _) in enumerate(merges[: len(merges) + 1 - count], len(merges) + 1):
        members[node] = members.pop(one) + members.pop(other)
    labels = np.empty(len(merges) + 1, int)
    for label, leaves in enumerate(members.values()):
        labels[leaves] = label
    return labels


def same_partition(one, other):
    pairs = len(set(zip(np.ravel(one), np.ravel(other), strict=True)))
    return pairs == len(np.unique(one)) == len(np.unique(other))
