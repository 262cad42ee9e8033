"""Copying between spectra × bands and bands × pixels, a square of cache lines at a time.

numpy moves one value at a time here, which takes longer than all the steps of a recipe.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from kayser.analysis.jit import kernel

_LINE_BYTES = 64


def copy_values(source: NDArray[Any], target: NDArray[Any]) -> None:
    """``target[:] = source`` for separate matrices, and quick where their layouts are crossed."""
    size = target.itemsize
    same = source.dtype == target.dtype and source.shape == target.shape and size in (4, 8)
    if abs(source.strides[1]) != size:
        source, target = source.T, target.T
    crossed = same and abs(source.strides[1]) == abs(target.strides[0]) == size
    if not crossed or min(target.shape) * size < _LINE_BYTES or not target.flags.writeable:
        target[:] = source
        return
    forwards = np.s_[:: target.strides[0] // size, :: source.strides[1] // size]
    source, target = source[forwards], target[forwards]
    _transpose(
        np.uint32(0) if size == 4 else np.uint64(0), _LINE_BYTES // size, *source.shape,
        source.ctypes.data, source.strides[0], target.ctypes.data, target.strides[1],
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
    side: int,
    rows: int,
    columns: int,
    source: int,
    source_step: int,
    target: int,
    target_step: int,
) -> None:
    """Takes addresses and steps in bytes, so that one compilation serves every layout."""
    size = _LINE_BYTES // side
    for top in range(0, rows, side):
        row = min(top, rows - side)  # the last square overlaps the one before
        for left in range(0, columns, side):
            column = min(left, columns - side)
            _transpose_square(
                item,
                source + row * source_step + column * size,
                source_step,
                target + column * target_step + row * size,
                target_step,
            )
