"""`kayser safe`: emission off, then the stage stopped, even with Kayser hung or the disk full."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import filelock

from kayser.drivers.holders import HeldKind, Hold, Holder, holders
from kayser.drivers.laser.limits import EmissionUnknownError, bare_cause, limits_of
from kayser.drivers.laser.supervisor import turn_off
from kayser.drivers.registry import DriverSettings, driver_settings
from kayser.errors import DeviceError, KayserError
from kayser.files.durable import write_atomically
from kayser.files.home import private_folder

Table = Mapping[str, object]
State = Literal["off", "stopped", "unknown"]

_HANDOVER_S = 3.0  # for a link to come free, or a daemon to turn the laser off and let go
_RETRY_S = 0.05


@dataclass(frozen=True)
class Finding:
    device: HeldKind
    state: State
    text: str  # whole sentences, for the operator


@dataclass(frozen=True)
class SafeReport:
    findings: tuple[Finding, ...]

    @property
    def safe(self) -> bool:
        """Whether there was a device to ask, and every one confirmed."""
        return bool(self.findings) and all(found.state != "unknown" for found in self.findings)

    def state(self, device: HeldKind) -> State | None:
        """None if there is no such device."""
        states = [found.state for found in self.findings if found.device == device]
        return "unknown" if "unknown" in states else next(iter(states), None)

    def __str__(self) -> str:
        return "\n".join(found.text for found in self.findings) or (
            "Nothing was done: Kayser knows of no instrument for this user and KAYSER_HOME. "
            "Give its configuration."
        )


@contextmanager
def claim_instrument(stage_table: Table) -> Iterator[None]:
    """Be the instrument's one owner. `make_safe` ends this process to get at the stage."""
    port = _port(stage_table)
    lock = filelock.FileLock(_file_of(stage_table, "lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        owners = [f" ({h.process.pid})" for h in _holding("stage", port) if h.process]
        raise DeviceError(
            f"Another Kayser process{''.join(owners)} owns the instrument on {port}. "
            "Let it finish, or stop it. If it hangs, run `kayser safe`."
        ) from None
    try:
        hold = Hold("stage", port, stage_table)
        try:
            yield
        finally:
            hold.release()
    finally:
        lock.release()


def is_halted(stage_table: Table) -> bool:
    """Whether `make_safe` has ended the instrument's owner, unless that was cleared since.

    The mark is a file's absence, so that it can be made on a full disk.
    """
    return not _file_of(stage_table, "clear").exists()


def clear_halt(stage_table: Table) -> None:
    if is_halted(stage_table):
        with suppress(OSError):  # the next start is then only too careful
            write_atomically(_file_of(stage_table, "clear"), b"")


def make_safe(laser_table: Table | None = None, stage_table: Table | None = None) -> SafeReport:
    """Without either table, it takes the devices that Kayser holds, or else those it last held.

    It writes nothing, and reports a failure instead of raising it.
    """
    if laser_table is None and stage_table is None:
        lasers, stages = _recorded("laser"), _recorded("stage")
    else:
        lasers = [] if laser_table is None else [laser_table]
        stages = [] if stage_table is None else [stage_table]
    return SafeReport((*map(_darken, lasers), *map(_stop, stages)))


def _recorded(kind: HeldKind) -> list[Table]:
    records = holders(kind)
    chosen = [holder for holder in records if holder.process] or records[-1:]
    return list({holder.link: holder.table for holder in chosen}.values())


def _darken(table: Table) -> Finding:
    notes: list[str] = []
    try:
        settings = driver_settings("laser", table)
        link = limits_of(settings).link
        if held := _holding("laser", link):  # its table is known to reach the laser
            settings = driver_settings("laser", held[0].table)
        # The guard goes first and unasked: to find that it holds the link could take many seconds.
        _end([holder for holder in held if not holder.in_passing], notes)
        try:
            _retry(lambda: turn_off(settings), _HANDOVER_S if held else 0)
        except DeviceError:
            if not _end(_holding("laser", link), notes):  # a daemon that took over, and hung
                raise
            _retry(lambda: turn_off(settings), _HANDOVER_S)
    except Exception as error:
        text = f"Laser: UNKNOWN. {EmissionUnknownError(bare_cause(error))}"
        return Finding("laser", "unknown", " ".join([text, *notes]))
    return Finding("laser", "off", " ".join(["Laser: off and disarmed, as read back.", *notes]))


def _stop(table: Table) -> Finding:
    notes: list[str] = []
    try:
        settings = driver_settings("stage", table)
        # Its owner holds the port, and would move the stage again if it did not.
        owners = _holding("stage", _port(table))
        with suppress(OSError, KayserError):
            if owners:  # first, since a service is started again as soon as it has gone
                _file_of(table, "clear").unlink()
        held = _end(owners, notes)
        _retry(lambda: _halt(settings), _HANDOVER_S if held else 0)
    except Exception as error:
        text = f"Stage: UNKNOWN. {bare_cause(error)} If it is moving, switch its controller off."
        return Finding("stage", "unknown", " ".join([text, *notes]))
    return Finding("stage", "stopped", " ".join(["Stage: stopped.", *notes]))


def _halt(settings: DriverSettings) -> None:
    with closing(settings.open()) as stage:
        stage.stop()


def _holding(kind: HeldKind, link: str) -> list[Holder]:
    return [holder for holder in holders(kind) if holder.process and holder.link == link]


def _end(held: list[Holder], notes: list[str]) -> bool:
    ended = [holder.process for holder in held if holder.process and holder.process.end()]
    notes += [f"Kayser's process {process.pid} held it, and was ended." for process in ended]
    return bool(ended)


def _retry(attempt: Callable[[], None], limit_s: float) -> None:
    deadline_s = time.monotonic() + limit_s
    while True:
        try:
            return attempt()
        except DeviceError:
            if time.monotonic() >= deadline_s:
                raise
        time.sleep(_RETRY_S)


def _file_of(stage_table: Table, suffix: str) -> Path:
    name = hashlib.sha256(_port(stage_table).encode()).hexdigest()[:16]
    return private_folder("devices") / f"{name}.{suffix}"


def _port(stage_table: Table) -> str:
    """Without case, as on Windows. A driver that has no port is taken to drive one stage."""
    return str(stage_table.get("port") or stage_table.get("driver")).strip().lower()
