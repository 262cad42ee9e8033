"""The camera contract, on the stand-in and on the virtual camera in the genicam wheel."""

import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import genicam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.drivers.camera.frames import FreshFrames
from kayser.drivers.camera.streaming import frames_between
from kayser.drivers.registry import driver_settings
from kayser.errors import ConfigError, DeviceError
from kayser.simulators.camera import acquirer as simulator

SHAPE = (100, 104)
SCENE = np.random.default_rng(0).integers(1000, 15_000, SHAPE, np.uint16)
VIKY = {
    "driver": "genicam",
    "producer": str(Path(genicam.__file__).with_name("viky.cti")),
    "serial_number": 1,
    "pixel_format": "Mono8",
    "timeout_s": 30,
    "features": {
        "Height": 100,
        "Width": 104,
        "AcquisitionFrameRate": 100,
        "ChunkModeActive": False,
    },
}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    return lambda table, **changes: stack.enter_context(
        closing(driver_settings("camera", table | changes).open())
    )


@pytest.fixture
def device(stack):
    return stack.enter_context(
        simulator.stand_in(
            lambda: SCENE, shape=SHAPE, full_scale=16_383, frame_rate_hz=30, time_scale=0
        )
    )


@pytest.fixture(params=["stand-in", "viky"])
def table(request, device):
    return VIKY if request.param == "viky" else device.table


def test_frames_have_the_stated_shape_and_range_and_count_upward(connect, table):
    camera = connect(table)
    assert "104 × 100 pixels" in camera.identify()
    camera.start(triggered=False)
    frames = [camera.next_frame() for _ in range(12)]
    assert all(f.values.shape == camera.shape == SHAPE for f in frames)
    assert all(f.values.dtype == np.uint16 for f in frames)
    assert all(0 < f.values.max() <= camera.full_scale for f in frames)
    assert (np.diff([f.number for f in frames]) >= 1).all()
    assert (np.diff([f.time_s for f in frames]) >= 0).all()


def test_a_frame_outlives_its_buffer(connect, table):
    camera = connect(table)
    camera.start(triggered=False)
    frame = camera.next_frame()
    kept = frame.values.copy()
    for _ in range(20):
        camera.next_frame().values[:] = 0
    camera.close()
    assert np.array_equal(frame.values, kept)


def test_a_flush_drops_frames_in_transit(connect, table):
    camera = connect(table)
    camera.start(triggered=False)
    before = camera.next_frame().number
    camera.flush()
    assert camera.next_frame().number > before + 2


def test_it_stops_restarts_and_closes_twice_and_lets_go(connect, table):
    camera = connect(table)
    for _ in range(2):
        camera.correct_offsets()
        camera.start(triggered=False)
        assert FreshFrames(camera, 1).take().shape == SHAPE
        camera.stop()
        with pytest.raises(DeviceError, match="not streaming"):
            camera.next_frame()
    camera.close()
    camera.close()
    with pytest.raises(DeviceError, match="closed"):
        camera.start(triggered=False)
    assert connect(table).shape == SHAPE


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": {"Exposure": 3}}, "set Exposure to 3: the camera has no such feature"),
        ({"features": {"PayloadSize": 3}}, "set PayloadSize to 3 .*not writable"),
        ({"pixel_format": "Mono12"}, r"set PixelFormat to 'Mono12' .*invalid\)"),
    ],
)
def test_a_refused_setting_is_named_and_the_camera_let_go(connect, table, changes, message):
    with pytest.raises(DeviceError, match=message):
        connect(table, **changes)
    assert connect(table).shape == SHAPE


def test_viky_gives_the_pixels_that_harvesters_itself_unpacks(connect, monkeypatch):
    camera = connect(VIKY)
    camera.start(triggered=False)
    buffer = camera._acquirer.fetch(timeout=30)
    unpacked = buffer.payload.components[0].data.reshape(SHAPE).copy()
    monkeypatch.setattr(camera._acquirer, "try_fetch", lambda **_: buffer.module)
    assert np.array_equal(camera.next_frame().values, unpacked)
    assert np.ptp(unpacked) > 0


def test_silence_from_viky_is_a_timeout(connect):
    camera = connect(VIKY, timeout_s=0.05)
    camera.start(triggered=False)
    camera._acquirer.remote_device.node_map.AcquisitionStop.execute()
    with pytest.raises(DeviceError, match=r"no usable frame for 0\.05 s"):
        [camera.next_frame() for _ in range(20)]


def test_viky_has_no_trigger(connect):
    with pytest.raises(DeviceError, match="no trigger input"):
        connect(VIKY).start(triggered=True)


def test_ctrl_c_is_taken_back_from_harvesters(connect):
    handler = signal.getsignal(signal.SIGINT)
    connect(VIKY)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"serial_number": None}, "`serial_number` to one of 0, 1, 2"),
        ({"serial_number": "7"}, "`serial_number` to one of 0, 1, 2"),
        ({"producer": "nowhere.cti"}, "nowhere.cti does not exist"),
    ],
)
def test_the_wrong_camera_is_never_opened(connect, changes, message):
    with pytest.raises(DeviceError, match=message):
        connect(VIKY, **changes)


