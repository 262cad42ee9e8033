"""An image as a PNG of exactly its own pixels, to draw annotations on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image as Picture
from PIL.PngImagePlugin import PngInfo

from kayser.analysis.export import CREDIT, piece_absorbance, require_replaceable
from kayser.files.durable import atomic_file
from kayser.image import Image

_AMIDE_I_CM1 = 1650
_HEAD_BYTES = 1024


def export_picture(
    image: Image, output: Path, overwrite: bool, progress: Callable[[float], None]
) -> str:
    """The band nearest amide I, dark where it absorbs, as in a stain. Returns what it shows."""
    if output.exists():
        with output.open("rb") as file:
            require_replaceable(output, CREDIT.encode() in file.read(_HEAD_BYTES), overwrite)
    band = int(np.abs(image.wavenumber - _AMIDE_I_CM1).argmin())
    values = np.zeros(image.shape[:2], np.float32)
    for done, piece in enumerate(image.pieces, 1):
        found = piece_absorbance(piece, bands=slice(band, band + 1))
        values[piece.window.slices] = np.nan_to_num(found[..., 0])
        progress(done / len(image.pieces))
    values *= 255 / max(float(np.percentile(values, 99.5)), 1e-6)
    shows, text = f"Absorbance at {image.wavenumber[band]:.0f} cm-1", PngInfo()
    text.add_text("Description", f"{shows}, {CREDIT}")
    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(output) as file:
        Picture.fromarray(255 - values.clip(0, 255).astype(np.uint8)).save(
            file, "PNG", pnginfo=text
        )
    return f"{shows}, a pixel for each of the image's."
