"""One reference spectrum of absorbance, from a table."""

from pathlib import Path

import numpy as np

from kayser.axis import Axis
from kayser.errors import FormatError
from kayser.files.tables.spectra import spectra_in


def read_spectrum(path: Path) -> tuple[Axis, Axis]:
    """The ascending axis and its values."""
    found = spectra_in(path, None)
    if len(found.values) != 1:
        raise FormatError(f"{path} holds {len(found.values):,} spectra. Give a file with one.")
    if others := [word for word in found.quantities if not word.startswith(("a", "log"))]:
        raise FormatError(f"{path} says that it holds {others[0]!r}. Convert it to absorbance.")
    if (gaps := found.axis[~np.isfinite(found.values[0])]).size:
        raise FormatError(f"{path} has no value at {gaps[0]:g} cm⁻¹. Fill it in, or remove it.")
    return found.axis, found.values[0].astype(np.float64)
