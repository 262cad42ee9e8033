from types import SimpleNamespace

import numpy as np

from kayser.analysis.tile_reader import TileReader
from kayser.tile import Signal, Tile, Window


def test_a_tile_that_one_pass_missed_stays_out_and_is_named():
    def load(bands):
        if away and away.pop():
            raise FileNotFoundError(2, "No such file", "first.dmd")
        return Tile(np.ones((3, 4), np.float32), Signal.ABSORBANCE)

    away = [True]
    pieces = [SimpleNamespace(window=Window(0, left, 2, 2), load=load) for left in (0, 2)]
    reader = TileReader([SimpleNamespace(pieces=pieces)], [slice(None)], 2, lambda done: None)
    assert [[piece for piece, _ in reader.tiles(0)] for _ in range(2)] == [pieces[1:]] * 2
    assert "first.dmd" in reader.left_out(0)[0]
