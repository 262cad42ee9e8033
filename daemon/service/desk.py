"""The control socket. It has its own key and its own thread, so that maps never wait for it."""

import logging
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

import msgspec
import zmq

from kayser.errors import KayserError, explain
from kayser.protocol.keys import Gate, stored_keys
from kayser.protocol.service import MAX_COMMAND_BYTES, Answer, Refusal, Steer, Submit

_log = logging.getLogger(__name__)

_MOST_WAITING = 4  # submissions
_REFUSALS_KEPT = 100

Handler = Callable[[Submit | Steer], Answer]


def cause_of(error: BaseException) -> str:
    """A fault in Kayser is logged by where it arose, since its own words could name a patient."""
    if isinstance(error, KayserError | OSError):
        return explain(error)
    where = "".join(traceback.format_tb(error.__traceback__))
    _log.error("Unexpected %s at:\n%s", type(error).__name__, where.rstrip())
    return f"Kayser met an unexpected {type(error).__name__}; the daemon's log says where."


class Desk:
    """Plans are checked one by one on another thread, so that a pause never waits for them."""

    def __init__(self, handle: Handler) -> None:
        self._handle = handle
        self._waiting: dict[str, tuple[list[bytes], Future[bytes]]] = {}
        self._refused: deque[tuple[str, Refusal]] = deque(maxlen=_REFUSALS_KEPT)
        with ExitStack() as stack:
            gate = stack.enter_context(Gate(stored_keys("daemon"), [stored_keys("control").public]))
            self._socket, self.endpoint = gate.listen(
                zmq.ROUTER, maxmsgsize=MAX_COMMAND_BYTES, rcvhwm=1, sndhwm=2, linger=200
            )
            stack.enter_context(self._socket)
            self._checker = stack.enter_context(ThreadPoolExecutor(1, "kayser-check"))
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def serve(self, stopping: Callable[[], bool], beat: Callable[[], None]) -> None:
        """Until `stopping`. A check that has begun is still answered."""
        while not stopping():
            beat()
            if self._socket.poll(10 if self._waiting else 100):
                *sender, message = self._socket.recv_multipart()
                self._receive(sender, message)
            self._send_finished()
        self._checker.shutdown(cancel_futures=True)
        self._send_finished()

    def _receive(self, sender: list[bytes], message: bytes) -> None:
        try:
            command = msgspec.msgpack.decode(message, type=Submit | Steer)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self._refuse(sender, f"That is not a command: {str(error)[:200]}.")
            return
        if isinstance(command, Steer):
            self._socket.send_multipart([*sender, self._reply(command)])
        elif command.id in self._waiting:
            self._waiting[command.id] = sender, self._waiting[command.id][1]
        elif len(self._waiting) < _MOST_WAITING:
            self._waiting[command.id] = sender, self._checker.submit(self._reply, command)
        else:
            self._refuse(sender, "The daemon is checking other plans. Submit again in a moment.")

    def _send_finished(self) -> None:
        for command_id, (sender, reply) in list(self._waiting.items()):
            if reply.done() and not reply.cancelled():
                del self._waiting[command_id]
                self._socket.send_multipart([*sender, reply.result()])

    def _reply(self, command: Submit | Steer) -> bytes:
        # A copy that was on its way must not succeed after its sender has been refused.
        reply: Answer | Refusal | None = dict(self._refused.copy()).get(command.id)
        try:
            reply = reply or self._handle(command)
        except Exception as error:
            reply = Refusal(cause_of(error))
            self._refused.append((command.id, reply))
        return msgspec.msgpack.encode(reply)

    def _refuse(self, sender: list[bytes], cause: str) -> None:
        self._socket.send_multipart([*sender, msgspec.msgpack.encode(Refusal(cause))])
