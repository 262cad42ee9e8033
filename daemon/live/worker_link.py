"""Starting the analysis process, giving it tasks, and noticing when it dies or hangs."""

import threading
import time
from collections.abc import Callable

import msgspec
import zmq

from kayser.analysis.model import Method
from kayser.daemon.helper_process import PYTHON_MODULE, SILENCE_LIMIT_S, HelperProcess
from kayser.daemon.live.tasks import Done, Reply, Task, method_bytes
from kayser.protocol.messages import MapUpdate

WORKER_COMMAND = (*PYTHON_MODULE, "kayser.daemon.live.worker")

_CHECK_EVERY_MS = 100


class WorkerLostError(Exception):
    """The analysis process ended or hung, or the daemon is stopping."""


class WorkerLink(HelperProcess):
    """One life of the analysis process. It is ready for tasks once this is constructed."""

    def __init__(self, method: Method, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._decoder = msgspec.msgpack.Decoder(Reply)
        super().__init__(WORKER_COMMAND, method_bytes(method))
        try:
            self._await_done(lambda update: None)
        except BaseException:
            self.close()
            raise

    def perform(self, task: Task, publish: Callable[[MapUpdate], None]) -> Done:
        try:
            self.socket.send(msgspec.msgpack.encode(task), zmq.NOBLOCK)
        except zmq.Again:
            raise WorkerLostError from None
        return self._await_done(publish)

    def _await_done(self, publish: Callable[[MapUpdate], None]) -> Done:
        while True:
            deadline_s = time.monotonic() + SILENCE_LIMIT_S
            while self._stopping.is_set() or not self.socket.poll(_CHECK_EVERY_MS):
                if self._stopping.is_set() or not self.alive or time.monotonic() > deadline_s:
                    raise WorkerLostError
            reply: Reply = self._decoder.decode(self.socket.recv())
            if isinstance(reply, Done):
                return reply
            if reply.update:
                publish(reply.update)
