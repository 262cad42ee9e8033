"""Starting the analysis process, giving it tasks, and noticing when it dies or hangs."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import msgspec
import zmq

from kayser.analysis.model import Classification, Method, Model, recipe_of
from kayser.analysis.model_file import model_bytes
from kayser.daemon.tasks import Briefing, Done, Reply, Task
from kayser.processes import APART
from kayser.protocol.keys import Gate, KeyPair
from kayser.protocol.messages import MapUpdate

# -P keeps the working folder, which may be a shared one, off the module path.
WORKER_COMMAND = (sys.executable, "-P", "-m", "kayser.daemon.worker")

_SILENCE_LIMIT_S = 600.0
_CHECK_EVERY_MS = 100


class WorkerLostError(Exception):
    """The analysis process ended or hung, or the daemon is stopping."""


class WorkerLink:
    """One life of the analysis process. It is ready for tasks once this is constructed."""

    def __init__(self, method: Method, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._decoder = msgspec.msgpack.Decoder(Reply)
        model = _model_file(method)
        own_keys, worker_keys = KeyPair.new(), KeyPair.new()
        with ExitStack() as stack:
            gate = stack.enter_context(Gate(own_keys, [worker_keys.public]))
            self._socket, endpoint = gate.listen(zmq.DEALER)
            stack.enter_context(self._socket)
            self._process = subprocess.Popen(
                WORKER_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **APART
            )
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            assert self._process.stdin is not None
            with suppress(OSError), self._process.stdin as pipe:  # an early death shows below
                pipe.write(
                    msgspec.json.encode(
                        Briefing(endpoint, own_keys.public, worker_keys, recipe_of(method), model)
                    )
                )
            self._await_done(lambda update: None)
            self._resources = stack.pop_all()

    @property
    def process_id(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._resources.close()

    def perform(self, task: Task, publish: Callable[[MapUpdate], None]) -> Done:
        try:
            self._socket.send(msgspec.msgpack.encode(task), zmq.NOBLOCK)
        except zmq.Again:
            raise WorkerLostError from None
        return self._await_done(publish)

    def _await_done(self, publish: Callable[[MapUpdate], None]) -> Done:
        while True:
            deadline_s = time.monotonic() + _SILENCE_LIMIT_S
            while self._stopping.is_set() or not self._socket.poll(_CHECK_EVERY_MS):
                if self._stopping.is_set() or not self.alive or time.monotonic() > deadline_s:
                    raise WorkerLostError
            reply: Reply = self._decoder.decode(self._socket.recv())
            if isinstance(reply, Done):
                return reply
            if reply.update:
                publish(reply.update)


def _model_file(method: Method) -> bytes:
    if isinstance(method, Classification):
        from kayser.analysis.classifier_file import classifier_bytes  # it imports onnxruntime

        return classifier_bytes(method.classifier)
    return model_bytes(method) if isinstance(method, Model) else b""
