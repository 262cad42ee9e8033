"""Telling, without reading an image, whether it is still the one that was analysed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from kayser.analysis.arrays.sources import run_of, vendor_files
from kayser.errors import KayserError
from kayser.files.opening import files_of
from kayser.image import Image


class RecordedSource(msgspec.Struct, frozen=True):
    """How to open an image again, and how to know it."""

    path: str
    reading: dict[str, Any]
    fingerprint: str

    def is_like(self, other: "RecordedSource") -> bool:
        """The same data read in the same way, wherever it lies."""
        return (self.reading, self.fingerprint) == (other.reading, other.fingerprint)


def recorded_source(image: Image) -> RecordedSource | None:
    """Nothing for an image that was made in memory, or whose files have gone."""
    if (source := image.source) is None:
        return None
    try:
        return RecordedSource(source.path, source.reading, fingerprint(image))
    except (KayserError, OSError):
        return None


def fingerprint(image: Image) -> str:
    """Of its geometry and axis, and its files' sizes and times. A faithful copy has the same."""
    region, windows = image.region, sorted(map(repr, (piece.window for piece in image.pieces)))
    if run_of(image):  # whose tiles never change, and know the checksum of any vendor's file
        content: object = [getattr(piece, "header", None) for piece in image.pieces]
    else:
        content = [(s.st_size, s.st_mtime_ns // 10**9) for s in map(Path.stat, files_behind(image))]
    return digest([region.rows, region.columns, region.spectral_identity, windows, content])


def files_behind(image: Image) -> list[Path]:
    """Every file on which an image's values depend."""
    return sorted(set(_files(image)))


def _files(image: Image) -> Iterator[Path]:
    if run := run_of(image):
        yield from (run / "tiles").glob("*.h5")
        yield from (Path(cube.path) for cube in vendor_files(image))
    else:
        yield from files_of(image)


def digest(facts: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(facts, order="deterministic"))
