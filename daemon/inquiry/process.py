"""The inquiry process. It holds nothing that cannot be made again from the daemon and the files."""

from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from kayser.analysis.model import Method
from kayser.daemon.bus.desk import refusal
from kayser.daemon.helper_process import join_daemon
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.letters import Letter, Returned
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.live.tasks import method_from_bytes
from kayser.processes import share_one_heap
from kayser.protocol.live_map import LiveMap, apply_update
from kayser.protocol.requests import Command, Question

_CHECK_EVERY_MS = 2


class _Mirror:
    """The daemon's maps, as far as it has told of them."""

    def __init__(self) -> None:
        self._maps: dict[str, LiveMap] = {}
        self._methods: dict[str, Method | None] = {}

    def subject_of(self, letter: Letter) -> Subject:
        for run in letter.forget:
            del self._maps[run], self._methods[run]
        live = apply_update(self._maps, letter.change)
        assert live is not None
        if letter.method is not None:
            self._methods[live.run] = method_from_bytes(letter.method) if letter.method else None
        return Subject(live, self._methods[live.run])


def _reply(request: msgspec.Raw, subject: Subject) -> bytes:
    try:
        reply: object = answer(msgspec.msgpack.decode(request, type=Question | Command), subject)
        return msgspec.msgpack.encode(reply)
    except Exception as error:  # one request's fault must not end the others'
        return refusal(error)


def main() -> None:
    share_one_heap()
    link, _ = join_daemon()
    link.send(msgspec.msgpack.encode(Returned(0)))
    mirror, owed = _Mirror(), dict[int, Future[bytes]]()
    lanes = defaultdict[str, ThreadPoolExecutor](lambda: ThreadPoolExecutor(1, "kayser-lane"))
    while True:
        if link.poll(_CHECK_EVERY_MS if owed else None):
            letter = msgspec.msgpack.decode(link.recv(), type=Letter)
            subject = mirror.subject_of(letter)
            owed[letter.number] = lanes[letter.lane].submit(_reply, letter.request, subject)
        for number in [number for number, work in owed.items() if work.done()]:
            link.send(msgspec.msgpack.encode(Returned(number, owed.pop(number).result())))


if __name__ == "__main__":
    main()
