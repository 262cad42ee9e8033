"""ENVI images: a text header beside a file of plain numbers."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast, get_args

import numpy as np

from kayser.axis import Axis
from kayser.errors import FormatError
from kayser.files.fileset import FileImage, cube_image
from kayser.files.overrides import Overrides
from kayser.files.raw import Interleave, RawCube, Stamp
from kayser.files.signals import AxisUnit, axis_in, sample_of, signal_of
from kayser.files.tables.cells import axis_unit_in
from kayser.files.unfilled import require_written

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
MAX_HEADER_BYTES = 1 << 22

_UM_PER_UNIT = {
    "meters": 1e6, "m": 1e6, "millimeters": 1e3, "mm": 1e3,
    "micrometers": 1.0, "microns": 1.0, "um": 1.0, "µm": 1.0,
}  # fmt: skip
_UNSUPPORTED = (
    "data offset values", "major frame offsets", "minor frame offsets", "file compression",
)  # fmt: skip
_LAYOUT = ("samples", "lines", "bands", "data type", "interleave", "byte order", "header offset")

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
            value = " ".join(parts).strip().strip("{}").strip()
            if key in (*_LAYOUT, "wavelength") and self._fields.get(key, value) != value:
                raise FormatError(f"{path} gives '{key}' twice. Remove the wrong one.")
            self._fields[key] = value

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

    def axis(self, stated: AxisUnit | None) -> tuple[Axis, bool]:
        """Ascending wavenumbers, and whether the file stores them the other way."""
        values, bands = np.array(self.numbers("wavelength")), self.count("bands", 1)
        if values.size != bands:
            raise FormatError(
                f"{self.path} has {bands} bands, but its 'wavelength' list holds {values.size} "
                "numbers. Give one for each band, with commas between them and decimal points."
            )
        unit = self.text("wavelength units")
        in_title = axis_unit_in("".join(self.items("z plot titles")[:1]))
        # "Wavenumber" is every template's title, so the numbers must still look like it.
        if unit.lower() in ("", "unknown") and in_title != "cm-1":
            unit = in_title
        return axis_in(self.path, values, unit, stated)

    def scale(self) -> float:
        gains = set(self.numbers("data gain values")) or {1.0}
        divisors = set(self.numbers("reflectance scale factor")) or {1.0}
        if len(gains) + len(divisors) > 2 or not all(1e-12 < n < 1e12 for n in gains | divisors):
            raise FormatError(f"{self.path} rescales its bands unevenly; export them unscaled.")
        return gains.pop() / divisors.pop()

    def pixel_size_um(self) -> tuple[float, float] | None:
        items = self.items("pixel size")
        if len(items) < 2:
            return None
        unit = items[2].rpartition("=")[2].strip().lower() if len(items) > 2 else "meters"
        unit = unit.replace("metres", "meters")
        scale = _UM_PER_UNIT.get(unit, math.nan)
        x_um, y_um = (self.number("pixel size", float, item) * scale for item in items[:2])
        # A pixel of a centimetre or more is a placeholder, or in a unit that was not stated.
        return (y_um, x_um) if 0 < x_um < 1e4 and 0 < y_um < 1e4 else None


def read_envi(
    header_path: Path, data_path: Path, overrides: Overrides, bottom_up: bool = False
) -> FileImage:
    header = EnviHeader(header_path)
    axis, descending = header.axis(overrides.axis_unit)
    interleave = header.text("interleave").lower()
    if interleave not in get_args(Interleave):
        raise FormatError(f"{header_path}: 'interleave' must be bsq, bil or bip.")
    data_type, byte_order = header.count("data type", 1), header.count("byte order", 0, "0")
    if data_type not in DATA_TYPES or byte_order > 1:
        raise FormatError(
            f"{header_path}: Kayser reads data types {', '.join(map(str, DATA_TYPES))} in byte "
            f"order 0 or 1, not type {data_type} in order {byte_order}."
        )
    for key in _UNSUPPORTED:
        if any(header.numbers(key)):
            raise FormatError(f"{header_path} has '{key}'. Export the image without that.")
    cube = RawCube(
        str(data_path),
        Stamp.of(data_path.stat()),
        offset=header.count("header offset", 0, "0"),
        dtype="<>"[byte_order] + DATA_TYPES[data_type],
        interleave=cast(Interleave, interleave),
        rows=header.count("lines", 1),
        columns=header.count("samples", 1),
        bands=axis.size,
        scale=header.scale(),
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
    _require_plausible(cube, header_path)
    signal = signal_of(cube, "".join(header.items("z plot titles")[1:]), overrides.stated_signal)
    return cube_image(data_path.stem, cube, signal, axis, header.pixel_size_um())


def _require_plausible(cube: RawCube, header_path: Path) -> None:
    """Floats in the wrong byte order or type have exponents at random."""
    if np.dtype(cube.dtype).kind != "f":
        return
    with np.errstate(all="ignore"):
        sizes = np.unique(np.abs(sample_of(cube, most_rows=3)))
        absurd = np.count_nonzero((sizes > 1e12) | ((sizes > 0) & (sizes < 1e-20)))
    if absurd > max(2, sizes.size / 4):
        raise FormatError(
            f"Read as {header_path.name} says, {cube.path} holds values that no instrument gives. "
            "Check 'byte order', 'data type' and 'header offset'."
        )
