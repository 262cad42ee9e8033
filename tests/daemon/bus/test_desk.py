"""Questions and commands, with a played inquiry."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from queue import SimpleQueue

import msgspec
import pytest
from bus_support import filled_with
from service_support import until

import kayser
from kayser.daemon.bus.desk import steer_scan
from kayser.daemon.bus.hub import Hub
from kayser.daemon.scan.control import Control
from kayser.errors import DaemonError, KayserError
from kayser.protocol import line
from kayser.protocol.questions import AskPixel, AskRegion, AskTree, Layers
from kayser.protocol.service import Answer, StatusRequest, Steer, Submit
from kayser.protocol.teaching import Undo


class PlayedInquiry(AbstractContextManager):
    def __init__(self):
        self.asked = SimpleQueue()

    def __exit__(self, *exception):
        pass

    def submit(self, request, live, method):
        self.asked.put((request, live, method, future := Future()))
        return future


def named(text):
    return msgspec.msgpack.encode(Layers(tiles={}, names={0: text}))


@pytest.fixture
def asked(monkeypatch):
    monkeypatch.setattr("kayser.daemon.inquiry.link.Inquiry", lambda: inquiry)
    return (inquiry := PlayedInquiry()).asked


@pytest.fixture
def hub():
    with Hub() as hub:
        hub.publish(filled_with(1))
        yield hub


@pytest.fixture
def client(hub):
    with kayser.Client(timeout_s=60) as client:
        yield client


def test_a_slow_question_holds_up_no_map_and_no_other_and_is_asked_once(
    hub, client, asked, monkeypatch
):
    monkeypatch.setattr(line, "_RESEND_S", 0.005)
    hub.methods["run"] = "a recipe"
    with ThreadPoolExecutor(9) as threads:
        tree = threads.submit(client.ask, AskTree(run="run"))
        _, live, method, slow = asked.get(timeout=60)
        assert (live.labels[0, 0], method, len(client.maps())) == (1, "a recipe", 1)
        pixels = [
            threads.submit(client.ask, AskPixel(run="run", row=n, column=0)) for n in range(8)
        ]
        waiting = [asked.get(timeout=60) for _ in pixels]
        for request, _, _, future in reversed(waiting):
            future.set_result(named(str(request.row)))
        assert [pixel.result().names[0] for pixel in pixels] == list("01234567")
        slow.set_result(named("tree"))
        assert tree.result().names[0] == "tree"


def test_a_question_has_a_deadline_and_its_late_reply_goes_to_no_other(client, asked):
    with pytest.raises(DaemonError, match=r"not answered for 0\.05 s"):
        client.ask(AskTree(run="run"), timeout_s=0.05)
    asked.get(timeout=60)[-1].set_result(named("late"))
    with pytest.raises(KayserError, match="no queue"):
        client.ask(StatusRequest())


def test_what_a_daemon_cannot_do_is_refused_in_words(client, asked, tmp_path):
    for request, send, cause in [
        (AskTree(run=str(tmp_path)), client.ask, "does not hold that run"),
        (Undo(revision=1, run=str(tmp_path), id="a"), client.command, "does not hold that run"),
        (Undo(revision=1, run="run", id="b"), client.ask, "needs the control right"),
        (
            AskTree(run="run"),
            partial(client._request, client.address, "control", expected=Answer, limit_s=60),
            "not a command",
        ),
        (Steer(id="c", action="pause"), client.command, "drives no scan"),
        (Submit(id="d", parcel=b""), client.command, "no queue"),
        (AskRegion(run="run", polygon=[(0.5, 0.5)] * 2001), client.ask, "length <= 2000"),
        (AskRegion(run="run", polygon=[(0.5, 0.5)] * 9999), client.ask, "may hold 64 KiB"),
        (Submit(id="e", parcel=bytes(73 << 20)), client.command, "may hold 72 MiB"),
    ]:
        with pytest.raises(KayserError, match=cause):
            send(request)
    assert asked.empty()


def test_a_command_on_a_run_goes_to_the_inquiry_once(client, asked):
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(client.command, command := Undo(revision=1, run="run", id="a"))
        asked.get(timeout=60)[-1].set_result(named("done"))
        assert first.result() == client.command(command)
    assert asked.empty()


def test_a_single_scan_is_steered_and_a_stale_repeat_does_nothing(hub, client):
    hub.on_command(Steer, partial(steer_scan, control := Control()))
    pause = Steer(id="a", action="pause")
    assert client.command(pause).notes == ("The scan is pausing.",)
    assert client.resume().job is None
    client.command(pause)
    assert control.phase == "running"
    with pytest.raises(KayserError, match="Leave out the number"):
        client.cancel(1)
    client.cancel()
    with pytest.raises(KayserError, match="cannot resume"):
        client.resume()


def test_few_slow_commands_may_wait_and_a_pause_passes_them(hub, client):
    done = threading.Event()
    hub.on_command(Submit, lambda command: done.wait(60) and Answer())
    hub.on_command(Steer, partial(steer_scan, Control()))
    with ThreadPoolExecutor(5) as threads:
        sent = [threads.submit(client.command, Submit(id=name, parcel=b"")) for name in "abcde"]
        (refused,) = until(lambda: [each for each in sent if each.done()])
        assert "busy" in str(refused.exception())
        assert client.pause().notes
        done.set()
    assert sum(each.exception() is None for each in sent) == 4


def test_a_handlers_fault_is_told_without_its_words(hub, client):
    hub.on_command(Steer, lambda command: {}["Lovelace"])
    with pytest.raises(KayserError, match=r"^Kayser met an unexpected KeyError; [^L]*$"):
        client.pause()
    assert client.maps()


def test_a_command_is_not_given_to_a_daemon_that_took_anothers_place():
    with Hub():
        client = kayser.Client()
    with client, Hub() as hub:
        hub.on_command(Steer, partial(steer_scan, control := Control()))
        with pytest.raises(DaemonError, match="has stopped"):
            client.command(Steer(id="a", action="cancel"))
    assert control.phase == "running"
