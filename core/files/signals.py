"""Units of the values and of the axis: by what a file declares, or else only beyond doubt."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.axis import Axis, ascending
from kayser.errors import FormatError
from kayser.files.raw import RawCube, require_narrow
from kayser.tile import Signal

AxisUnit = Literal["cm-1", "um", "nm"]

_OTHER_QUANTITIES = (
    r"kubelka|^k-?m$|raman|interferogram|deriv|emissi|kramers|phase|counts"
    r"|absorptance|absorpt.*%|%.*absorpt"
)
_DECLARATIONS = (
    (r"absorban|absorption|^abs?$|^a$|log\s*\(?1/[rt]", Signal.ABSORBANCE),
    (r"%|percent|per cent", Signal.PERCENT),
    (r"single.?(beam|channel)|^(response|energy|egy|background)$", Signal.SINGLE_BEAM),
)
_RATIO = r"transmi|reflect|^[tr]$"
_BACKGROUND_NAME = r"background|(?<![a-z])(bkg|bkgd|bg)(?![a-z])"
_AXIS_UNITS: dict[AxisUnit, str] = {
    "cm-1": r"wave ?numbers?.*|cm\^?-1|1/cm|cm⁻¹|wn",
    "um": r"micromet(er|re)s?|microns?|[uµμ]m|mi",
    "nm": r"nanomet(er|re)s?|nm",
}
_UNITS_PER_CM = {"um": 1e4, "nm": 1e7}
_MAX_CM1 = 1e6
_CLEARLY_POINTED = 0.3
_LEVELS = {Signal.TRANSMITTANCE: (0.1, 1.3), Signal.PERCENT: (5, 130)}
_BLANK_TRANSMITTANCE = (0.7, 1.3)


class DoubtError(FormatError):
    """The file is sound, but only its user can say what its numbers mean."""

    setting = "axis_unit"  # the override that would settle it


class SignalDoubtError(DoubtError):
    setting = "signal"


class OneFileDoubtError(SignalDoubtError):
    """Only a word about this very file will do, and none that is saved for its instrument."""

    setting = ""


class PixelSizeDoubtError(DoubtError):
    setting = "pixel_size_um"


def signal_of(cube: RawCube, declaration: str, stated: Signal | None) -> Signal:
    """The signal in a cube, given its file's own word for it and the user's."""
    return signal_in(Path(cube.path), partial(sample_of, cube), declaration, stated)


def sample_of(cube: RawCube, most_rows: int = 9) -> NDArray[Any]:
    """Spectra from all over a cube, as bands × pixels."""
    require_narrow(cube)
    rows = np.unique(np.linspace(0, cube.rows - 1, most_rows).astype(int))
    step = max(1, cube.columns // 32)
    lines = [cube.read(row, 1, slice(None))[:, 0, ::step].copy() for row in rows.tolist()]
    return np.concatenate(lines, axis=1)


def signal_in(
    path: Path, sample: Callable[[], NDArray[Any]], declaration: str, stated: Signal | None
) -> Signal:
    """The user's word wins, except over a file that declares itself a background.

    `sample` gives some of the spectra, as bands × pixels.
    """
    words = declaration.strip().lower()
    declared = next((s for pattern, s in _DECLARATIONS if re.search(pattern, words)), None)
    if declared is Signal.SINGLE_BEAM:
        return declared
    if stated is None and re.search(_OTHER_QUANTITIES, words):
        raise FormatError(
            f"{path} holds {declaration.strip()[:40]!r}, and Kayser needs absorbance or "
            "transmittance. Save it as one of those, or give --signal if the file is wrong."
        )
    if known := stated or declared:
        return known
    if not words and re.search(_BACKGROUND_NAME, path.stem.lower()):
        error: type[DoubtError] = OneFileDoubtError
        doubt = "its name suggests a background. If it is a sample, give"
    elif seen := by_values(sample(), known_ratio=bool(re.search(_RATIO, words))):
        return seen
    else:
        error, doubt = SignalDoubtError, "its values leave doubt. Give"
    raise error(
        f"{path} does not say whether it holds absorbance or transmittance, and {doubt} "
        "--signal absorbance, transmittance or percent."
    )


def axis_in(
    path: Path, values: ArrayLike, declaration: str, stated: AxisUnit | None
) -> tuple[Axis, bool]:
    """Ascending wavenumbers, and whether the file stores them the other way."""
    stored, descending = ascending(values, str(path))
    words = declaration.strip().lower()
    declared = [unit for unit, names in _AXIS_UNITS.items() if re.fullmatch(names, words)]
    unit: str = stated or (declared[0] if declared else "")
    # Mid-infrared wavelengths are under 100 in µm, and run from 1,250 or more to past 5,000 in nm.
    like_a_wavelength = stored[-1] < 100 or (stored[0] > 1200 and stored[-1] > 5000)
    if not unit and (words not in ("", "unknown") or like_a_wavelength):
        said = f"in {declaration.strip()[:40]!r}" if words else "without a unit"
        raise DoubtError(
            f"{path} gives its axis, {stored[0]:g} to {stored[-1]:g}, {said}. "
            "Give --axis-unit cm-1, um or nm."
        )
    is_wavelength = unit in _UNITS_PER_CM
    with np.errstate(divide="ignore", over="ignore"):
        axis = _UNITS_PER_CM[unit] / stored[::-1] if is_wavelength else stored
    if axis.min() < 0 or axis.max() > _MAX_CM1:
        raise (FormatError if stated else DoubtError)(
            f"{path} is damaged, or its axis is not in {unit or 'cm-1'}: it runs from "
            f"{stored[0]:g} to {stored[-1]:g}."
        )
    return axis, descending != is_wavelength and axis.size > 1


def by_values(sample: NDArray[Any], known_ratio: bool = False) -> Signal | None:
    """The signal that these bands × pixels are beyond doubt, if any."""
    with np.errstate(all="ignore"):  # a damaged file can hold any bits
        spectra = sample.astype(np.float64)
        spectra = spectra[:, np.isfinite(spectra).all(axis=0) & spectra.any(axis=0)]
        if not spectra.size:
            return None
        low, middle, high = np.percentile(spectra, [2, 50, 98], axis=0)
        level, above, below = np.median(middle), (high - middle).sum(), (middle - low).sum()
        # Bands stand above the baseline in absorbance and hang below it in transmittance. Scatter
        # or a thick section can make that look reversed, so the sharp features have to agree.
        pointing = _pointing(spectra)
        hanging = below > 2 * above and pointing < -_CLEARLY_POINTED
        if known_ratio or hanging:
            return next((s for s, (least, most) in _LEVELS.items() if least < level < most), None)
        upright = above > 2 * below and pointing > _CLEARLY_POINTED
        return Signal.ABSORBANCE if level < 3 and upright else None


def signals_at_level(spectrum: NDArray[Any]) -> frozenset[Signal]:
    """What a spectrum that leaves doubt could be. Bare substrate is at 0, at 1 or at 100."""
    with np.errstate(all="ignore"):
        if not (values := spectrum[np.isfinite(spectrum)].astype(np.float64)).size:
            return frozenset(Signal)
        low, level, high = np.percentile(values, [2, 50, 98])
    possible = {signal for signal, (least, most) in _LEVELS.items() if least < level < most}
    is_blank = _BLANK_TRANSMITTANCE[0] < low and high < _BLANK_TRANSMITTANCE[1]
    if level < _LEVELS[Signal.PERCENT][0] and not is_blank:
        possible.add(Signal.ABSORBANCE)
    return frozenset(possible)


def _pointing(spectra: NDArray[np.float64]) -> float:
    """The skewness of each band's height over its neighbours: positive if peaks point up."""
    reach, margin = max(1, len(spectra) // 64), len(spectra) // 20
    spectra = spectra[margin : len(spectra) - margin]  # a detector is noisiest at its ends
    heights = spectra[reach:-reach] - (spectra[: -2 * reach] + spectra[2 * reach :]) / 2
    return float(np.sqrt(heights.size) * (heights**3).sum() / (heights**2).sum() ** 1.5)
