"""The running system: acquire, commit, analyse in another process, publish."""

from typing import TYPE_CHECKING

from kayser.lazy import lazy_exports

if TYPE_CHECKING:
    from kayser.daemon.live.push import live_run

__all__ = ["live_run"]
__getattr__ = lazy_exports(__name__, live_run="live.push")
