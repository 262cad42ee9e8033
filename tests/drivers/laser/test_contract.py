"""What every `Laser` must do, with a guard and without."""

import math
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from kayser.drivers.laser.guarded import open_guarded
from kayser.drivers.laser.limits import EmissionUnknownError
from kayser.drivers.registry import driver_settings
from kayser.errors import DeviceError
from kayser.simulators.laser import stand_in


def open_directly(table):
    return driver_settings("laser", table).open()


@pytest.fixture(params=[open_directly, open_guarded])
def connect(request):
    return request.param


@pytest.fixture
def rig(connect):
    @contextmanager
    def make(lit=True, time_scale=0, **settings):
        with stand_in(time_scale=time_scale, cuts_out=False, **settings) as device:
            laser = connect(device.table)
            try:
                if lit:
                    light(laser)
                yield device, laser
            finally:
                with suppress(EmissionUnknownError):
                    laser.close()

    return make


def light(laser):
    laser.arm()
    laser.tune(1000, 1)
    laser.emit()


def test_connecting_neither_arms_nor_emits(rig):
    with rig(lit=False) as (device, laser):
        assert "MIRcat stand-in, serial 0, SDK 1.6.3" in laser.identify()
        np.testing.assert_allclose(
            [laser.chips_cm1[chip] for chip in (1, 2, 3, 4)],
            [(920, 1190), (1150, 1430), (1390, 1660), (1620, 1830)],
            atol=0.11,
        )
        for step in (lambda: laser.tune(1000, 1), laser.emit):
            with pytest.raises(DeviceError, match="not armed"):
                step()
        assert not {"ArmLaser", "TuneToWW", "TurnEmissionOn"} & set(device.calls)


def test_a_laser_found_emitting_is_turned_off(connect):
    with stand_in(time_scale=0) as device:
        earlier = open_directly(device.table)
        light(earlier)
        device.unplug()
        with pytest.raises(EmissionUnknownError):
            earlier.close()
        device.repair()
        assert device.emitting
        laser = connect(device.table)
        assert not device.emitting
        assert not device.armed
        assert "found emitting" in laser.identify()
        laser.close()


def test_a_sweep_has_the_right_light_at_every_band_and_ends_dark(rig):
    with rig() as (device, laser):
        for wavenumber in np.arange(950.0, 1801.0, 2.0):
            chip = max(n for n, (low, _) in laser.chips_cm1.items() if low <= wavenumber)
            laser.tune(wavenumber, np.int64(chip))
            assert device.light() == (wavenumber, chip)
            laser.require_valid_light()
        laser.extinguish()
        assert device.light() is None
        laser.emit()
        laser.close()
        assert not (device.emitting)
        assert not (device.armed)
        assert not (device.connected)
        laser.close()
        with pytest.raises(DeviceError):
            laser.emit()


def test_tuning_waits_for_the_laser_and_reaches_each_chips_ends(rig):
    with rig(time_scale=0.01) as (device, laser):
        for chip, ends in laser.chips_cm1.items():
            for wavenumber in ends:
                laser.tune(wavenumber, chip)
                assert device.light() == (pytest.approx(wavenumber), chip)
                laser.require_valid_light()
        for wavenumber, chip in [(900, 1), (1300, 1), (1000, 0), (1000, 257), (math.nan, 1)]:
            with pytest.raises(DeviceError, match=r"cannot reach .* 920.1–1189.9"):
                laser.tune(wavenumber, chip)
        assert device.calls["TuneToWW"] == 9


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda device: device.open_interlock(), "interlock is open"),
        (lambda device: device.turn_key_off(), "key is off"),
        (lambda device: device.raise_fault(0x21), "fault 0x0021"),
        (lambda device: device.lose_cooling(), "Check its cooling"),
        (lambda device: device.drift(2), "no longer valid at 1000"),
        (lambda device: device.answer("GetActiveQcl", 2), "no longer valid"),
        (lambda device: device.answer("GetActualWW", math.nan, 2, 1), "GetActualWW with nonsense"),
        (lambda device: device.answer("IsKeySwitchStatusSet", 0xFF), "neither yes nor no"),
        (lambda device: device.answer("IsSystemError", code=100), "error 100.*USB cable"),
    ],
    ids=["interlock", "key", "fault", "cooling", "drift", "chip", "nan", "garbage", "error"],
)
def test_a_fault_makes_the_light_invalid(rig, fault, message):
    with rig() as (device, laser):
        fault(device)
        with pytest.raises(DeviceError, match=message):
            laser.require_valid_light()
        laser.extinguish()
        assert not device.emitting


def test_it_does_not_emit_with_the_interlock_open(rig):
    with rig() as (device, laser):
        laser.extinguish()
        device.open_interlock()
        with pytest.raises(DeviceError, match="interlock is open"):
            laser.emit()
        assert device.calls["TurnEmissionOn"] == 1


def test_a_call_that_never_returns_is_an_error(rig):
    with rig(call_timeout_s=0.5) as (device, laser):
        device.hang("TuneToWW")
        with pytest.raises(DeviceError, match=r"did not answer TuneToWW in 0.5 s"):
            laser.tune(1002, 1)


def test_with_the_cable_out_emission_is_unknown(rig):
    with rig() as (device, laser):
        device.unplug()
        with pytest.raises(DeviceError, match="USB cable"):
            laser.require_valid_light()
        for attempt in (laser.extinguish, laser.disarm, laser.close):
            with pytest.raises(EmissionUnknownError, match="unknown: take the laser to be on"):
                attempt()
        assert device.emitting


def test_a_held_link_is_a_clear_error(connect):
    with stand_in(time_scale=0) as device:
        holder = open_directly(device.table)
        with pytest.raises(DeviceError, match=r"close any other program.*unknown"):
            connect(device.table)
        holder.close()


def test_another_thread_can_disarm_during_a_call(rig):
    with rig() as (device, laser):
        device.answer("IsTuned", False)
        thread = threading.Thread(
            target=lambda: device.wait_for(lambda: device.calls["TuneToWW"] == 2) and laser.disarm()
        )
        thread.start()
        with pytest.raises(DeviceError, match="not armed"):
            laser.tune(1002, 1)
        thread.join()
        assert not (device.emitting)
        assert not (device.armed)
