"""The order in which the tiles over cores are measured. Places are complex numbers, x + iy µm."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from kayser.drivers.devices import Position
from kayser.drivers.planning.covering import Patch
from kayser.drivers.planning.plan import Step

_Places = NDArray[np.complex128]
_Order = NDArray[np.intp]
_MOST_TO_IMPROVE = 2000  # cores: the effort grows with the square, so more take a serpentine
_PASSES = 6


def ordered(
    patches: Sequence[Patch],
    start_um: Position,
    first: Sequence[int] = (),
    shuffle_seed: int | None = None,
) -> list[Patch]:
    """Core by core: those in `first`, then the rest on a short route, or shuffled.

    A tile that several cores share goes with the earliest of them.
    """
    ends = [(complex(*p.step.centres_um[0]), complex(*p.step.centres_um[-1])) for p in patches]
    tiles_of: dict[int, list[int]] = defaultdict(list)
    for index in sorted(range(len(patches)), key=lambda i: _corner(patches[i])):
        for core in patches[index].cores:
            tiles_of[core].append(index)
    place = {c: sum(sum(ends[i]) for i in own) / (2 * len(own)) for c, own in tiles_of.items()}

    here = complex(*start_um)
    cores = [core for core in dict.fromkeys(first) if core in place]
    rest = np.array(sorted(place.keys() - set(cores)), np.intp)
    if shuffle_seed is not None:
        rest = np.random.default_rng(shuffle_seed % 2**64).permutation(rest)
    elif len(rest):
        start = place[cores[-1]] if cores else here
        rest = rest[_short_route(np.array([place[core] for core in rest.tolist()]), start)]

    route: dict[int, Patch] = {}
    for core in cores + rest.tolist():
        waiting = [index for index in tiles_of[core] if index not in route]
        lines = [list(line) for _, line in groupby(waiting, lambda i: patches[i].step.window.top)]
        if lines and abs(ends[waiting[-1]][1] - here) < abs(ends[waiting[0]][0] - here):
            lines.reverse()
        for line in lines:
            left, right = ends[line[0]][0], ends[line[-1]][1]
            backward = abs(right - here) < abs(left - here)
            here = left if backward else right
            for index in reversed(line) if backward else line:
                step, reached = patches[index].step, patches[index].cores
                route[index] = Patch(Step(step.window, step.centres_um, backward), reached)
    return list(route.values())


def _corner(patch: Patch) -> tuple[int, int]:
    return patch.step.window.top, patch.step.window.left


def _short_route(places: _Places, start: complex) -> _Order:
    routes = [_serpentine(side * 1j**turn) for side in (places, places.conj()) for turn in range(4)]
    if len(places) <= _MOST_TO_IMPROVE:
        routes.append(_untangled(places, start, _nearest_first(places, start)))
    return min(routes, key=lambda order: np.abs(np.diff(places[order], prepend=start)).sum())


def _serpentine(places: _Places) -> _Order:
    """To and fro along x. A new row starts where y jumps by a good part of the pitch."""
    pitch = max(np.sqrt(np.ptp(places.real) * np.ptp(places.imag) / len(places)), 1.0)
    rising = np.argsort(places.imag, kind="stable")
    row = np.empty(len(places), np.intp)
    row[rising] = np.cumsum(np.diff(places.imag[rising], prepend=-np.inf) > pitch / 4)
    return np.lexsort((np.where(row % 2, places.real, -places.real), row))


def _nearest_first(places: _Places, here: complex) -> _Order:
    order, visited = np.empty(len(places), np.intp), np.zeros(len(places))
    for turn in range(len(places)):
        order[turn] = nearest = np.argmin(np.abs(places - here) + visited)
        here, visited[nearest] = places[nearest], np.inf
    return order


def _untangled(places: _Places, start: complex, order: _Order) -> _Order:
    """2-opt on an open path: reverse any stretch whose reversal shortens it."""
    path = np.concatenate([[start], places[order]])
    legs = np.abs(np.diff(path))
    for _ in range(_PASSES):
        before = order.copy()
        for i in range(len(order) - 1):
            gain = legs[i] - np.abs(path[i + 1 :] - path[i])
            gain[:-1] += legs[i + 1 :] - np.abs(path[i + 2 :] - path[i + 1])
            if gain[best := int(gain.argmax())] > 1e-6:
                for stretch in (order[i : i + best + 1], path[i + 1 : i + best + 2]):
                    stretch[:] = stretch[::-1].copy()
                legs = np.abs(np.diff(path))
        if (order == before).all():
            break
    return order
