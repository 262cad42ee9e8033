"""A map as a PNG with a legend and a scale bar. Pillow draws it: importing pyplot takes longer."""

import io
import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kayser.analysis.results import RegionMaps
from kayser.palette import NOT_SCANNED, NOT_SCANNED_COLOUR, REJECTED_COLOUR, indexed_palette

_SMALLEST_SIDE, _LARGEST_SIDE = 720, 4096
_LEGEND_ROWS = 22
_INK, _FAINT = "#1c1f24", "#6b7280"


def map_png(maps: RegionMaps, colours: Sequence[str], recipe_name: str) -> bytes:
    picture, zoom = _map_picture(maps, colours)
    unit = max(16, max(picture.size) // 48)  # the text's height; all else is in proportion
    font, title_font = _font(unit), _font(round(1.2 * unit))
    entries = _legend_entries(maps, colours)
    column_width, row_height = 14 * unit, round(1.7 * unit)
    left, top = unit, 3 * unit
    legend_left = left + max(picture.width, 12 * unit) + 2 * unit
    title = f"{maps.region.name}  ·  {len(colours)} clusters  ·  recipe {recipe_name}"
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


def _map_picture(maps: RegionMaps, colours: Sequence[str]) -> tuple[Image.Image, float]:
    """The map with true proportions, and how many of its pixels one column of the image takes."""
    side = max(maps.labels.shape)
    step = math.ceil(side / _LARGEST_SIDE)
    factor = max(1, _SMALLEST_SIDE // side)
    picture = Image.fromarray((maps.labels[::step, ::step] - NOT_SCANNED).astype(np.uint8))
    picture.putpalette(indexed_palette(colours))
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
