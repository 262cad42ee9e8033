"""Lines of text to and from a controller, with each reply matched to its own command.

None of these protocols numbers its replies, so one stray or late line would shift all the later
ones. Every reply must therefore have the shape that its command calls for. After one that does
not, the link sends a query whose reply is unlike any other, and drops all that comes before it.
"""

import errno
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import serial

from kayser.drivers.stages.settings import StageSettings
from kayser.errors import DeviceError

T = TypeVar("T")

NUMBER = r"[-+]?[0-9]+(?:\.[0-9]*)?"
READ_SLICE_S = 0.02  # how soon a wait notices a stop; also outlasts a USB adapter's 16 ms buffer
READ_BYTES = 4096


class PortBusyError(DeviceError):
    """Another program holds the port."""


class ReplyError(DeviceError):
    """A reply is missing, or is not what its command calls for."""


class RefusedError(DeviceError):
    """The controller answered with an error code."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True, kw_only=True)
class Wire:
    """What a link must know of one controller's protocol. Replies are regular expressions."""

    name: str
    stop_bits: int = 1
    # Half a command may be waiting in the controller, and a bare line end would run it. This is
    # harmless alone, and spoils whatever it is appended to. Its replies are dropped.
    clearing: str
    marker: str
    marker_reply: str
    halt: str
    error_reply: str | None = None  # its group is the code
    errors: Mapping[int, str]
    unasked_reply: str | None = None  # may come at any time, and means nothing then
    advice: str = ""  # for when it does not answer properly


