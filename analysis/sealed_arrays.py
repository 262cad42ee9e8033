"""Arrays that are kept only to save work. NumPy's own files can be damaged unnoticed."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kayser.files.formats import is_sealed, seal


def write_arrays(file: IO[bytes], arrays: Mapping[str, Any]) -> None:
    np.savez(file, **arrays)
    seal(file)


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Empty if the file is missing or damaged."""
    with suppress(OSError), path.open("rb") as file:
        if is_sealed(file):
            file.seek(0)
            with np.load(file, allow_pickle=False) as stored:
                return dict(stored)
    return {}
