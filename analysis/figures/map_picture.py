"""A map as a PNG with a legend and a scale bar. Pillow draws it: importing pyplot takes longer."""

import io
import math
import textwrap
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from kayser.analysis.figures.scales import FAINT, INK, scale_bar, usual_range
from kayser.analysis.results.result import RegionMaps
from kayser.image import Region
from kayser.palette import (
    NOT_SCANNED,
    NOT_SCANNED_COLOUR,
    RAMP,
    REJECTED,
    REJECTED_COLOUR,
    indexed_palette,
    ramp_palette,
)
from kayser.tile import Window

_SMALLEST_SIDE, _LARGEST_SIDE = 720, 4096
_LEGEND_ROWS = 22
_WARNING = "#9a3412"

Entry = tuple[str, str, str]  # of a legend: colour, name and share


def map_png(maps: RegionMaps) -> bytes:
    colours, levels = maps.model.colours, (thinned(maps.labels) - NOT_SCANNED).astype(np.uint8)
    subject = f"{len(colours)} clusters  ·  recipe {maps.model.recipe.name}"
    names = [f"Cluster {label}" for label in range(len(colours))]
    entries = legend_entries(colours, names, maps.sums.pixels.tolist(), maps.labels)
    return png(maps.region, levels, indexed_palette(colours), subject, entries)


def layer_png(maps: RegionMaps, name: str) -> bytes:
    """A membership from 0 to 1, or a chemical map between its 1st and 99th percentiles."""
    values, unit = thinned(maps.layers[name]), maps.band_units.get(name)
    limits = usual_range(values) if unit else (0, 1)
    return ramp_png(maps.region, values, limits, f"{name} ({unit})" if unit else name)


def ramp_png(
    region: Region,
    values: NDArray[Any],
    limits: tuple[float, float],
    subject: str,
    footnotes: Sequence[str] = (),
) -> bytes:
    """`values` are `thinned`."""
    low, high = limits
    levels = np.rint(254 * np.clip((values - low) / ((high - low) or 1), 0, 1))
    levels = np.where(np.isfinite(values), levels, 255).astype(np.uint8)
    stops = zip(RAMP, np.linspace(low, high, len(RAMP)), strict=True)
    entries = [(colour, f"{value:.3g}", "") for colour, value in stops][::-1]
    entries.append((REJECTED_COLOUR, "No value", ""))
    return png(region, levels, ramp_palette(), subject, entries, footnotes)


def png(
    region: Region,
    levels: NDArray[np.uint8],
    palette: bytes,
    subject: str,
    entries: list[Entry],
    footnotes: Sequence[str] = (),
    captions: Sequence[tuple[Window, str]] = (),
) -> bytes:
    """`levels` are `thinned`. Each caption goes at the top of its window."""
    picture, zoom = _map_picture(region, levels, palette)
    unit = max(16, max(picture.size) // 48)  # the text's height; all else is in proportion
    font, title_font = _font(unit), _font(round(1.2 * unit))
    picture = _draw_captions(picture, region, captions, unit) if captions else picture
    entries = [(colour, _line(name, 40), share) for colour, name, share in entries]
    widest = max(font.getlength(name) for _, name, _ in entries)
    column_width, row_height = max(14 * unit, round(widest) + 8 * unit), round(1.7 * unit)
    left, top = unit, 3 * unit
    legend_left = left + max(picture.width, 12 * unit) + 2 * unit
    title = f"{region.name}  ·  {subject}"
    width = legend_left + math.ceil(len(entries) / _LEGEND_ROWS) * column_width
    height = top + max(
        picture.height + 3 * unit, min(len(entries), _LEGEND_ROWS) * row_height + unit
    )
    width = max(width, round(title_font.getlength(title)) + 2 * unit)
    lines = [line for text in footnotes for line in textwrap.wrap(text, round(1.6 * width / unit))]

    canvas = Image.new("RGB", (width, height + len(lines) * row_height), "white")
    canvas.paste(picture, (left, top))
    draw = ImageDraw.Draw(canvas)
    draw.rectangle((left - 1, top - 1, left + picture.width, top + picture.height), outline=FAINT)
    draw.text((left, 1.5 * unit), " ".join(title.splitlines()), INK, title_font, "lm")
    for index, (colour, name, share) in enumerate(entries):
        x = legend_left + index // _LEGEND_ROWS * column_width
        y = top + index % _LEGEND_ROWS * row_height
        draw.rectangle((x, y, x + unit, y + unit), colour, FAINT)
        draw.text((x + 1.6 * unit, y + unit / 2), name, INK, font, "lm")
        draw.text((x + column_width - unit, y + unit / 2), share, FAINT, font, "rm")
    length, text = _scale_bar(region, picture.width, zoom)
    y = top + picture.height + 3 * unit // 2
    draw.rectangle((left, y - unit / 6, left + max(length - 1, 0), y + unit / 6), INK)
    draw.text((left + length + unit / 2, y), text, INK, font, "lm")
    for index, line in enumerate(lines):
        draw.text((left, height + index * row_height), line, _WARNING, font)

    content = io.BytesIO()
    canvas.save(content, "PNG", compress_level=2)
    return content.getvalue()


def _step(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape) / _LARGEST_SIDE)


