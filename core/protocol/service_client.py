"""Asking `kayser serve` about its queue, and giving it commands."""

import time
from contextlib import suppress
from typing import Any, Self, TypeVar

import msgspec
import zmq

from kayser.errors import DaemonError, KayserError
from kayser.protocol.discovery import Address, find_service
from kayser.protocol.keys import connect, stored_keys
from kayser.protocol.service import (
    MAX_COMMAND_BYTES,
    Answer,
    Refusal,
    ServiceStatus,
    StatusRequest,
    Steer,
    Submit,
    new_id,
)

_Reply = TypeVar("_Reply", Answer, ServiceStatus)
_RESEND_S = 2.0
_CHECKING_S = 300.0  # a plan's check may have to open the devices and compile a recipe


class ServiceClient:
    """Of the daemon that is named, or else the one that serves an instrument.

    A refusal is raised as a `KayserError`. `job` is a number, by default the current job's.
    """

    def __init__(self, daemon: str | None = None, *, timeout_s: float = 10.0) -> None:
        self._daemon, self._timeout_s = daemon, timeout_s
        self._context = zmq.Context()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._context.destroy(linger=0)

    def status(self, job: int | None = None) -> ServiceStatus:
        """The queue, the watches and the recent alerts; with `job`, only what concerns that."""
        status = self._ask(StatusRequest(), ServiceStatus, self._timeout_s)
        if job is None:
            return status
        if not (jobs := tuple(each for each in status.jobs if each.number == job)):
            raise KayserError(f"There is no job {job}. `kayser status` lists the jobs.")
        alerts = tuple(alert for alert in status.alerts if alert.job == str(job))
        return msgspec.structs.replace(status, jobs=jobs, watches=(), alerts=alerts)

    def submit_parcel(self, parcel: msgspec.Struct, **options: Any) -> Answer:
        """A plan with its files. The options are those of `Submit`."""
        command = Submit(id=new_id(), parcel=msgspec.msgpack.encode(parcel), **options)
        return self._ask(command, Answer, self._timeout_s + _CHECKING_S)

    def pause(self, job: int | None = None) -> Answer:
        return self._steer("pause", job)

    def resume(self, job: int | None = None) -> Answer:
        return self._steer("resume", job)

    def cancel(self, job: int | None = None) -> Answer:
        return self._steer("cancel", job)

    def _steer(self, action: Any, job: int | None) -> Answer:
        return self._ask(Steer(id=new_id(), action=action, job=job), Answer, self._timeout_s)

    def _ask(
        self, request: StatusRequest | Submit | Steer, kind: type[_Reply], limit_s: float
    ) -> _Reply:
        message = msgspec.msgpack.encode(request)
        if len(message) > MAX_COMMAND_BYTES:
            raise KayserError(
                f"The plan and its files are over the limit of {MAX_COMMAND_BYTES >> 20} MiB."
            )
        watching, deadline_s = isinstance(request, StatusRequest), time.monotonic() + limit_s
        address = find_service(self._daemon, self._timeout_s if isinstance(request, Submit) else 0)
        while (frame := self._exchange(address, message, watching, deadline_s)) is None:
            if time.monotonic() >= deadline_s:
                raise DaemonError(
                    "The daemon has not answered. It hangs, or does not accept this key."
                    + " `kayser status` shows whether the command took effect." * (not watching)
                )
            address = self._after_restart(address)
        reply: _Reply | Refusal = msgspec.msgpack.decode(frame, type=kind | Refusal)
        if isinstance(reply, Refusal):
            raise KayserError(reply.cause)
        return reply

    def _exchange(
        self, address: Address, message: bytes, watching: bool, deadline_s: float
    ) -> bytes | None:
        """None once the time is up, or that daemon has gone."""
        endpoint, keys = (address.queries, "local") if watching else (address.control, "control")
        # A socket of its own, so that a late reply cannot be taken for the next one.
        with connect(
            self._context, zmq.DEALER, endpoint, address.server_key, stored_keys(keys), sndhwm=1
        ) as socket:
            while True:
                with suppress(zmq.Again):
                    socket.send(message, zmq.NOBLOCK, copy=False)
                if socket.poll(round(1000 * min(_RESEND_S, self._timeout_s))):
                    return socket.recv()
                if time.monotonic() >= deadline_s or self._after_restart(address) != address:
                    return None

    def _after_restart(self, address: Address) -> Address:
        try:
            return find_service(address.service, self._timeout_s)
        except DaemonError:
            raise DaemonError(
                "The daemon stopped before it answered. Start it, and see `kayser status`."
            ) from None
