"""Emission ends however the owner or the guard does. Both are real processes."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from kayser.drivers.holders import holders
from kayser.drivers.laser.guarded import open_guarded
from kayser.drivers.laser.limits import EmissionUnknownError
from kayser.errors import DeviceError
from kayser.simulators.laser import stand_in

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# It never cleans up, so that only the guard can turn the light off.
OWNER = """
import json, sys
from kayser.drivers.laser.guarded import open_guarded
laser = open_guarded(json.loads(sys.argv[1]))
laser.arm()
laser.tune(1000, 1)
laser.emit()
print(flush=True)
exec(input())
"""


@contextmanager
def lit_by_an_owner(**settings):
    with (
        stand_in(time_scale=0, **settings) as device,
        subprocess.Popen(
            [sys.executable, "-c", OWNER, json.dumps(device.table)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as owner,
    ):
        try:
            owner.stdout.readline()
            assert device.emitting
            yield device, owner
            assert device.wait_for(lambda: not (device.emitting or device.armed))
        finally:
            owner.kill()
            assert device.wait_for(lambda: not device.connected)


@contextmanager
def lit(**settings):
    with (
        stand_in(time_scale=0, cuts_out=False, **settings) as device,
        closing(open_guarded(device.table)) as laser,
    ):
        laser.arm()
        laser.tune(1000, 1)
        laser.emit()
        yield device, laser


def assert_turned_off(device, laser, message):
    assert device.wait_for(lambda: not (device.emitting or device.armed))
    device.repair()
    with pytest.raises(DeviceError, match=f"{message}.*off and disarmed"):
        laser.arm()
    laser.extinguish()


def tell(owner, statement):
    owner.stdin.write(statement.encode() + b"\n")
    owner.stdin.flush()


@pytest.mark.parametrize(("statement", "code"), [("pass", 0), ("raise RuntimeError", 1)])
def test_the_owner_ends_without_closing(statement, code):
    with lit_by_an_owner(heartbeat_s=60) as (_, owner):
        tell(owner, statement)
        assert owner.wait() == code


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_owner_is_killed(ending):
    with lit_by_an_owner(heartbeat_s=60) as (_, owner):
        getattr(owner, ending)()


def test_the_owner_is_killed_during_a_tune():
    with lit_by_an_owner(heartbeat_s=60, tune_timeout_s=120) as (device, owner):
        device.answer("IsTuned", False)
        tell(owner, "laser.tune(1002, 1)")
        assert device.wait_for(lambda: device.calls["TuneToWW"] == 2)
        owner.kill()


@posix
def test_the_owner_is_stopped_during_a_tune():
    with lit_by_an_owner(heartbeat_s=1, tune_timeout_s=120) as (device, owner):
        device.answer("IsTuned", False)
        tell(owner, "laser.tune(1002, 1)")
        assert device.wait_for(lambda: device.calls["TuneToWW"] == 2)
        owner.send_signal(signal.SIGSTOP)


def test_a_guard_left_alone_waits_for_the_cable():
    with lit_by_an_owner(persistence_s=30) as (device, owner):
        owner.send_signal(signal.SIGSTOP if sys.platform != "win32" else signal.SIGTERM)
        device.answer("*", code=100)
        assert device.wait_for(lambda: device.calls["Initialize"] > 2)
        owner.kill()
        assert device.emitting
        device.repair()


def test_acquisition_stalls_while_its_process_lives():
    with lit(heartbeat_s=1) as (device, laser):
        assert_turned_off(device, laser, "stalled for 1 s")


def test_the_interlock_opens_between_calls():
    with lit() as (device, laser):
        device.open_interlock()
        assert_turned_off(device, laser, "interlock is open")


def test_the_guard_is_killed():
    with lit() as (device, laser):
        assert holders("laser")[-1].process.end()
        assert_turned_off(device, laser, "guard ended unexpectedly")


@posix
def test_the_guard_is_stopped():
    with lit(heartbeat_s=1) as (device, laser):
        os.kill(laser.guard_process_id, signal.SIGSTOP)
        assert_turned_off(device, laser, "guard stopped answering")


@posix
def test_the_guard_ignores_ctrl_c_and_turns_off_when_told_to_end():
    with lit() as (device, laser):
        assert os.getsid(laser.guard_process_id) != os.getsid(0)
        os.kill(laser.guard_process_id, signal.SIGINT)
        laser.require_valid_light()
        os.kill(laser.guard_process_id, signal.SIGTERM)
        assert_turned_off(device, laser, "told to end")


def test_the_guards_sdk_hangs():
    with lit(call_timeout_s=0.5) as (device, laser):
        device.hang("IsKeySwitchStatusSet", once=True)
        assert_turned_off(device, laser, "did not answer IsKeySwitchStatusSet")


def test_the_light_goes_off_when_the_cable_is_back():
    with lit(heartbeat_s=2) as (device, laser):
        device.unplug()
        with pytest.raises(EmissionUnknownError):
            laser.extinguish()
        device.repair()
        assert device.wait_for_emission(False)


def test_no_guard_starts_that_could_not_be_found_again(home):
    (home / "devices").write_text("in the way")
    with stand_in(time_scale=0) as device, pytest.raises(DeviceError, match="cannot record"):
        open_guarded(device.table)


def test_the_guard_imports_little():
    script = (
        "import sys, kayser.drivers.laser.guard, kayser.drivers.laser.mircat; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not {"numpy", "zmq", "asyncio"} & set(loaded.split())


@posix
def test_ctrl_c_during_a_tune_disarms_though_the_owner_lives_on():
    with lit_by_an_owner(heartbeat_s=60, tune_timeout_s=120) as (device, owner):
        device.answer("IsTuned", False)
        statement = (
            "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "try: laser.tune(1002, 1)\nexcept KeyboardInterrupt: input()"
        )
        tell(owner, f"exec({statement!r})")
        assert device.wait_for(lambda: device.calls["TuneToWW"] == 2)
        owner.send_signal(signal.SIGINT)
        assert device.wait_for_emission(False)
        assert owner.poll() is None
