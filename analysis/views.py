"""Where the viewer keeps what belongs to an image that has no folder of Kayser's."""

from pathlib import Path

import numpy as np
import xxhash

from kayser.files.home import state_folder
from kayser.image import Image

_PIECES_LOOKED_AT = 5


def view_folder(image: Image) -> Path:
    """The folder of a viewed file's results and teaching. It is not created.

    It goes by the image's name and content, so that it follows a file that has moved, and does not
    serve another that has taken its place.
    """
    digest = xxhash.xxh3_128(repr((image.name, image.shape)).encode())
    middle, step = image.shape[2] // 2, -(-len(image.pieces) // _PIECES_LOOKED_AT)
    for piece in image.pieces[step // 2 :: step]:
        values = piece.load(slice(middle, middle + 1)).values
        digest.update(np.ascontiguousarray(values[len(values) // 2]).data)
    return state_folder("views") / digest.hexdigest()


def viewed_results(run: Path) -> Path:
    """Where a run's results go when it is analysed only to be looked at."""
    return state_folder("views") / xxhash.xxh3_128_hexdigest(bytes(run.resolve()))
