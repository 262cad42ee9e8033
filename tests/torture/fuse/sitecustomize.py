"""On the PYTHONPATH, this kills a command just before one of its changes to a folder.

A timer seldom hits the moment between two renames. The command and its helpers count their changes
together, in the length of a file.
"""

import json
import os
import signal
import sys
from pathlib import Path

_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.utime"}

_fuse = json.loads(os.environ["KAYSER_TEST_FUSE"])
_command = int(os.environ.setdefault("KAYSER_TEST_COMMAND", str(os.getpid())))
_tally = os.open(_fuse["tally"], os.O_WRONLY | os.O_APPEND)


def _count(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if not (writes or event in _CHANGES) or isinstance(arguments[0], int):
        return
    path = Path(os.fsdecode(arguments[0])).absolute()
    trifling = path.name.endswith("lock") or path.parent.name == "temporary"
    if path.is_relative_to(_fuse["folder"]) and not trifling:
        os.write(_tally, b".")
        if os.lseek(_tally, 0, os.SEEK_CUR) == _fuse["step"]:
            os.kill(os.getpid() if _fuse["helper"] else _command, signal.SIGKILL)


if _fuse["helper"] in " ".join(sys.orig_argv):
    sys.addaudithook(_count)
