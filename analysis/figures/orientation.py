"""A picture of an image in each of its eight orientations, to hold against the slide."""

import itertools
import math
from pathlib import Path
from typing import get_args

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import require_sample
from kayser.analysis.cubes import piece_absorbance
from kayser.analysis.figures.parts import STYLE, caption
from kayser.analysis.figures.scales import FAINT, GRID, usual_range
from kayser.files.durable import atomic_file, make_folder
from kayser.files.overrides import Overrides
from kayser.files.own_picture import require_own_png
from kayser.files.turning import AS_STORED, Flip, Turn
from kayser.files.vendor_image import VendorImage
from kayser.image import Image

_AMIDE_I_CM1 = 1650
_MOST_PIXELS_A_SIDE = 512
_TITLE = "Orientation preview by Kayser"  # only a file that says so is ever replaced
_MARK, _UNSCANNED = "#c2410c", "#dbe7f3"


def save_preview(image: Image, path: Path) -> None:
    """Each panel is titled with the options that give it. A run has only its own orientation."""
    require_sample(image.region.signal)
    require_own_png(path, _TITLE)
    band = int(np.abs(image.wavenumber - _AMIDE_I_CM1).argmin())
    values = thumbnail(image, band)
    present, choices = AS_STORED, {"": AS_STORED}
    if isinstance(image, VendorImage):
        pairs = itertools.product((False, True), get_args(Flip))
        options = [Overrides(flip=flip, transpose=transpose) for transpose, flip in pairs]
        present, choices = image.turn, {each.flags: each.turn for each in options}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 5.8), layout="constrained")
        panels = figure.subplots(*((2, 4) if len(choices) > 1 else (1, 1)), squeeze=False).flat
        for axes, (flags, turn) in zip(panels, choices.items(), strict=True):
            step = present.inverse.then(turn)
            _draw(axes, step.picture(values), step, image)
            axes.set_title(flags, color=FAINT if step else _MARK, family="monospace", loc="center")
        figure.suptitle(caption(image.name), fontsize=11)
        figure.supxlabel(_legend(image, band), color=FAINT, fontsize=8)
        make_folder(path.parent)
        with atomic_file(path) as file:
            figure.savefig(file, format="png", dpi=130, metadata={"Title": _TITLE})


def thumbnail(image: Image, band: int) -> NDArray[np.float32]:
    """Every so many pixels of one band. One piece is in memory at a time."""
    rows, columns, _ = image.shape
    down, across = (math.ceil(side / _MOST_PIXELS_A_SIDE) for side in (rows, columns))
    values = np.full((math.ceil(rows / down), math.ceil(columns / across)), np.nan, np.float32)
    for piece in image.pieces:
        top, left = piece.window.top, piece.window.left
        whole = piece_absorbance(piece, bands=slice(band, band + 1))
        part = whole[-top % down :: down, -left % across :: across, 0]
        corner = values[math.ceil(top / down) :, math.ceil(left / across) :]
        corner[: part.shape[0], : part.shape[1]] = part
    return values


def _draw(axes: Axes, values: NDArray[np.float32], step: Turn, image: Image) -> None:
    pitch_um, is_present = image.pixel_size_um or (1, 1), not step
    height, width = step.sides((image.shape[0] * pitch_um[0], image.shape[1] * pitch_um[1]))
    low, high = usual_range(values)
    # A series is one pixel wide, and would be too thin to see.
    thinnest = max(height, width) / 20
    axes.imshow(
        values, cmap="gray_r", vmin=low, vmax=high, interpolation="nearest",
        extent=(0, max(width, thinnest), max(height, thinnest), 0),
    )  # fmt: skip
    axes.set(xticks=[], yticks=[], facecolor=_UNSCANNED)
    for spine in axes.spines.values():
        spine.set(visible=True, color=_MARK if is_present else GRID, linewidth=1 + is_present)


def _legend(image: Image, band: int) -> str:
    rows, columns, _ = image.shape
    size = f"{columns} pixels wide and {rows} high"
    if pitch_um := image.pixel_size_um:
        size += f" ({columns * pitch_um[1]:,.0f} × {rows * pitch_um[0]:,.0f} µm)"
    return (
        f"Absorbance at {image.wavenumber[band]:.0f} cm⁻¹: dark absorbs, and blue has no value. "
        f"The framed panel is how Kayser reads it now, {size}."
    )
