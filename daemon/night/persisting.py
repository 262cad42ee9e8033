"""Opening the devices again and again, until a piece of work is done.

A pause, a device's failure and a crash all end alike: the devices are closed, and a new shift
takes up from what the run folder holds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from kayser.daemon.night.duty import Duty, Interrupted, Released
from kayser.daemon.night.shift import Shift
from kayser.daemon.scan.control import Phase
from kayser.drivers.devices import Laser
from kayser.drivers.instrument import open_claimed
from kayser.errors import DeviceError, explain, is_unwritable
from kayser.files.durable import try_writing
from kayser.files.home import private_folder

_FIRST_RETRY_S = 15.0  # and four times as long each further time
_LONGEST_RETRY_S = 1800.0


class Cancelled(Exception):  # noqa: N818
    pass


def with_devices(duty: Duty, lines_cm1: Sequence[float], work: Callable[[Shift], None]) -> None:
    """Failures are counted since the last one that had a new tile before it."""
    host, failures, tiles = duty.host, 0, duty.tiles_taken
    while host.control.checkpoint(duty.on_saying, host.beat):
        try:
            with open_claimed(host.config, duty.beat) as instrument, _armed(duty, instrument.laser):
                work(Shift(duty, instrument, lines_cm1))
            return
        except Released:
            pass
        except (DeviceError, OSError) as error:
            failures, tiles = 1 + failures * (duty.tiles_taken == tiles), duty.tiles_taken
            if failures >= duty.plan.supervision.attempts:
                raise
            with suppress(Released):
                _wait_after(duty, error, failures)
    raise Interrupted if host.control.phase is Phase.ENDED else Cancelled


def _wait_after(duty: Duty, error: DeviceError | OSError, failures: int) -> None:
    if isinstance(error, OSError) and duty.lacks_room():
        duty.await_room()
        return
    try:
        _try_disks(duty)
    except OSError as fault:
        if is_unwritable(fault):
            duty.despite_disk(partial(_try_disks, duty))
            return
    wait_s = min(_FIRST_RETRY_S * 4 ** (failures - 1), _LONGEST_RETRY_S)
    text = f"{explain(error)} The job tries again in {wait_s:.0f} s."
    duty.tell(text, "device" if isinstance(error, DeviceError) else "disk")
    duty.say(text, suspended=True)
    duty.wait(wait_s)


def _try_disks(duty: Duty) -> None:
    try_writing(duty.folder)
    if duty.host.config.laser:  # its guard does not start without recording itself there
        try_writing(private_folder("devices"))


@contextmanager
def _armed(duty: Duty, laser: Laser | None) -> Iterator[None]:
    """Closing the instrument disarms it. Once it has tripped, only a person has it armed again."""
    try:
        if laser:
            duty.herald.follow(laser)
            duty.say("Arming the laser")
            laser.arm()
        yield
    except (DeviceError, OSError):
        try:
            if laser:
                laser.require_safe()
        except DeviceError as error:
            duty.ask_for_a_person(f"{error} The job is paused until `kayser resume`.", "laser")
            raise Released from None
        raise
