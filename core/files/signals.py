"""Telling absorbance from transmittance: by what a file declares, or else only beyond doubt."""

import re
from pathlib import Path

import numpy as np

from kayser.errors import FormatError
from kayser.files.raw import RawCube
from kayser.tile import Signal

_DECLARATIONS = (
    (r"absorban|absorption|^abs?$|^a$|log\s*\(?1/[rt]", Signal.ABSORBANCE),
    (r"%|percent|per cent", Signal.PERCENT),
    (r"single.?(beam|channel)|^(response|energy|egy|background)$", Signal.SINGLE_BEAM),
)
_RATIO = r"transmi|reflect|^[tr]$"
_BACKGROUND_NAME = r"background|(?<![a-z])(bkg|bkgd|bg)(?![a-z])"


def signal_of(cube: RawCube, declaration: str, stated: Signal | None = None) -> Signal:
    """The signal in a cube, given its file's own word for it and the user's.

    The user's word wins, except over a file that declares itself a background.
    """
    words = declaration.strip().lower()
    declared = next((s for pattern, s in _DECLARATIONS if re.search(pattern, words)), None)
    if declared is Signal.SINGLE_BEAM:
        return declared
    if known := stated or declared:
        return known
    if not words and re.search(_BACKGROUND_NAME, Path(cube.path).stem.lower()):
        doubt = "its name suggests a background. If it is a sample, give"
    elif seen := _by_values(cube, known_ratio=bool(re.search(_RATIO, words))):
        return seen
    else:
        doubt = "its values leave doubt. Give"
    raise FormatError(
        f"{cube.path} does not say whether it holds absorbance or transmittance, and {doubt} "
        "--signal absorbance, transmittance or percent."
    )


def _by_values(cube: RawCube, known_ratio: bool) -> Signal | None:
    rows = np.unique(np.linspace(0, cube.rows - 1, 9).astype(int))
    step = max(1, cube.columns // 32)
    lines = [cube.read(row, 1, slice(None))[:, 0, ::step] for row in rows.tolist()]
    spectra = np.concatenate(lines, axis=1).astype(np.float64)
    spectra = spectra[:, np.isfinite(spectra).all(axis=0) & spectra.any(axis=0)]
    if not spectra.size:
        return None
    low, middle, high = np.percentile(spectra, [2, 50, 98], axis=0)
    level, above, below = np.median(middle), (high - middle).sum(), (middle - low).sum()
    # Bands stand above the baseline in absorbance and hang below it in transmittance.
    if known_ratio or below > 2 * above:
        if 0.1 < level < 1.3:
            return Signal.TRANSMITTANCE
        return Signal.PERCENT if 5 < level < 130 else None
    return Signal.ABSORBANCE if level < 3 and above > 2 * below else None
