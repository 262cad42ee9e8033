"""What every stage driver must do, on both kinds of port."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import permutations

import numpy as np
import pytest
from msgspec.structs import replace

from kayser.drivers.stages.link import PortBusyError
from kayser.errors import DeviceError

DRIVERS = ["prior", "tango", "asi"]
SLOW = 1000  # a time scale at which a move outlasts any test
FAR = (40_000, 20_000)
FAULTS = {
    "silence": "did not answer",
    "garbage": "unreadable reply",
    "error": r"error \d+ \(\w",
    "unplug": "disconnected",
}


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture
def transport():
    return "socket"


on_both_ports = pytest.mark.parametrize("transport", ["socket", "pty"])


@pytest.fixture
def connect(bench, driver, transport):
    def connect(settings=None, **options):
        device = bench.device(driver, transport, **options)
        return bench.stage(driver, device, **(settings or {})), device

    return connect


@contextmanager
def impatient(stage):
    """Short time limits, only while a fault is expected."""
    settings = stage.settings
    stage.settings, stage.link.timeout_s = replace(settings, move_timeout_s=0.04), 0.02
    yield
    stage.settings, stage.link.timeout_s = settings, settings.reply_timeout_s


@on_both_ports
def test_opening_identifying_and_closing_never_move(bench, driver, transport):
    device = bench.device(driver, transport)
    device.place(1200, -340, 56)
    stage = bench.stage(driver, device)
    assert driver in stage.identify().lower()
    assert (*stage.position_um(), stage.focus_um()) == pytest.approx((1200, -340, 56))
    assert not device.joystick_enabled
    stage.close()
    stage.close()
    assert device.joystick_enabled
    assert device.position_um() == (1200, -340, 56)
    with pytest.raises(DeviceError, match="closed"):
        stage.move_to((0, 0))


@on_both_ports
def test_a_move_returns_the_true_position_at_rest(connect):
    stage, device = connect(time_scale=0.001)
    for target in np.random.default_rng(0).uniform(-1, 1, (5, 3)) * (50_000, 30_000, 500):
        found = (*stage.move_to((target[0], target[1])), stage.focus_to(target[2]))
        assert not device.moving
        assert found == pytest.approx(device.position_um(), abs=1e-6)
        assert found == pytest.approx(target, abs=0.5)


def test_a_short_move_takes_three_round_trips(connect, monkeypatch):
    stage, _ = connect()
    stage.move_to((1, 1))
    sent, send = [], stage.link.send
    monkeypatch.setattr(stage.link, "send", lambda command: (sent.append(command), send(command)))
    for step in range(100):
        stage.move_to((10 * step, 0))
    assert len(sent) == 300


def test_targets_beyond_the_soft_limits_never_reach_the_controller(connect):
    stage, device = connect()
    device.commands.clear()
    for target in [(50_000.1, 0), (0, -30_001), (math.nan, 0), (0, math.inf)]:
        for call in (stage.require_reachable, stage.move_to):
            with pytest.raises(DeviceError, match=r"[xy]_limits_um"):
                call(target)
    for height in (501, math.nan):
        with pytest.raises(DeviceError, match="focus_limits_um"):
            stage.focus_to(height)
    assert not device.commands
    assert stage.move_to((50_000, -30_000)) == (50_000, -30_000)


def test_the_focus_is_not_moved_without_limits(connect):
    stage, _ = connect({"focus_limits_um": None})
    with pytest.raises(DeviceError, match="Set `focus_limits_um`"):
        stage.focus_to(1)
    assert stage.focus_um() == 0


def test_a_missing_focus_drive_is_not_at_height_zero(connect):
    with pytest.raises(DeviceError, match="no focus drive"):
        connect(focus=False)
    stage, _ = connect({"focus_limits_um": None}, focus=False)
    assert stage.move_to((5, 6)) == (5, 6)
    with pytest.raises(DeviceError, match="no focus drive"):
        stage.focus_um()


def test_the_joystick_can_be_left_on(connect):
    _, device = connect({"lock_joystick": False})
    assert device.joystick_enabled


def test_a_move_cut_short_by_an_end_stop_is_an_error(connect):
    stage, _ = connect(travel_um=((-900, 900), (-900, 900), (-9, 9)))
    with pytest.raises(DeviceError, match=r"at \(900.0, 5.0\) µm, not at \(902.0, 5.0\)"):
        stage.move_to((902, 5))


def test_homing_puts_the_origin_at_end_stops_and_leaves_the_focus(connect):
    stage, device = connect(time_scale=0.001)
    device.place(100, 200, 30)
    stage.home()
    assert not device.moving
    x_um, y_um, z_um = device.position_um()
    origin_um = np.subtract((x_um, y_um), stage.position_um())
    assert (*abs(origin_um), z_um) == (57_000, 37_500, 30)


@on_both_ports
@pytest.mark.parametrize("ending", ["stop", "close"])
def test_another_thread_can_end_a_move(connect, ending):
    stage, device = connect(time_scale=SLOW)
    with ThreadPoolExecutor() as pool:
        move = pool.submit(stage.move_to, FAR)
        assert device.wait_until_moving()
        getattr(stage, ending)()
        assert not device.moving
        with pytest.raises(DeviceError, match="was stopped"):
            move.result()
    if ending == "stop":
        assert stage.position_um() == pytest.approx(device.position_um()[:2], abs=0.5)
        device.controller.mechanics.time_scale = 0
        assert stage.move_to((7, 8)) == (7, 8)


def test_stopped_homing_leaves_the_origin_alone(connect):
    stage, device = connect(time_scale=SLOW)
    device.place(100, 200)
    with ThreadPoolExecutor() as pool:
        homing = pool.submit(stage.home)
        assert device.wait_until_moving()
        stage.stop()
        with pytest.raises(DeviceError, match="was stopped"):
            homing.result()
    assert stage.position_um() == pytest.approx(device.position_um()[:2], abs=0.5)


def test_a_move_that_takes_too_long_is_stopped(connect):
    stage, device = connect({"move_timeout_s": 0.03, "home_timeout_s": 0.03}, time_scale=SLOW)
    with pytest.raises(DeviceError, match="move_timeout_s"):
        stage.move_to(FAR)
    assert not device.moving
    with pytest.raises(DeviceError, match="home_timeout_s"):
        stage.home()
    assert not device.moving


def test_ctrl_c_in_the_middle_of_a_reply_stops_the_stage(connect, monkeypatch):
    stage, device = connect(time_scale=SLOW)

    def interrupted(size):
        monkeypatch.setattr(stage.link._port, "read", read)
        assert device.wait_until_moving()
        read(1)
        raise KeyboardInterrupt

    stage.position_um()
    read = stage.link._port.read
    monkeypatch.setattr(stage.link._port, "read", interrupted)
    with pytest.raises(KeyboardInterrupt):
        stage.move_to(FAR)
    assert not device.moving
    assert stage.position_um() == pytest.approx(device.position_um()[:2], abs=0.5)


def test_a_signal_handler_can_stop_the_move_that_it_interrupts(connect, monkeypatch):
    stage, device = connect(time_scale=SLOW)

    def interrupted(size):
        monkeypatch.setattr(stage.link._port, "read", read)
        assert device.wait_until_moving()
        stage.stop()
        return read(size)

    stage.position_um()
    read = stage.link._port.read
    monkeypatch.setattr(stage.link._port, "read", interrupted)
    with pytest.raises(DeviceError, match="was stopped"):
        stage.move_to(FAR)
    assert not device.moving


def test_threads_can_read_the_position_during_moves(connect):
    stage, _ = connect()
    with ThreadPoolExecutor() as pool:
        readings = pool.submit(lambda: [stage.position_um() for _ in range(50)])
        assert all(stage.move_to((n, -n)) == (n, -n) for n in range(50))
    assert all(x == -y for x, y in readings.result())


@on_both_ports
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_a_clear_error_and_never_a_position(connect, fault):
    stage, device = connect()
    device.inject(fault)
    for call in (stage.position_um, lambda: stage.move_to((30, 40))):
        # Under so short a time limit, load can make any fault look like silence.
        with impatient(stage), pytest.raises(DeviceError, match=f"{FAULTS[fault]}|did not") as seen:
            call()
        assert device.port in str(seen.value)
    device.heal()
    if fault != "unplug":
        assert stage.position_um() == device.position_um()[:2]
        assert stage.move_to((50, 60)) == (50, 60) == device.position_um()[:2]


@pytest.mark.parametrize("fault", ["garbage", "error", "unplug"])
def test_the_message_names_the_fault(connect, fault):
    stage, device = connect()
    device.inject(fault)
    stage.link.timeout_s = 0.5 if fault == "garbage" else 20
    with pytest.raises(DeviceError, match=FAULTS[fault]):
        stage.position_um()
    device.heal()


@pytest.mark.parametrize("fault", ["silence", "garbage", "error"])
def test_a_fault_during_a_move_stops_the_stage(connect, fault):
    stage, device = connect(time_scale=SLOW)
    with ThreadPoolExecutor() as pool:
        move = pool.submit(stage.move_to, FAR)
        assert device.wait_until_moving()
        with impatient(stage):
            device.inject(fault, after=1)
            with pytest.raises(DeviceError, match="may still be moving"):
                move.result()
    assert device.wait_until_halted()
    device.heal()


@on_both_ports
def test_a_stray_reply_anywhere_in_an_exchange_is_passed_over(connect):
    stage, device = connect()
    for after in range(3):
        device.inject("stray", after=after)
        assert stage.move_to((after, 9)) == (after, 9) == device.position_um()[:2]
    for after in range(2):
        device.inject("stray", after=after)
        assert stage.position_um() == (2, 9)


@on_both_ports
def test_a_late_position_is_not_taken_for_the_present_one(connect):
    stage, device = connect()
    stage.move_to((11, 12))
    device.inject("late", times=math.inf)
    with impatient(stage), pytest.raises(DeviceError, match="did not answer"):
        stage.position_um()
    device.place(500, 600)
    device.heal()
    assert stage.position_um() == (500, 600)
    assert stage.move_to((13, 14)) == (13, 14)


def test_one_late_reply_does_not_end_a_scan(connect):
    stage, device = connect()
    stage.link.timeout_s = 0.5
    device.inject("late", after=2)
    assert stage.move_to((11, 12)) == (11, 12)


@on_both_ports
def test_a_held_port_is_named_as_such(bench, driver, connect):
    stage, device = connect()
    with pytest.raises(PortBusyError, match="vendor's software"):
        bench.stage(driver, device)
    assert stage.move_to((1, 2)) == (1, 2)


@on_both_ports
def test_a_stage_left_moving_by_a_killed_owner_can_be_stopped(bench, driver, connect):
    killed, device = connect(time_scale=SLOW)
    killed._dialect.start_move("xy", FAR, 0)
    killed.link.send(killed._dialect.wire.marker)  # its reply is never read
    assert device.wait_until_moving()
    killed.link.close()

    stage = bench.stage(driver, device)
    assert device.moving
    stage.stop()
    assert not device.moving
    stage.close()
    assert device.joystick_enabled


def test_opening_does_not_complete_half_a_move_command(bench, driver):
    device = bench.device(driver)
    device.place(100, 200)
    with bench.terminal(device) as terminal:
        terminal.write({"prior": b"G,5000,6", "tango": b"!moa 5", "asi": b"M X"}[driver])
    assert bench.stage(driver, device).position_um() == (100, 200) == device.position_um()[:2]


@pytest.mark.parametrize(("driver", "other"), list(permutations(DRIVERS, 2)))
def test_the_wrong_driver_is_refused_and_moves_nothing(bench, driver, other):
    device = bench.device(other)
    device.place(100, 200)
    with pytest.raises(DeviceError):
        bench.stage(driver, device, reply_timeout_s=0.05)
    assert device.position_um() == (100, 200, 0)
