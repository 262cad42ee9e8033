"""Tissue microarrays: where the cores lie, whose they are, and how patients differ."""

import cmath
import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.errors import ConfigError
from kayser.simulators.slides.section import Amounts, Section, cut, embedding
from kayser.simulators.slides.slide import Coordinates, Frame
from kayser.simulators.slides.spectra import BIOCHEMICALS
from kayser.simulators.slides.texture import Points
from kayser.simulators.slides.tissues import Tissue

# Between patients, as standard deviations.
_AMOUNT_SPREAD = 0.15  # of the logarithm of each component
_MISFOLDED_SPREAD = 0.05  # the share of helical protein that fixation turned to sheet
_SHIFT_SPREAD_CM1 = 0.8
_BETWEEN_CORES = 0.4  # one patient's cores differ by this much of all that
_HELICAL, _SHEET = (BIOCHEMICALS.index(f"{name} protein") for name in ("helical", "sheet"))


@dataclass(frozen=True)
class TmaLayout:
    """Columns run at `rotation_deg` from x towards y. Each patient's cores follow one another."""

    rows: int = 4
    columns: int = 6
    pitch_um: float = 1500.0
    diameter_um: float = 1000.0
    rotation_deg: float = 0.0
    cores_per_patient: int = 2
    missing_fraction: float = 0.1
    torn_fraction: float = 0.1
    stray_um: float = 60.0  # how far a core may lie from its place, along a row or a column

    def __post_init__(self) -> None:
        if min(self.rows, self.columns, self.cores_per_patient) < 1:
            raise ConfigError("A TMA needs at least one row, column and core for each patient.")
        if not 0 < self.diameter_um <= self.pitch_um - 2 * self.stray_um:
            raise ConfigError("The cores would overlap. Widen the pitch, or make them smaller.")


@dataclass(frozen=True)
class Core:
    row: int
    column: int
    centre_um: tuple[float, float]
    patient: str  # slides with different seeds share none
    label: str
    missing: bool
    torn: bool


