"""Kernels of ME-EMSC. They take spectra × bands in float32, and work on one spectrum at a time."""

from typing import Any

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy import float32, int32
from numpy.typing import NDArray

from kayser.analysis.compute.jit import inlined, kernel, reducing_kernel

Array = NDArray[Any]

GRID_STEPS = 10  # along each of the two parameters of a sphere

# Bands worked on together. Rows a fixed distance apart in a flat array let the loops vectorise.
_TILE = 256
_LANES = 16
_ROWS_PER_PASS = 8


def _series(function: Any, low: float, high: float, degree: int) -> tuple[Any, ...]:
    """A polynomial that follows a function over a range, with the highest power first."""
    fitted = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(float32))


# numba's exp, sin and cos do not vectorise. Angles are in half turns, and enter squared.
_POWER_OF_TWO = _series(np.exp2, -0.5, 0.5, 6)
_SINE_OVER_ANGLE = _series(lambda square: np.pi * np.sinc(np.sqrt(square)), 0, 0.25, 4)
_COSINE = _series(lambda square: np.cos(np.pi * np.sqrt(square)), 0, 0.25, 5)
_SMALL_SQUARE = float32(0.02)  # of |w|: below this, the closed form cancels to rounding error


@inlined
def _polynomial(series: Any, x: Any) -> Any:
    value = series[0]
    for coefficient in series[1:]:
        value = value * x + coefficient
    return value


@inlined
def _decaying_wave(decay: Any, phase: Any) -> tuple[Any, Any]:
    """exp(−decay) × (cos phase, sin phase), for a decay that is not negative."""
    halvings, half_turns = decay * float32(-1 / np.log(2)), phase * float32(1 / np.pi)
    halvings = halvings if halvings > float32(-40) else float32(-40)
    exponent, whole = np.rint(halvings), np.rint(half_turns)
    angle = half_turns - whole
    sign_bit = int32(int32(whole) << int32(31))
    power = int32(int32(int32(int32(exponent) + int32(127)) << int32(23)) | sign_bit).view(float32)
    size = power * _polynomial(_POWER_OF_TWO, halvings - exponent)
    square = angle * angle
    return size * _polynomial(_COSINE, square), size * angle * _polynomial(_SINE_OVER_ANGLE, square)


