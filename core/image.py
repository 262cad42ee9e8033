"""An image: a region's geometry and axis, and the pieces that load its tiles on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.axis import Axis, ascending, span_text
from kayser.errors import FormatError
from kayser.tile import (
    Background,
    Calibration,
    Interferograms,
    Signal,
    Tile,
    Window,
    serving_pixels,
)
from kayser.transform import Transform

MAX_REGION_PIXELS = 1 << 30
# One piece is in memory at a time, and its map travels in one message.
MAX_PIECE_BYTES = 1 << 28
MAX_PIECE_PIXELS = 1 << 18

PixelSize = float | tuple[float, float] | None  # square, or between rows and between columns


class Region(msgspec.Struct, frozen=True):
    """One area of a slide that is imaged on one grid of pixels."""

    name: str
    rows: int
    columns: int
    signal: Signal
    wavenumber: tuple[float, ...]  # ascending; empty until a vendor's program has written it
    pixel_size_um: tuple[float, float] | None = None  # from row to row, from column to column
    planned_tiles: int | None = None
    notes: tuple[str, ...] = ()  # what a reader of the results must know, such as an assumed axis
    transform: Transform | None = None  # present exactly when the signal is interferograms
    assumed: bool = False  # its own metadata has not been seen
    instrument: str = ""  # empty where it is not known, as is the next
    mode: str = ""  # optical: transmission, transflection, reflection or atr

    def __post_init__(self) -> None:
        if self.rows * self.columns > MAX_REGION_PIXELS:
            raise FormatError(
                f"{self.name} would be {self.rows:,} × {self.columns:,} pixels; "
                f"the limit for one image is {MAX_REGION_PIXELS:,} pixels."
            )

    @property
    def spectral_identity(self) -> tuple[Signal, tuple[float, ...], Transform | None]:
        """What a tile's spectra depend on. When it changes, every tile is analysed again."""
        return self.signal, self.wavenumber, self.transform


class Source(msgspec.Struct, frozen=True):
    """`kayser.open(path, **reading)` gives the same image again, whatever is saved meanwhile."""

    path: str
    reading: dict[str, Any] = {}


class Piece(Protocol):
    """A tile that has not been read yet."""

    @property
    def window(self) -> Window: ...

    def load(self, bands: slice) -> Tile | Interferograms:
        """Read a run of bands, counted along the ascending axis, or else whole interferograms."""


@dataclass(frozen=True)
class _ArrayPiece:
    window: Window
    cube: NDArray[Any]
    signal: Signal

    def load(self, bands: slice) -> Tile:
        spectra = self.cube[(*self.window.slices, bands)]
        return Tile(spectra.reshape(self.window.pixels, -1).T, self.signal)


@dataclass(frozen=True)
class _TilePiece:
    window: Window
    tile: Tile

    def load(self, bands: slice) -> Tile:
        return self.tile.bands(bands)


@dataclass(frozen=True)
class _InterferogramPiece:
    window: Window
    frames: NDArray[Any]
    background: Background
    background_pixels: NDArray[np.intp]  # rows × columns

    def load(self, bands: slice) -> Interferograms:
        values = self.frames[:, *self.window.slices].reshape(len(self.frames), -1)
        blank, served = self.background, self.background_pixels[self.window.slices].ravel()
        return Interferograms(values, blank.transform, blank, served, blank.full_scale)


