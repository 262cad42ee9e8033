"""Labelled data as a user names it: images with what is known of them, or a table of spectra."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.axis import Axis, ascending
from kayser.errors import FormatError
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

    @property
    def whose(self) -> str:
        return self.patient or self.core or "this table"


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

    @classmethod
    def from_arrays(
        cls,
        spectra: ArrayLike,
        wavenumber: ArrayLike,
        labels: Iterable[object],
        patients: Iterable[object] | None = None,
    ) -> "SpectraTable":
        """Spectra × bands of absorbance. The axis may run either way."""
        (axis, descending), values = ascending(wavenumber), np.asarray(spectra)
        names = list(map(str, labels))
        owners = [""] * len(names) if patients is None else list(map(str, patients))
        if values.shape != (len(names), axis.size) or len(owners) != len(names):
            raise FormatError(
                f"Spectra of shape {values.shape} do not go with {axis.size} wavenumbers, "
                f"{len(names)} labels and {len(owners)} patients."
            )
        values = values[:, ::-1] if descending else values
        origins = [Origin(patient=owner) for owner in owners]
        return cls(axis, names, origins, lambda rows: values[rows].astype(np.float32))


LabelledData = SpectraTable | Sequence[Specimen]
_Origin = TypeVar("_Origin", bound=Origin)


def made_on(data: LabelledData, instrument: str, mode: str) -> LabelledData:
    """Fill in the instrument and the optical mode wherever a sheet or table names none."""

    def filled(each: _Origin) -> _Origin:
        return replace(each, instrument=each.instrument or instrument, mode=each.mode or mode)

    if not (instrument or mode):
        return data
    if isinstance(data, SpectraTable):
        return replace(data, origins=list(map(filled, data.origins)))
    return list(map(filled, data))
