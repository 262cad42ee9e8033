"""`kayser doctor --self-test`: proving an installation, one part after another.

Each trial has a process of its own, because what goes wrong on a new computer may crash or hang.
They share a state folder that is new, so they compile from nothing and disturb no running daemon.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from kayser.drivers.check import Check
from kayser.errors import explain

TRIALS_COMMAND = (sys.executable, "-P", "-X", "faulthandler", "-m", "kayser.cli.trials")
LIMIT_S = 300.0  # for each trial

_AGAIN = "Install Kayser again, into a new environment."
_EXEMPT = "Have the virus scanner leave Kayser's environment and folders alone."
_FIREWALL = "Let this Python connect to itself on 127.0.0.1, in the firewall."
_RUNTIME = "If a DLL failed to load, install Microsoft's Visual C++ Redistributable (x64)."
# In their order: each trial relies on those before it.
REMEDIES = {
    "files": f"{_EXEMPT} {_AGAIN}",
    "libraries": f"{_RUNTIME} Otherwise: {_AGAIN}" if sys.platform == "win32" else _AGAIN,
    "disk": "Keep runs and KAYSER_HOME on a local disk that you can write to, with free space.",
    "sockets": _FIREWALL,
    "watcher": _EXEMPT,
    "kernels": f"Kayser must be allowed to run code that it compiles in memory. {_AGAIN}",
    "classifiers": _AGAIN,
    "helper": f"This Python must be allowed to start another. {_EXEMPT}",
    "viewer": _FIREWALL,
    "scan": "Do not trust this installation's maps. Install the versions in constraints.txt.",
}


def self_test(parent: Path) -> Iterator[Check]:
    """Up to the first that fails. They leave nothing in `parent` but a failure's log."""
    try:
        scratch = TemporaryDirectory(prefix="self-test-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        error.filename = str(parent)
        yield Check("disk", False, f"{explain(error)} {REMEDIES['disk']}")
        return
    with scratch:
        for subject, remedy in REMEDIES.items():
            ok, said = _try(subject, Path(scratch.name).absolute())
            # A trial's verdict is its last line, and so is the cause in a traceback.
            before, _, verdict = said.strip().rpartition("\n")
            if ok:
                yield Check(subject, True, verdict)
                continue
            if before:
                with suppress(OSError):
                    (log := parent / "kayser-self-test.log").write_text(said, "utf-8")
                    remedy += f" All that it printed is in {log}."
            yield Check(subject, False, f"{verdict.rstrip('.')}. {remedy}")
            return


def _try(subject: str, folder: Path) -> tuple[bool, str]:
    own = {"KAYSER_HOME": str(folder / "home"), "PYTHONIOENCODING": "utf-8"}
    try:
        done = subprocess.run(
            [*TRIALS_COMMAND, subject, folder],
            env=os.environ | own,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        return False, f"It had not ended after {LIMIT_S:g} s"
    if done.returncode not in (0, 1):
        return False, f"{done.stderr}\nPython crashed, with status {done.returncode}".lstrip()
    return not done.returncode, done.stderr if done.returncode else done.stdout
