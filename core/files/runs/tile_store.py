"""Loading a run's tiles, each with the dark frames and the background that it names."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from kayser.errors import FormatError
from kayser.files.pieces import FileBackground, FilePiece
from kayser.files.runs.records import read_opening
from kayser.files.runs.tile_file import (
    TileHeader,
    VendorRows,
    read_frames,
    read_header,
    read_sealed,
)
from kayser.image import Piece, Region
from kayser.tile import Background, Calibration, Interferograms, Tile, Window, serving_pixels
from kayser.transform import Transform

_Held = TypeVar("_Held")


class TileStore:
    """The tiles of a run by number. It keeps the last background in memory."""

    def __init__(self, run: Path) -> None:
        self.folder, self.opening = run / "tiles", read_opening(run)
        self._background: tuple[Hashable, object] | None = None

    def path(self, number: int) -> Path:
        return self.folder / f"{number:06}.h5"

    def header(self, number: int) -> TileHeader:
        return read_header(self.path(number), self.opening.created)

    def piece(self, number: int, header: TileHeader, region: Region) -> Piece:
        return _StoredPiece(self, number, header, region)

    def load(
        self, number: int, header: TileHeader, region: Region, bands: slice
    ) -> Tile | Interferograms:
        """Interferograms take the region's transform, which a later record may have changed."""
        if header.vendor:
            read_sealed(self.path(number))
            return self._vendor_piece(header.window, header.vendor, region).load(bands)
        if region.transform:
            return self._interferograms(number, header, region.transform)
        calibration = None
        if header.background is not None:
            calibration = self._calibration(header, header.background)
        return Tile(read_frames(self.path(number)), header.signal, calibration).bands(bands)

    def _vendor_piece(self, window: Window, vendor: VendorRows, region: Region) -> FilePiece:
        transform, background = region.transform, None
        if vendor.cube.bands != (transform.record_points if transform else len(region.wavenumber)):
            raise FormatError(f"{vendor.cube.path} does not have the bands of the other tiles.")
        if transform and vendor.background:
            wanted = FileBackground(vendor.background, transform)
            background = self._held(wanted, lambda: wanted)
        return FilePiece(
            window, vendor.cube, region.signal, vendor.first_row, background, vendor.turn
        )

    def _calibration(self, header: TileHeader, background: int) -> Calibration:
        def read() -> tuple[TileHeader, NDArray[Any], NDArray[np.float32]]:
            blank = self.header(background)
            return blank, read_frames(self.path(background)), self._dark(blank)

        blank, frames, blank_dark = self._held(background, read)
        if blank.window.shape != header.window.shape:
            served = serving_pixels(blank.window.shape, header.window.shape)
            frames, blank_dark = frames.take(served, axis=1), blank_dark[served]
        return Calibration(self._dark(header), frames, blank_dark, header.full_scale or math.inf)

    def _interferograms(
        self, number: int, header: TileHeader, transform: Transform
    ) -> Interferograms:
        if (background := header.background) is None:
            raise FormatError(f"{self.path(number)} has no background, so it has no absorbance.")

        def read() -> tuple[Window, Background]:
            blank = self.header(background)
            load = partial(_read_records, self.path(background), blank, transform)
            return blank.window, Background(load, transform, blank.full_scale or math.inf)

        window, shared = self._held((background, transform), read)
        records = _read_records(self.path(number), header, transform)
        served = serving_pixels(window.shape, header.window.shape)
        return Interferograms(records, transform, shared, served, header.full_scale or math.inf)

    def _held(self, key: Hashable, read: Callable[[], _Held]) -> _Held:
        held = self._background  # another thread may replace it meanwhile
        if held is None or held[0] != key:
            self._background = held = None  # free the old one first
            self._background = held = key, read()
        return cast(_Held, held[1])

    def _dark(self, header: TileHeader) -> NDArray[np.float32]:
        if header.dark is None:
            return np.zeros(header.window.pixels, np.float32)
        served = serving_pixels(self.header(header.dark).window.shape, header.window.shape)
        return np.array(read_frames(self.path(header.dark))[0, served], np.float32)


def _read_records(path: Path, header: TileHeader, transform: Transform) -> NDArray[Any]:
    records = read_frames(path)
    sampled = header.transform or transform
    if len(records) != transform.record_points or not sampled.sampled_like(transform):
        raise FormatError(f"{path} was not sampled like the run's other interferograms.")
    return records


@dataclass(frozen=True)
class _StoredPiece:
    store: TileStore
    number: int
    header: TileHeader
    region: Region

    @property
    def window(self) -> Window:
        return self.header.window

    def load(self, bands: slice) -> Tile | Interferograms:
        return self.store.load(self.number, self.header, self.region, bands)
