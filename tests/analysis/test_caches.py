"""What is kept only to save work is made again when it is damaged."""

import numba
import numpy as np
from stored_support import flip

from kayser.analysis.compute.jit import kernel
from kayser.analysis.sealed_arrays import read_arrays, write_arrays


def doubled(value):
    return 2 * value


def test_a_damaged_kernel_is_compiled_again(tmp_path, monkeypatch):
    def was_cached():
        compiled = kernel(doubled)
        assert compiled(21) == 42
        return bool(compiled.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert (was_cached(), was_cached()) == (False, True)
    for pattern in ("*.nbi", "*.nbc"):
        flip(next(tmp_path.rglob(pattern)), 800)
        assert (was_cached(), was_cached()) == (False, True)


def test_arrays_whose_shape_has_changed_are_not_used(tmp_path):
    with (path := tmp_path / "a.arrays").open("w+b") as file:
        write_arrays(file, {"values": np.arange(30_000)})
    np.testing.assert_array_equal(read_arrays(path)["values"], np.arange(30_000))
    path.write_bytes(path.read_bytes().replace((30_000).to_bytes(2), (20_000).to_bytes(2), 1))
    assert read_arrays(path) == {}
