"""Naming a process so that another which inherits its number is never taken for it."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

_DYING_S = 3.0


class Process(msgspec.Struct, frozen=True):
    pid: int
    birth: str | None

    @classmethod
    def this(cls) -> "Process":
        return cls.of(os.getpid())

    @classmethod
    def of(cls, pid: int) -> "Process":
        return cls(pid, _birth(pid))

    @property
    def alive(self) -> bool:
        return self.birth is not None and _birth(self.pid) == self.birth

    def end(self) -> bool:
        """Kill it, which works on a hung or stopped process too. Whether this call ended it."""
        if self.pid == os.getpid() or not self.alive:
            return False
        with suppress(OSError):
            os.kill(self.pid, _KILL)
            deadline_s = time.monotonic() + _DYING_S
            while self.alive and time.monotonic() < deadline_s:
                time.sleep(0.005)
        return not self.alive


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _KILL = signal.SIGTERM  # TerminateProcess
    _QUERY_LIMITED_INFORMATION, _STILL_ACTIVE = 0x1000, 259

    def _birth(pid: int) -> str | None:
        """When a running process started."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.OpenProcess.restype = wintypes.HANDLE
        handle = wintypes.HANDLE(kernel.OpenProcess(_QUERY_LIMITED_INFORMATION, False, pid))
        if not handle:
            return None
        code, times = wintypes.DWORD(), [ctypes.c_uint64() for _ in range(4)]
        known = kernel.GetExitCodeProcess(handle, ctypes.byref(code)) and kernel.GetProcessTimes(
            handle, *map(ctypes.byref, times)
        )
        kernel.CloseHandle(handle)
        return str(times[0].value) if known and code.value == _STILL_ACTIVE else None

else:
    _KILL = signal.SIGKILL

    def _birth(pid: int) -> str | None:
        """When a running process started, and after which boot."""
        try:
            state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        except (OSError, ValueError):
            return None
        return None if state in b"ZX" else f"{boot}/{int(fields[18])}"
