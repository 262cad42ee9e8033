"""Telling people what happens: in the log, to subscribers, and through a command of their own."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from kayser.errors import explain
from kayser.files.runs.journal import Event
from kayser.processes import APART

_log = logging.getLogger(__name__)

_MOST_WAITING = 100
_LONGEST_VARIABLE = 2000
# cmd.exe reads a variable's value as part of the line that names it, in any batch file.
_BATCH_SYNTAX = re.compile(r'[&|<>^"%!()]')

_Fields = dict[str, str]
_Subject = tuple[str, ...]


def one_line(text: str) -> str:
    """With line breaks, a terminal's escapes and other unprintable characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Alerts:
    """`publish` is called on the sender's thread, and must return at once.

    The command runs on a thread of its own, for at most `limit_s`. Repeats of an alert wait until
    `hold_s` after it, and then only the newest is sent. Leaving waits `grace_s` for the command.
    """

    def __init__(
        self,
        command: Sequence[str] = (),
        publish: Callable[[Event], None] = lambda event: None,
        *,
        limit_s: float = 60.0,
        hold_s: float = 900.0,
        grace_s: float = 10.0,
    ) -> None:
        self._command, self._publish = list(command), publish
        self._limit_s, self._hold_s, self._grace_s = limit_s, hold_s, grace_s
        self._changed = threading.Condition()
        self._waiting: dict[_Subject, _Fields] = {}
        self._held_until_s: dict[_Subject, float] = {}
        self._closing = False
        self._courier = threading.Thread(target=self._deliver, name="kayser-alerts", daemon=True)

    def __enter__(self) -> Self:
        self._courier.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._courier.join(self._grace_s)
        with self._changed:
            unsent, self._waiting = self._waiting, {}
        if unsent:
            _log.error("Alerts that the command never got, as Kayser is stopping: %d.", len(unsent))

    def send(self, event: Event, job: str = "", run: Path | str | None = None) -> None:
        """From any thread. It neither waits nor raises."""
        line = ": ".join(filter(None, [event.alert and f"ALERT ({event.alert})", job, event.text]))
        _log.log(logging.WARNING if event.alert else logging.INFO, "%s", one_line(line))
        if not event.alert:
            return
        try:
            self._publish(event)
        except Exception:
            _log.exception("The alert did not reach subscribers.")
        if self._command:
            about = {"kind": event.alert, "job": job, "run": str(run or "")}
            # The same complaint with another reading, or about another tile, is a repeat.
            subject = (*about.values(), re.sub(r"\d+", "0", event.text))
            when = event.time.isoformat(timespec="seconds")
            self._enqueue(subject, about | {"time": when, "text": event.text})

    def _enqueue(self, subject: _Subject, fields: _Fields) -> None:
        with self._changed:
            self._waiting[subject] = fields
            # The oldest makes room, since the last word of a night matters most.
            if full := len(self._waiting) > _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._changed.notify()
        if full:
            _log.error("The alert command is %d alerts behind, and misses one.", _MOST_WAITING)

    def _next(self) -> _Fields | None:
        """Wait for an alert that is due. None once it is closing and none is left."""
        with self._changed:
            while self._waiting or not self._closing:
                now_s = time.monotonic()
                held = {s: until_s for s, until_s in self._held_until_s.items() if until_s > now_s}
                if due := [subject for subject in self._waiting if subject not in held]:
                    self._held_until_s = held | {due[0]: now_s + self._hold_s}
                    return self._waiting.pop(due[0])
                if self._closing:
                    return self._waiting.pop(next(iter(self._waiting)))
                self._changed.wait(min(held.values()) - now_s if held else None)
            return None

    def _deliver(self) -> None:
        while fields := self._next():
            try:
                failure = _run(self._command, fields, self._limit_s)
            except OSError as error:
                failure = f"could not start. {explain(error)}"
            except ValueError as error:
                failure = f"could not start: {error}."
            if failure:
                _log.error("The alert command %s", one_line(failure))


def variables(fields: _Fields, platform: str = sys.platform) -> dict[str, str]:
    """An alert for the command's environment: each value is one line, of a length that fits."""
    lines = {name: one_line(text)[:_LONGEST_VARIABLE] for name, text in fields.items()}
    return {
        f"KAYSER_ALERT_{name.upper()}": _BATCH_SYNTAX.sub("_", line)
        if platform == "win32"
        else line
        for name, line in lines.items()
    }


def _run(command: list[str], fields: _Fields, limit_s: float) -> str:
    """How the command failed, if it did. Its own complaints go to Kayser's standard error."""
    with subprocess.Popen(
        command,
        env=os.environ | variables(fields),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        **APART,
    ) as process:
        try:
            process.communicate(f"{json.dumps(fields)}\n".encode(), limit_s)
        except subprocess.TimeoutExpired:
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)  # with whatever a script is waiting for
            return f"was ended after {limit_s:g} s."
    return f"failed with exit status {process.returncode}." if process.returncode else ""
