"""The stand-ins punish a careless driver. These tests speak to them without ours."""

import socket
import time

import numpy as np
import pytest
from brukeropus import read_opus

from kayser.simulators import camera, opus

SCENE = np.arange(0, 16_000, 1000, dtype=np.uint16).reshape(4, 4)


def stream(count, time_scale=0, **features):
    features = {"AcquisitionMode": "Continuous", "TriggerMode": "Off", **features}
    with camera.stand_in(
        lambda: SCENE,
        shape=(4, 4),
        full_scale=16_383,
        frame_rate_hz=30,
        time_scale=time_scale,
        noise_counts=1,
    ) as device:
        for name, value in features.items():
            getattr(device.nodes, name).from_string(value)
        device.start()
        buffers = []
        for _ in range(count):
            buffers.append(device.try_fetch(timeout=1, is_raw=True))
            device.queue_buffer(buffers[-1])
        return buffers


def test_an_ax5_left_alone_reports_temperatures_with_the_top_bits_set():
    counts = np.frombuffer(stream(1, PixelFormat="Mono16")[0].raw_buffer, np.uint16)
    assert (counts >> 14 == 3).all()
    steps = np.diff(counts.astype(int))
    assert steps[0] > 1.5 * steps[-1]


def test_an_automatic_correction_repeats_one_image_under_new_ids_which_skip_zero():
    buffers = stream(130, PixelFormat="Mono14", TemperatureLinearMode="Off")
    ids = [buffer.frame_id for buffer in buffers]
    assert ids == [*range(ids[0], 65_536), *range(1, ids[-1] + 1)]
    assert 130 - len({buffer.raw_buffer for buffer in buffers}) in (15, 16)


def test_frames_take_their_time_when_it_is_scaled():
    began = time.monotonic()
    stream(30, time_scale=0.1)
    assert time.monotonic() - began > 0.06


def test_opus_frames_its_reply_and_writes_its_file_as_the_real_one_does(tmp_path):
    wavenumber = np.linspace(600, 4000, 50)
    with (
        opus.stand_in(lambda _, n: (wavenumber, n * wavenumber), tmp_path, time_scale=0) as device,
    ):
        replies = []
        for command in (b"MeasureReference(0,{NSR=2})", b"MeasureSample(0,%20{NSS=3,%20RES=8})"):
            with socket.create_connection(("127.0.0.1", device.table["port"])) as connection:
                connection.sendall(b"GET /OpusCommand.htm?" + command + b"\r\n\r\n")
                with connection.makefile("rb") as reply:
                    replies.append(reply.read().decode("cp1252"))
    path = tmp_path / "sample.0"
    assert replies == ["OK\n\r\n0\n\r\n", f'OK\n\r\n1\n\r\n"{path}" 1\n\r\n']
    file = read_opus(path)
    assert (file.params.res, file.params.nss, device.loaded) == (8, 3, {str(path)})
    assert file.sm.x == pytest.approx(wavenumber[::-1])
    assert file.sm.y == pytest.approx(3 * wavenumber[::-1])
    assert file.rf.y == pytest.approx(2 * wavenumber[::-1])
