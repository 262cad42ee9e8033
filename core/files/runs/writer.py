"""Writing a run folder. It only ever gains files, and has one writer at a time."""

import threading
from pathlib import Path
from typing import Self

import filelock
import msgspec
from msgspec.structs import replace

import kayser
from kayser.errors import RunFolderError
from kayser.files.drafts import PARTIAL_SUFFIX
from kayser.files.durable import entries_of, make_folder, sync_folder, write_atomically
from kayser.files.runs.folder import RunFolder, record_path
from kayser.files.runs.records import (
    RUN_FORMAT,
    Opening,
    Record,
    RegionDeclared,
    is_run,
    note_last_tile,
    now,
    read_opening,
)
from kayser.files.runs.tile_file import Frames, Role, TileHeader, write_tile
from kayser.image import Region

_LOCK_NAME = ".lock"


class RunWriter(RunFolder):
    """A run that is being written: a new one, or one of the same source that is resumed.

    One thread commits tiles. Any thread may add records, or read the index under `mutex`.
    """

    def __init__(self, path: Path, source: str) -> None:
        _require_own_folder(path, source)
        make_folder(path)
        self.mutex = threading.RLock()
        self._lock = filelock.FileLock(path / _LOCK_NAME, blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise RunFolderError(f"{path} is being written by another Kayser.") from None
        try:
            _prepare(path, source)
            super().__init__(path)
        except BaseException:
            self.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def release(self) -> None:
        self._lock.release()

    def commit(self, header: TileHeader, content: Frames | None = None) -> int:
        """Store a tile durably and return its number.

        It supersedes the samples that it covers, besides any that its header names.
        """
        if header.role is Role.SAMPLE:
            covered = self.samples_meeting(header.window)
            attempt = 1 + max((earlier.attempt for earlier in covered.values()), default=0)
            header = replace(
                header, supersedes=tuple(sorted({*covered, *header.supersedes})), attempt=attempt
            )
        number = self.last_tile + 1
        write_tile(self.store.path(number), self.opening.created, header, content)
        note_last_tile(self.path, number)
        with self.mutex:
            self._index_tile(number, header)
        return number

    def record(self, record: Record) -> None:
        with self.mutex:
            number = self.last_record + 1
            write_atomically(record_path(self.path, number), RUN_FORMAT.encode(record))
            self._index_record(number, record)

    def declare(self, region: Region) -> None:
        if region != self.region:
            self.record(RegionDeclared(region))


def _require_own_folder(path: Path, source: str) -> None:
    if is_run(path):
        if (held := read_opening(path).source) != source:
            raise RunFolderError(
                f"{path} holds another run ({held}), which is left as it is. Choose a new folder."
            )
    elif path.exists() and any(
        entry.name != _LOCK_NAME and entry.suffix != PARTIAL_SUFFIX for entry in entries_of(path)
    ):
        raise RunFolderError(f"{path} is not empty and is not a run folder. Choose a new folder.")


def _prepare(path: Path, source: str) -> None:
    _require_own_folder(path, source)  # again, now that no other writer can be starting
    if not (path / "run.json").exists():
        opening = Opening(
            format="kayser-run",
            kayser=kayser.__version__,
            created=now(),
            source=source,
        )
        write_atomically(path / "run.json", msgspec.json.format(RUN_FORMAT.encode(opening)))
    for name in ("tiles", "records"):
        (path / name).mkdir(exist_ok=True)
        for abandoned in (path / name).glob(f".*{PARTIAL_SUFFIX}"):
            abandoned.unlink()
        sync_folder(path / name)  # a killed writer's last file is about to be announced
    sync_folder(path)
    sync_folder(path.absolute().parent)
