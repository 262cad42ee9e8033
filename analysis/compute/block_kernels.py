"""Kernels on a block of bands × pixels.

Every inner loop runs along the pixels. Each pixel therefore has a vector lane to itself: it cannot
affect a neighbour, and its result does not depend on where in a block it falls.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, int32
from numpy.typing import NDArray

from kayser.analysis.compute.jit import inlined, kernel
from kayser.analysis.reasons import Reason

Array = NDArray[Any]

_TAPS_PER_PASS = 3

_INVALID, _SATURATED, _FLAT = int(Reason.INVALID), int(Reason.SATURATED), int(Reason.FLAT)
_SQRT_HALF_BITS = 0x3F3504F3
# −log₁₀(1 + m) / m by least squares on √½ ≤ 1 + m < √2; the error is below 2e-8.
_LOG_SERIES = tuple(
    np.array(
        [0.0430550568, -0.0709583209, 0.0754073842, -0.0863609221,
         0.10839024, -0.144775057, 0.217150268, -0.434294416],
        float32,
    )
)  # fmt: skip
_CACHE_LINE_BYTES = 64
_PREFETCH_FRAMES = 4


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, address: Any) -> Any:
    """Ask for a cache line. Any address is safe: a prefetch never faults."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flag, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return types.void(address), emit


@inlined
def _prefetch_run(run: Array, distance_bytes: int) -> None:
    # The processor cannot foresee a jump from one frame to the next.
    for offset in range(0, run.size * run.itemsize, _CACHE_LINE_BYTES):
        prefetch(np.int64(run.ctypes.data) + distance_bytes + offset)


@inlined
def _minus_log10(ratio: Any) -> Any:
    """From the float's own bits, because numba's log10 does not vectorise."""
    bits = float32(ratio).view(int32)
    exponent = int32(int32(bits - int32(_SQRT_HALF_BITS)) >> int32(23))
    mantissa = int32(bits - int32(exponent << int32(23))).view(float32) - float32(1)
    series = float32(0)
    for coefficient in _LOG_SERIES:
        series = series * mantissa + coefficient
    value = series * mantissa - float32(exponent) * float32(0.30102999566)
    value = value if ratio < float32(np.inf) else -ratio  # NaN stays NaN
    return float32(np.inf) if ratio < float32(1e-37) else value


@kernel
def ratio_to_absorbance(block: Array, scale: Any) -> None:
    """In place: −log₁₀(scale × value). No light gives +∞."""
    for band in range(block.shape[0]):
        row = block[band]
        for pixel in range(row.size):
            row[pixel] = _minus_log10(row[pixel] * scale)


@kernel
def counts_to_absorbance(
    counts: Array,
    dark: Array,
    background: Array,
    background_dark: Array,
    full_scale: Any,
    descending: bool,
    start: int,
    stop: int,
    block: Array,
) -> None:
    """A saturated detector gives −∞, no light +∞, and a dead background pixel NaN."""
    bands = counts.shape[0]
    offset, blank_offset = dark[start:stop], background_dark[start:stop]
    for band in range(bands):
        sample, blank = counts[band, start:stop], background[band, start:stop]
        _prefetch_run(sample, _PREFETCH_FRAMES * counts.strides[0])
        _prefetch_run(blank, _PREFETCH_FRAMES * background.strides[0])
        row = block[bands - 1 - band if descending else band]
        for pixel in range(sample.size):
            level, blank_level = float32(sample[pixel]), float32(blank[pixel])
            light = blank_level - blank_offset[pixel]
            value = _minus_log10((level - offset[pixel]) / light)
            value = value if light > 0 else float32(np.nan)
            clipped = (level >= full_scale) | (blank_level >= full_scale)
            row[pixel] = float32(-np.inf) if clipped else value


@inlined
def _larger(first: Any, second: Any) -> Any:
    """NaN if either is."""
    return first if (first > second) | (first != first) else second


@kernel
def screen(block: Array, bands: Array, ceiling: Any, peak: Array, reasons: Array) -> None:
    """Reject the pixels that are NaN, or beyond ±`ceiling`, in any of `bands`.

    `peak` is left holding each pixel's largest magnitude.
    """
    peak[:] = 0
    last = len(bands) - 1
    for first in range(0, len(bands), 4):
        a, b = block[bands[first]], block[bands[min(first + 1, last)]]
        c, d = block[bands[min(first + 2, last)]], block[bands[min(first + 3, last)]]
        for pixel in range(peak.size):
            size = _larger(abs(a[pixel]), abs(b[pixel]))
            peak[pixel] = _larger(_larger(size, _larger(abs(c[pixel]), abs(d[pixel]))), peak[pixel])
    for pixel in range(reasons.size):
        if reasons[pixel] == 0 and not peak[pixel] <= ceiling:
            reasons[pixel] = _SATURATED if peak[pixel] > ceiling else _INVALID


@kernel
def reject_outside(values: Array, low: float, high: float, reason: int, reasons: Array) -> None:
    """Reject the pixels for which low < value ≤ high does not hold."""
    for pixel in range(reasons.size):
        if reasons[pixel] == 0 and not low < values[pixel] <= high:
            reasons[pixel] = reason


