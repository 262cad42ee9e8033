"""Starting Kayser's processes."""

import atexit
import gc
import subprocess
import sys
import threading
from typing import Any

# Options for `Popen`. Apart from the terminal, Ctrl-C and Ctrl-Z reach only the daemon.
APART: dict[str, Any]
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    APART = {"start_new_session": True}

_START_UP_S = 1.0


def start_briskly() -> None:
    """Looking for cycles among imports, and again at exit, takes a third of a short command."""
    gc.disable()
    timer = threading.Timer(_START_UP_S, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)
