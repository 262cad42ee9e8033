"""Who answers a question or carries out a command. None of them holds up the maps."""

import logging
import socket
import traceback
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

from kayser.daemon.scan.control import Control
from kayser.errors import KayserError, explain
from kayser.protocol import teaching
from kayser.protocol.keys import Socket
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import MapUpdate
from kayser.protocol.questions import OfRun
from kayser.protocol.requests import Command
from kayser.protocol.service import Answer, Refusal, Steer

if TYPE_CHECKING:
    from kayser.analysis.model import Method
    from kayser.daemon.inquiry.link import Inquiry

_log = logging.getLogger(__name__)

MAX_SLOW_COMMANDS = 4  # in progress; each may be large
MAX_STEERS = 64

_REPLIES_KEPT = 100
_LARGEST_KEPT_BYTES = 1 << 16

Handler = Callable[[Any], msgspec.Struct]
Sender = tuple[Socket, bytes]  # with the frame that routes a reply


def explain_discreetly(error: BaseException) -> str:
    """A fault in Kayser is logged by where it arose, since its own words could name a patient."""
    if isinstance(error, KayserError | OSError):
        return explain(error)
    where = "".join(traceback.format_tb(error.__traceback__))
    _log.error("Unexpected %s at:\n%s", type(error).__name__, where.rstrip())
    return f"Kayser met an unexpected {type(error).__name__}; the daemon's log says where."


def refusal(error: BaseException) -> bytes:
    return msgspec.msgpack.encode(Refusal(explain_discreetly(error)))


def reply_to(sender: Sender, reply: bytes) -> None:
    sender[0].send_multipart([sender[1], reply])


def steer_scan(control: Control, command: Steer) -> Answer:
    """For a daemon that has one scan, and no queue."""
    if command.job is not None:
        raise KayserError("This daemon runs a single scan, and has no jobs. Leave out the number.")
    getattr(control, command.action)()
    return Answer(notes=(f"The scan is {control.phase}.",))


@dataclass
class _Errand:
    reply: Future[bytes]
    lane: Literal["question", "steer", "slow"] = "question"
    senders: set[Sender] = field(default_factory=set)


class Desk:
    """For the thread that owns the sockets, which calls `deliver` whenever `bell` is readable.

    A request that comes again while it is being worked on joins the first.
    """

    def __init__(
        self,
        held: Callable[[str], tuple[LiveMap | None, "Method | None"]],
        publish: Callable[[MapUpdate], None],
    ) -> None:
        self.handlers: dict[type, Handler] = {}
        self._held, self._publish = held, publish
        self._errands: dict[str | bytes, _Errand] = {}  # by a command's id, or a question's bytes
        # A copy that was on its way must not succeed after its sender has been refused.
        self._replies: OrderedDict[str, bytes] = OrderedDict()
        self._inquiry: Inquiry | None = None
        self._resources = ExitStack()
        self.bell, self._clapper = map(self._resources.enter_context, socket.socketpair())
        self._clapper.setblocking(False)
        # Apart, so that a pause never waits for the check of a plan.
        self._prompt = ThreadPoolExecutor(1, "kayser-steer")
        self._slow = ThreadPoolExecutor(1, "kayser-check")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._resources:
            self.finish()

    def finish(self) -> None:
        """Wait for the handlers that have begun. The other commands get no reply."""
        for executor in (self._prompt, self._slow):
            executor.shutdown(cancel_futures=True)

    def ask(self, sender: Sender, question: OfRun, message: bytes) -> None:
        if message not in self._errands:
            self._begin(message, _Errand(self._inquire(question)))
        self._errands[message].senders.add(sender)

    def tell(self, sender: Sender, command: Command) -> None:
        if reply := self._replies.get(command.id):
            reply_to(sender, reply)
            return
        if command.id not in self._errands:
            lane: Literal["steer", "slow"] = "steer" if isinstance(command, Steer) else "slow"
            try:
                self._require_room(lane)
                reply_due = self._carry_out(command)
            except KayserError as error:
                (reply_due := Future()).set_exception(error)
            self._begin(command.id, _Errand(reply_due, lane))
        self._errands[command.id].senders.add(sender)

    def deliver(self) -> None:
        for name, errand in [(n, e) for n, e in self._errands.items() if e.reply.done()]:
            del self._errands[name]
            if errand.reply.cancelled():
                continue
            error = errand.reply.exception()
            reply = refusal(error) if error else errand.reply.result()
            if isinstance(name, str) and len(reply) <= _LARGEST_KEPT_BYTES:
                self._replies[name] = reply
                if len(self._replies) > _REPLIES_KEPT:
                    self._replies.popitem(last=False)
            for sender in errand.senders:
                reply_to(sender, reply)

    def _begin(self, name: str | bytes, errand: _Errand) -> None:
        self._errands[name] = errand
        errand.reply.add_done_callback(self._ring)

    def _ring(self, reply: Future[bytes]) -> None:
        with suppress(OSError):  # it is ringing already
            self._clapper.send(b"\0")

    def _require_room(self, lane: str) -> None:
        most = MAX_STEERS if lane == "steer" else MAX_SLOW_COMMANDS
        if sum(errand.lane == lane for errand in self._errands.values()) >= most:
            raise KayserError(
                f"The daemon is busy with {most} other commands. Nothing was done. Try again in a "
                "moment."
            )

    def _carry_out(self, command: Command) -> Future[bytes]:
        prompt = isinstance(command, Steer)
        if handler := self.handlers.get(type(command)):
            executor = self._prompt if prompt else self._slow
            return executor.submit(lambda: msgspec.msgpack.encode(handler(command)))
        if isinstance(command, OfRun):
            reply = self._inquire(command)
            if isinstance(command, teaching.Command):
                news = MapUpdate(command.run, taught=command.id)
                reply.add_done_callback(lambda _: self._publish(news))
            return reply
        raise KayserError(
            f"This daemon has no queue{' and drives no scan' * prompt}. `kayser serve CONFIG` "
            "starts one that has."
        )

    def _inquire(self, request: OfRun) -> Future[bytes]:
        live, method = self._held(request.run)
        if live is None:
            raise KayserError("The daemon does not hold that run. `kayser view RUN` opens it.")
        if self._inquiry is None:
            from kayser.daemon.inquiry.link import Inquiry

            self._inquiry = self._resources.enter_context(Inquiry())
        return self._inquiry.submit(request, live, method)
