"""Arrays that are kept only to save work.

NumPy's own files can be damaged unnoticed, and small ones are slow to open by the thousand.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from kayser.files.formats import is_sealed, seal

_LENGTH_BYTES = 8
_decoder = msgspec.msgpack.Decoder(dict[str, tuple[str, tuple[int, ...], bytearray]])


def write_arrays(file: IO[bytes], arrays: Mapping[str, Any]) -> None:
    named = zip(arrays, map(np.asarray, arrays.values()), strict=True)
    content = msgspec.msgpack.encode({n: (a.dtype.str, a.shape, a.tobytes()) for n, a in named})
    file.writelines([len(content).to_bytes(_LENGTH_BYTES), content])
    seal(file)


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Empty if the file is missing or damaged."""
    with suppress(OSError), path.open("rb") as file:
        if is_sealed(file):
            file.seek(0)
            stored = _decoder.decode(file.read(int.from_bytes(file.read(_LENGTH_BYTES))))
            return {
                name: np.frombuffer(values, dtype).reshape(shape)
                for name, (dtype, shape, values) in stored.items()
            }
    return {}
