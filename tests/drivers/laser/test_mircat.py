import ctypes
import math
import typing
from contextlib import closing, contextmanager

import msgspec
import pytest

from kayser.drivers.laser.limits import EmissionUnknownError
from kayser.drivers.laser.mircat import MircatSettings
from kayser.drivers.laser.sdk import Sdk
from kayser.drivers.registry import driver_settings
from kayser.errors import ConfigError, DeviceError
from kayser.simulators.laser import stand_in
from kayser.simulators.laser.library import WRONG_PROTOTYPE, StandInSettings


@pytest.fixture
def device():
    with stand_in(time_scale=0) as device:
        yield device


@contextmanager
def lit(device, **settings):
    with closing(driver_settings("laser", device.table | settings).open()) as laser:
        laser.arm()
        laser.tune(1170, 1)
        laser.emit()
        yield laser
        device.repair()


@pytest.mark.parametrize("settings", [MircatSettings, StandInSettings])
def test_every_setting_is_described(settings):
    for field in msgspec.structs.fields(settings)[1:]:
        meta = typing.get_args(field.type)[1]
        assert meta.description
        assert meta.examples or not field.required


def test_a_wrong_library_is_named(tmp_path):
    (tmp_path / "text.dll").write_text("not a library")
    for library, error, message in [
        ("MIRcatSDK.dll", ConfigError, "not the full path"),
        (tmp_path / "missing.dll", ConfigError, "not the full path"),
        (tmp_path / "text.dll", DeviceError, "cannot be loaded.*64 bit"),
    ]:
        with pytest.raises(error, match=message):
            driver_settings("laser", {"driver": "MIRcat", "library": str(library)}).open()
    with pytest.raises(DeviceError, match="no function MIRcatSDK_Initialize"):
        Sdk(ctypes.pythonapi, 1)


def test_the_stand_in_refuses_wrong_types_wrong_order_and_strangers(device):
    library = driver_settings("laser", device.table).load_library()
    assert library.MIRcatSDK_Initialize() == WRONG_PROTOTYPE
    with closing(Sdk(library, 30)) as sdk:
        for name, inputs, code in [
            ("ArmLaser", (), 101),
            ("Initialize", (), 0),
            ("TuneToWW", (1000, 2, 1), 93),
            ("ArmLaser", (), 0),
            ("ArmLaser", (), 91),
            ("TurnEmissionOn", (), 94),
            ("TuneToWW", (1000, 1, 1), 80),
            ("IsTuned", (None,), 105),
        ]:
            assert getattr(library, f"MIRcatSDK_{name}")(*inputs) == code
        library.MIRcatSDK_TuneToWW.argtypes = [ctypes.c_double, ctypes.c_uint8, ctypes.c_uint8]
        assert library.MIRcatSDK_TuneToWW(1000, 2, 1) == WRONG_PROTOTYPE
        sdk.call("DeInitialize")
    with pytest.raises(DeviceError, match="cannot be reached"):
        driver_settings("laser", device.table | {"secret": "wrong"}).open()


@pytest.mark.parametrize(
    "answer",
    [
        ("GetNumInstalledQcls", 0),
        ("GetNumInstalledQcls", 200),
        ("GetQclTuningRange", 0.0, 10.0, 1),
        ("GetQclTuningRange", 8.0, 10.0, 2),
        ("GetQclTuningRange", 8.0, 10.0, 7),
        ("GetQclTuningRange", math.nan, 10.0, 1),
    ],
)
def test_impossible_chips_are_refused_and_the_link_is_freed(device, answer):
    device.answer(*answer)
    with pytest.raises(DeviceError, match=f"{answer[0]} with nonsense"):
        driver_settings("laser", device.table).open()
    assert not device.connected


def test_ranges_in_wavenumbers_are_taken_as_such(device):
    device.answer("GetQclTuningRange", 1200.0, 900.0, 2)
    with closing(driver_settings("laser", device.table).open()) as laser:
        assert laser.chips_cm1[1] == (900.1, 1199.9)


def test_the_chip_changes_in_the_dark(device):
    with lit(device, tune_timeout_s=0.02) as laser:
        laser.tune(1170, 2)
        assert device.light() == (1170, 2)
        device.answer("IsTuned", False)
        with pytest.raises(DeviceError, match=r"did not reach 1170 cm⁻¹ with chip 1 in 0.02 s"):
            laser.tune(1170, 1)
        assert not device.emitting


def test_a_stale_tuned_flag_is_not_believed(device):
    with lit(device, tune_timeout_s=0.02) as laser:
        device.answer("TuneToWW")
        with pytest.raises(DeviceError, match="did not reach 1171"):
            laser.tune(1171, 1)


def test_a_warm_laser_does_not_emit(device):
    with lit(device, cool_timeout_s=0.02) as laser:
        laser.extinguish()
        device.lose_cooling()
        with pytest.raises(DeviceError, match="did not reach its temperature"):
            laser.emit()
        assert device.calls["TurnEmissionOn"] == 1


@pytest.mark.parametrize(
    ("name", "outputs", "code", "message"),
    [
        ("TurnEmissionOff", (), 0, "does not turn off"),
        ("TurnEmissionOff", (), 84, "does not turn off.*error 84"),
        ("IsEmissionOn", (), 0, "neither yes nor no"),
        ("IsEmissionOn", (), 12345, "error 12345"),
        ("IsConnectedToLaser", (False,), 0, "not connected"),
    ],
)
def test_only_a_read_back_counts_as_off(device, name, outputs, code, message):
    with lit(device, call_timeout_s=0.5) as laser:
        device.answer(name, *outputs, code=code)
        with pytest.raises(EmissionUnknownError, match=message):
            laser.extinguish()


def test_disarming_goes_on_past_refusals_and_a_cable_put_back(device):
    with lit(device) as laser:
        device.unplug()
        device.repair()
        device.answer("StopScanInProgress", code=67)
        device.answer("TurnEmissionOff", code=84)
        laser.disarm()
        assert not (device.emitting)
        assert not (device.armed)
