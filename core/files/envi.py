"""ENVI images: a text header beside a file of plain numbers."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast, get_args

import numpy as np

from kayser.axis import Axis, ascending
from kayser.errors import FormatError
from kayser.files.fileset import FileImage
from kayser.files.raw import Interleave, RawCube, Stamp, pieces_of, require_written
from kayser.files.signals import signal_of
from kayser.image import Region
from kayser.tile import Signal

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
MAX_HEADER_BYTES = 1 << 22

_CM_PER_UNIT = {"micrometers": 1e-4, "micrometres": 1e-4, "microns": 1e-4, "um": 1e-4, "µm": 1e-4,
                "nanometers": 1e-7, "nanometres": 1e-7, "nm": 1e-7}  # fmt: skip
_WAVENUMBER_UNITS = r"wavenumbers?.*|cm-1|cm\^-1|1/cm|cm⁻¹|unknown|"
_UM_PER_UNIT = {"meters": 1e6, "millimeters": 1e3, "micrometers": 1.0, "microns": 1.0, "um": 1.0}
_RESCALING_KEYS = {"data gain values": 1, "data offset values": 0, "reflectance scale factor": 1}

_Number = TypeVar("_Number", int, float)


class EnviHeader:
    """The fields of a header, under keys in lower case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > MAX_HEADER_BYTES:
            raise FormatError(f"{path} is over {MAX_HEADER_BYTES:,} bytes: not an ENVI header.")
        lines = iter(path.read_text("utf-8-sig", errors="replace").strip().splitlines())
        if not next(lines, "").upper().startswith("ENVI"):
            raise FormatError(
                f"{path} is not an ENVI header: it must be UTF-8 text that starts with ENVI."
            )
        self._fields: dict[str, str] = {}
        for line in lines:
            key, equals, value = line.partition("=")
            if not equals or key.lstrip().startswith(";"):
                continue
            key, parts = " ".join(key.lower().split()), [value.strip()]
            while parts[0].startswith("{") and "}" not in parts[-1]:
                if (more := next(lines, None)) is None:
                    raise FormatError(f"{path}: the list of '{key}' has no closing brace.")
                if not more.lstrip().startswith(";"):
                    parts.append(more)
            self._fields[key] = " ".join(parts).strip().strip("{}").strip()

    def text(self, key: str) -> str:
        return self._fields.get(key, "")

    def items(self, key: str) -> list[str]:
        return [item.strip() for item in self.text(key).split(",") if item.strip()]

    def number(self, key: str, parse: Callable[[str], _Number], text: str | None = None) -> _Number:
        text = self.text(key) if text is None else text
        try:
            return parse(text)
        except ValueError:
            cause = f"must be a number, but is {text[:40]!r}" if text else "is missing"
            raise FormatError(f"{self.path}: '{key}' {cause}.") from None

    def count(self, key: str, minimum: int, default: str = "") -> int:
        value = self.number(key, int, self.text(key) or default)
        if value < minimum:
            raise FormatError(f"{self.path}: '{key}' must be at least {minimum}, but is {value}.")
        return value

    def numbers(self, key: str) -> list[float]:
        words = re.split(r"[,;\s]+", self.text(key))
        return [self.number(key, float, word) for word in words if word]

    def axis(self) -> tuple[Axis, bool]:
        """Ascending wavenumbers, and whether the file stores them the other way."""
        values, bands = np.array(self.numbers("wavelength")), self.count("bands", 1)
        if values.size != bands:
            raise FormatError(
                f"{self.path} has {bands} bands, but its 'wavelength' list holds {values.size} "
                "numbers. Give one for each band, with commas between them and decimal points."
            )
        unit = self.text("wavelength units").lower()
        if unit in _CM_PER_UNIT and values.min() > 0:
            values = 1 / (values * _CM_PER_UNIT[unit])
        elif not re.fullmatch(_WAVENUMBER_UNITS, unit) or values.max() < 100:
            raise FormatError(
                f"{self.path}: the axis is not in a unit that Kayser can be sure of. "
                "Set 'wavelength units' to Wavenumber, Micrometers or Nanometers."
            )
        return ascending(values, str(self.path))

    def pixel_size_um(self) -> tuple[float, float] | None:
        items = self.items("pixel size")
        if len(items) < 2:
            return None
        unit = items[2].rpartition("=")[2].strip().lower() if len(items) > 2 else "meters"
        scale = _UM_PER_UNIT.get(unit, math.nan)
        x_um, y_um = (self.number("pixel size", float, item) * scale for item in items[:2])
        # A pixel of a centimetre or more is a placeholder, or in a unit that was not stated.
        return (y_um, x_um) if 0 < x_um < 1e4 and 0 < y_um < 1e4 else None


def read_envi(
    header_path: Path, data_path: Path, stated: Signal | None = None, bottom_up: bool = False
) -> FileImage:
    header = EnviHeader(header_path)
    axis, descending = header.axis()
    interleave = header.text("interleave").lower()
    if interleave not in get_args(Interleave):
        raise FormatError(f"{header_path}: 'interleave' must be bsq, bil or bip.")
    data_type, byte_order = header.count("data type", 1), header.count("byte order", 0, "0")
    if data_type not in DATA_TYPES or byte_order > 1:
        raise FormatError(
            f"{header_path}: Kayser reads data types {', '.join(map(str, DATA_TYPES))} in byte "
            f"order 0 or 1, not type {data_type} in order {byte_order}."
        )
    for key, neutral in _RESCALING_KEYS.items():
        if any(value != neutral for value in header.numbers(key)):
            raise FormatError(
                f"{header_path} rescales its values with '{key}'; export them unscaled."
            )
    cube = RawCube(
        str(data_path),
        Stamp.of(data_path.stat()),
        offset=header.count("header offset", 0, "0"),
        dtype="<>"[byte_order] + DATA_TYPES[data_type],
        interleave=cast(Interleave, interleave),
        rows=header.count("lines", 1),
        columns=header.count("samples", 1),
        bands=axis.size,
        bottom_up=bottom_up,
        descending=descending,
        missing_value=next(filter(math.isfinite, header.numbers("data ignore value")), None),
    )
    require_written(cube)
    if cube.stamp.size - cube.end >= min(
        cube.columns * cube.pixel_bytes, cube.rows * cube.pixel_bytes
    ):
        raise FormatError(
            f"{data_path} has {cube.stamp.size:,} bytes, but {header_path.name} describes only "
            f"{cube.end:,}. Check its sizes, 'data type' and 'header offset'."
        )
    signal = signal_of(cube, "".join(header.items("z plot titles")[1:]), stated)
    region = Region(
        data_path.stem,
        cube.rows,
        cube.columns,
        signal,
        tuple(axis.tolist()),
        header.pixel_size_um(),
    )
    return FileImage(region, pieces_of(cube, signal))