def thinned(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: _step(values.shape), :: _step(values.shape)]


def _map_picture(
    region: Region, levels: NDArray[np.uint8], palette: bytes
) -> tuple[Image.Image, float]:
    """The map with true proportions, and how many of its pixels one column of the image takes."""
    shape = region.rows, region.columns
    step, factor = _step(shape), max(1, _SMALLEST_SIDE // max(shape))
    picture = Image.fromarray(levels)
    picture.putpalette(palette)
    row_um, column_um = region.pixel_size_um or (1, 1)
    height = min(max(1, round(picture.height * factor * row_um / column_um)), 4 * _LARGEST_SIDE)
    return picture.resize((picture.width * factor, height), Image.Resampling.NEAREST), factor / step


def legend_entries(
    colours: Sequence[str], names: Sequence[str], pixels: Sequence[int], labels: NDArray[np.int16]
) -> list[Entry]:
    """Shares are of the pixels that are listed."""
    shares = [f"{100 * each / max(sum(pixels), 1):.1f} %" for each in pixels]
    others = (
        (REJECTED, REJECTED_COLOUR, "Rejected"),
        (NOT_SCANNED, NOT_SCANNED_COLOUR, "Not scanned"),
    )
    present = [(colour, name, "") for label, colour, name in others if (labels == label).any()]
    return [*zip(colours, names, shares, strict=True), *present]


def _draw_captions(
    picture: Image.Image, region: Region, captions: Sequence[tuple[Window, str]], unit: int
) -> Image.Image:
    picture = picture.convert("RGB")
    across, down = picture.width / region.columns, picture.height / region.rows
    size = round(min(0.8 * unit, max(window.columns for window, _ in captions) * across / 7))
    draw, font = ImageDraw.Draw(picture), _font(max(8, size))
    for window, text in captions:
        place = (
            (window.left + window.columns / 2) * across,
            max(window.top * down - 2, font.size + 2),
        )
        draw.text(place, _line(text, 24), INK, font, "md", stroke_width=2, stroke_fill="white")
    return picture


def _line(text: str, longest: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _scale_bar(region: Region, width: int, zoom: float) -> tuple[float, str]:
    """The length in the picture, and the caption, of a round distance."""
    size = region.pixel_size_um
    per_dot = (size[1] if size else 1) / zoom
    distance, text = scale_bar(max(width / 4 * per_dot, 1), bool(size))
    return distance / per_dot, text


def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no µ and no accents.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None
    assert matplotlib.origin is not None
    return ImageFont.truetype(
        Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )
