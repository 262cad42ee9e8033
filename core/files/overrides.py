"""What a user says about a file, over what the file says itself."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from kayser.errors import FormatError
from kayser.files.signals import AxisUnit
from kayser.files.toml import allowed_at, cause_of
from kayser.files.turning import Flip, Turn
from kayser.files.vendors.grids import Grid
from kayser.image import PixelSize, pitch_um
from kayser.tile import Signal

Ratio = Literal["absorbance", "transmittance", "percent"]
_Side = Annotated[int, Meta(ge=1, le=1 << 20)]


class Overrides(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """As the keywords of `kayser.open`."""

    signal: Ratio | None = None
    axis_unit: AxisUnit | None = None
    flip: Flip | None = None
    transpose: bool = False
    pixel_size_um: PixelSize = None  # msgspec 0.23 crashes if both sides of this union have bounds
    grid: tuple[_Side, _Side] | None = None
    serpentine: bool = False
    instrument: str | None = None
    mode: str | None = None
    saved: bool = True

    @classmethod
    def of(cls, **options: Any) -> "Overrides":
        plain = {name: np.asarray(value).tolist() for name, value in options.items()}
        try:
            overrides = msgspec.convert(plain, Overrides)
        except msgspec.ValidationError as error:
            cause = cause_of(error)
            raise FormatError(f"{cause}. {allowed_at(Overrides, cause)}".strip()) from None
        pitch_um(overrides.pixel_size_um)
        if overrides.serpentine and not overrides.grid:
            raise FormatError("--serpentine says how a grid was scanned. Give --grid too.")
        return overrides

    @property
    def stated_signal(self) -> Signal | None:
        return Signal(self.signal) if self.signal else None

    @property
    def stated_grid(self) -> Grid | None:
        return Grid(*self.grid, self.serpentine) if self.grid else None

    @property
    def turn(self) -> Turn:
        return Turn.of(self.flip, self.transpose)

    @property
    def flags(self) -> str:
        """Those that can be saved, as they are typed."""
        sizes_um = np.atleast_1d(self.pixel_size_um or ())
        values = {
            "flip": self.flip,
            "pixel-size": "x".join(f"{size_um:g}" for size_um in sizes_um),
            "signal": self.signal,
            "axis-unit": self.axis_unit,
        }
        flags = [f"--{name} {value}" for name, value in values.items() if value]
        return " ".join(["--transpose"] * self.transpose + flags)
