import errno
import math
import socket

import msgspec
import pytest
import serial

from kayser.drivers.registry import driver_class, driver_settings
from kayser.drivers.stages.link import PortBusyError
from kayser.errors import ConfigError, DeviceError


@pytest.mark.parametrize(("driver", "baud"), [("prior", 9600), ("tango", 57600), ("asi", 9600)])
def test_every_setting_is_described_and_the_examples_are_valid(driver, baud):
    table = {"driver": driver}
    for field in msgspec.inspect.type_info(driver_class("stage", driver)).fields[1:]:
        assert field.type.extra_json_schema["description"]
        if field.required:
            table[field.name] = field.type.extra_json_schema["examples"][0]
    assert set(table) == {"driver", "port", "x_limits_um", "y_limits_um"}
    assert driver_settings("stage", table).baud == baud


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x_limits_um", [5, -5]),
        ("y_limits_um", [0, math.inf]),
        ("focus_limits_um", [math.nan, 1]),
        ("tolerance_um", math.nan),
        ("move_timeout_s", math.inf),
        ("z_limits_um", [0, 1]),
    ],
)
def test_a_wrong_setting_is_named(bench, name, value):
    with pytest.raises(ConfigError, match=name):
        bench.settings("asi", "unopened", **{name: value})


def test_a_port_that_is_not_there_is_not_called_busy(bench, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for port in (tmp_path / "tty", f"socket://127.0.0.1:{deaf.getsockname()[1]}", "nope://"):
            with pytest.raises(DeviceError, match=r"cannot be opened .* Check the cable"):
                bench.settings("asi", str(port)).open()


@pytest.mark.parametrize(
    ("arguments", "busy"),
    [
        (["could not open port 'COM3': PermissionError(13, 'Zugriff verweigert', None, 5)"], True),
        ([errno.EBUSY, "Device or resource busy"], True),
        ([errno.EACCES, "[Errno 13] Permission denied"], False),
    ],
)
def test_a_held_port_is_told_from_a_forbidden_one(bench, monkeypatch, arguments, busy):
    def refuse(*_, **__):
        raise serial.SerialException(*arguments)

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    with pytest.raises(DeviceError, match="another program" if busy else "dialout") as seen:
        bench.settings("asi", "unopened").open()
    assert isinstance(seen.value, PortBusyError) == busy
