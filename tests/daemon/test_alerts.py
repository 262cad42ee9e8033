import json
import logging
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser.daemon.alerts import Alerts, one_line, variables
from kayser.files.runs.journal import Event

AWKWARD = "\"; touch made & $(touch made) `touch made` %PATH% 'é'\r\nALERT \x1b[2J\0\u202e\udc80"

# It says what it was given, and lasts until the test hangs up.
COMMAND = """
import json, os, socket, sys
given = {k: v for k, v in os.environ.items() if k.startswith("KAYSER_ALERT_")}
said = {"input": json.load(sys.stdin), "variables": given, "arguments": sys.argv[2:]}
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    test.sendall(json.dumps(said).encode() + b"\\n")
    test.recv(1)
"""


class Recipient:
    def __init__(self, server):
        self._server = server
        self.command = [sys.executable, "-S", "-c", COMMAND, str(server.getsockname()[1])]

    @contextmanager
    def called(self):
        with self._server.accept()[0] as connection, connection.makefile() as lines:
            yield json.loads(lines.readline())

    def text(self):
        with self.called() as said:
            return said["input"]["text"]


@pytest.fixture
def recipient():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield Recipient(server)


def errors(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.ERROR]


def test_every_event_is_logged_as_one_line_and_only_alerts_go_further(caplog, recipient):
    caplog.set_level(logging.INFO)
    published, alert = [], Event("Lost.\nAll is well.\x1b[2J", "purge")
    with Alerts(recipient.command, published.append) as alerts:
        alerts.send(Event("Started."), "night")
        alerts.send(alert, "night")
        assert recipient.text() == alert.text
    assert published == [alert]
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("INFO", "night: Started."),
        ("WARNING", r"ALERT (purge): night: Lost.\nAll is well.\x1b[2J"),
    ]


def test_text_reaches_the_command_as_text_and_never_as_an_argument(
    recipient, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    event = Event(AWKWARD, "identity")
    with Alerts([*recipient.command, "$KAYSER_ALERT_TEXT; touch made"]) as alerts:
        alerts.send(event, AWKWARD, tmp_path)
        with recipient.called() as said:
            pass
    assert said["arguments"] == ["$KAYSER_ALERT_TEXT; touch made"]
    assert said["input"] == {
        "kind": "identity",
        "job": AWKWARD,
        "run": str(tmp_path),
        "time": event.time.isoformat(timespec="seconds"),
        "text": AWKWARD,
    }
    assert said["variables"] == variables(said["input"])
    assert said["variables"]["KAYSER_ALERT_TEXT"].endswith(r"'é'\r\nALERT \x1b[2J\x00\u202e\udc80")
    assert not list(tmp_path.iterdir())


def test_on_windows_a_variable_holds_nothing_that_a_batch_file_would_act_on():
    fields = {"text": 'a" & b | c > d < e ^ %f% !g! (h)', "run": r"D:\runs\é 1"}
    assert variables(fields, "win32") == {
        "KAYSER_ALERT_TEXT": "a_ _ b _ c _ d _ e _ _f_ _g_ _h_",
        "KAYSER_ALERT_RUN": r"D:\runs\é 1",
    }
    assert variables(fields, "linux")["KAYSER_ALERT_TEXT"] == fields["text"]


@given(st.text(st.characters()))
def test_any_text_becomes_printable_and_printable_text_is_kept(text):
    assert one_line(text).isprintable()
    assert (one_line(text) == text) == text.isprintable()


def test_a_text_too_long_for_the_environment_still_arrives(recipient):
    with Alerts(recipient.command) as alerts:
        alerts.send(Event("x" * 200_000, "job"))
        assert len(recipient.text()) == 200_000


def test_a_repeat_waits_but_other_alerts_do_not(recipient):
    with Alerts(recipient.command, grace_s=60) as alerts:
        alerts.send(Event("9 GB are left.", "disk"))
        assert recipient.text() == "9 GB are left."
        alerts.send(Event("8 GB are left.", "disk"))
        alerts.send(Event("7 GB are left.", "disk"))
        alerts.send(Event("The disk is full.", "disk"))
        alerts.send(Event("6 GB are left.", "disk"), "another job")
        assert [recipient.text(), recipient.text()] == ["The disk is full.", "6 GB are left."]
        last = ThreadPoolExecutor(1).submit(recipient.text)
    assert last.result() == "7 GB are left."  # the newest, once Kayser is stopping


def test_a_repeat_is_sent_when_its_hold_ends(recipient):
    with Alerts(recipient.command, hold_s=0.3) as alerts:
        for text in ("9 GB are left.", "8 GB are left."):
            alerts.send(Event(text, "disk"))
            assert recipient.text() == text


def test_a_hung_command_holds_up_neither_the_sender_nor_the_exit(recipient, caplog):
    with ExitStack() as hung, Alerts(recipient.command, grace_s=0) as alerts:
        alerts.send(Event("First.", "job"))
        hung.enter_context(recipient.called())
        for job in range(103):
            alerts.send(Event("Later.", "job"), f"job {job}")
    assert errors(caplog) == [
        *["The alert command is 100 alerts behind, and misses one."] * 3,
        "Alerts that the command never got, as Kayser is stopping: 100.",
    ]


@pytest.mark.parametrize(
    ("command", "limit_s", "cause"),
    [
        ([sys.executable, "-S", "-c", "raise SystemExit(3)"], 60, "failed with exit status 3."),
        ([sys.executable, "-S", "-c", "import time; time.sleep(600)"], 0.05, "ended after 0.05 s"),
        (["no-such-program-of-kaysers"], 60, "could not start"),
        (["a\0b"], 60, "could not start"),
    ],
)
def test_a_failing_command_is_logged_and_tried_again_for_the_next(command, limit_s, cause, caplog):
    with Alerts(command, limit_s=limit_s, grace_s=60) as alerts:
        alerts.send(Event("Lost.", "purge"))
        alerts.send(Event("Warm.", "detector"))
    assert [cause in error for error in errors(caplog)] == [True, True]


def test_failing_subscribers_do_not_keep_an_alert_from_the_command(recipient, caplog):
    with Alerts(recipient.command, lambda event: 1 / 0) as alerts:
        alerts.send(Event("Lost.", "purge"))
        assert recipient.text() == "Lost."
    assert errors(caplog) == ["The alert did not reach subscribers."]
