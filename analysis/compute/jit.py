"""How kernels are compiled: serial, without the GIL, and cached in Kayser's own folder.

numba's cache misses edits to a callee in another file, so a kernel calls only its own module.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

import kayser
from kayser.analysis.compute.kernel_cache import KernelCache
from kayser.files.home import private_folder, state_folder

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once. numba raises the event only for what its cache lacks."""

    given = False

    def on_start(self, compiling: Any) -> None:
        if not self.given and compiling.data["dispatcher"].__module__.startswith("kayser."):
            self.given = True
            logging.getLogger(__name__).warning(
                "Kayser is compiling for this processor. That takes some seconds, and only once."
            )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel(function: _Function) -> _Function:
    """Compile with IEEE results for NaN and infinity, and sums in the order written."""
    return _compile(function, {"contract"})


def reducing_kernel(function: _Function) -> _Function:
    """Compile a kernel whose sums may be reordered, so that they vectorise."""
    return _compile(function, {"contract", "reassoc"})


def inlined(function: _Function) -> _Function:
    return cast(_Function, numba.njit(inline="always")(function))


def _compile(function: _Function, fastmath: set[str]) -> _Function:
    compiled = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy")(function)
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = users_folder or str(state_folder("kernels") / kayser.__version__)
    if not users_folder:
        with suppress(OSError):
            private_folder("kernels")  # whoever can write to numba's cache can run code
    try:
        compiled._cache = KernelCache(function)
    except RuntimeError:
        pass  # no folder is writable, so each process compiles for itself
    finally:
        numba.config.CACHE_DIR = users_folder
    return cast(_Function, compiled)
