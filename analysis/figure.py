"""A map as a PNG with a legend and a scale bar. Pillow draws it: importing pyplot takes longer."""

import io
import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from kayser.analysis.results import RegionMaps
from kayser.palette import (
    NOT_SCANNED,
    NOT_SCANNED_COLOUR,
    RAMP,
    REJECTED_COLOUR,
    indexed_palette,
    ramp_palette,
)

_SMALLEST_SIDE, _LARGEST_SIDE = 720, 4096
_LEGEND_ROWS = 22
_INK, _FAINT = "#1c1f24", "#6b7280"


def map_png(maps: RegionMaps) -> bytes:
    colours = maps.model.colours
    levels = (_thinned(maps.labels) - NOT_SCANNED).astype(np.uint8)
    subject = f"{len(colours)} clusters  ·  recipe {maps.model.recipe.name}"
    return _png(maps, levels, indexed_palette(colours), subject, _legend_entries(maps, colours))


def layer_png(maps: RegionMaps, name: str) -> bytes:
    """A membership from 0 to 1, or a chemical map between its 1st and 99th percentiles."""
    values, unit = _thinned(maps.layers[name]), maps.band_units.get(name)
    known = np.isfinite(values)
    low, high = np.percentile(values[known], [1, 99]) if unit and known.any() else (0, 1)
    levels = np.where(known, 254 * np.clip((values - low) / ((high - low) or 1), 0, 1), 255)
    marks = zip(RAMP, np.linspace(low, high, len(RAMP)), strict=True)
    entries = [(colour, f"{value:.3g}", "") for colour, value in marks][::-1]
    subject = f"{name} ({unit})" if unit else name
    return _png(
        maps,
        np.rint(levels).astype(np.uint8),
        ramp_palette(),
        subject,
        [*entries, (REJECTED_COLOUR, "No value", "")],
    )


def _png(
    maps: RegionMaps,
    levels: NDArray[np.uint8],
    palette: bytes,
    subject: str,
    entries: list[tuple[str, str, str]],
) -> bytes:
    picture, zoom = _map_picture(maps, levels, palette)
    unit = max(16, max(picture.size) // 48)  # the text's height; all else is in proportion
    font, title_font = _font(unit), _font(round(1.2 * unit))
    column_width, row_height = 14 * unit, round(1.7 * unit)
    left, top = unit, 3 * unit
    legend_left = left + max(picture.width, 12 * unit) + 2 * unit
    title = f"{maps.region.name}  ·  {subject}"
    width = legend_left + math.ceil(len(entries) / _LEGEND_ROWS) * column_width
    height = top + max(
        picture.height + 3 * unit, min(len(entries), _LEGEND_ROWS) * row_height + unit
    )

    canvas = Image.new(
        "RGB", (max(width, round(title_font.getlength(title)) + 2 * unit), height), "white"
    )
    canvas.paste(picture, (left, top))
    draw = ImageDraw.Draw(canvas)
    draw.rectangle((left - 1, top - 1, left + picture.width, top + picture.height), outline=_FAINT)
    draw.text((left, 1.5 * unit), " ".join(title.splitlines()), _INK, title_font, "lm")
    for index, (colour, name, share) in enumerate(entries):
        x = legend_left + index // _LEGEND_ROWS * column_width
        y = top + index % _LEGEND_ROWS * row_height
        draw.rectangle((x, y, x + unit, y + unit), colour, _FAINT)
        draw.text((x + 1.6 * unit, y + unit / 2), name, _INK, font, "lm")
        draw.text((x + column_width - unit, y + unit / 2), share, _FAINT, font, "rm")
    length, text = _scale_bar(maps, picture.width, zoom)
    y = top + picture.height + 3 * unit // 2
    draw.rectangle((left, y - unit / 6, left + max(length - 1, 0), y + unit / 6), _INK)
    draw.text((left + length + unit / 2, y), text, _INK, font, "lm")

    png = io.BytesIO()
    canvas.save(png, "PNG", compress_level=2)
    return png.getvalue()


def _step(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape) / _LARGEST_SIDE)


def _thinned(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: _step(values.shape), :: _step(values.shape)]


def _map_picture(
    maps: RegionMaps, levels: NDArray[np.uint8], palette: bytes
) -> tuple[Image.Image, float]:
    """The map with true proportions, and how many of its pixels one column of the image takes."""
    step, factor = _step(maps.labels.shape), max(1, _SMALLEST_SIDE // max(maps.labels.shape))
    picture = Image.fromarray(levels)
    picture.putpalette(palette)
    row_um, column_um = maps.region.pixel_size_um or (1, 1)
    height = min(max(1, round(picture.height * factor * row_um / column_um)), 4 * _LARGEST_SIDE)
    return picture.resize((picture.width * factor, height), Image.Resampling.NEAREST), factor / step


def _legend_entries(maps: RegionMaps, colours: Sequence[str]) -> list[tuple[str, str, str]]:
    """Clusters as shares of the kept pixels; the rest as counts."""
    kept, rejected = int(maps.sums.pixels.sum()), int(np.count_nonzero(maps.reasons))
    entries = [
        (colour, f"Cluster {label}", f"{100 * pixels / max(kept, 1):.1f} %")
        for label, (colour, pixels) in enumerate(zip(colours, maps.sums.pixels, strict=True))
    ]
    others = (
        (REJECTED_COLOUR, "Rejected", rejected),
        (NOT_SCANNED_COLOUR, "Not scanned", maps.labels.size - kept - rejected),
    )
    return entries + [(colour, name, "") for colour, name, pixels in others if pixels]


def _scale_bar(maps: RegionMaps, width: int, zoom: float) -> tuple[float, str]:
    """The length in the picture, and the caption, of a round distance."""
    size = maps.region.pixel_size_um
    per_dot = (size[1] if size else 1) / zoom
    longest = max(width / 4 * per_dot, 1)
    decade = 10 ** math.floor(math.log10(longest))
    distance = max(step * decade for step in (1, 2, 5) if step * decade <= longest)
    if not size:
        return distance / per_dot, f"{distance:g} pixels"
    return distance / per_dot, f"{distance / 1000:g} mm" if distance >= 1000 else f"{distance:g} µm"


def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no µ and no accents.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None
    assert matplotlib.origin is not None
    return ImageFont.truetype(
        Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )
