"""Kernels that change a spectrum's shape, on blocks of bands × pixels. No pixel affects another."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint32, uint64
from numpy.typing import NDArray

from kayser.analysis.compute.jit import inlined, kernel

Array = NDArray[Any]

_WORD_BITS = 32


@kernel
def rubber_band(block: Array, axis: Array, reasons: Array, slopes: Array, out: Array) -> None:
    """Subtract each kept pixel's lower convex hull. `slopes` is zero before and after."""
    bands, width = block.shape
    ruled_out = np.zeros((bands // _WORD_BITS + 1, width), uint32)
    _rule_out(block, axis, 0, bands - 1, -1, ruled_out)
    _rule_out(block, axis, bands - 1, 0, 1, ruled_out)
    corners, xs, ys = np.empty(bands, uint64), np.empty(bands), np.empty(bands)
    for pixel in range(width):
        if reasons[pixel]:
            continue
        count = 0
        for word in range(len(ruled_out)):
            left = uint64(ruled_out[word, pixel]) ^ uint64(0xFFFFFFFF)
            while left:
                band = uint64(word * _WORD_BITS) + uint64(trailing_zeros(left))
                left &= left - uint64(1)
                if band >= uint64(bands):
                    break
                corners[count], xs[count], ys[count] = band, axis[band], block[band, pixel]
                count += 1
        count = _lower_hull(corners, xs, ys, count)
        slopes[bands - 1, pixel] = 1  # the last band is a corner, with no line after it
        for index in range(count - 1):
            slope = (ys[index + 1] - ys[index]) / (xs[index + 1] - xs[index])
            # Zero means "no corner", so a level stretch gets a slope too small to matter.
            slopes[corners[index], pixel] = slope if abs(slope) > 1e-30 else 1e-30
    _subtract_lines(block, axis, slopes, out)


@inlined
def _rule_out(block: Array, axis: Array, pivot: int, first: int, step: int, bits: Array) -> None:
    """Mark the bands that lie above a chord from one end of the spectrum to a band beyond them.

    This runs along the pixels without a branch, and leaves the hull few candidates.
    """
    lowest, origin = np.full(block.shape[1], np.inf, block.dtype), block[pivot]
    for band in range(first, pivot, step):
        row, word, bit = block[band], bits[band // _WORD_BITS], uint32(1 << band % _WORD_BITS)
        per_cm1 = block.dtype.type(1 / abs(axis[band] - axis[pivot]))
        for pixel in range(row.size):
            slope, held = (row[pixel] - origin[pixel]) * per_cm1, lowest[pixel]
            word[pixel] |= bit if slope > held else uint32(0)
            lowest[pixel] = held if slope > held else slope


@inlined
def _lower_hull(corners: Array, xs: Array, ys: Array, count: int) -> int:
    """Andrew's monotone chain, in place. Returns how many corners are left."""
    top = 0
    for index in range(1, count):
        x, y = xs[index], ys[index]
        while top and (ys[top] - ys[top - 1]) * (x - xs[top]) >= (y - ys[top]) * (
            xs[top] - xs[top - 1]
        ):
            top -= 1
        top += 1
        corners[top], xs[top], ys[top] = corners[index], x, y
    return top + 1


@inlined
def _subtract_lines(block: Array, axis: Array, slopes: Array, out: Array) -> None:
    width, real = block.shape[1], block.dtype.type
    start, level = np.zeros(width, block.dtype), np.zeros(width, block.dtype)
    slope = np.zeros(width, block.dtype)
    for band in range(len(block)):
        row, turns, result, x = block[band], slopes[band], out[band], real(axis[band] - axis[0])
        for pixel in range(width):
            value, turn = row[pixel], turns[pixel]
            x0, y0, rise = start[pixel], level[pixel], slope[pixel]
            x0, y0 = x if turn != 0 else x0, value if turn != 0 else y0
            rise = turn if turn != 0 else rise
            start[pixel], level[pixel], slope[pixel], turns[pixel] = x0, y0, rise, 0
            result[pixel] = value - y0 - rise * (x - x0)


@kernel
def centre(block: Array, mean: Array, out: Array) -> None:
    """Subtract each pixel's mean. Summing from the first band leaves a constant exactly zero."""
    first = block[0]
    mean[:] = 0
    for band in range(len(block)):
        row = block[band]
        for pixel in range(row.size):
            mean[pixel] += row[pixel] - first[pixel]
    mean /= len(block)
    for band in range(len(block)):
        row, result = block[band], out[band]
        for pixel in range(row.size):
            result[pixel] = (row[pixel] - first[pixel]) - mean[pixel]


@kernel
def peak_positions(block: Array, axis: Array, out: Array) -> None:
    """The top of the parabola through each pixel's highest band and its two neighbours."""
    best, highest = np.zeros(out.size, np.int32), block[0].copy()
    for band in range(1, len(block)):
        row = block[band]
        for pixel in range(out.size):
            higher = row[pixel] > highest[pixel]
            best[pixel] = band if higher else best[pixel]
            highest[pixel] = row[pixel] if higher else highest[pixel]
    for pixel in range(out.size):
        top = best[pixel]
        out[pixel] = axis[top]
        if 0 < top < len(block) - 1:
            before, after = axis[top] - axis[top - 1], axis[top + 1] - axis[top]
            rise = (highest[pixel] - block[top - 1, pixel]) / before
            fall = (highest[pixel] - block[top + 1, pixel]) / after
            out[pixel] += (before + after) / 2 * rise / (rise + fall) - before / 2


@kernel
def read_at_offsets(block: Array, axis: Array, reach: Array, offsets: Array, out: Array) -> None:
    """Interpolate each pixel at axis + its offset, between bands reach[i, 0] and reach[i, 1].

    The broken line is summed as ramps, so that all pixels read the same bands.
    """
    real = block.dtype.type
    for index in range(len(block)):
        result, first = out[index], block[reach[index, 0]]
        for pixel in range(result.size):
            result[pixel] = first[pixel]
        for band in range(reach[index, 0], reach[index, 1]):
            low, high = block[band], block[band + 1]
            ahead, per_cm1 = real(axis[index] - axis[band]), real(1 / (axis[band + 1] - axis[band]))
            for pixel in range(result.size):
                share = min(max((ahead + offsets[pixel]) * per_cm1, real(0)), real(1))
                result[pixel] += share * (high[pixel] - low[pixel])
