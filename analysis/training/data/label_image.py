"""A picture with the image's own pixels, in which each value or colour stands for a class."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from kayser.errors import FormatError, TrainingError

SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")  # JPEG, to say why not
MAX_VALUES = 64

_TRANSPARENT = "transparent"
_UNLABELLED = {"0", "-1", "nan", "#000000", _TRANSPARENT}


def read_label_image(
    path: Path, names: Mapping[str, str], size: tuple[int, int], image: str
) -> tuple[NDArray[np.intp], list[str]]:
    """Each pixel's index into a list of classes, in which "" is unlabelled.

    The keys of `names` are values, #rrggbb in lower case, or "transparent".
    """
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with PIL.Image.open(file, formats=("PNG", "TIFF", "JPEG")) as picture:
                _require_suited(picture, path, size, image)
                indices, spellings = _values(picture, path)
        except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
            raise FormatError(f"{path} is damaged, too large, or not a PNG or TIFF.") from None
    if names:
        classes = [next((names[key] for key in keys if key in names), "") for keys in spellings]
    else:
        classes = ["" if _UNLABELLED.intersection(keys) else keys[0] for keys in spellings]
    if not any(classes):
        values = ", ".join(" or ".join(keys) for keys in spellings)
        raise TrainingError(f"{path} labels no pixel. Name one of its values, which are {values}.")
    return indices, classes


def _require_suited(
    picture: PIL.Image.Image, path: Path, size: tuple[int, int], image: str
) -> None:
    if picture.format not in ("PNG", "TIFF") or "jpeg" in picture.info.get("compression", ""):
        raise FormatError(
            f"{path} is compressed as JPEG, which changes its values. Save the original as PNG."
        )
    if getattr(picture, "n_frames", 1) > 1:
        raise FormatError(f"{path} has several pages or layers. Save the labels as one.")
    if picture.size != size[::-1]:
        remedy = (
            "It seems to be transposed or turned: save it as the image's maps are shown."
            if picture.size == size
            else "Label a picture with the image's own pixels."
        )
        raise TrainingError(
            f"{path} is {picture.width} pixels wide and {picture.height} high, but {image} is "
            f"{size[1]} wide and {size[0]} high. {remedy}"
        )


def _values(picture: PIL.Image.Image, path: Path) -> tuple[NDArray[np.intp], list[list[str]]]:
    """Each pixel's index among the distinct values, and the ways to name each of those."""
    if picture.mode in ("1", "F") or picture.mode.startswith("I"):
        values, _, indices = _distinct(np.asarray(picture), path)
        return indices, [[f"{value:.10g}"] for value in values]
    rgba = np.asarray(picture.convert("RGBA")).astype(np.int32)
    colours = np.where(rgba[..., 3] < 128, -1, rgba[..., :3] @ [1 << 16, 1 << 8, 1])
    if picture.mode != "P":
        values, _, indices = _distinct(colours, path)
        return indices, [_colour_spellings(value) for value in values]
    entries, first, indices = _distinct(np.asarray(picture), path)
    shown = [_colour_spellings(colour)[-1] for colour in colours.ravel()[first].tolist()]
    # Programs reorder a palette as they save, so only a colour means the same in every file.
    order = 1 if len(set(shown)) == len(shown) else -1
    return indices, [[c, str(entry)][::order] for c, entry in zip(shown, entries, strict=True)]


def _distinct(
    pixels: NDArray[np.generic], path: Path
) -> tuple[list[int], NDArray[np.intp], NDArray[np.intp]]:
    values, first, indices = np.unique(pixels, return_index=True, return_inverse=True)
    if len(values) > MAX_VALUES:
        raise FormatError(
            f"{path} has {len(values):,} different values; the limit for a label image is "
            f"{MAX_VALUES}. Paint each class in one flat colour, without smoothing the edges."
        )
    return values.tolist(), first, indices.reshape(pixels.shape)


def _colour_spellings(colour: int) -> list[str]:
    if colour < 0:
        return [_TRANSPARENT]
    grey = [str(colour & 0xFF)] if colour == (colour & 0xFF) * 0x010101 else []
    return [*grey, f"#{colour:06x}"]
