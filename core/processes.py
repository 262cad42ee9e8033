"""Starting Kayser's helper processes."""

import subprocess
import sys
from typing import Any

# Options for `Popen`. Apart from the terminal, Ctrl-C and Ctrl-Z reach only the daemon.
APART: dict[str, Any]
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    APART = {"start_new_session": True}
