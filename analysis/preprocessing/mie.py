"""ME-EMSC: the correction of resonant Mie scatter (Solheim et al., J. Biophotonics 2019).

A guess at a spectrum's pure absorbance gives a complex refractive index, and so the extinction of
a grid of spheres. EMSC with the principal components of those curves gives a better guess.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.preprocessing import mie_kernels
from kayser.analysis.preprocessing.emsc import emsc_basis
from kayser.analysis.preprocessing.mie_kernels import GRID_STEPS
from kayser.analysis.preprocessing.mie_step import MAX_COMPONENTS, MeEmscStep
from kayser.axis import Axis
from kayser.errors import RecipeError

Array = NDArray[Any]

_EXPLAINED_VARIANCE = 0.9996
_THICKNESS_FACTOR = 0.25  # the paper's h, from absorbance to imaginary index
_PADDING_BANDS = 200
_SPARE_SUMS = 9
_HIGHEST_REFERENCE = 10  # anything above is counts or a percentage
_BATCH = 48


class Spheres:
    """The grid of scatterers, as the paper's α₀ (in cm) and γ (in cm⁻¹)."""

    def __init__(self, index: tuple[float, float], radius_um: tuple[float, float]) -> None:
        contrast = np.linspace(min(index), max(index), GRID_STEPS) - 1
        radius_cm = 1e-4 * np.linspace(min(radius_um), max(radius_um), GRID_STEPS)
        alphas = 4 * np.pi * contrast * radius_cm
        differences = np.array([np.diff(alphas, order)[0] for order in (1, 2)])
        self._sizes = tuple(tuple(_single(row)) for row in (alphas, 1 / alphas, differences))
        self._gammas = _single(2 * _THICKNESS_FACTOR * np.log(10) / (np.pi * alphas))

    def mix(self, targets: Array, dispersions: Array, axis: Array, mixing: Array) -> Array:
        """Spectra × sums × bands of extinction efficiency, at right angles to each target.

        `mixing` is sums × spheres, with α₀ changing fastest.
        """
        by_gamma = _single(mixing.reshape(-1, GRID_STEPS, GRID_STEPS).swapaxes(0, 1))
        sums = np.empty((len(targets), len(mixing), axis.size), np.float32)
        mie_kernels.mixed_curves(
            targets, dispersions, axis, self._sizes, self._gammas, by_gamma, sums
        )
        return sums


def kramers_kronig(axis: Axis) -> Array:
    """The matrix for which absorbance @ matrix = ν × the real index that goes with absorbance / ν.

    The Hilbert transform is taken on an even grid, with the spectrum held level past its ends.
    """
    steps = np.diff(axis)
    finer = min(4, round(steps.mean() / steps.min()))
    padding = _PADDING_BANDS * finer
    positions = np.arange(-padding, steps.size * finer + padding + 1)
    grid = axis[0] + positions * steps.mean() / finer
    divisor = np.maximum(grid, axis[0] / 5)  # the padding of a coarse axis would pass through zero
    matrix = np.empty((axis.size, axis.size), np.float32)
    for band in range(axis.size):
        imaginary = np.interp(grid, axis, np.arange(axis.size) == band) / divisor
        real = np.fft.irfft(1j * np.fft.rfft(imaginary), grid.size)
        matrix[band] = axis * np.interp(axis, grid, real)
    return matrix


class MieModel:
    """What the corrections of all spectra share. Threads may use one model together."""

    def __init__(
        self, axis: Axis, reference: Array, settings: MeEmscStep, weights: Array | None = None
    ) -> None:
        self.reference = reference
        self._axis, self._iterations = _single(axis), settings.iterations
        self._spheres = Spheres(settings.index, settings.radius_um)
        self._weights = _single(np.ones(axis.size) if weights is None else weights)
        positive = np.maximum(reference, 0)
        self._first_target = target = _single([positive * self._weights])
        if not 0 < np.ptp(target) <= target.max() <= _HIGHEST_REFERENCE:
            raise RecipeError(
                f"ME-EMSC needs a reference with bands of absorbance between 0 and "
                f"{_HIGHEST_REFERENCE}, but this one runs from {reference.min():.3g} to "
                f"{reference.max():.3g}. Give it the absorbance of tissue, without a derivative."
            )
        plain = emsc_basis(axis, positive, order=2)
        self._projection = _single([*plain.projection, plain.projection[-1] / plain.target_length])
        self._baseline = _single(plain.nuisance.T)
        self._kramers_kronig = kramers_kronig(axis)

        curves = self._curves(target, np.eye(GRID_STEPS**2))[0]
        with single_threaded_blas():
            left, singular, right = np.linalg.svd(curves.astype(np.float64), full_matrices=False)
        explained = np.cumsum(singular**2) / np.sum(singular**2)
        enough = int(np.argmax(explained > _EXPLAINED_VARIANCE)) + 1
        self.components = settings.components or min(enough, MAX_COMPONENTS)
        self._first_components = _single(right[: self.components])
        # The curves vary smoothly over the grid, so a few fixed sums of them hold the leading
        # components of any similar spectrum. That leaves each spectrum a small eigenproblem.
        sums = self.components + _SPARE_SUMS
        self._mixing = _single(left.T[: sums + sums % 2])

    def correct(self, spectra: Array) -> tuple[Array, Array, Array]:
        """Corrected spectra × bands, and each one's scale and root-mean-square residual."""
        spectra = _single(spectra)
        corrected, fits = np.empty_like(spectra), np.empty((len(spectra), 2), np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, len(spectra), _BATCH):
                some = slice(start, start + _BATCH)
                self._iterate(spectra[some], corrected[some], fits[some])
        return corrected, fits[:, 0], fits[:, 1]

    def _iterate(self, spectra: Array, guesses: Array, fits: Array) -> None:
        """A fixed number of times: the residual is often least while the scale is still wrong."""
        targets = np.tile(self._first_target, (len(spectra), 1))
        components = np.tile(self._first_components, (len(spectra), 1, 1))
        mie_kernels.fit(spectra, targets, components, guesses, fits)
        # Later guesses take in whatever is foreign to the reference, and so hide it.
        first_residual = fits[:, 1].copy()
        for _ in range(self._iterations - 1):
            mie_kernels.fit(spectra, *self._terms(guesses), guesses, fits)
        fits[:, 1] = np.maximum(fits[:, 1], first_residual)

    def _terms(self, guesses: Array) -> tuple[Array, Array]:
        """Each guess as a target, on the reference's scale and baseline, and its components."""
        targets = np.empty_like(guesses)
        mie_kernels.rescale(guesses, self._projection, self._baseline, self._weights, targets)
        sums = self._curves(targets, self._mixing)
        gram = sums @ sums.swapaxes(1, 2)
        gram[~np.isfinite(gram)] = 0  # LAPACK would refuse the whole batch
        leading = np.linalg.eigh(gram)[1][:, :, : -self.components - 1 : -1]
        return targets, _single(leading.swapaxes(1, 2)) @ sums

    def _curves(self, targets: Array, mixing: Array) -> Array:
        dispersions = np.zeros_like(targets)
        mie_kernels.add_product(targets, self._kramers_kronig, dispersions)
        return self._spheres.mix(targets, dispersions, self._axis, mixing)


def _single(values: ArrayLike) -> Array:
    return np.ascontiguousarray(values, np.float32)
