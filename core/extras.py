"""Libraries that only some users need, and so may lack."""

import sys
from importlib.util import find_spec

from kayser.errors import KayserError

EXTRAS = {"camera": "harvesters", "cluster": "distributed", "train": "torch"}


def has_extra(extra: str) -> bool:
    return find_spec(EXTRAS[extra]) is not None


def how_to_install(extra: str) -> str:
    """By the library's name, since a package index has no Kayser, or somebody else's."""
    return f"Install it with `{sys.executable} -m pip install {EXTRAS[extra]}`."


def require_extra(extra: str, purpose: str, error: type[KayserError] = KayserError) -> None:
    if not has_extra(extra):
        raise error(f"{purpose} needs {EXTRAS[extra]}, which is missing. {how_to_install(extra)}")