def test_a_camera_in_use_is_reported(connect):
    connect(VIKY)
    with pytest.raises(DeviceError, match="other program"):
        connect(VIKY)


def test_without_harvesters_the_driver_says_so_and_the_stand_in_works():
    script = """
import sys
sys.modules["harvesters"] = sys.modules["genicam"] = None
import numpy as np
from kayser.drivers.registry import driver_settings
from kayser.simulators.camera import stand_in
scene = lambda: np.full((2, 2), 7, np.uint16)
with stand_in(scene, shape=(2, 2), full_scale=255, frame_rate_hz=30, time_scale=0) as device:
    camera = driver_settings("camera", device.table).open()
    camera.start(False)
    print(camera.next_frame().values.sum())
driver_settings("camera", {"driver": "genicam", "producer": "a.cti"}).open()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["28"]
    assert "-m pip install harvesters" in done.stderr


@pytest.mark.parametrize("pixel_format", ["Mono14", "Mono16"])
def test_an_ax5_gives_counts_linear_in_flux_and_keeps_its_shutter_open(
    connect, device, pixel_format
):
    camera = connect(device.table, pixel_format=pixel_format)
    camera.start(triggered=False)
    frames = [camera.next_frame() for _ in range(2 * simulator.AUTOMATIC_SHUTTER_FRAMES)]
    assert camera.full_scale == 16_383
    assert all(np.array_equal(frame.values, SCENE) for frame in frames)
    assert device.shutter_corrections == 0
    # These frames cross the wrap of the 16-bit ids.
    assert [frame.number for frame in frames] == list(range(len(frames)))
    np.testing.assert_allclose(np.diff([frame.time_s for frame in frames]), 1 / 30, atol=1e-7)


def test_a_shutter_correction_is_waited_out(connect, device):
    camera = connect(device.table)
    camera.start(triggered=False)
    camera.correct_offsets()
    assert device.shutter_corrections == 1
    assert np.array_equal(camera.next_frame().values, SCENE)
    assert camera.next_frame().time_s > 1 + simulator.SHUTTER_S


def test_further_features_are_set_but_cannot_change_the_format(connect, device):
    connect(device.table, features={"ExposureTime": 9.5})
    assert device.nodes.ExposureTime.value == 9.5
    with pytest.raises(DeviceError, match="Use `pixel_format`"):
        connect(device.table, features={"PixelFormat": "Mono8"})
    with pytest.raises(ConfigError, match="features"):
        connect(device.table, features={"ExposureTime": [1]})


@pytest.mark.parametrize("fault", ["incomplete", "lost", "garbage"])
def test_a_spoilt_frame_shows_only_as_a_gap(connect, device, fault):
    camera = connect(device.table)
    camera.start(triggered=False)
    device.inject(fault, after=1, frames=2)
    frames = [camera.next_frame() for _ in range(3)]
    assert [frame.number for frame in frames] == [0, 3, 4]
    assert all(np.array_equal(frame.values, SCENE) for frame in frames)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("stall", "Check its cable and power"),
        ("lost", "Check its cable and power"),
        ("incomplete", "incomplete or damaged"),
        ("garbage", "incomplete or damaged"),
    ],
)
def test_a_lasting_fault_is_an_error(connect, device, fault, message):
    camera = connect(device.table, timeout_s=0.2)
    camera.start(triggered=False)
    device.inject(fault, frames=None)
    with pytest.raises(DeviceError, match=message):
        camera.next_frame()


def test_a_trigger_on_another_input_is_named(connect, device):
    camera = connect(device.table, timeout_s=0.02, trigger_source="Line1")
    camera.start(triggered=True)
    with pytest.raises(DeviceError, match="trigger reaches Line1"):
        camera.next_frame()


def test_an_unplugged_camera_fails_every_call_but_close(connect, device):
    camera = connect(device.table, timeout_s=0.02)
    camera.start(triggered=False)
    camera.next_frame()
    device.unplug()
    for call in (camera.next_frame, camera.flush, camera.identify, camera.correct_offsets):
        with pytest.raises(DeviceError, match="cable"):
            call()
    camera.close()
    with pytest.raises(DeviceError, match="cable"):
        connect(device.table)


@given(st.integers(1, 0xFFFF), st.integers(0, 0xFFFE))
def test_ids_unwrap_as_gige_vision_counts_them(earlier, step):
    assert frames_between(earlier, (earlier - 1 + step) % 0xFFFF + 1) == step


def test_ids_may_also_wrap_to_zero_or_not_at_all():
    assert [frames_between(*ids) for ids in [(65_535, 0), (0, 1), (65_535, 65_536)]] == [1, 1, 1]
