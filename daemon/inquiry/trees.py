"""The trees that were asked for lately, and their leaves, within a bound on memory."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from kayser.analysis.clustering.leaves import NO_LEAF, LeafMap
from kayser.analysis.labelling import LabelMap
from kayser.daemon.inquiry.divisions import OUT_OF_DATE, Division, LeavesOf, divide
from kayser.daemon.inquiry.drawing import Counts, tally
from kayser.daemon.inquiry.subject import Subject
from kayser.errors import KayserError
from kayser.palette import NOT_SCANNED, REJECTED

_TREES_KEPT = 16  # a viewer may still be fetching the leaves of one that a scan has outdated
_LEAF_BYTES_KEPT = 1 << 27
_COUNTED_AT_ONCE_PIXELS = 1 << 20
_COUNTING_LIMIT_S = 10.0  # for a recipe as slow as Mie correction

_Held = TypeVar("_Held")


class _Recent(Generic[_Held]):
    """What was used last, up to a total size. For any thread."""

    def __init__(self, most: int) -> None:
        self._room, self._mutex = most, threading.Lock()
        self._held: OrderedDict[Hashable, tuple[_Held, int]] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._held

    def get(self, key: Hashable) -> _Held | None:
        with self._mutex:
            if key not in self._held:
                return None
            self._held.move_to_end(key)
            return self._held[key][0]

    def put(self, key: Hashable, value: _Held, size: int = 1) -> None:
        with self._mutex:
            self._room += self._held.pop(key, (None, 0))[1] - size
            self._held[key] = value, size
            while self._room < 0:
                self._room += self._held.popitem(last=False)[1][1]


_by_map = _Recent[Division](_TREES_KEPT)
_by_version = _Recent[Division](_TREES_KEPT)
_leaves = _Recent[LeafMap](_LEAF_BYTES_KEPT)
_dividing = threading.Lock()


def present_division(subject: Subject) -> Division:
    """The tree of the map as it is shown."""
    live = subject.live
    shown = [(_identity(subject, tile), tile, live.lookups[tile]) for tile in subject.tiles]
    key = live.run, subject.results_path, hash(tuple(shown))
    if (division := _by_map.get(key)) is None:
        with _dividing:  # whoever else wants it meanwhile waits, and then finds it
            division = _by_map.get(key) or divide(subject, _remembering)
            _by_map.put(key, division)
    _by_version.put((live.run, division.version), division)
    return division


def division_of(subject: Subject, version: str) -> Division:
    """A final result gives the same tree again, even in another process."""
    division = _by_version.get((subject.live.run, version))
    division = division or present_division(subject)
    if division.version != version:
        raise KayserError(OUT_OF_DATE)
    return division


def leaf_pixels(subject: Subject, division: Division) -> Counts | None:
    """Each leaf's very number of pixels, unless that would take long."""
    if division.counted:
        return division.pixels
    unmade = (t for t in subject.tiles if (division.version, _identity(subject, t)) not in _leaves)
    if sum(subject.live.tiles[tile].window.pixels for tile in unmade) > _COUNTED_AT_ONCE_PIXELS:
        return None
    pixels, end_s = np.zeros_like(division.pixels), time.monotonic() + _COUNTING_LIMIT_S
    for tile in subject.tiles:
        if time.monotonic() > end_s:
            return None
        pixels += tally(division.leaves_of(subject, tile), len(pixels))
    return pixels


def leaves_of(subject: Subject, version: str) -> LabelMap:
    """Rows × columns: each pixel's leaf, −1 rejected, −2 not scanned."""
    division, live = division_of(subject, version), subject.live
    whole = np.full((live.status.rows, live.status.columns), NOT_SCANNED, np.int16)
    for tile in (tile for tile in live.tiles if tile in live.lookups):
        leaves = division.leaves_of(subject, tile).astype(np.int16)
        live.tiles[tile].window.place(whole, np.where(leaves == NO_LEAF, REJECTED, leaves))
    return whole


def _remembering(version: str, make: LeavesOf) -> LeavesOf:
    def remembered(subject: Subject, tile: int) -> LeafMap:
        if (leaves := _leaves.get(key := (version, _identity(subject, tile)))) is None:
            _leaves.put(key, leaves := make(subject, tile), leaves.nbytes)
        return leaves

    return remembered


def _identity(subject: Subject, tile: int) -> Hashable:
    shown = subject.live.tiles[tile]
    return subject.live.run, tile, shown.window, hash(shown.codes)  # bytes remember their hash
