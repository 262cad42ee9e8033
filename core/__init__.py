"""Kayser: live pseudo-colour tissue maps from infrared microscopes. For research use."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.analysis.exports.exporting import export
    from kayser.daemon.service.client import Client
    from kayser.errors import KayserError
    from kayser.files.opening import open
    from kayser.image import Image
    from kayser.transform import Transform

__version__ = "0.1.0"
__all__ = ["Client", "Image", "KayserError", "Transform", "export", "open"]
__getattr__ = lazy_exports(
    __name__,
    Client="daemon.service.client",
    Image="image",
    KayserError="errors",
    Transform="transform",
    export="analysis.exports.exporting",
    open="files.opening",
)
