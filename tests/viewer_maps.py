"""Maps that are made up, for a hub to publish."""

import numpy as np

from kayser.palette import cluster_colour
from kayser.protocol.messages import Cluster, MapUpdate, State, Status, TileCodes
from kayser.tile import Window

MARKUP = "<img src=x onerror=alert(1)>"


def status_of(rows, columns, **fields):
    usual = {
        "name": "a",
        "state": State.SCANNING,
        "pixel_size_um": None,
        "tiles_planned": 2,
        "tiles_stored": 1,
        "tiles_mapped": 1,
        "failed": (),
        "message": "",
        "notes": (),
    }
    return Status(rows=rows, columns=columns, **usual | fields)


def random_labels(rows, columns, seed=0):
    return np.random.default_rng(seed).integers(-1, 5, (rows, columns))


def colours_of(labels):
    return [cluster_colour(label) for label in range(labels.max() + 1)]


def update_of(labels, tile_shape, run="run", **status):
    """A run whose map is `labels`. Its codes are not its labels, as in a real one."""
    tops, lefts = (
        range(0, side, size) for side, size in zip(labels.shape, tile_shape, strict=True)
    )
    tiles = []
    for top in tops:
        for left in lefts:
            part = labels[top:, left:][: tile_shape[0], : tile_shape[1]]
            codes = np.where(part < 0, 255, labels.max() - part).astype(np.uint8)
            tiles.append(TileCodes(len(tiles), Window(top, left, *part.shape), codes.tobytes()))
    counts = np.bincount(labels[labels >= 0]).tolist()
    return MapUpdate(
        run,
        status=status_of(*labels.shape, **status),
        legend=tuple(map(Cluster, colours_of(labels), counts)),
        tiles=tuple(tiles),
        lookups={tile.tile: bytes(range(labels.max(), -1, -1)) for tile in tiles},
    )


def rgb(*colours):
    """One row of pixels."""
    return [[list(bytes.fromhex(colour[1:])) for colour in colours]]