@inlined
def _nine_taps(block: Array, at: Array, weights: Array, row: Array) -> None:
    """The usual filter in one pass, with every weight in a register."""
    a, b, c, d, e = block[at[0]], block[at[1]], block[at[2]], block[at[3]], block[at[4]]
    f, g, h, i = block[at[5]], block[at[6]], block[at[7]], block[at[8]]
    wa, wb, wc, wd, we, wf, wg, wh, wi = weights[:9]
    for pixel in range(row.size):
        start = wa * a[pixel] + wb * b[pixel] + wc * c[pixel] + wd * d[pixel] + we * e[pixel]
        row[pixel] = start + wf * f[pixel] + wg * g[pixel] + wh * h[pixel] + wi * i[pixel]


@kernel
def apply_taps(
    block: Array, bands: Array, weights: Array, add: bool, gain: Array, out: Array
) -> None:
    """out[i] = gain × (Σ weights[i, t] × block[bands[i, t]], plus out[i] itself if `add`)."""
    for index in range(bands.shape[0]):
        row = out[index]
        if add and gain.size and bands.shape[1] == 1:  # a selection, after EMSC
            a, wa = block[bands[index, 0]], weights[index, 0]
            for pixel in range(row.size):
                row[pixel] = (row[pixel] + wa * a[pixel]) * gain[pixel]
            continue
        first = 0 if add or bands.shape[1] < 9 else 9
        if first:
            _nine_taps(block, bands[index], weights[index], row)
        elif not add:
            row[:] = 0
        whole = bands.shape[1] - bands.shape[1] % _TAPS_PER_PASS
        for tap in range(first, whole, _TAPS_PER_PASS):
            a, b, c = (
                block[bands[index, tap]],
                block[bands[index, tap + 1]],
                block[bands[index, tap + 2]],
            )
            wa, wb, wc = weights[index, tap], weights[index, tap + 1], weights[index, tap + 2]
            for pixel in range(row.size):
                row[pixel] = row[pixel] + wa * a[pixel] + wb * b[pixel] + wc * c[pixel]
        for tap in range(whole, bands.shape[1]):
            a, wa = block[bands[index, tap]], weights[index, tap]
            for pixel in range(row.size):
                row[pixel] += wa * a[pixel]
        for pixel in range(gain.size):
            row[pixel] *= gain[pixel]


@kernel
def sum_squares(block: Array, band_weights: Array, out: Array) -> None:
    out[:] = 0
    for band in range(block.shape[0]):
        row, weight = block[band], band_weights[band]
        for pixel in range(row.size):
            weighted = weight * row[pixel]
            out[pixel] += weighted * weighted


@kernel
def normalise(block: Array, squares: Array, shortest: float, reasons: Array, out: Array) -> None:
    """Scale each pixel to unit length. `squares` holds the squared lengths, and is used up."""
    for pixel in range(squares.size):
        length = np.sqrt(squares[pixel])
        if reasons[pixel] == 0 and not shortest < length < np.inf:
            reasons[pixel] = _FLAT if length <= shortest else _INVALID
        squares[pixel] = 1 / length
    for band in range(block.shape[0]):
        row = out[band]
        if block.ctypes.data != out.ctypes.data:
            source = block[band]
            for pixel in range(row.size):
                row[pixel] = source[pixel] * squares[pixel]
        else:
            for pixel in range(row.size):
                row[pixel] *= squares[pixel]


@kernel
def best_rows(scores: Array, bias: Array, reasons: Array, best: Array, labels: Array) -> None:
    """Label each pixel with the row of its highest score + bias, or −1 if it was rejected."""
    best[:] = -np.inf
    for index in range(scores.shape[0]):
        row, offset, label = scores[index], bias[index], np.int16(index)
        for pixel in range(labels.size):
            score = row[pixel] + offset
            better = score > best[pixel]
            best[pixel] = score if better else best[pixel]
            labels[pixel] = label if better else labels[pixel]
    for pixel in range(labels.size):
        if reasons[pixel] == 0 and not best[pixel] > -np.inf:
            reasons[pixel] = _INVALID
        if reasons[pixel]:
            labels[pixel] = -1


@kernel
def add_by_label(spectra: Array, labels: Array, sums: Array, gaps: Array) -> None:
    """Add each labelled pixel to its label's spectrum. Values that are not finite count as gaps.

    `spectra` is pixels × bands. A kept pixel can have gaps where its recipe does not look.
    """
    for pixel in range(labels.size):
        if labels[pixel] >= 0:
            total, missing = sums[labels[pixel]], gaps[labels[pixel]]
            spectrum, unknown = spectra[pixel], 0
            for band in range(spectrum.size):
                known = abs(spectrum[band]) < np.inf
                total[band] += spectrum[band] if known else float32(0)
                unknown += not known
            for band in range(spectrum.size if unknown else 0):
                missing[band] += not abs(spectrum[band]) < np.inf
