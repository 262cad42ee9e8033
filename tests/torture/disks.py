"""Small disks that fail when told to, and a way to act between any two syncs of a process."""

import ctypes
import errno
import os
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import pytest

_CLONE_NEWNS = 0x20000
_SIZE = "96m"


def _require(met, what):
    if not met:
        (pytest.fail if os.environ.get("KAYSER_REQUIRE_MOUNTS") else pytest.skip)(f"needs {what}")


@contextmanager
def at_each_sync(call):
    """Processes that start within wait at each sync for `call(path)`, which may give an errno."""
    _require(shutil.which("cc"), "a C compiler")
    faults = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            try:
                with suppress(FileNotFoundError, ConnectionError):  # its process was killed
                    answer = call(Path(self.request.recv(100).decode()))
                    self.request.send(bytes([answer or 0]))
            except Exception as fault:
                faults.append(fault)

    with TemporaryDirectory() as scratch:
        hook, line = f"{scratch}/hook.so", f"{scratch}/syncs"
        source = Path(__file__).with_name("sync_hook.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", hook, source], check=True)
        with (
            socketserver.UnixStreamServer(line, Handler) as server,
            mock.patch.dict(os.environ, LD_PRELOAD=hook, KAYSER_TEST_SYNCS=line),
        ):
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()
    assert not faults


class Disk:
    """A file system in memory. It is "full", "read-only" or "failing" from `fail` until `mend`."""

    def __init__(self, path):
        self.path, self.fault, self.syncs, self._due = path, None, 0, None
        self._ballast, self._mutex = path / ".ballast", threading.RLock()

    def fail(self, fault, after_syncs=None):
        with self._mutex:
            if after_syncs is not None:
                self._due = fault, self.syncs + after_syncs
                return
            if fault == "full":
                with suppress(OSError), self._ballast.open("ab", buffering=0) as ballast:
                    while ballast.write(bytes(1 << 20)):
                        pass
            elif fault == "read-only":  # over itself, as open files prevent a remount
                _run("mount", "--bind", "-o", "ro", self.path, self.path)
            self.fault = fault

    def mend(self):
        with self._mutex:
            if self.fault == "read-only":
                _run("umount", "--lazy", self.path)
            self.fault = self._due = None
            self._ballast.unlink(missing_ok=True)

    def on_sync(self, path):
        with self._mutex:
            if not path.resolve().is_relative_to(self.path):
                return None
            if (due := self._due) and self.syncs >= due[1]:
                self._due = None
                self.fail(due[0])
            self.syncs += 1
            return errno.EIO if self.fault == "failing" else None


@contextmanager
def small_disk(path):
    _require(_has_own_mounts(), "root, to mount")
    path.mkdir(parents=True)
    _run("mount", "-t", "tmpfs", "-o", f"size={_SIZE}", "kayser-test", path)
    disk = Disk(path)
    try:
        with at_each_sync(disk.on_sync):
            yield disk
    finally:
        disk.mend()
        _run("umount", "--lazy", path)


@cache
def _has_own_mounts():
    """From now on, only this thread and what it starts see what it mounts."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS):
        return False
    _run("mount", "--make-rprivate", "/")
    return True


def _run(*words):
    subprocess.run(words, check=True)
