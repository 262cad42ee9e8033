"""The one place where a piece of any image becomes a tile of spectra."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.fourier.bursts import dead_pixels, find_zero_path, no_burst
from kayser.analysis.fourier.interferograms import single_beams, sweeps_of
from kayser.image import Piece
from kayser.tile import Background, Calibration, Interferograms, Signal, Tile


@dataclass(frozen=True)
class _Reference:
    """A background once it has been transformed."""

    zero_paths: tuple[int, ...]
    dead: NDArray[np.bool_]  # pixels
    spectra: NDArray[np.float32]  # every band × pixels


_references: WeakKeyDictionary[Background, _Reference] = WeakKeyDictionary()


def load_spectra(piece: Piece, bands: slice) -> Tile:
    """Read a run of bands. Interferograms become single beams, calibrated by their background's."""
    loaded = piece.load(bands)
    return _transformed(loaded, bands) if isinstance(loaded, Interferograms) else loaded


def _transformed(sample: Interferograms, bands: slice) -> Tile:
    if (reference := _references.get(sample.background)) is None:
        reference = _references[sample.background] = _reference(sample.background)
    # The sample takes the background's zero path, so that it is the same under any tiling.
    found = (*reference.zero_paths, reference.zero_paths[-1])
    zero_paths = [found[i] if z is None else z for i, z in enumerate(sample.transform.zero_paths)]
    spectra = single_beams(sample.values, sample.transform, zero_paths, sample.full_scale, bands)
    spectra[:, reference.dead[sample.background_pixels]] = np.nan
    blank = reference.spectra[bands]
    if not np.array_equal(sample.background_pixels, np.arange(blank.shape[1])):
        blank = blank.take(sample.background_pixels, axis=1)
    no_dark = np.zeros(spectra.shape[1], np.float32)
    return Tile(spectra, Signal.COUNTS, Calibration(no_dark, blank, no_dark, np.inf))


def _reference(background: Background) -> _Reference:
    records, transform = background.load(), background.transform
    sweeps = sweeps_of(records, transform)
    zero_paths = tuple(
        find_zero_path(sweep, stated, transform.step_cm)
        for sweep, stated in zip(sweeps, transform.zero_paths, strict=True)
    )
    dead = np.logical_or.reduce(list(map(dead_pixels, sweeps, zero_paths)))
    if dead.all():
        raise no_burst()
    spectra = single_beams(records, transform, zero_paths, background.full_scale, slice(None))
    spectra[:, dead] = np.nan
    return _Reference(zero_paths, dead, spectra)
