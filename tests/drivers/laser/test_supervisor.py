"""The safety rules, on a clock that the test moves."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from kayser.drivers.laser.limits import EmissionUnknownError
from kayser.drivers.laser.supervisor import Supervisor
from kayser.drivers.registry import driver_settings
from kayser.errors import DeviceError
from kayser.simulators.laser import stand_in


@pytest.fixture
def rig():
    with stand_in(time_scale=0, cuts_out=False) as device:
        settings, clock = driver_settings("laser", device.table), SimpleNamespace(now_s=0)
        driver = settings.open()
        with closing(Supervisor(driver, settings, lambda: clock.now_s)) as laser:

            def spend(seconds, *each_time, stride=1):
                for _ in range(seconds // stride):
                    clock.now_s += stride
                    for step in each_time:
                        step()
                    laser.patrol()

            laser.arm()
            laser.tune(1000, 1)
            laser.emit()
            yield SimpleNamespace(device=device, driver=driver, laser=laser, spend=spend)


def assert_latched(rig, message):
    assert not (rig.device.emitting)
    assert not (rig.device.armed)
    rig.device.repair()
    for step in (rig.laser.arm, rig.laser.emit, rig.laser.require_valid_light, rig.laser.identify):
        with pytest.raises(DeviceError, match=f"{message}.*off and disarmed"):
            step()
    rig.laser.extinguish()
    assert rig.device.calls["ArmLaser"] == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("open_interlock", "interlock is open"),
        ("turn_key_off", "key is off"),
        ("raise_fault", "fault 0x0010"),
        ("lose_cooling", "lost its temperature"),
    ],
)
def test_a_fault_is_found_unasked_and_latches(rig, fault, message):
    getattr(rig.device, fault)()
    assert rig.device.emitting
    rig.laser.patrol()
    assert_latched(rig, message)


def test_a_heartbeat_without_progress_does_not_keep_the_light_on(rig):
    rig.spend(10, rig.laser.hear, rig.laser.identify)
    assert rig.device.emitting
    rig.spend(1, rig.laser.hear)
    assert_latched(rig, "stalled for 10 s")


def test_a_pause_in_the_dark_needs_only_the_heartbeat(rig):
    rig.laser.extinguish()
    rig.spend(1000, rig.laser.hear, stride=10)
    rig.laser.emit()
    rig.spend(5, rig.laser.hear)
    assert rig.device.emitting
    rig.laser.extinguish()
    rig.spend(11)
    assert_latched(rig, "no heartbeat for 10 s")


def test_emission_is_capped_however_often_it_is_asked_for(rig):
    rig.spend(900, rig.laser.hear, rig.laser.emit, stride=10)
    assert rig.device.emitting
    rig.spend(1, rig.laser.hear)
    assert_latched(rig, "emitted for 900 s")


def test_light_that_nobody_asked_for_trips_it(rig):
    rig.laser.extinguish()
    rig.device.answer("IsEmissionOn", True, once=True)
    rig.laser.patrol()
    assert_latched(rig, "unbidden")


def test_a_bug_in_a_driver_trips_it(rig, monkeypatch):
    monkeypatch.setattr(rig.driver, "tune", lambda *_: 1 / 0)
    with pytest.raises(DeviceError):
        rig.laser.tune(1002, 1)
    assert_latched(rig, "ZeroDivisionError")


def test_it_is_unknown_until_the_cable_is_back(rig):
    rig.device.unplug()
    for step in (rig.laser.patrol, rig.laser.patrol, rig.laser.emit, rig.laser.extinguish):
        with pytest.raises(EmissionUnknownError) as raised:
            step()
        assert "is off" not in str(raised.value)
    rig.device.repair()
    rig.laser.patrol()
    assert_latched(rig, "link failed")