@inlined
def _times(first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    (a, b), (c, d) = first, second
    return a * c - b * d, a * d + b * c


@kernel
def _extinction(inputs: Array, sizes: Any, gamma: Any, width: int, curves: Array) -> None:
    """Van de Hulst's efficiency 2 + 4 Re[exp(−w)/w + (exp(−w) − 1)/w²], for one tile of bands.

    w = αz, and z = γ × absorbance + i (wavenumber + γ × dispersion). The αs lie on a parabola, so
    three exponentials and a recurrence give all the others.
    """
    alphas, inverse_alphas, (first_step, step_growth) = sizes
    for band in range(width):
        a, b = gamma * inputs[band], inputs[2 * _TILE + band] + gamma * inputs[_TILE + band]
        wave = _decaying_wave(alphas[0] * a, alphas[0] * b)
        step = _decaying_wave(first_step * a, first_step * b)
        growth = _decaying_wave(step_growth * a, step_growth * b)
        inverse_square = float32(1) / (a * a + b * b)
        once = a * inverse_square, b * inverse_square  # 1/z, conjugated as the wave is
        twice = _times(once, once)
        for row in range(GRID_STEPS):
            alpha, inverse = alphas[row], inverse_alphas[row]
            real, imaginary = once[0] + inverse * twice[0], once[1] + inverse * twice[1]
            bracket = wave[0] * real - wave[1] * imaginary - inverse * twice[0]
            closed = float32(2) + float32(4) * inverse * bracket
            series = alpha * (float32(4 / 3) * a - alpha * (float32(0.5) * (a * a - b * b)))
            small = inverse_square > alpha * alpha / _SMALL_SQUARE
            curves[row * _TILE + band] = series if small else closed
            wave, step = _times(wave, step), _times(step, growth)


@kernel
def _mix(curves: Array, mixing: Array, width: int, totals: Array) -> None:
    for row in range(0, len(mixing), 2):  # two sums share each load
        first = to_fixed_tuple(mixing[row], GRID_STEPS)  # a tuple stays in registers
        second = to_fixed_tuple(mixing[row + 1], GRID_STEPS)
        pair = totals[row * _TILE :]
        for band in range(width):
            one, other = pair[band], pair[_TILE + band]
            for curve in range(GRID_STEPS):
                one += first[curve] * curves[curve * _TILE + band]
                other += second[curve] * curves[curve * _TILE + band]
            pair[band], pair[_TILE + band] = one, other


@kernel
def mixed_curves(
    targets: Array,
    dispersions: Array,
    wavenumber: Array,
    sizes: Any,
    gammas: Array,
    mixing: Array,
    out: Array,
) -> None:
    """Sums of each target's curves, less their part along the target: spectra × sums × bands.

    `sizes` holds the αs, their inverses, and their first and second difference, each as a tuple.
    `mixing` is gammas × sums × alphas, with an even number of sums.
    """
    inputs, curves = np.ones(3 * _TILE, float32), np.empty(GRID_STEPS * _TILE, float32)
    totals = np.empty(out.shape[1] * _TILE, float32)
    for spectrum in range(len(out)):
        target, sums = targets[spectrum], out[spectrum]
        for start in range(0, wavenumber.size, _TILE):
            count = min(_TILE, wavenumber.size - start)
            width = count + -count % _LANES  # so that no band is left to a scalar loop
            _copy(target[start:], inputs, count)
            _copy(dispersions[spectrum, start:], inputs[_TILE:], count)
            _copy(wavenumber[start:], inputs[2 * _TILE :], count)
            totals[:] = 0
            for step in range(gammas.size):
                _extinction(inputs, sizes, gammas[step], width, curves)
                _mix(curves, mixing[step], width, totals)
            for row in range(len(sums)):
                _copy(totals[row * _TILE :], sums[row, start:], count)
        squared_length = _dot(target, target)
        for row in range(len(sums)):
            _subtract(sums[row], _dot(sums[row], target) / squared_length, target)


@kernel
def rescale(guesses: Array, projection: Array, baseline: Array, weights: Array, out: Array) -> None:
    """Plain EMSC, weighted and clipped at zero. The last row of `projection` gives the scale."""
    for index in range(len(guesses)):
        guess, target = guesses[index], out[index]
        _copy(guess, target, guess.size)
        for term in range(len(baseline)):
            _subtract(target, _dot(guess, projection[term]), baseline[term])
        gain = float32(1) / _dot(guess, projection[-1])
        for band in range(target.size):
            value = target[band] * gain * weights[band]
            target[band] = float32(0) if value < 0 else value


@kernel
def add_product(spectra: Array, matrix: Array, out: Array) -> None:
    """out += spectra @ matrix. BLAS would round each spectrum according to its place."""
    whole, unused = len(matrix) - len(matrix) % _ROWS_PER_PASS, np.zeros(out.shape[1], float32)
    for start in range(0, whole, _ROWS_PER_PASS):
        rows = matrix[start : start + _ROWS_PER_PASS]
        for index in range(0, len(spectra), 2):  # two spectra share each load
            paired = min(index + 1, len(spectra) - 1)
            first = to_fixed_tuple(spectra[index, start:], _ROWS_PER_PASS)
            second = to_fixed_tuple(spectra[paired, start:], _ROWS_PER_PASS)
            total, other_total = out[index], out[paired] if paired > index else unused
            for band in range(total.size):
                one, other = total[band], other_total[band]
                for row in range(_ROWS_PER_PASS):
                    one += first[row] * rows[row, band]
                    other += second[row] * rows[row, band]
                total[band], other_total[band] = one, other
    for index in range(len(spectra)):
        for row in range(whole, len(matrix)):
            _subtract(out[index], -spectra[index, row], matrix[row])


@kernel
def fit(spectra: Array, targets: Array, components: Array, corrected: Array, fits: Array) -> None:
    """Least squares on a target, a constant, and components at right angles to it and each other.

    `fits` receives each spectrum's scale and root-mean-square residual.
    """
    bands = spectra.shape[1]
    constant = np.empty(bands, float32)
    for index in range(len(components)):
        target, residual = targets[index], corrected[index]
        for band in range(bands):
            residual[band], constant[band] = spectra[index, band], 1
        for row in range(components.shape[1]):
            component = components[index, row]
            squared_length = _dot(component, component)
            _subtract(residual, _dot(residual, component) / squared_length, component)
            _subtract(constant, _dot(constant, component) / squared_length, component)
        squared_length = _dot(target, target)
        along, shared = _dot(residual, target), _dot(constant, target)
        _subtract(residual, along / squared_length, target)
        _subtract(constant, shared / squared_length, target)
        offset = _dot(residual, constant) / _dot(constant, constant)
        _subtract(residual, offset, constant)
        scale = (along - offset * shared) / squared_length
        fits[index, 0], fits[index, 1] = scale, np.sqrt(_dot(residual, residual) / bands)
        for band in range(bands):
            residual[band] = target[band] + residual[band] / scale


@reducing_kernel
def _dot(first: Array, second: Array) -> Any:
    total = float32(0)
    for band in range(first.size):
        total += first[band] * second[band]
    return total


@inlined
def _subtract(values: Array, amount: Any, direction: Array) -> None:
    for band in range(values.size):
        values[band] -= amount * direction[band]


@inlined
def _copy(source: Array, destination: Array, count: int) -> None:
    for band in range(count):
        destination[band] = source[band]
