import sys
from contextlib import ExitStack, closing

import pytest
import serial

from kayser.drivers.registry import driver_settings
from kayser.drivers.stages import link
from kayser.simulators.stages import stand_in

SETTINGS = {
    "x_limits_um": [-50_000, 50_000],
    "y_limits_um": [-30_000, 30_000],
    "focus_limits_um": [-500, 500],
    "reply_timeout_s": 20,  # a loaded machine must not look like a fault
}


class Bench:
    """Stand-ins and their clients, all closed when the test ends."""

    def __init__(self, stack):
        self._stack = stack

    def device(self, driver, transport="socket", time_scale=0, **quirks):
        if transport == "pty" and sys.platform == "win32":
            pytest.skip("Windows has no pseudo-terminals")
        running = stand_in(driver, transport=transport, time_scale=time_scale, **quirks)
        return self._stack.enter_context(running)

    def settings(self, driver, port, **changes):
        return driver_settings("stage", {"driver": driver, "port": port, **SETTINGS, **changes})

    def stage(self, driver, device, **changes):
        stage = self.settings(driver, device.port, **changes).open()
        return self._stack.enter_context(closing(stage))

    def terminal(self, device):
        return self._stack.enter_context(serial.serial_for_url(device.port, timeout=20))


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(link, "READ_SLICE_S", 0.003)  # loopback has no USB buffer to outlast
    with ExitStack() as stack:
        yield Bench(stack)
