"""Which spectra and maps go into an export: those asked for, or those that suit its format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import require_sample
from kayser.analysis.exports.cube import Cube
from kayser.analysis.exports.formats import Format
from kayser.analysis.exports.layers import Layer, stored_layers
from kayser.analysis.exports.origins import Origin
from kayser.analysis.exports.part import Part
from kayser.analysis.exports.picks import Pick
from kayser.analysis.exports.provenance import notes_of, provenance_of, require_nameless
from kayser.analysis.exports.taught import TAUGHT, Taught, taught_on
from kayser.analysis.model import Model
from kayser.axis import Axis, span_text
from kayser.errors import KayserError
from kayser.tile import Window

SPECTRA = ("raw", "corrected", "none")

_ANALYSE = "Run 'kayser analyze' on it, and export the folder of results."
_TABLES = (
    "wavenumber", "mean_spectra", "spread_spectra", "centre_wavenumber", "centres",
    "centre_spread", "membership_correlation", "linkage", "leaf_labels", "leaf_pixels", "leaves",
)  # fmt: skip
_REACH_CM1 = 10  # from a band that is asked for, unless the bands lie further apart


@dataclass
class Contents:
    kind: Format
    spectra: str | None
    maps: Sequence[str]
    bands_cm1: Sequence[float]
    anonymous: bool
    notes: dict[str, None] = field(default_factory=dict)  # for the user, in order

    def __post_init__(self) -> None:
        name, asks_spectra = self.kind.name, self.spectra in SPECTRA[:2] or len(self.bands_cm1) > 0
        if self.spectra not in (None, *SPECTRA):
            raise KayserError(f"The spectra are one of {', '.join(SPECTRA)}; got {self.spectra!r}.")
        if self.spectra == "none" and asks_spectra:
            raise KayserError("--band chooses among the spectra, so omit --spectra none.")
        if asks_spectra and not self.kind.holds_spectra:
            raise KayserError(f"{name} holds no spectra. Use .hdr, .mat, .h5 or .csv for them.")
        if asks_spectra and self.maps and not self.kind.holds_both:
            raise KayserError(f"{name} holds spectra or maps, not both. Make two exports.")
        several = max(len(self.maps), len(self.bands_cm1)) > 1 or "all" in self.maps
        if several and self.kind.one_plane:
            raise KayserError(f"{name} holds one map or band. For several, use .ome.tif.")
        if asks_spectra:
            self.spectra = self.spectra or "raw"
        # An array's cores come one after another, and share these.
        self._image_of = lru_cache(1)(Origin.image)
        self._taught_on = lru_cache(1)(self._taught)
        self._model_at = lru_cache(1)(Model.load)

    def note(self, *texts: str) -> None:
        self.notes |= dict.fromkeys(texts)

    @contextmanager
    def part(self, picked: Pick, progress: Callable[[float], None]) -> Iterator[Part]:
        origin, core = picked.origin, picked.core
        with ExitStack() as stack:
            stored: dict[str, Layer] = {}
            tables: dict[str, Any] = {}
            if origin.results:
                file = stack.enter_context(origin.results.open())
                group = file[core.group if core else origin.name]
                stored = stored_layers(group)
                tables = {name: group[name] for name in _TABLES if name in group}
                whole = Window(0, 0, *file[origin.name]["labels"].shape)
                pitch = tuple(group.attrs.get("pixel_size_um", np.empty(0)).tolist()) or None
                if origin.given:  # a run may be given another size than it was analysed with
                    pitch = origin.given.pixel_size_um
            else:
                image = origin.image()
                whole, pitch = Window(0, 0, *image.shape[:2]), image.pixel_size_um
            window = core.window if core else whole
            if stored and (taught := self._taught_on(origin)):
                stored = taught.added_to(stored, window)
            if cube := self._cube(origin, whole):
                cube = replace(cube, window=window, progress=progress)
                if stored:
                    cube = replace(
                        cube, labels=stored["clusters"].read, reasons=stored["reasons"].read
                    )
            layers = self._layers(origin, stored, has_cube=cube is not None)
            self.note(*notes_of(origin, cube))
            if self.anonymous:
                names = [layer.name for layer in layers]
                names += [category.name for layer in layers for category in layer.legend]
                require_nameless(
                    names, [origin], "a map or class is named for a patient. Use --map"
                )
            yield Part(
                picked.name,
                window,
                pitch,
                cube,
                layers,
                tables if "clusters" in [layer.name for layer in layers] else {},
                None if self.anonymous else origin.model_path(),
                provenance_of(picked, window, pitch, cube, layers, self.anonymous),
            )

    def _taught(self, origin: Origin) -> Taught | None:
        is_asked_for = TAUGHT in self.maps
        if self.anonymous and not is_asked_for:  # its names are free text
            return None
        try:
            taught = taught_on(origin)
        except KayserError as error:
            if is_asked_for:
                raise
            self.note(f"What was taught in the viewer is left out. {error}")
            return None
        if taught and taught.problem:
            self.note(taught.problem)
        return taught

    def _cube(self, origin: Origin, whole: Window) -> Cube | None:
        kind = self.kind
        is_usual = kind.takes_both or (origin.given and kind.holds_spectra and not self.maps)
        if self.spectra == "none" or not (self.spectra or is_usual):
            return None
        try:
            image = self._image_of(origin)
        except KayserError as error:
            if self.spectra:
                raise
            if kind.holds_parts:  # such a file may be kept in place of the raw data
                raise KayserError(f"{error} For the maps alone, give --spectra none.") from None
            self.note(f"The bands are left out. {error}")
            return None
        require_sample(image.region.signal)
        if image.shape[:2] != whole.shape:
            raise KayserError(f"The results are not of {image.name}, which has another size.")
        cube = Cube(image, whole)
        if self.spectra == "corrected":
            if (model := origin.model_path()) is None:
                raise KayserError(f"{origin.name} has no results to correct it by. {_ANALYSE}")
            cube = replace(cube, program=self._model_at(model).program)
        return replace(cube, chosen=self._bands(cube.wavenumber))

    def _bands(self, axis: Axis) -> NDArray[np.intp] | None:
        wanted = np.array(self.bands_cm1 if len(self.bands_cm1) else self.kind.usual_bands_cm1)
        if not wanted.size:
            return None
        nearest: NDArray[np.intp] = np.abs(axis - wanted[:, None]).argmin(axis=1)
        if len(self.bands_cm1):
            reach_cm1 = max(_REACH_CM1, float(np.diff(axis).min()) / 2 if axis.size > 1 else 0)
            if (far := wanted[~(np.abs(axis[nearest] - wanted) <= reach_cm1)]).size:
                raise KayserError(
                    f"There is no band near {far[0]:g} cm⁻¹. Choose one that the spectra have, "
                    f"within {span_text(axis)}."
                )
        elif axis.size <= 2 * wanted.size and not self.kind.one_plane:
            return None  # a few selected lines
        return np.unique(nearest)

    def _layers(self, origin: Origin, stored: dict[str, Layer], has_cube: bool) -> list[Layer]:
        if not stored and (self.maps or not has_cube):
            raise KayserError(f"{origin.name} has no maps yet. {_ANALYSE}")
        if unknown := [name for name in self.maps if name not in (*stored, "all")]:
            raise KayserError(f"There is no map {unknown[0]!r}. There are {', '.join(stored)}.")
        if self.maps and "all" not in self.maps:
            return [stored[name] for name in dict.fromkeys(self.maps)]
        if self.maps or self.kind.holds_parts:
            return list(stored.values())
        if not self.kind.holds_both:
            return [] if has_cube else list(stored.values())[:1]
        return [layer for layer in stored.values() if not layer.is_of_reasons]
