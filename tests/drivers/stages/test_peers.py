"""python-microscope's clients, written for the real controllers, against our stand-ins."""

from contextlib import closing

import pytest

asi = pytest.importorskip("microscope.controllers.asi")
prior = pytest.importorskip("microscope.controllers.prior")


def test_the_asi_client_drives_our_stand_in(bench):
    device = bench.device("asi", "pty", time_scale=0.01, x_units_per_mm=10_000)
    # It reads each axis's description until this timeout.
    controller = asi.ASIMS2000(device.port, timeout=0.5, lights=[])
    connection = controller._conn
    with closing(connection._serial):
        connection._serial.timeout = 20
        stage = controller.devices["stage"]
        assert set(stage.axes) == {"X", "Y", "Z"}
        assert stage.get_setting("Run Speed X") == pytest.approx(0.67 * 7.5)
        assert stage.get_setting("Ramp Time Y") == 50

        stage.axes["X"].move_to(12_340)
        stage.axes["Y"].move_by(-500)
        assert device.position_um() == pytest.approx((1234, -50, 0))
        assert stage.position == {"X": 12_340, "Y": -500, "Z": 0}

        assert not connection.motor_moving("X")
        device.controller.mechanics.time_scale = 1000
        connection.move_to_absolute_position("X", 400_000, wait=False)
        assert connection.motor_moving("X")
        assert connection.get_command(b"STATUS").strip() == b"B"


def test_the_prior_client_accepts_our_stand_in(bench):
    device = bench.device("prior", "pty")
    controller = prior.ProScanIII(device.port, timeout=20)
    with closing(controller._conn._serial):
        assert controller.devices == {}
        assert list(device.commands) == ["?", "FILTER 1", "FILTER 2", "FILTER 3"]
