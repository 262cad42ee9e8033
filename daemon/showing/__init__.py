"""Stored results as the maps that a daemon publishes."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.daemon.showing.gallery import showing, shown_map

__all__ = ["showing", "shown_map"]
__getattr__ = lazy_exports(__name__, showing="gallery", shown_map="gallery")