@dataclass(frozen=True)
class Tma(Section):
    """The array lies in a rectangle at the stage's origin, with a pitch of margin all round."""

    layout: TmaLayout = TmaLayout()
    seed: int = 0
    waxed: bool = False
    patient_spread: float = 1.0  # scales the differences between patients
    contrast: float = 1.0  # scales the difference between the labels

    @abstractmethod
    def _label(self, patient: int, nth_core: int) -> str: ...

    @abstractmethod
    def _tissue(self, points: Points, place: NDArray[np.intp]) -> NDArray[np.int8]:
        """The `Tissue` at each point, were the core of that place everywhere."""

    @abstractmethod
    def _make_up(self, points: Points, place: NDArray[np.intp], tissue: NDArray[np.int8]) -> Frame:
        """Rows × columns × `BIOCHEMICALS`, for an average patient."""

    @property
    def width_um(self) -> float:
        return float(self._grid_um.real.max() + self.layout.pitch_um)

    @property
    def height_um(self) -> float:
        return float(self._grid_um.imag.max() + self.layout.pitch_um)

    @property
    def cores(self) -> tuple[Core, ...]:
        """Those that are on the slide."""
        return tuple(core for core in self.places if not core.missing)

    @cached_property
    def places(self) -> tuple[Core, ...]:
        """Every core of the block, row by row, the missing ones included."""
        layout, count = self.layout, self._grid_um.size
        generator = np.random.default_rng([self.seed, 100])
        along, down = generator.uniform(-layout.stray_um, layout.stray_um, (2, count))
        centres_um = self._grid_um + (along + 1j * down) * self._turn
        missing = generator.permutation(count) < round(layout.missing_fraction * count)
        torn = generator.permutation(count) < round(layout.torn_fraction * count)
        return tuple(
            Core(
                *divmod(i, layout.columns), (centre.real, centre.imag),
                f"P{self.seed}-{i // layout.cores_per_patient + 1:03}",
                self._label(*divmod(i, layout.cores_per_patient)), bool(missing[i]), bool(torn[i]),
            )
            for i, centre in enumerate(centres_um.tolist())
        )  # fmt: skip

    def place_at(self, x_um: Coordinates, y_um: Coordinates) -> NDArray[np.intp]:
        """The index in `places` of the core at each point, or −1 where there is none."""
        place, present = self._locate(Points(x_um, y_um, self.seed))
        return np.where(present, place, -1)

    def truth(self, x_um: Coordinates, y_um: Coordinates) -> NDArray[np.int8]:
        """The `Tissue` at each point."""
        return self._anatomy(Points(x_um, y_um, self.seed))[1]

    def amounts(self, points: Points) -> Amounts:
        place, tissue = self._anatomy(points)
        present = tissue != Tissue.NONE
        gains, misfolded, shift_cm1 = (trait[place] for trait in self._traits)
        make_up = self._make_up(points, place, tissue) * gains * present[..., None]
        refolded = np.maximum(misfolded * make_up[..., _HELICAL], -make_up[..., _SHEET])
        make_up[..., _HELICAL] -= refolded
        make_up[..., _SHEET] += refolded
        amounts = cut(points, make_up, present)
        amounts["amide shift"] = shift_cm1 * amounts["helical protein"]
        return amounts | embedding(points) if self.waxed else amounts

    def _by_patient(self, stream: int, count: int) -> Frame:
        """`count` × places of normal deviates, mostly shared by each patient's cores."""
        generator = np.random.default_rng([self.seed, stream])
        patients, cores = generator.standard_normal((2, count, self._grid_um.size), np.float32)
        owner = np.arange(self._grid_um.size) // self.layout.cores_per_patient
        return np.asarray(patients[:, owner] + _BETWEEN_CORES * cores)

    @cached_property
    def _traits(self) -> tuple[Frame, Frame, Frame]:
        deviates = self.patient_spread * self._by_patient(101, len(BIOCHEMICALS) + 2)
        gains = np.exp(_AMOUNT_SPREAD * deviates[2:].T)
        return gains, _MISFOLDED_SPREAD * deviates[0], _SHIFT_SPREAD_CM1 * deviates[1]

    def _anatomy(self, points: Points) -> tuple[NDArray[np.intp], NDArray[np.int8]]:
        place, present = self._locate(points)
        return place, np.where(present, self._tissue(points, place), Tissue.NONE).astype(np.int8)

    def _locate(self, points: Points) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The nearest place in the grid, and whether its core covers the point."""
        layout, at_um = self.layout, points.x_um + 1j * points.y_um
        in_grid = (at_um - self._grid_um[0]) / (self._turn * layout.pitch_um)
        row = np.clip(np.rint(in_grid.imag), 0, layout.rows - 1).astype(np.intp)
        column = np.clip(np.rint(in_grid.real), 0, layout.columns - 1).astype(np.intp)
        place = row * layout.columns + column
        centre_um, missing, tear = (column[place] for column in self._outlines)
        offset = (at_um - centre_um) / (layout.diameter_um / 2)
        ragged = np.tanh(points.texture(layout.diameter_um / 6, 1))
        whole = (abs(offset) < 0.97 + 0.03 * ragged) & ((offset * tear).real < 0.3 + 0.1 * ragged)
        return place, whole & ~missing

    @cached_property
    def _outlines(self) -> tuple[NDArray[np.complex128], NDArray[np.bool_], NDArray[np.complex128]]:
        """For each place: its centre, whether it is empty, and the direction of its tear or 0."""
        turns = np.random.default_rng([self.seed, 102]).random(len(self.places))
        return (
            np.array([complex(*core.centre_um) for core in self.places]),
            np.array([core.missing for core in self.places]),
            np.exp(2j * np.pi * turns) * [core.torn for core in self.places],
        )

    @cached_property
    def _grid_um(self) -> NDArray[np.complex128]:
        """Each place as x + iy."""
        row, column = np.indices((self.layout.rows, self.layout.columns)).reshape(2, -1)
        grid = (column + 1j * row) * self._turn
        corner = complex(grid.real.min() - 1, grid.imag.min() - 1)
        return np.asarray((grid - corner) * self.layout.pitch_um)

    @property
    def _turn(self) -> complex:
        return cmath.rect(1, math.radians(self.layout.rotation_deg))
