"""A Fourier transform of sixteen pixels at once, each in a vector lane of its own.

Library FFTs work along one record. Frames have the pixels side by side, so those would need two
transposes, which cost more than this whole transform. Here a pixel's result also cannot depend on
its neighbours, or on where in a tile it falls.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy import float32
from numpy.typing import NDArray

from kayser.analysis.compute.jit import kernel

Array = NDArray[Any]

LANES = 16
_CHUNK = 128  # points that are finished together, while they are in the nearest cache

# numba does not vectorise a loop that stores to eight rows of one array, so the butterflies work
# on a vector type. LLVM splits it to fit whatever registers the processor has.
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    """A named class, so that a kernel from the cache and one compiled now agree on it."""


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda context: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(operation, _lanes, _lanes)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def _load(typing_context: Any, array: Any, start: Any) -> Any:
    """The values from `start` on, of a contiguous float32 array."""
    return _lanes(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing_context: Any, array: Any, start: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, values), emit


@intrinsic  # type: ignore[untyped-decorator]
def _spread(typing_context: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@kernel
def _get(z: Array, point: int) -> tuple[Any, Any]:
    return _load(z, 2 * LANES * point), _load(z, 2 * LANES * point + LANES)


@kernel
def _put(z: Array, point: int, real: Any, imaginary: Any) -> None:
    _store(z, 2 * LANES * point, real)
    _store(z, 2 * LANES * point + LANES, imaginary)


@kernel
def _put_turned(z: Array, point: int, real: Any, imaginary: Any, turn: Any) -> None:
    cosine, sine = _spread(turn.real), _spread(turn.imag)
    _put(z, point, real * cosine - imaginary * sine, real * sine + imaginary * cosine)


@kernel
def _split_in_four(z: Array, start: int, stop: int, span: int, turns: Array) -> None:
    """Two steps of decimation in frequency, on each run of `span` points."""
    quarter, stride = span // 4, turns.size // span
    for run in range(start, stop, span):
        for offset in range(quarter):
            at, angle = run + offset, np.uintp(offset * stride)
            (ar, ai), (br, bi) = _get(z, at), _get(z, at + quarter)
            (cr, ci), (dr, di) = _get(z, at + 2 * quarter), _get(z, at + 3 * quarter)
            ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
            br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
            _put(z, at, ar + br, ai + bi)
            _put_turned(z, at + quarter, ar - br, ai - bi, turns[angle + angle])
            _put_turned(z, at + 2 * quarter, cr + di, ci - dr, turns[angle])
            _put_turned(z, at + 3 * quarter, cr - di, ci + dr, turns[angle + angle + angle])


@kernel
def _fft(z: Array, turns: Array) -> None:
    """In place, leaving the frequencies in bit-reversed order. It goes depth first."""
    length = turns.size
    chunk = min(_CHUNK, length)
    for start in range(0, length, chunk):
        span = length
        while span >= 4:
            if start % span == 0:
                _split_in_four(z, start, start + max(span, chunk), span, turns)
            span //= 4
        if span == 2:
            for at in range(start, start + chunk, 2):
                (ar, ai), (br, bi) = _get(z, at), _get(z, at + 1)
                _put(z, at, ar + br, ai + bi)
                _put(z, at + 1, ar - br, ai - bi)


@kernel
def add_spectra(
    sweep: Array, mean: Array, count: int, plan: Any, z: Array, share: Any, out: Array
) -> None:
    """Add `share` of the phase-corrected spectra of the first `count` columns to `out`.

    The whole sweep and the piece that gives its phase go through one complex transform, as its
    real and imaginary parts, and are told apart afterwards by their symmetry.
    """
    width, last = sweep.shape[1], plan.turns.size - 1
    for first in range(0, count, LANES):
        z[:] = 0
        level = _load(mean, first)
        for point in range(sweep.shape[0]):
            value = _load(sweep, point * width + first) - level
            at = (point - plan.zero_path) & last
            real, imaginary = _get(z, at)
            real = real + value * _spread(plan.weights[point])
            _put(z, at, real, imaginary + value * _spread(plan.phase_weights[point]))
        _fft(z, plan.turns)
        for band in range(out.shape[0]):
            (ar, ai), (br, bi) = _get(z, plan.places[band]), _get(z, plan.mirrored[band])
            cosine, sine = ai + bi, br - ar
            along = ((ar + br) * cosine + (ai - bi) * sine) * _spread(share * float32(0.5))
            along = _over_root(along, cosine * cosine + sine * sine + _spread(float32(1e-37)))
            _store(out, band * width + first, _load(out, band * width + first) + along)


@intrinsic  # type: ignore[untyped-decorator]
def _over_root(typing_context: Any, values: Any, squares: Any) -> Any:
    """values / √squares."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
        return builder.fdiv(arguments[0], builder.call(root, [arguments[1]]))

    return _lanes(values, squares), emit


@kernel
def centre(sweep: Array, nonlinearity: Any, full_scale: Any, mean: Array, clipped: Array) -> None:
    """Undo y = x − αx² in place, and find each pixel's mean.

    `clipped` is set for a pixel that reaches `full_scale`.
    """
    mean[:] = 0
    first = sweep[0]
    for point in range(sweep.shape[0]):
        row = sweep[point]
        if full_scale < np.inf:
            for pixel in range(row.size):
                clipped[pixel] += float32(row[pixel] >= full_scale)
        if nonlinearity:
            for pixel in range(row.size):
                row[pixel] /= float32(0.5) + np.sqrt(float32(0.25) - nonlinearity * row[pixel])
        for pixel in range(row.size):
            mean[pixel] += row[pixel] - first[pixel]  # a sum of small numbers keeps its digits
    for pixel in range(mean.size):
        mean[pixel] = first[pixel] + mean[pixel] / float32(sweep.shape[0])
