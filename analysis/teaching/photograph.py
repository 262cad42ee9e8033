"""A photograph, reduced to what a browser shows well. Its name and metadata are left behind."""

import io
import warnings

import numpy as np
import PIL.Image
import PIL.ImageSequence

from kayser.errors import FormatError

MAX_SIDE = 4096  # as it is kept
MAX_DECODED_PIXELS = 150_000_000

_REMEDY = "Export a smaller one: in QuPath, File > Export images, with a downsample factor."
_MOST_PAGES = 32


def reduce_photograph(content: bytes) -> tuple[bytes, tuple[int, int]]:
    """A JPEG, and the original's width and height.

    A camera's note on turning a JPEG is not followed: landmarks find any turn.
    """
    too_large = FormatError(
        f"The photograph is over the limit of {MAX_DECODED_PIXELS:,} pixels. {_REMEDY}"
    )
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF", "BMP")) as picture,
        ):
            size = picture.size
            _choose_level(picture)
            if picture.width * picture.height > MAX_DECODED_PIXELS:
                raise too_large
            reduced = _in_colour(picture)
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError):
        raise FormatError(
            "The photograph is damaged, or not a JPEG, PNG, TIFF or BMP. Save it as one of those."
        ) from None
    reduced.info.clear()
    reduced.save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return jpeg.getvalue(), size


def _choose_level(picture: PIL.Image.Image) -> None:
    """Decode no more than is needed: a JPEG at a fraction of its size, or a pyramid's level."""
    width, height = picture.size
    shrink = max(1, max(width, height) / MAX_SIDE)
    picture.draft("RGB", (max(1, int(width / shrink)), max(1, int(height / shrink))))
    if picture.format == "TIFF":
        pages = zip(range(_MOST_PAGES), PIL.ImageSequence.Iterator(picture), strict=False)
        levels = [
            (page.width, number)
            for number, page in pages
            if page.width >= int(width / shrink)
            and abs(page.width * height / width - page.height) < 2
        ]
        picture.seek(min(levels)[1])


def _in_colour(picture: PIL.Image.Image) -> PIL.Image.Image:
    if picture.mode == "F" or picture.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(picture, np.float32))
        picture = PIL.Image.fromarray(
            ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
        )
    elif picture.mode not in ("RGB", "L"):
        picture = picture.convert("RGBA")
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    glass = PIL.Image.new("RGB", picture.size, "white")
    glass.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    return glass
