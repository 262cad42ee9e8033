"""numba's cache of compiled kernels, made safe to lose.

numba runs whatever its files hold, and fails when it cannot write them. Here each file is sealed,
and one that is damaged or cannot be stored only means compiling again. numba has no public way
to do so, and pyproject.toml therefore admits only the releases that this is known to fit.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.sigutils import normalize_signature

from kayser.files.formats import is_sealed, seal


class KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        # Two processes that compile at once, for other types, may both take one file's name.
        wanted = tuple(normalize_signature(signature)[0])
        return found if found is not None and found.signature.args == wanted else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _SealedFiles(IndexDataCacheFile):  # type: ignore[misc]
    def _load_index(self) -> Any:
        return super()._load_index() if _is_sound(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_sound(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[IO[bytes]]:
        yield (memory := io.BytesIO())
        seal(memory)
        with super()._open_for_write(path) as file:
            file.write(memory.getbuffer())


def _is_sound(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return is_sealed(file)
    return False
