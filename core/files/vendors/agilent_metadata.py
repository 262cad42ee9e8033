"""The metadata of Agilent Resolutions Pro: ``.dmt`` for a mosaic, ``.bsp`` for one tile."""

import configparser
import math
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import olefile

from kayser.axis import MAX_BANDS, Axis, ascending
from kayser.errors import FormatError

MAX_METADATA_BYTES = 1 << 28
_AXIS = struct.Struct("<40xd4xi4xi")  # step in cm⁻¹, index of the first band, count
_NUMBER = struct.Struct("<12xd")
_SWEEP = struct.Struct("<12xd4xi4xi")  # step in cm, index of the first point, count
_VERSION_MARK = b"1.00"
_MAX_TEXT_BYTES = 1024
_PROCESSING = (
    "Apodization Type",
    "Background Filename",
    "Gain Factor",
    "Generate magnitude output",
    "Phase Apodization",
    "Phase Correction",
    "Phase Size",
)


@dataclass(frozen=True)
class Sweep:
    """How the interferograms were sampled."""

    step_cm: float
    zero_path: int
    points: int


@dataclass(frozen=True)
class Metadata:
    path: Path
    wavenumber: Axis
    step_cm1: float
    quantity: str  # the vendor's word for the values, such as "Absorbance"
    pixel_size_um: float | None
    grid: tuple[int, int] | None  # tile rows and tile columns
    sweep: Sweep | None
    settings: Mapping[str, str]  # how interferograms became spectra; "" where it does not say

    @property
    def is_background(self) -> bool:
        return self.quantity == "Response"


def read_metadata(path: Path) -> Metadata:
    stream = _spectrum_stream(path)
    try:
        step_cm1, first, count = _AXIS.unpack_from(stream)
        if not (0 < count <= MAX_BANDS and 0 < step_cm1 < 1e4):
            raise ValueError("impossible axis")
        pitch_um = _number(stream, "FPA Pixel Size") * int(
            _setting(stream, "PixelAggregationSize") or 1
        )
        rows, columns = (int(_setting(stream, f"MosaicExtent{side}") or 0) for side in "YX")
        quantity = _text_after(stream, "Wavenumber", gap=8)
        settings = {name: _setting(stream, name) for name in _PROCESSING}
    except (struct.error, ValueError):
        raise FormatError(
            f"{path} is unfinished or damaged: its settings cannot be read."
        ) from None
    axis, _ = ascending(step_cm1 * (first + np.arange(count, dtype=np.float64)), str(path))
    grid = (rows, columns) if rows > 0 and columns > 0 else None
    pixel_size_um = pitch_um if 0 < pitch_um < math.inf else None
    return Metadata(path, axis, step_cm1, quantity, pixel_size_um, grid, _sweep(stream), settings)


def read_grid_file(path: Path) -> tuple[int, int] | None:
    """Tile rows and columns from ``IrMosaicInfo.cfg``, or None while it does not give them."""
    settings = configparser.ConfigParser(interpolation=None)
    try:
        settings.read_string(path.read_text("utf-8-sig", errors="replace"))
        rows, columns = (settings.getint("GridInfo", f"IrCollectFiles{side}") for side in "YX")
    except (configparser.Error, ValueError):
        return None
    return rows, columns


def _spectrum_stream(path: Path) -> bytes:
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise FormatError(f"{path} is over {MAX_METADATA_BYTES:,} bytes: not Agilent metadata.")
    with path.open("rb") as file:
        try:
            document = olefile.OleFileIO(file, raise_defects=olefile.DEFECT_INCORRECT)
            streams = [entry for entry in document.listdir() if entry[0] == "Spectra"]
            return bytes(document.openstream(max(streams, key=document.get_size)).read())
        except Exception:  # olefile fails in many ways on a file that is half written
            raise FormatError(f"{path} is unfinished, or is not Agilent metadata.") from None


def _end_of(stream: bytes, name: str) -> int | None:
    counted = struct.pack("<i", len(name)) + name.encode()
    start = stream.find(counted)
    return None if start < 0 else start + len(counted)


def _text_after(stream: bytes, name: str, gap: int) -> str:
    if (end := _end_of(stream, name)) is None:
        return ""
    (length,) = struct.unpack_from("<I", stream, end + gap)
    return stream[end + gap + 4 :][: min(length, _MAX_TEXT_BYTES)].decode("latin-1")


def _setting(stream: bytes, name: str) -> str:
    return _text_after(stream, name, gap=40)


def _number(stream: bytes, name: str) -> float:
    start = _property(stream, name)
    return math.nan if start is None else float(_NUMBER.unpack_from(stream, start)[0])


def _sweep(stream: bytes) -> Sweep | None:
    with suppress(struct.error, ValueError):  # the spectra can be read without it
        if (start := _property(stream, "Interferogram")) is not None:
            step_cm, first, points = _SWEEP.unpack_from(stream, start)
            if 1e-7 < step_cm < 1 and 0 <= -first < points:
                return Sweep(step_cm, -first, points)
    return None


def _property(stream: bytes, name: str) -> int | None:
    end = _end_of(stream, name)
    return None if end is None else stream.index(_VERSION_MARK, end) + len(_VERSION_MARK)