@dataclass(frozen=True, repr=False)
class Image:
    """A hyperspectral image, read lazily. Pixels that no piece covers were not scanned."""

    region: Region
    pieces: Sequence[Piece]
    source: Source | None = field(default=None, kw_only=True)

    @classmethod
    def from_array(
        cls,
        cube: ArrayLike,
        wavenumber: ArrayLike,
        *,
        signal: str = "absorbance",
        pixel_size_um: PixelSize = None,
        name: str = "image",
    ) -> "Image":
        """Wrap a rows × columns × bands array without copying it. The axis may run either way.

        `signal` is "absorbance", "transmittance" (0 to 1) or "percent".
        """
        axis, descending = ascending(wavenumber)
        values = np.asarray(cube)
        if np.ma.is_masked(cube):
            values = np.where(np.ma.getmask(cube), np.float32("nan"), values)
        _check_shape(values, "The cube", "rows × columns × bands", band_axis=2, bands=axis.size)
        kind = ratio_signal(signal)
        rows, columns, _ = values.shape
        values = values[..., ::-1] if descending else values
        windows = strips(rows, columns, bytes_per_pixel=4 * axis.size)
        region = _region(name, rows, columns, kind, axis, pixel_size_um)
        return cls(region, [_ArrayPiece(window, values, kind) for window in windows])

    @classmethod
    def from_counts(
        cls,
        frames: ArrayLike,
        wavenumber: ArrayLike,
        *,
        background: ArrayLike,
        dark: ArrayLike = 0.0,
        full_scale: float = np.inf,
        pixel_size_um: PixelSize = None,
        name: str = "image",
    ) -> "Image":
        """Wrap a camera's frames and their background, both bands × rows × columns.

        `dark` is one frame, or one number. A pixel that reaches `full_scale` is saturated.
        """
        axis, descending = ascending(wavenumber)
        sample, blank = np.asarray(frames), np.asarray(background)
        _check_shape(sample, "The frames", "bands × rows × columns", band_axis=0, bands=axis.size)
        bands, rows, columns = sample.shape
        if blank.shape != sample.shape or np.shape(dark) not in ((), (rows, columns)):
            raise FormatError(
                f"The background must have the frames' shape, {sample.shape}, and the dark frame "
                f"that of one frame; they have {blank.shape} and {np.shape(dark)}."
            )
        order = slice(None, None, -1 if descending else 1)
        offset = np.broadcast_to(dark, (rows, columns)).astype(np.float32).ravel()
        calibration = Calibration(offset, blank.reshape(bands, -1)[order], offset, full_scale)
        tile = Tile(sample.reshape(bands, -1)[order], Signal.COUNTS, calibration)
        region = _region(name, rows, columns, Signal.COUNTS, axis, pixel_size_um)
        return cls(region, [_TilePiece(Window(0, 0, rows, columns), tile)])

    @classmethod
    def from_interferograms(
        cls,
        frames: ArrayLike,
        transform: Transform,
        *,
        background: ArrayLike,
        full_scale: float = np.inf,
        pixel_size_um: PixelSize = None,
        name: str = "image",
    ) -> "Image":
        """Wrap interferograms and their background, both points × rows × columns.

        A side of the background may be 1, and is then repeated. A pixel that reaches `full_scale`
        at any point is saturated.
        """
        sample, blank, points = np.asarray(frames), np.asarray(background), transform.record_points
        for values, what in ((sample, "The frames"), (blank, "The background")):
            _check_shape(values, what, "points × rows × columns", band_axis=0, bands=points)
        _, rows, columns = sample.shape
        served = serving_pixels(blank.shape[1:], (rows, columns)).reshape(rows, columns)
        shared = Background(lambda: blank.reshape(points, -1), transform, full_scale)
        axis = transform.wavenumber
        windows = strips(rows, columns, bytes_per_pixel=4 * max(points, axis.size))
        region = _region(name, rows, columns, Signal.INTERFEROGRAM, axis, pixel_size_um)
        return cls(
            msgspec.structs.replace(region, transform=transform),
            [_InterferogramPiece(window, sample, shared, served) for window in windows],
        )

    def made_on(self, instrument: str | None, mode: str | None) -> Self:
        """The same image, with whichever of the two is stated."""
        stated = {name: v for name, v in (("instrument", instrument), ("mode", mode)) if v}
        return replace(self, region=msgspec.structs.replace(self.region, **stated))

    @property
    def name(self) -> str:
        return self.region.name

    @property
    def wavenumber(self) -> Axis:
        """The spectral axis in cm⁻¹, ascending."""
        return np.array(self.region.wavenumber)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and bands."""
        return self.region.rows, self.region.columns, len(self.region.wavenumber)

    @property
    def pixel_size_um(self) -> tuple[float, float] | None:
        """The distance from row to row and from column to column, where the file gives it."""
        return self.region.pixel_size_um

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.shape))
        return f"<Image {self.name!r}: {size}, {span_text(self.wavenumber)}, {self.region.signal}>"


def ratio_signal(name: str) -> Signal:
    """The signal of this name, among those that need no background."""
    ratios = (Signal.ABSORBANCE, Signal.TRANSMITTANCE, Signal.PERCENT)
    if name not in ratios:
        raise FormatError(f"The signal must be one of {', '.join(ratios)}; got {name!r}.")
    return Signal(name)


def pitch_um(pixel_size_um: PixelSize) -> tuple[float, float] | None:
    if pixel_size_um is None:
        return None
    sizes_um = np.asarray(pixel_size_um, np.float64)
    if sizes_um.shape not in ((), (2,)) or not ((sizes_um > 1e-6) & (sizes_um < 1e6)).all():
        raise FormatError(
            f"The pixel size must be one or two positive numbers, in µm; got {sizes_um}."
        )
    row_um, column_um = np.broadcast_to(sizes_um, 2).tolist()
    return row_um, column_um


def strips(
    rows: int, columns: int, bytes_per_pixel: int, most_bytes: int | None = None
) -> Iterator[Window]:
    """Cut an image into windows of whole rows, each small enough to be one piece."""
    pixels = min(
        MAX_PIECE_PIXELS, min(most_bytes or MAX_PIECE_BYTES, MAX_PIECE_BYTES) // bytes_per_pixel
    )
    height = max(1, pixels // columns)
    for top in range(0, rows, height):
        yield Window(top, 0, min(height, rows - top), columns)


def _check_shape(values: NDArray[Any], what: str, order: str, band_axis: int, bands: int) -> None:
    if values.ndim != 3 or values.shape[band_axis] != bands or not values.size:
        unit = order.split(" × ")[band_axis]
        raise FormatError(f"{what} must be {order} with {bands} {unit}; got shape {values.shape}.")
    if values.dtype.kind not in "fiu":
        raise FormatError(f"{what} must hold real numbers; got {values.dtype}.")


def _region(
    name: str, rows: int, columns: int, signal: Signal, axis: Axis, pixel_size_um: PixelSize
) -> Region:
    return Region(name, rows, columns, signal, tuple(axis.tolist()), pitch_um(pixel_size_um))
