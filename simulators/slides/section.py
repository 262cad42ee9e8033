"""Drawn slides: maps of how much there is of each component, times the components' spectra."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.threads import single_threaded_blas
from kayser.axis import Axis
from kayser.simulators.slides.scatter import RADII_UM, mie_spectra
from kayser.simulators.slides.slide import Blur, Coordinates, Frame, Slide, View, sharp
from kayser.simulators.slides.spectra import BIOCHEMICALS, COMPONENTS, component_spectra
from kayser.simulators.slides.texture import Points

Amounts = dict[str, NDArray[np.floating]]  # rows × columns, by name in `COMPONENTS`

_SCATTERERS = tuple(f"spheres of {radius_um} µm" for radius_um in RADII_UM)
_USUAL_DENSITY = 0.7
_SCATTER_IN_WAX = 0.15  # wax nearly matches the tissue's refractive index


class Section(Slide):
    seed: int
    waxed: bool

    @abstractmethod
    def amounts(self, points: Points) -> Amounts: ...

    def view(
        self, x_um: Coordinates, y_um: Coordinates, blur: Blur = sharp, mie: float = 0.0
    ) -> View:
        points = Points(x_um, y_um, self.seed)
        with single_threaded_blas():
            amounts = self.amounts(points)
            if mie:
                amounts |= _scatterers(
                    points, amounts, mie * (_SCATTER_IN_WAX if self.waxed else 1)
                )
        names, maps = tuple(amounts), blur(np.array(list(amounts.values()), np.float32))
        flat = maps.reshape(len(maps), -1)

        def view(wavenumber: Axis) -> Frame:
            with single_threaded_blas():
                frames = _spectra(names, np.asarray(wavenumber, np.float64).tobytes()) @ flat
            return frames.reshape(-1, *maps.shape[1:])

        return view


def cut(points: Points, make_up: Frame, present: NDArray[np.bool_]) -> Amounts:
    """Tissue, given as rows × columns × `BIOCHEMICALS`, cut unevenly, mottled and on a baseline."""
    thickness = 1 + 0.13 * points.texture(500, 4)
    amounts: Amounts = {
        name: make_up[..., i] * thickness * (1 + 0.07 * points.texture(60 + 40 * i, 20 + i))
        for i, name in enumerate(BIOCHEMICALS)
    }
    amounts["wax"] = np.zeros_like(thickness)
    amounts["offset"] = np.where(present, 0.08 + 0.025 * points.texture(380, 28), 0.0)
    amounts["slope"] = np.where(present, 0.015, 0.0) * points.texture(420, 29)
    return amounts


def wax_thickness(points: Points) -> Frame:
    """About 1, in patches and in the knife's ripples, whatever tissue lies there."""
    ripples = np.sin((0.8 * points.x_um + 0.6 * points.y_um) / 22 + points.texture(900, 30))
    patches = np.tanh(points.texture(200, 31) / 2)
    return np.asarray(points.on_section * np.exp(0.55 * patches + 0.12 * ripples), np.float32)


def embedding(points: Points) -> Amounts:
    """Wax of `wax_thickness`, more crystalline in some places than in others."""
    wax = 0.4 * wax_thickness(points)
    return {"wax": wax, "wax disorder": wax * (0.4 + 0.4 * np.tanh(points.texture(130, 32)))}


def _scatterers(points: Points, amounts: Amounts, mie: float) -> Amounts:
    """Spheres whose size varies from cell to cell, as many as the tissue is dense."""
    density = sum(amounts[name] for name in BIOCHEMICALS) * (mie / _USUAL_DENSITY)
    size = (len(RADII_UM) - 1) * (1 + np.tanh(points.texture(45, 33))) / 2
    return {name: density * np.maximum(0, 1 - abs(size - i)) for i, name in enumerate(_SCATTERERS)}


@lru_cache(maxsize=1024)  # a laser asks for each of its lines on its own
def _spectra(names: tuple[str, ...], axis_bytes: bytes) -> Frame:
    wavenumber = np.frombuffer(axis_bytes)
    every = np.hstack([component_spectra(wavenumber), mie_spectra(wavenumber)])
    return np.ascontiguousarray(every[:, [(*COMPONENTS, *_SCATTERERS).index(n) for n in names]])
