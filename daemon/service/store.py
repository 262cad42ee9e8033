"""The queue on the disk: one SQLite file, which only its owner can read."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import xxhash

from kayser.daemon.service.jobs import Job
from kayser.errors import DaemonError, KayserError
from kayser.files.formats import Format
from kayser.protocol.service import ALERTS_KEPT, Alert, Answer

MAX_UNFINISHED = 100
MAX_QUEUED_BYTES = 1 << 30  # the parcels of all unfinished jobs together
_ENDED_KEPT = 200
_ANSWERS_KEPT = 1000
_FORMAT = Format(
    "a queue",
    1,
    "Every run folder is kept, and `kayser analyze` reads an unfinished one. Move the queue's file "
    "away, start the daemon, and submit the unfinished jobs again.",
)
_DISK_ERRORS = tuple(
    f"SQLITE_{name}" for name in ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY", "PERM")
)
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT, ended INTEGER, record BLOB
);
CREATE TABLE parcels (digest TEXT PRIMARY KEY, content BLOB, checksum TEXT);
CREATE TABLE answers (id TEXT UNIQUE, record BLOB);
CREATE TABLE alerts (record BLOB);
PRAGMA user_version = {_FORMAT.version};
COMMIT;
"""

_Record = TypeVar("_Record")


class Store:
    """Use it inside `transaction`, from any thread."""

    def __init__(self, path: Path) -> None:
        self.path, self._mutex = path, threading.RLock()
        path.touch(0o600)  # parcels hold the sheet; SQLite gives its journal the same mode
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            with self._explained():
                self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        _FORMAT.require(self.path, version)
        # Deleting the journal would commit without a sync, so that a power cut could undo it.
        self._db.executescript(
            "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            + _SCHEMA * (version == 0)
        )
        self._require_sound()

    def _require_sound(self) -> None:
        """At the start, while somebody is there, and not when a job's turn comes at night."""
        columns = self._db.execute("SELECT number, digest, ended FROM jobs ORDER BY number")
        if self._db.execute("PRAGMA integrity_check").fetchall() != [("ok",)] or list(columns) != [
            (job.number, job.digest, bool(job.finished)) for job in self.jobs()
        ]:
            raise _FORMAT.damaged(self.path, "its tables do not agree")
        for job in self.unfinished():
            self.parcel(job.digest)
        self.alerts()
        self._records(Answer, "SELECT record FROM answers")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One thread's changes, all on the disk when it ends, or none after an error."""
        with self._mutex, self._explained(), self._db:
            self._db.execute("BEGIN")
            yield

    def jobs(self) -> list[Job]:
        return self._records(Job, "SELECT record FROM jobs ORDER BY number")

    def unfinished(self) -> list[Job]:
        return self._records(Job, "SELECT record FROM jobs WHERE NOT ended ORDER BY number")

    def add(self, job: Job) -> None:
        """Give a job its number, which is never used again."""
        job.number = self._db.execute("INSERT INTO jobs DEFAULT VALUES").lastrowid or 0
        self.save(job)

    def save(self, job: Job) -> None:
        self._db.execute(
            "UPDATE jobs SET digest = ?, ended = ?, record = ? WHERE number = ?",
            (job.digest, bool(job.finished), _FORMAT.encode(job), job.number),
        )

    def add_parcel(self, digest: str, content: bytes) -> None:
        row = digest, content, xxhash.xxh3_128_hexdigest(content)
        self._db.execute("INSERT OR IGNORE INTO parcels VALUES (?, ?, ?)", row)
        (size,) = self._db.execute("SELECT SUM(LENGTH(content)) FROM parcels").fetchone()
        if size > MAX_QUEUED_BYTES or len(self.unfinished()) >= MAX_UNFINISHED:
            raise KayserError(
                f"The queue is full: it holds {MAX_UNFINISHED} unfinished jobs, or "
                f"{MAX_QUEUED_BYTES >> 20} MiB of their files. Cancel some, or let them finish."
            )

    def parcel(self, digest: str) -> bytes:
        query = "SELECT content, checksum FROM parcels WHERE digest = ?"
        for content, checksum in self._db.execute(query, (digest,)):
            if isinstance(content, bytes) and xxhash.xxh3_128_hexdigest(content) == checksum:
                return content
        raise _FORMAT.damaged(self.path, "a job's plan does not match its checksum")

    def forget_spent(self) -> None:
        """Erase the parcels that no job needs any more, and the oldest jobs that have ended."""
        self._db.execute(
            "DELETE FROM parcels WHERE digest NOT IN (SELECT digest FROM jobs WHERE NOT ended)"
        )
        self._keep_newest("jobs", _ENDED_KEPT, "ended")

    def answer(self, command_id: str) -> Answer | None:
        found = self._records(Answer, "SELECT record FROM answers WHERE id = ?", command_id)
        return found[0] if found else None

    def remember(self, command_id: str, answer: Answer) -> None:
        record = _FORMAT.encode(answer)
        self._db.execute("INSERT INTO answers VALUES (?, ?)", (command_id, record))
        self._keep_newest("answers", _ANSWERS_KEPT)

    def alerts(self) -> list[Alert]:
        return self._records(Alert, "SELECT record FROM alerts ORDER BY rowid")

    def add_alerts(self, alerts: Sequence[Alert]) -> None:
        records = [(_FORMAT.encode(alert),) for alert in alerts]
        self._db.executemany("INSERT INTO alerts VALUES (?)", records)
        self._keep_newest("alerts", ALERTS_KEPT)

    def _records(self, kind: type[_Record], query: str, *values: str) -> list[_Record]:
        rows = [
            row if isinstance(row, bytes) else b"" for (row,) in self._db.execute(query, values)
        ]
        return [_FORMAT.decode(self.path, row, kind) for row in rows]

    def _keep_newest(self, table: str, count: int, among: str = "1") -> None:
        old = f"SELECT rowid FROM {table} WHERE {among} ORDER BY rowid DESC LIMIT -1 OFFSET {count}"
        self._db.execute(f"DELETE FROM {table} WHERE rowid IN ({old})")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if not self.path.exists():
                raise _FORMAT.damaged(self.path, "it was deleted while in use") from None
            if not getattr(error, "sqlite_errorname", "").startswith(_DISK_ERRORS):
                raise _FORMAT.damaged(self.path, str(error)) from None
            raise DaemonError(
                f"The queue in {self.path} fails: {error}. Its jobs are kept. Make sure that its "
                "disk has room and can be written."
            ) from None
