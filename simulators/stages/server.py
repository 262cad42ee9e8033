"""Running a simulated controller behind a port, with faults on the cable between them."""

import math
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal, get_args

from kayser.errors import ConfigError
from kayser.simulators.stages.asi import AsiController
from kayser.simulators.stages.controller import Controller
from kayser.simulators.stages.mechanics import TRAVEL_UM, Mechanics, Travel, X, Y, Z
from kayser.simulators.stages.ports import Port, PtyPort, SocketPort
from kayser.simulators.stages.prior import PriorController
from kayser.simulators.stages.tango import TangoController

Fault = Literal["silence", "garbage", "error", "late", "stray", "unplug"]

CONTROLLERS: dict[str, Callable[..., Controller]] = {
    "asi": AsiController,
    "prior": PriorController,
    "tango": TangoController,
}
GARBAGE = "\xf8\x80\x0012,\xfe7"  # as from a wrong baud rate
REMEMBERED_COMMANDS = 10_000


class StandIn:
    def __init__(self, controller: Controller, port: Port) -> None:
        self.controller = controller
        self.port = port.name
        self.commands: deque[str] = deque(maxlen=REMEMBERED_COMMANDS)
        self._mechanics = controller.mechanics
        self._port = port
        self._changed = threading.Condition()
        self._fault: Fault | None = None
        self._spared = 0
        self._remaining = 0.0
        self._held = ""
        self._plugged = True
        self._wake, self._woken = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="stage stand-in", daemon=True)
        self._thread.start()

    def position_um(self) -> tuple[float, float, float]:
        """Where the stage truly is. Homing moves the controller's zero, but not this one."""
        return self._mechanics.true_um(X), self._mechanics.true_um(Y), self._mechanics.true_um(Z)

    @property
    def moving(self) -> bool:
        return self._mechanics.until_rest_s() > 0

    @property
    def joystick_enabled(self) -> bool:
        return self.controller.joystick

    def place(self, x_um: float, y_um: float, z_um: float = 0.0) -> None:
        """Put the stage somewhere at once, as an operator would before a scan."""
        with self._changed:
            for axis, um in enumerate((x_um, y_um, z_um)):
                self._mechanics.place(axis, um)

    def wait_until_moving(self, timeout_s: float = 30) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self.moving, timeout_s)

    def wait_until_halted(self, timeout_s: float = 30) -> bool:
        """Wait for a command that leaves the stage at rest."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.moving, timeout_s)

    def inject(self, fault: Fault, *, after: int = 0, times: float | None = None) -> None:
        """Spare the next `after` replies, then spoil `times` of them.

        silence  Commands are obeyed, but their replies are lost.
        garbage  Commands are obeyed, but their replies are unreadable.
        error    Commands are refused with an error code. A halt is still obeyed.
        late     Replies are held back, and come ahead of the next one that is not.
        stray    A believable line comes ahead of each reply.
        unplug   The port goes away for good.

        By default one reply is late or has a stray, and the other faults last until `heal`.
        """
        if fault not in get_args(Fault):
            raise ValueError(f"There is no fault {fault!r}.")
        if fault == "unplug" and not after:
            self.close()
        with self._changed:
            self._fault, self._spared = fault, after
            default = 1 if fault in ("late", "stray") else math.inf
            self._remaining = default if times is None else times

    def heal(self) -> None:
        with self._changed:
            self._fault = None

    def close(self) -> None:
        self._wake.close()
        self._thread.join()

    def _serve(self) -> None:
        with closing(self._port), self._woken:
            while self._plugged:
                handles = [self._woken.fileno(), *self._port.handles()]
                ready, _, _ = select.select(handles, [], [], self.controller.until_arrival_s())
                if self._woken.fileno() in ready:
                    return
                with self._changed:
                    self._reply(self.controller.arrivals())
                    for command in self.controller.take(self._port.read().decode("latin-1")):
                        self._obey(command)
                    self._changed.notify_all()

    def _obey(self, command: str) -> None:
        self.commands.append(command)
        refusing = self._active_fault() == "error"
        self._reply((self.controller.refuse if refusing else self.controller.answer)(command))
        self._reply(self.controller.arrivals())

    def _active_fault(self) -> Fault | None:
        return self._fault if not self._spared and self._remaining > 0 else None

    def _reply(self, lines: list[str]) -> None:
        if not lines:
            return
        fault = self._active_fault()
        if fault is None:
            self._spared = max(self._spared - 1, 0)
        else:
            self._remaining -= 1
        match fault:
            case "silence":
                return
            case "unplug":
                self._plugged = False
                return
            case "garbage":
                lines = [GARBAGE]
            case "stray":
                lines = [self.controller.stray(), *lines]
        self._held += "".join(line + self.controller.line_end for line in lines)
        if fault != "late":
            self._port.write(self._held.encode("latin-1", "replace"))
            self._held = ""


@contextmanager
def stand_in(
    driver: str,
    *,
    time_scale: float = 1.0,
    transport: Literal["socket", "pty"] = "socket",
    tcp_port: int = 0,
    travel_um: Travel = TRAVEL_UM,
    **quirks: Any,
) -> Iterator[StandIn]:
    """Run the controller that `driver` talks to, with its stage at (0, 0, 0).

    Travel times are multiplied by `time_scale`, so 0 makes every move instant. `travel_um` is
    where the end stops are, and `quirks` go to the controller's class.
    """
    if driver not in CONTROLLERS:
        known = ", ".join(CONTROLLERS)
        raise ConfigError(f"There is no stand-in stage {driver!r}. The stand-ins are {known}.")
    controller = CONTROLLERS[driver](Mechanics(time_scale, travel_um), **quirks)
    port: Port = PtyPort() if transport == "pty" else SocketPort(tcp_port)
    with closing(StandIn(controller, port)) as running:
        yield running
