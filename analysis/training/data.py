"""Labelled data as a user names it: images with what is known of them, or a table of spectra."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis
from kayser.image import Image


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where some spectra come from. What is not known is empty."""

    patient: str = ""
    core: str = ""
    slide: str = ""
    day: str = ""
    instrument: str = ""
    mode: str = ""


@dataclass(frozen=True, eq=False)
class Annotation:
    labels: NDArray[np.int16]  # rows × columns: an index into `names`, or −1
    names: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Specimen(Origin):
    """An image, or one core of it, labelled as a whole or pixel by pixel."""

    image: Image | str | os.PathLike[str]
    label: str = ""  # of all its tissue, unless it has `annotations`
    annotations: Callable[[Image], Annotation] | None = None


@dataclass(frozen=True, eq=False)
class SpectraTable:
    """One label and one origin for each spectrum. The spectra are read only when asked for."""

    wavenumber: Axis  # ascending
    labels: Sequence[str]
    origins: Sequence[Origin]
    read: Callable[[NDArray[np.intp]], NDArray[np.float32]]  # rising rows → spectra × bands
    notes: tuple[str, ...] = ()  # such as rows that were left out


LabelledData = SpectraTable | Sequence[Specimen]
