"""One band or map as a PNG of exactly its own pixels, to draw annotations on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Picture
from PIL.PngImagePlugin import PngInfo

from kayser.analysis.exports.layers import Layer, row_spans
from kayser.analysis.exports.part import SIGNATURE, Part
from kayser.palette import ramp_palette

Levels = Callable[[NDArray[Any]], NDArray[Any]]  # from a map's values to a picture's

_SAMPLE_SIDE = 1024
_UM_PER_INCH = 25400


def write_png(part: Part, output: Path) -> None:
    rows, columns = part.window.shape
    with part.planes(output.parent) as (layer,):
        if layer.legend:
            levels, palette, shows = _indexed(layer)
        else:
            sample = _known_values(layer, rows, columns)
            levels, palette, shows = _grey(sample) if part.cube else _ramp(sample, layer)
        pixels = np.empty((rows, columns), np.uint8)
        for span in row_spans(rows, 8 * columns):
            pixels[span] = levels(layer.read(span, slice(None)))
    picture, text = Picture.fromarray(pixels), PngInfo()
    if palette:
        picture.putpalette(palette)
    text.add_text("Software", SIGNATURE)
    text.add_text("Description", f"{layer.name} of {part.name}: {shows}")
    text.add_text("kayser", part.provenance_json())
    dpi = part.pixel_size_um and [_UM_PER_INCH / size for size in part.pixel_size_um[::-1]]
    picture.save(output, "PNG", pnginfo=text, dpi=dpi)


def _indexed(layer: Layer) -> tuple[Levels, bytes, str]:
    """A pixel's index is its label, as a byte: −1 is 255."""
    colours = {category.value % 256: category.colour[1:] for category in layer.legend}
    palette = bytes.fromhex("".join(colours.get(index, "000000") for index in range(256)))
    return lambda labels: labels.astype(np.uint8), palette, "each pixel's index is its label"


def _grey(sample: NDArray[Any]) -> tuple[Levels, bytes, str]:
    """Dark where it absorbs, as in a stain."""
    low, high = np.percentile(sample, [0.5, 99.5])
    low = 0 if high > -low else low  # but a derivative is mostly not above zero

    def levels(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(255 - _scaled(values, low, high, 255, unknown=0))

    return levels, b"", f"from white at {low:.4g} to black at {high:.4g}"


def _ramp(sample: NDArray[Any], layer: Layer) -> tuple[Levels, bytes, str]:
    low, high = np.percentile(sample, [1, 99] if layer.unit else [0, 100])

    def levels(values: NDArray[Any]) -> NDArray[Any]:
        return _scaled(values, low, high, 254, unknown=255)

    return levels, ramp_palette(), f"indices 0 to 254 are {low:.6g} to {high:.6g}; 255 is no value"


def _scaled(values: NDArray[Any], low: float, high: float, top: int, unknown: int) -> NDArray[Any]:
    levels = np.rint(top * np.clip((values - low) / ((high - low) or 1), 0, 1))
    return np.where(np.isnan(values), unknown, levels)


def _known_values(layer: Layer, rows: int, columns: int) -> NDArray[Any]:
    step = -(-max(rows, columns) // _SAMPLE_SIDE)
    strips = (layer.read(span, slice(None)) for span in row_spans(rows, 4 * columns, step))
    sample = np.concatenate([strip[::step, ::step].flatten() for strip in strips])
    known = sample[np.isfinite(sample)]
    return known if known.size else np.zeros(1)
