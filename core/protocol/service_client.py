"""Asking `kayser serve` about its queue, and steering a job or a single scan."""

import os
import time
from typing import Any, Self

import msgspec

from kayser.errors import DaemonError, KayserError
from kayser.protocol.discovery import Address, the_only
from kayser.protocol.line import Endpoint, Line, understood
from kayser.protocol.service import (
    Answer,
    Refusal,
    ServiceStatus,
    StatusRequest,
    Steer,
    Submit,
    new_id,
    require_within_limit,
)

CHECKING_S = 300.0  # a plan's check may have to open the devices and compile a recipe

_RETRIES = 3


class ServiceClient:
    """Of the daemon that is named, or else the one that serves an instrument.

    A refusal is raised as a `KayserError`. `job` is a number, by default the current job's.
    """

    def __init__(
        self,
        daemon: str | None = None,
        key: str | os.PathLike[str] | None = None,
        *,
        timeout_s: float = 10.0,
    ) -> None:
        self._daemon, self._timeout_s = daemon, timeout_s
        self._line = Line(key, timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._line.close()

    def status(self, job: int | None = None) -> ServiceStatus:
        """The queue, the watches and the recent alerts; with `job`, only what concerns that."""
        status: ServiceStatus = self._request(
            self._service(0), "queries", StatusRequest(), ServiceStatus, self._timeout_s
        )
        return status if job is None else of_job(status, job)

    def submit_parcel(self, parcel: msgspec.Struct, **options: Any) -> Answer:
        """A plan with its files. The options are those of `Submit`."""
        command = Submit(id=new_id(), parcel=msgspec.msgpack.encode(parcel), **options)
        address, limit_s = self._service(self._timeout_s), self._timeout_s + CHECKING_S
        answer: Answer = self._request(address, "control", command, Answer, limit_s)
        return answer

    def pause(self, job: int | None = None) -> Answer:
        return self._steer("pause", job)

    def resume(self, job: int | None = None) -> Answer:
        return self._steer("resume", job)

    def cancel(self, job: int | None = None) -> Answer:
        return self._steer("cancel", job)

    def steered(self, wait_s: float = 0) -> Address:
        """The daemon that `pause` goes to: the one that serves an instrument, or a single scan."""
        if not (found := self._line.find(self._suits, wait_s)):
            raise self._line.none_running(self._daemon, "`kayser serve CONFIG`")
        return the_only(found)

    def _steer(self, action: Any, job: int | None) -> Answer:
        command = Steer(id=new_id(), action=action, job=job)
        answer: Answer = self._request(self.steered(), "control", command, Answer, self._timeout_s)
        return answer

    def _suits(self, address: Address) -> bool:
        return address.goes_by(self._daemon)

    def _service(self, wait_s: float) -> Address:
        if found := self._line.find(lambda a: self._suits(a) and bool(a.service), wait_s):
            return the_only(found)
        if self._line.find(self._suits):
            raise DaemonError(
                "The daemon that is running belongs to a single command, such as `kayser demo` or "
                "`kayser watch`, and has no queue. `kayser status --follow` shows its progress, "
                "and `kayser serve CONFIG` starts one with a queue."
            )
        raise self._line.none_running(self._daemon, "`kayser serve CONFIG`")

    def _request(
        self,
        address: Address,
        endpoint: Endpoint,
        request: msgspec.Struct,
        expected: Any,
        limit_s: float,
    ) -> Any:
        message = msgspec.msgpack.encode(request)
        require_within_limit(len(message), endpoint == "control")
        for _ in range(_RETRIES + 1):
            frame = self._line.request(address, endpoint, message, limit_s)
            with understood():
                reply = msgspec.msgpack.decode(frame, type=expected | Refusal)
            if not isinstance(reply, Refusal):
                return reply
            if not reply.retry_s:
                break
            time.sleep(reply.retry_s)  # a script's loop is slowed, and not ended
        raise KayserError(reply.cause)


def of_job(status: ServiceStatus, job: int) -> ServiceStatus:
    if not (jobs := tuple(each for each in status.jobs if each.number == job)):
        raise KayserError(f"There is no job {job}. `kayser status` lists the jobs.")
    alerts = tuple(alert for alert in status.alerts if alert.job == str(job))
    return msgspec.structs.replace(status, jobs=jobs, watches=(), alerts=alerts)
