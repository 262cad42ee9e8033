"""OME-TIFF in tiles, with a pyramid in its sub-directories, as QuPath wants it."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from kayser.analysis.exports.layers import Layer, common_dtype, row_spans
from kayser.analysis.exports.part import SIGNATURE, Part
from kayser.errors import KayserError
from kayser.palette import cluster_colour

TILE_SIDE = 256
MAX_BANDS = 64

_PLAIN_TIFF_BYTES = 1 << 31  # of the full resolution, so that all levels stay under 4 GB
_BUFFER_BYTES = 1 << 23


def write_ome_tiff(part: Part, output: Path) -> None:
    if part.cube and part.cube.wavenumber.size > MAX_BANDS:
        raise KayserError(f"An OME-TIFF takes up to {MAX_BANDS} bands. For more, use .hdr or .h5.")
    rows, columns = part.window.shape
    factors = [
        1 << level for level in range(1 + ((max(rows, columns) - 1) // TILE_SIDE).bit_length())
    ]
    with part.planes(output.parent) as layers:
        dtype = common_dtype(layers)
        is_big = len(layers) * rows * columns * dtype.itemsize > _PLAIN_TIFF_BYTES
        with tifffile.TiffWriter(output, bigtiff=is_big, ome=True) as file:
            for factor in factors:
                options: dict[str, Any] = {"subfiletype": 1, "metadata": None}
                if factor == 1:
                    options = {"subifds": len(factors) - 1, "metadata": _metadata(part, layers)}
                if part.pixel_size_um:
                    per_cm = [1e4 / (factor * size) for size in part.pixel_size_um[::-1]]
                    options |= {"resolution": per_cm, "resolutionunit": "centimeter"}
                file.write(
                    _tiles(layers, (rows, columns), factor, dtype),
                    shape=(len(layers), -(-rows // factor), -(-columns // factor)),
                    dtype=dtype,
                    tile=(TILE_SIDE, TILE_SIDE),
                    photometric="minisblack",
                    compression="zlib",
                    compressionargs={"level": 1},
                    buffersize=_BUFFER_BYTES,
                    software=SIGNATURE,
                    **options,
                )


def _metadata(part: Part, layers: Sequence[Layer]) -> dict[str, Any]:
    colours = [bytes.fromhex(f"{cluster_colour(index)[1:]}ff") for index in range(len(layers))]
    metadata: dict[str, Any] = {
        "axes": "CYX",
        "UUID": str(uuid.uuid4()),  # the usual one would hold this computer's network address
        "Creator": SIGNATURE,
        "Name": part.name,
        "Description": part.title,
        "Channel": {
            "Name": [layer.name for layer in layers],
            "Color": [int.from_bytes(colour, signed=True) for colour in colours],
        },
        "MapAnnotation": {"Namespace": "kayser", "Value": part.provenance_lines()},
    }
    for axis, size_um in zip("YX", part.pixel_size_um or (), strict=False):
        metadata |= {f"PhysicalSize{axis}": size_um, f"PhysicalSize{axis}Unit": "µm"}
    return metadata


def _tiles(
    layers: Sequence[Layer], shape: tuple[int, int], factor: int, dtype: np.dtype[Any]
) -> Iterator[NDArray[Any]]:
    rows, columns = shape
    for layer in layers:
        for top in range(0, rows, factor * TILE_SIDE):
            height = min(factor * TILE_SIDE, rows - top)
            # A band's row is read together with those of all the others.
            spans = row_spans(height, 4 * columns * len(layers), factor)
            strips = (layer.read(slice(top + s.start, top + s.stop), slice(None)) for s in spans)
            line = np.concatenate([_reduced(strip, factor, layer) for strip in strips], dtype=dtype)
            for left in range(0, line.shape[1], TILE_SIDE):
                yield line[:, left : left + TILE_SIDE].copy()


def _reduced(values: NDArray[Any], factor: int, layer: Layer) -> NDArray[Any]:
    """Labels are picked, since they have no mean. Numbers are averaged where they are known."""
    if layer.legend or factor == 1:
        return values[::factor, ::factor].copy()

    def sums(array: NDArray[Any]) -> NDArray[Any]:
        for axis in (1, 0):
            array = np.add.reduceat(array, range(0, array.shape[axis], factor), axis, np.float32)
        return array

    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(sums(np.where(known, values, 0)) / sums(known))
