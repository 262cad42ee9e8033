"""Spectra that a recipe takes from files: wax, an EMSC target, or water vapour."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis.compute.blocks import Array
from kayser.analysis.cubes import fill_spectra
from kayser.analysis.preprocessing.learning import Matrix
from kayser.analysis.preprocessing.spectrum_text import read_spectrum
from kayser.analysis.preprocessing.wax import HEIGHT_RANGES_CM1, heights, is_wax_alone
from kayser.analysis.sampling import Mask, Reservoir, pixel_priorities
from kayser.analysis.spectra import load_spectra
from kayser.axis import TOLERANCE_CM1, Axis, span_text
from kayser.errors import FormatError, explain
from kayser.files.tables.image import TEXT_SUFFIXES
from kayser.image import Image
from kayser.tile import Tile

Choice = Callable[[Array, Axis], Mask]  # which of spectra × bands to take

_SAMPLE_PIXELS = 2048
_MARGIN_CM1 = 50  # read beyond the bands that are wanted, for the reach of earlier filters
_GAP_CM1 = 50
_MIN_AMIDE_HEIGHT = 0.05


@dataclass(frozen=True, eq=False)
class Standard:
    """Absorbance on its file's own axis."""

    name: str
    axis: Axis
    spectra: Matrix  # spectra × bands

    def on(self, axis: Axis) -> Matrix:
        """Resampled by cubic splines; level beyond the ends, and zero in a gap."""
        nearest, distance_cm1 = _nearest(self.axis, axis)
        if distance_cm1.max() <= TOLERANCE_CM1:
            return self.spectra[:, nearest]
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(self.axis, self.spectra, axis=1)
        values = spline(axis.clip(self.axis[0], self.axis[-1]))
        return np.where(self._in_gap(axis)[0], 0, values)

    def require_cover(self, axis: Axis) -> None:
        """A band's width may be missing at either end, and a gap may be padding between zeros."""
        reach_cm1 = min(float(np.median(np.diff(self.axis))), 8) + TOLERANCE_CM1
        beyond = (axis < self.axis[0] - reach_cm1) | (axis > self.axis[-1] + reach_cm1)
        in_gap, below = self._in_gap(axis)
        padding = ~(self.spectra[:, below].any(axis=0) | self.spectra[:, below + 1].any(axis=0))
        if (missing := beyond | (in_gap & ~padding)).any():
            raise _uncovered(self.name, axis[missing], axis)

    def mean(self) -> "Standard":
        return Standard(self.name, self.axis, self.spectra.mean(axis=0, keepdims=True))

    def _in_gap(self, axis: Axis) -> tuple[Mask, NDArray[np.intp]]:
        below = (np.searchsorted(self.axis, axis) - 1).clip(0, self.axis.size - 2)
        low, high = self.axis[below], self.axis[below + 1]
        inside = (axis > low + TOLERANCE_CM1) & (axis < high - TOLERANCE_CM1)
        return inside & (high - low > _GAP_CM1), below


def read_wax(path: str, axis: Axis) -> Standard:
    """The spectra of wax alone: tissue, and the bare slide, are left out."""
    wax = _read(path, axis, is_wax_alone, is_wax_alone)
    if not len(wax.spectra):
        raise FormatError(
            f"{path} holds no spectrum of wax alone: over 1456–1800 cm⁻¹, with paraffin's band "
            "and no amide I. Measure the wax beside the section, or leave the wax "
            "file out."
        )
    return wax


def read_target(path: str, axis: Axis) -> Standard:
    """One spectrum, or the mean of an image's tissue."""
    target = _read(path, axis, _is_tissue, _any)
    if not len(target.spectra):
        raise FormatError(f"{path} holds no tissue to take as the target. Give one spectrum.")
    return target.mean()


def read_mean(path: str, axis: Axis) -> Standard:
    found = _read(path, axis, _any, _any)
    if not len(found.spectra):
        raise FormatError(f"No spectrum of {path} is finite over {span_text(axis)}.")
    return found.mean()


def _read(path: str, axis: Axis, of_image: Choice, of_spectrum: Choice) -> Standard:
    location = Path(path).expanduser()
    try:
        if location.suffix.lower() in TEXT_SUFFIXES:
            own_axis, values = read_spectrum(location)
            image = Image.from_array(values[None, None], own_axis)
        else:
            image = kayser.open(location)
        if image.shape[:2] == (1, 1):
            _require_absorbance(path, _sample(path, image, axis, _any))
        found = _sample(path, image, axis, of_spectrum if image.shape[:2] == (1, 1) else of_image)
    except OSError as error:
        raise FormatError(f"{explain(error)} The recipe names this file.") from None
    found.require_cover(axis)
    return found


def _sample(name: str, image: Image, wanted: Axis, choice: Choice) -> Standard:
    """The chosen pixels of lowest priority. One tile is in memory at a time."""
    own = image.wavenumber
    looked_at = wanted if choice is _any else np.union1d(wanted, HEIGHT_RANGES_CM1)
    near = _nearest(looked_at, own)[1] <= _MARGIN_CM1
    # Both sides of a gap are kept, to tell padding from bands that are missing.
    above = np.searchsorted(own, wanted).clip(0, own.size - 1)
    near[above] = near[(above - 1).clip(0)] = True
    if (indices := np.flatnonzero(near)).size < 2:
        raise _uncovered(name, wanted, wanted)
    bands = slice(int(indices[0]), int(indices[-1]) + 1)
    reservoir = Reservoir(_SAMPLE_PIXELS, indices.size)
    for piece in image.pieces:
        tile, priorities = load_spectra(piece, bands), pixel_priorities(piece.window, 0)

        def read(chosen: NDArray[np.intp], tile: Tile = tile) -> tuple[Array, Mask]:
            spectra = np.empty((len(chosen), len(tile.values)), np.float32)
            fill_spectra(spectra, tile, chosen)
            spectra = spectra[:, near[bands]]
            good = np.asarray(np.isfinite(spectra).all(axis=1))
            good[good] = choice(spectra[good], own[near])
            return spectra, good

        reservoir.fill(np.arange(tile.pixels), priorities, read)
        del tile, read  # before the next is read
    return Standard(Path(name).name, own[near], reservoir.contents()[1].astype(np.float64))


def _require_absorbance(name: str, found: Standard) -> None:
    """Transmittance lies high, and its bands point down."""
    for spectrum in found.spectra:
        low, middle, high = np.percentile(spectrum, [0, 50, 100])
        if middle > 10 or (middle > 0.5 and middle - low > 2 * (high - middle)):
            raise FormatError(f"{name} looks like transmittance. Save it as absorbance.")


def _any(spectra: Array, axis: Axis) -> Mask:
    return np.ones(len(spectra), bool)


def _is_tissue(spectra: Array, axis: Axis) -> Mask:
    return heights(spectra, axis)[0] > _MIN_AMIDE_HEIGHT


def _nearest(axis: Axis, wavenumber: Axis) -> tuple[NDArray[np.intp], Axis]:
    """For each wavenumber, the axis's nearest band and how far away it is."""
    nearest = np.searchsorted((axis[1:] + axis[:-1]) / 2, wavenumber)
    return nearest, np.abs(axis[nearest] - wavenumber)


def _uncovered(name: str, missing: Axis, axis: Axis) -> FormatError:
    return FormatError(
        f"{name} does not cover the data's {span_text(axis)}: {missing.size} band(s) are missing, "
        f"the first at {missing[0]:.0f} cm⁻¹. Cut the data to what it covers before this step, or "
        "use another file."
    )
