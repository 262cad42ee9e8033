"""Starting Kayser's processes."""

import atexit
import ctypes
import gc
import platform
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

# Options for `Popen`. Apart from the terminal, Ctrl-C and Ctrl-Z reach only the daemon.
APART: dict[str, Any]
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    APART = {"start_new_session": True}

_START_UP_S = 1.0
_M_ARENA_MAX = -8  # from glibc's malloc.h


def allow_many_connections() -> None:
    """Anybody may connect, key or no key. Under the usual 1,024 files, no tile could then open."""
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # some systems name a limit that they do not grant
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def share_one_heap() -> None:
    """Among the threads that start later. glibc gives each its own, which stays at its largest."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def start_briskly() -> None:
    """Looking for cycles among imports, and again at exit, takes a third of a short command."""
    gc.disable()
    timer = threading.Timer(_START_UP_S, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)
