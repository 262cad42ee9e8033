"""Package exports that are imported on first use, so that a command loads only what it needs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, **module_of: str) -> Callable[[str], Any]:
    """Make a package's ``__getattr__`` from a mapping of names to the submodules that hold them."""

    def export(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_of[name]}"), name)

    return export