class Link:
    def __init__(self, wire: Wire, settings: StageSettings) -> None:
        self.name = f"The {wire.name} on {settings.port}"
        self.timeout_s = settings.reply_timeout_s
        self.lock = threading.RLock()
        self._wire = wire
        self._baud = settings.baud
        self._unread = b""
        self._heard = False
        self._in_step = False
        self._check: Callable[[], None] = lambda: None
        self._networked = settings.port.lower().startswith("socket://")
        try:
            self._port = serial.serial_for_url(
                settings.port,
                baudrate=settings.baud,
                stopbits=wire.stop_bits,
                timeout=READ_SLICE_S,
                write_timeout=self.timeout_s,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise self._unopened(error) from None

    def exchange(self, talk: Callable[[], T], check: Callable[[], None] = lambda: None) -> T:
        """Run `talk` alone on the link, and once more if a reply was missing or out of place.

        So `talk` must be safe to repeat. `check` is called before each write and during each
        wait, and abandons the exchange by raising.
        """
        with self.lock:
            check()
            outer_check, self._check = self._check, check  # a signal handler may be the caller
            try:
                self._get_in_step()
                with suppress(ReplyError):
                    return self._attempt(talk)
                self._get_in_step()
                return self._attempt(talk)
            finally:
                self._check = outer_check

    def ask(self, command: str, reply: str) -> re.Match[str]:
        self.send(command)
        return self.expect(command, reply)

    def send(self, command: str) -> None:
        self._check()
        self._write(command)

    def halt(self) -> None:
        """Send the halt at once, in step or not. Its replies vary, and are dropped."""
        with self.lock:
            self._in_step = False
            self._write(self._wire.halt)

    def expect(self, command: str, reply: str) -> re.Match[str]:
        found = self.expect_within(command, reply, self.timeout_s)
        if found is None:
            raise self._bad_reply(command, None)
        return found

    def expect_within(self, command: str, reply: str, timeout_s: float) -> re.Match[str] | None:
        """The next line, which must match `reply`; None if there is none in time."""
        for line in self._lines(timeout_s):
            self._raise_if_error(command, line)
            if found := re.fullmatch(reply, line):
                return found
            if not (self._wire.unasked_reply and re.fullmatch(self._wire.unasked_reply, line)):
                raise self._bad_reply(command, line)
        return None

    def refusal(self, command: str, code: int) -> RefusedError:
        meaning = self._wire.errors.get(code, "see the controller's manual")
        return RefusedError(
            f"{self.name} refused {command!r} with error {code} ({meaning}). "
            "Put that right at the controller, then try again.",
            code,
        )

    def close(self) -> None:
        with self.lock:
            # pyserial leaves its socket open if the other end has already gone.
            socket = getattr(self._port, "_socket", None)
            with suppress(OSError):
                self._port.close()
            if socket is not None:
                socket.close()

    def _attempt(self, talk: Callable[[], T]) -> T:
        self._in_step = False
        result = talk()
        self._in_step = True
        return result

    def _get_in_step(self) -> None:
        with self._using_port():
            waiting = self._port.in_waiting
        if waiting:
            self._unread += self._receive()
        if self._in_step and not self._unread.strip():  # a line feed may trail the last reply
            return
        self._in_step, self._unread = False, b""
        self.send(f"{self._wire.clearing}\r{self._wire.marker}")
        line = None
        for line in self._lines(self.timeout_s):
            if re.fullmatch(self._wire.marker_reply, line):
                self._drain()  # that may have been the reply to an earlier marker
                return
        if line is not None:
            self._raise_if_error(self._wire.marker, line)
        raise self._bad_reply(self._wire.marker, line or self._unread.decode("latin-1"))

    def _drain(self) -> None:
        deadline = time.monotonic() + self.timeout_s
        while self._receive() and time.monotonic() < deadline:
            pass
        self._unread = b""

    def _lines(self, timeout_s: float) -> Iterator[str]:
        deadline, in_time = time.monotonic() + timeout_s, True
        while in_time:
            # Read once more after the deadline: it may be this computer that was slow.
            in_time = time.monotonic() < deadline
            if b"\r" not in self._unread:
                self._unread += self._receive()
            while b"\r" in self._unread:
                line, self._unread = self._unread.split(b"\r", 1)
                if line.strip():
                    yield line.strip().decode("latin-1")

    def _write(self, command: str) -> None:
        with self._using_port():
            self._port.write(command.encode("latin-1") + b"\r")

    def _receive(self) -> bytes:
        self._check()
        with self._using_port():
            first = self._port.read(1)
            if not first:
                return b""
            self._heard = True
            if not self._networked:
                return first + self._port.read(self._port.in_waiting)
            # A socket does not say how much is waiting, but its timeout is free to change.
            self._port.timeout = 0
            try:
                return first + self._port.read(READ_BYTES)
            finally:
                self._port.timeout = READ_SLICE_S

    @contextmanager
    def _using_port(self) -> Iterator[None]:
        if not self._port.is_open:
            raise DeviceError(f"{self.name} has been closed. Open it again.")
        try:
            yield
        except OSError as error:
            if self._networked and not self._heard:
                raise self._busy() from None  # how a serial server turns a second client away
            raise DeviceError(
                f"{self.name} was disconnected ({error}). Check its cable and power, then start "
                "again. If it lost power, it may have lost its origin too."
            ) from None

    def _raise_if_error(self, command: str, line: str) -> None:
        if self._wire.error_reply and (found := re.fullmatch(self._wire.error_reply, line)):
            raise self.refusal(command, int(found[1]))

    def _bad_reply(self, command: str, line: str | None) -> ReplyError:
        asked = command.rpartition("\r")[2]
        what = (
            f"gave the unreadable reply {line[:40]!a} to {asked!r}"
            if line
            else f"did not answer {asked!r} within {self.timeout_s:g} s"
        )
        return ReplyError(
            f"{self.name} {what}. Check that it is on, that this is its port, and that it is set "
            f"to {self._baud} baud. {self._wire.advice}".strip()
        )

    def _busy(self) -> PortBusyError:
        return PortBusyError(
            f"{self.name} is held by another program. Close the vendor's software, "
            "Micro-Manager or any other Kayser that uses the stage."
        )

    def _unopened(self, error: Exception) -> DeviceError:
        code = getattr(error, "errno", None)
        # Windows denies access to a held port, and pyserial keeps only the text of that error.
        if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError(13" in str(error):
            return self._busy()
        remedy = (
            "Add this user to the port's group, which is usually dialout."
            if code == errno.EACCES
            else "Check the cable, and `port` in the configuration."
        )
        return DeviceError(f"{self.name} cannot be opened ({error}). {remedy}")
