"""Keeping the computer from going to sleep."""

import ctypes
import logging
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kayser.daemon.alerts import one_line
from kayser.processes import APART

_log = logging.getLogger(__name__)

_CONTINUOUS, _SYSTEM_REQUIRED = 0x8000_0000, 0x1  # ES_… in Windows' winbase.h


class Vigil:
    """A hold that one thread takes and lets go as work comes and goes. A refusal is told once."""

    def __init__(self, reason: str) -> None:
        self._reason, self._hold = reason, ExitStack()
        self._wanted = self._refused = False

    def keep(self, wanted: bool) -> None:
        if wanted and not self._wanted:
            agreed = self._hold.enter_context(kept_awake(self._reason))
            if not agreed and not self._refused:
                _log.warning("The computer has not agreed to stay awake. Turn its sleep off.")
            self._refused = not agreed
        elif not wanted:
            self._hold.close()
        self._wanted = wanted


@contextmanager
def kept_awake(reason: str, limit_s: float = 5.0) -> Iterator[bool]:
    """Yield whether the system agreed within `limit_s`. The screen may still go dark.

    Leave on the thread that entered. The hold also ends if this process is killed. Other users of
    the computer can read the reason.
    """
    if sys.platform == "win32":
        set_state = ctypes.windll.kernel32.SetThreadExecutionState
        set_state.argtypes, set_state.restype = [ctypes.c_uint32], ctypes.c_uint32
        try:
            yield bool(set_state(_CONTINUOUS | _SYSTEM_REQUIRED))
        finally:
            set_state(_CONTINUOUS)
    elif (inhibitor := _start_inhibitor(reason)) is None:
        yield False
    else:
        with inhibitor:
            try:
                assert inhibitor.stdout is not None
                answered, _, _ = select.select([inhibitor.stdout], [], [], limit_s)
                yield any(said.readline() for said in answered)
            finally:
                inhibitor.kill()


def _start_inhibitor(reason: str) -> subprocess.Popen[bytes] | None:
    """Its command starts once the lock is held, prints a line, and ends when its input closes."""
    lock = ["--what=sleep", "--mode=block", "--who=Kayser", f"--why={one_line(reason)}"]
    try:
        return subprocess.Popen(
            ["systemd-inhibit", *lock, "/bin/sh", "-c", "echo && read -r nothing"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **APART,
        )
    except OSError:
        return None
