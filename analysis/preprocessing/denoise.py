"""Denoising by keeping a few components: those of most variance (PCA), or of most signal to
noise (the minimum noise fraction, MNF)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kayser.analysis.compute.blocks import Array, Block
from kayser.analysis.preprocessing.learning import Evidence, Matrix, State, stored
from kayser.analysis.preprocessing.stages import Bands, Constants, Linear
from kayser.analysis.preprocessing.taps import Taps
from kayser.axis import Axis

MAX_BANDS = 4096  # the covariance is bands × bands
PAIRS_PER_BAND = 3  # with fewer, directions that seem quiet by chance pass for signal

# Smoothing, zero filling and EMSC leave directions with no noise but rounding, which must not
# be amplified. No direction counts as quieter than this share of the noisiest one's variance.
_QUIETEST = 1e-2
_LEAST_VARIANCE = 1e-9
_MEDIAN_BANDS = 9
_CHUNK_SPECTRA = 2048


@dataclass(frozen=True)
class Components:
    """A denoised spectrum is mean + loadings.T @ filters @ (spectrum − mean)."""

    mean: Matrix  # bands
    filters: Matrix  # components × bands
    loadings: Matrix  # components × bands


def leading_components(
    spectra: Array, shares: Matrix, count: int, noise: Matrix | None = None
) -> Components:
    """PCA, or MNF if given the covariance of the noise. `shares` sum to one."""
    mean = np.asarray(shares @ spectra, np.float64)
    covariance = _scatter(spectra, mean, shares)
    if noise is None:
        directions = _leading(covariance, count)
        return Components(mean, directions, directions)
    colouring = np.linalg.cholesky(noise)
    whitening = np.linalg.inv(colouring)
    directions = _leading(whitening @ covariance @ whitening.T, count)
    return Components(mean, directions @ whitening, directions @ colouring.T)


def noise_covariance(differences: Array, count: int) -> Matrix:
    """From pairs × bands of differences between neighbours, for an MNF of `count` components.

    Neighbours also differ in thickness and composition. Taken for noise, that would make MNF
    discard the very bands that tell tissues apart. It fills only a few directions, so the
    strongest are lowered to the level of the rest, once each band is scaled to its own noise.
    """
    pairs, bands = differences.shape
    halves = np.full(pairs, 0.5 / pairs)  # a difference has two pixels' noise
    covariance = _scatter(differences, np.zeros(bands), halves)
    scale = _roughness(differences)
    variances, axes = np.linalg.eigh(covariance / scale / scale[:, None])
    ceiling = max(variances[-min(2 * count, (bands + 1) // 2)], _LEAST_VARIANCE)
    scaled_axes = scale[:, None] * axes
    return np.asarray(scaled_axes * variances.clip(_QUIETEST * ceiling, ceiling) @ scaled_axes.T)


def _roughness(differences: Array) -> Matrix:
    """Each band's noise, up to a factor. The median passes over gaps and sharp bands."""
    if differences.shape[1] < 3:
        return np.ones(differences.shape[1])
    rough = np.sqrt(np.mean(np.diff(differences, 2) ** 2, axis=0, dtype=np.float64))
    padded = np.pad(rough, _MEDIAN_BANDS // 2 + 1, "edge")
    smooth = np.median(sliding_window_view(padded, _MEDIAN_BANDS), axis=1)
    return np.asarray(np.maximum(smooth, 1e-3 * smooth.max() or 1))


def _scatter(spectra: Array, centre: Matrix, shares: Matrix) -> Matrix:
    total = np.zeros((centre.size, centre.size))
    for start in range(0, len(spectra), _CHUNK_SPECTRA):
        chunk = slice(start, start + _CHUNK_SPECTRA)
        centred = (spectra[chunk] - centre) * np.sqrt(shares[chunk, None])
        total += centred.T @ centred
    return total


def _leading(covariance: Matrix, count: int) -> Matrix:
    """Eigenvectors as rows. Those beyond the rank would be arbitrary, and are zero."""
    variances, directions = np.linalg.eigh(covariance)
    spanned = directions * (variances > 1e-13 * variances[-1])
    return np.asarray(spanned.T[::-1][:count].copy())


@dataclass(frozen=True, eq=False)
class Denoise:
    """Denoising and the linear steps after it, as one map of low rank."""

    axis: Axis
    taps: Taps
    count: int
    wants_neighbours: bool
    components: Components | None = None

    @cached_property
    def _constants(self) -> Constants:
        assert self.components is not None
        mean, loadings = self.components.mean[:, None], self.components.loadings.T
        return Constants(mean, self.components.filters, self.taps @ loadings, self.taps @ mean)

    def __call__(self, values: Array, block: Block) -> Array:
        mean, filters, loadings, mean_out = self._constants[block]
        centred = np.subtract(values, mean, out=block.scratch((self, "centred"), len(mean)))
        out = block.product(loadings, block.product(filters, centred, (self, "scores")), self)
        out += mean_out
        return out

    def needs(self, wanted: Bands) -> Bands:
        return np.arange(self.axis.size)

    @property
    def for_standards(self) -> Linear:
        """Wax rebuilt from the tissue's components would lead EMSC to subtract tissue."""
        return Linear(self.taps)

    def fitted(self, evidence: Evidence) -> Self:
        noise = None
        if self.wants_neighbours:
            found, least = evidence.differences(), PAIRS_PER_BAND * self.axis.size
            pairs = f"{len(found)} pairs of neighbours"
            if len(found) >= least:
                noise, evidence.learned["mnf_noise"] = noise_covariance(found, self.count), pairs
            else:
                evidence.learned["mnf_noise"] = f"assumed white, as in PCA: {pairs}, not {least}"
        return replace(self, components=leading_components(*evidence.kept, self.count, noise))

    def state(self) -> dict[str, Array]:
        return {f"denoise_{name}": array for name, array in vars(self.components).items()}

    def restored(self, state: State) -> Self:
        mean = stored(state, "denoise_mean", self.axis.size)
        filters = stored(state, "denoise_filters", self.count, self.axis.size)
        loadings = stored(state, "denoise_loadings", self.count, self.axis.size)
        return replace(self, components=Components(mean, filters, loadings))
