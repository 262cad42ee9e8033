"""Copying between spectra × bands and bands × pixels, a square of cache lines at a time.

numpy moves one value at a time here, which takes longer than all the steps of a recipe.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from kayser.analysis.compute.block_kernels import (
    prefetch,  # only a hint, so a stale cache is harmless
)
from kayser.analysis.compute.jit import kernel

_LINE_BYTES = 64


def copy_values(source: NDArray[Any], target: NDArray[Any]) -> None:
    """``target[:] = source`` for bands × pixels, and quick where just one is stored by pixel."""
    size = target.itemsize
    loading = abs(source.strides[0]) == size
    table, block = (source, target) if loading else (target, source)
    alike = source.dtype == target.dtype and source.shape == target.shape and size in (4, 8)
    crossed = abs(table.strides[0]) == block.strides[1] == size
    if not (alike and crossed and target.flags.writeable) or min(block.shape) * size < _LINE_BYTES:
        target[:] = source
        return
    if table.strides[0] < 0:
        table, block = table[::-1], block[::-1]
    _transpose(
        np.uint32(0) if size == 4 else np.uint64(0), size, loading, len(block), block.shape[1],
        table.ctypes.data, table.strides[1], block.ctypes.data, block.strides[0],
    )  # fmt: skip


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_square(
    typing_context: Any, item: Any, source: Any, source_step: Any, target: Any, target_step: Any
) -> Any:
    """In registers: interleaving rows i and i + n/2, log₂ n times over, transposes n rows."""
    side = 8 * _LINE_BYTES // item.bitwidth
    half = side // 2
    line = ir.VectorType(ir.IntType(item.bitwidth), side)
    lanes = [lane + other for lane in range(half) for other in (0, side)]
    masks = [
        ir.Constant(ir.VectorType(ir.IntType(32), side), [lane + first for lane in lanes])
        for first in (0, half)
    ]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointers(first: Any, step: Any) -> list[Any]:
            places = [builder.add(first, builder.mul(step, step.type(i))) for i in range(side)]
            return [builder.inttoptr(place, line.as_pointer()) for place in places]

        rows = [builder.load(pointer, align=1) for pointer in pointers(*arguments[1:3])]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for row, pointer in zip(rows, pointers(*arguments[3:5]), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(item, *[types.int64] * 4), emit


@kernel
def _transpose(
    item: Any,
    size: int,
    loading: bool,
    bands: int,
    pixels: int,
    table: int,
    table_step: int,
    block: int,
    block_step: int,
) -> None:
    """Takes addresses and steps in bytes, so that one compilation serves every layout."""
    side = _LINE_BYTES // size
    for next_pixel in range(0, pixels, side):
        pixel = min(next_pixel, pixels - side)  # the last square overlaps the one before
        for next_band in range(0, bands, side):
            band = min(next_band, bands - side)
            in_table = table + pixel * table_step + band * size
            in_block = block + band * block_step + pixel * size
            for ahead in range(side, 2 * side):
                prefetch(in_table + ahead * table_step)
            if loading:
                _transpose_square(item, in_table, table_step, in_block, block_step)
            else:
                _transpose_square(item, in_block, block_step, in_table, table_step)
