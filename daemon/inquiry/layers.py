"""Layers that are made when they are asked for, a few tiles at a time."""

import time
from collections.abc import Callable

import numpy as np

from kayser.analysis.chosen_pixels import band_mean, bands_within
from kayser.daemon.inquiry import trees
from kayser.daemon.inquiry.rejections import NOT_REJECTED, name_of, reasons_in
from kayser.daemon.inquiry.subject import Subject
from kayser.errors import KayserError
from kayser.protocol.layers import pack_layer
from kayser.protocol.messages import Layer
from kayser.protocol.questions import AskLayer, Layers

_MOMENT_S = 0.25
_MOST_LAYER_BYTES = 1 << 22


def make_layers(request: AskLayer, subject: Subject) -> Layers:
    make, shown = _layer_maker(request, subject), set(subject.tiles)
    made: dict[int, Layer] = {}
    problem: Exception | None = None
    end_s, size = time.monotonic() + _MOMENT_S, 0
    for tile in dict.fromkeys(request.tiles):
        try:
            made[tile] = make(tile) if tile in shown else Layer(None, "", b"")
        except (KayserError, OSError) as error:  # the other tiles may still be good
            problem = problem or error
            continue
        if (size := size + len(made[tile].values)) > _MOST_LAYER_BYTES or time.monotonic() > end_s:
            break
    if problem and not made:
        raise problem
    found = {r for layer in made.values() if request.kind == "reasons" for r in set(layer.values)}
    return Layers(tiles=made, names={r: name_of(r) for r in sorted(found - {NOT_REJECTED})})


def _layer_maker(request: AskLayer, subject: Subject) -> Callable[[int], Layer]:
    if request.kind == "reasons":
        return lambda tile: Layer((0, 254), "", reasons_in(subject, tile).tobytes())
    if request.kind == "leaves":
        leaves_of = trees.division_of(subject, request.tree).leaves_of
        return lambda tile: Layer((0, 254), "", leaves_of(subject, tile).tobytes())
    if request.band_cm1 is None:
        raise KayserError("A band's layer needs `band_cm1`.")
    pieces, axis = subject.pieces, subject.image.wavenumber
    band = bands_within(request.band_cm1, axis)
    if request.over_cm1 is None:
        return lambda tile: pack_layer(band_mean(pieces[tile], band), "absorbance")
    over = bands_within(request.over_cm1, axis)

    def ratio(tile: int) -> Layer:
        divisor = band_mean(pieces[tile], over)
        divisor[~(divisor > 0) | (subject.labels(tile) < 0)] = np.nan
        return pack_layer(band_mean(pieces[tile], band) / divisor, "ratio")

    return ratio
