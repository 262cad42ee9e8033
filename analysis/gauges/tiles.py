"""What measured tiles tell of the instrument, one by one and through a run."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kayser.analysis.chosen_pixels import absorbance_at
from kayser.analysis.compute.blocks import Array
from kayser.analysis.gauges.pixels import (
    TISSUE,
    amide_of,
    run_of,
    spread,
)
from kayser.analysis.gauges.water import line_height
from kayser.analysis.preprocessing.quality import QuietWindow
from kayser.axis import Axis, within
from kayser.errors import RecipeError
from kayser.image import Piece, Region

_READ_CM1 = (TISSUE.band_cm1[0], 2000.0)
_CLEAR_CM1 = (1780.0, 2000.0)
_MOST_PIXELS = 4096
_BASELINE_PERCENTILE = 5
_SURE_VAPOUR = 0.0008  # as a standard error
_STANDARD_ERRORS = 4.0
_FAR_PIXELS = 8
_FEWEST_PAIRS = 100

_BLURRED_SHARE = 0.55  # of the usual core's sharpness
_FEWEST_CORES = 5

_TILES_IN_A_ROW = 2
_FEWEST_EARLIER, _MOST_EARLIER = 3, 500
_MOST_SHARE_WITH_GAPS = 0.8
_BASELINE_RISE, _BASELINE_RISE_IN_TISSUE = 0.15, 0.5  # tissue scatters
_NOISE_RISE = 1.25
_RECOVERED = 0.7  # of a limit


class TileGauges(NamedTuple):
    """None could not be measured. The first three are in absorbance."""

    # As `beams.vapour_height`, but since the background. Also None if it is lost in noise.
    vapour: float | None = None
    noise: float | None = None  # the median pixel's standard deviation
    baseline: float | None = None  # of the clearest pixels, where nothing absorbs
    sharpness: float | None = None  # comparable between tiles of one pixel size
    tissue_share: float | None = None


def gauge_tile(piece: Piece, region: Region) -> TileGauges:
    """From a few lines of pixels, and the bands from amide I to 2000 cm⁻¹."""
    axis = np.array(region.wavenumber, np.float64)
    if not (bands := run_of(axis, _READ_CM1)).stop:
        return TileGauges()
    axis, pixels = axis[bands], np.arange(piece.window.pixels).reshape(piece.window.shape)
    pixels = pixels if pixels.shape[1] >= len(pixels) else pixels.T
    pixels = pixels[spread(len(pixels), _MOST_PIXELS // pixels.shape[1] + 1)]
    lines = absorbance_at(piece, pixels.ravel(), bands).reshape(*pixels.shape, -1)
    spectra = lines[np.isfinite(lines).all(axis=2)]
    if not len(spectra):
        return TileGauges()
    amide, clear = amide_of(lines, axis), spectra[:, within(axis, _CLEAR_CM1)]
    tissue, known = amide > TISSUE.minimum, int(np.isfinite(amide).sum())
    return TileGauges(
        _vapour(spectra, axis),
        _noise(spectra, axis),
        float(np.percentile(np.median(clear, axis=1), _BASELINE_PERCENTILE))
        if clear.size
        else None,
        _sharpness(np.where(tissue, amide, np.nan)),
        int(tissue.sum()) / known if known else None,
    )


def _vapour(spectra: Array, axis: Axis) -> float | None:
    height = line_height(spectra, axis)
    if height is None or height.error > max(_SURE_VAPOUR, abs(height.value) / _STANDARD_ERRORS):
        return None
    return height.value


def _noise(spectra: Array, axis: Axis) -> float | None:
    try:
        window = QuietWindow.on(axis, None)
    except RecipeError:
        return None
    rest = spectra[:, window.bands] @ window.residual.T
    # What all pixels share is vapour that the fit has missed.
    rest -= rest.mean(axis=0) if len(rest) >= 8 else 0
    return float(np.median(np.linalg.norm(rest, axis=1)))


def _sharpness(lines: Array) -> float | None:
    """The share of the contrast within tissue that comes in at short range.

    Noise adds alike to the squared steps at every distance, so it cancels in their differences.
    """
    steps = [(lines[:, apart:] - lines[:, :-apart]) ** 2 for apart in (1, 2, _FAR_PIXELS)]
    if min(np.isfinite(each).sum() for each in steps) < _FEWEST_PAIRS:
        return None
    next_door, near, far = (float(np.nanmean(each, dtype=np.float64)) for each in steps)
    if near <= next_door or far <= 1.5 * next_door:
        return None  # noise alone, or detail that the pixels do not resolve
    return (near - next_door) / (far - next_door)


def blurred(sharpness_by_core: Mapping[str, float]) -> set[str]:
    """The cores that are far less sharp than the rest, and by more than those differ."""
    known = {name: value for name, value in sharpness_by_core.items() if 0 < value < np.inf}
    if len(known) < _FEWEST_CORES:
        return set()
    values = np.array(list(known.values()))
    usual = np.median(values)
    scatter = np.exp(np.median(np.abs(np.log(values / usual))))  # as a factor
    limit = usual * min(_BLURRED_SHARE, scatter**-4)
    return {name for name, value in known.items() if value < limit}


class Trend:
    """Follows a run that has no backgrounds to check. A fault is told once, until it has passed."""

    def __init__(self, most_vapour: float = 0.003) -> None:
        self._most_vapour = most_vapour
        self._sound: list[tuple[float, float]] = []  # the baseline and noise of the first tiles
        self._told = {"purge": False, "detector": False}
        self._contrary = dict.fromkeys(self._told, 0)  # tiles in a row that say otherwise

    @property
    def faulty(self) -> bool:
        """Whether a fault was told of, and has not passed."""
        return any(self._told.values())

    def add(self, gauges: TileGauges) -> list[tuple[str, str]]:
        """The alerts that the next tile raises: each one's kind, and a sentence."""
        alerts = []
        vapour, noise, baseline = gauges.vapour, gauges.noise, gauges.baseline
        if vapour is None and noise is not None:
            vapour = 0.0  # lost in the noise
        if vapour is not None and self._begins("purge", abs(vapour) / self._most_vapour):
            change = "risen" if vapour > 0 else "fallen"
            remedy = "Check the purge" if vapour > 0 else "Take a new background"
            text = f"Water vapour has {change} by {abs(vapour):.4f} since the background. {remedy}."
            alerts.append(("purge", text))
        if noise is None or baseline is None:
            return alerts
        excess = 0.0
        if len(self._sound) >= _FEWEST_EARLIER:
            # The lower quartile is that of blank tiles, and does not follow a slow rise.
            usual_baseline, usual_noise = np.percentile(self._sound, 25, axis=0).tolist()
            gaps = gauges.tissue_share is not None and gauges.tissue_share < _MOST_SHARE_WITH_GAPS
            rise = baseline - usual_baseline
            if noise > _NOISE_RISE * usual_noise:
                excess = rise / (_BASELINE_RISE if gaps else _BASELINE_RISE_IN_TISSUE)
            # Tissue may hide a fault, so only the usual baseline shows that it has passed.
            if self._told["detector"]:
                excess = rise / _BASELINE_RISE
            if self._begins("detector", excess):
                text = (
                    f"The signal has fallen to {10**-rise:.0%} of that in earlier tiles, and noise "
                    "has risen. Check the detector's cooling, and the source."
                )
                alerts.append(("detector", text))
        if excess < _RECOVERED and len(self._sound) < _MOST_EARLIER:
            self._sound.append((baseline, noise))
        return alerts

    def _begins(self, kind: str, share_of_limit: float) -> bool:
        told = self._told[kind]
        contrary = share_of_limit < _RECOVERED if told else share_of_limit > 1
        self._contrary[kind] = self._contrary[kind] + 1 if contrary else 0
        if self._contrary[kind] < _TILES_IN_A_ROW:
            return False
        self._told[kind], self._contrary[kind] = not told, 0
        return not told
