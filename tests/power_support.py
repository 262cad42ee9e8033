"""A power cut, as harsh as POSIX allows: only what was synced is sure to be there.

Syncing a file keeps its bytes and not its name. Syncing a folder keeps its names and nothing
within them. Of all the rest, any part may survive, down to single sectors; only a rename is whole.
"""

import os
import shutil
import stat
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

_SECTOR_BYTES = 512


@dataclass(frozen=True)
class Cut:
    """`synced` and `latest` give, by inode, a file's bytes or a folder's inodes by name."""

    root: int
    synced: dict
    latest: dict
    promised: object  # what had been announced or acknowledged by then

    def remains(self, rng, tries=2):
        """What may be found afterwards: the least, every name without its bytes, and mixtures."""
        odds = [(0, 0), (1, 0), *((rng.random(), rng.random()) for _ in range(tries))]
        return [self._tree(rng, *each) for each in odds]

    def _tree(self, rng, name_odds, sector_odds):
        renamed = {inode: rng.random() < name_odds for inode in self.latest}

        def walk(inode):
            new = self.latest[inode]
            old = self.synced.get(inode, type(new)())
            if isinstance(new, bytes):
                return _torn(old, new, rng, sector_odds) if name_odds else old
            names = {n: i for n, i in old.items() if n in new or not renamed[i]}
            names |= {n: i for n, i in new.items() if renamed[i]}
            return {name: walk(child) for name, child in names.items()}

        return walk(self.root)


def _torn(old, new, rng, odds):
    if old == new or (len(new) < len(old) and rng.random() < 0.5):
        return old
    stale = old.ljust(len(new), b"\0")[: len(new)]
    starts = range(0, len(new), _SECTOR_BYTES)
    return b"".join((new if rng.random() < odds else stale)[i : i + _SECTOR_BYTES] for i in starts)


class Mains(ExitStack):
    """Notes a `Cut` before each `sync` within a folder, as by `os.fsync`, and one on leaving."""

    def __init__(self, folder, promised=lambda: None):
        super().__init__()
        self.cuts, self._folder, self._promised, self._latest = [], folder, promised, {}
        self._root = self._look(folder)
        self._synced, self._mutex = dict(self._latest), threading.Lock()

    def __enter__(self):
        own = Path("/proc/self/fd")
        self.enter_context(mock.patch("os.fsync", lambda number: self.sync(own / str(number))))
        return self

    def __exit__(self, *exception):
        self.cut()
        return super().__exit__(*exception)

    def cut(self):
        promised = self._promised()  # first, so that it is never ahead of the files
        self._look(self._folder)
        self.cuts.append(Cut(self._root, dict(self._synced), dict(self._latest), promised))

    def sync(self, path):
        if path.resolve().is_relative_to(self._folder):
            with self._mutex:
                self.cut()
                if (inode := path.stat().st_ino) in self._latest:
                    self._synced[inode] = self._latest[inode]

    def _look(self, path):
        descriptor = os.open(path, os.O_RDONLY)
        facts = os.fstat(descriptor)
        if (known := self._latest.get(facts.st_ino)) is None:
            self.callback(os.close, descriptor)  # so that its number is never used again
            self._latest[facts.st_ino] = {} if stat.S_ISDIR(facts.st_mode) else b""
        try:
            if stat.S_ISDIR(facts.st_mode):
                content = {}
                for name in sorted(os.listdir(descriptor)):  # noqa: PTH208
                    with suppress(FileNotFoundError):
                        content[name] = self._look(path / name)
            else:
                content = os.pread(descriptor, facts.st_size, 0)
        finally:
            if known is not None:
                os.close(descriptor)
        if content != known:
            self._latest[facts.st_ino] = content
        return facts.st_ino


def restore(tree, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    for name, content in tree.items():
        if isinstance(content, dict):
            restore(content, folder / name)
        else:
            (folder / name).write_bytes(content)
    return folder


def visible(folder):
    """By path, the files that a person or another program would take for finished."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in files.items()
        if not any(part.startswith(".") or part == "cache" for part in name.parts)
        and name.suffix != ".lock"
    }
