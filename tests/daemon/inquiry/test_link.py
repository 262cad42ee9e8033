import os
import sys

import msgspec
import numpy as np
import pytest
from inquiry_support import CUBE, WINDOWS, Scan
from support import AXIS

import kayser
from kayser.analysis import load_recipe
from kayser.daemon import live_run
from kayser.daemon.inquiry.link import _LOST, MAX_WAITING, Inquiry, _change
from kayser.protocol.live_map import apply_update
from kayser.protocol.questions import AskClusters, AskLayer, AskPixel, AskRegion, AskTree
from kayser.protocol.requests import AnyReply
from kayser.protocol.service import Refusal

# Its tree never comes, its clusters end it, and its regions have a fault.
TROUBLED = """
import os, threading
from kayser.daemon.inquiry import answers, process
answers.answer.register(answers.AskTree, lambda *_: threading.Event().wait())
answers.answer.register(answers.AskClusters, lambda *_: os._exit(1))
answers.answer.register(answers.AskRegion, lambda *_: 1 / 0)
process.main()
"""


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    """A scan after one tile, after two, and after the second was measured again."""
    scan = Scan(tmp_path_factory.mktemp("run"), load_recipe())
    with scan.run:
        return scan.push(WINDOWS[0]), scan.push(WINDOWS[1]), scan.push(WINDOWS[1], cube=2 * CUBE)


def submit(inquiry, subject, question, **fields):
    return inquiry.submit(question(run=subject.live.run, **fields), subject.live, subject.method)


def reply(future):
    return msgspec.msgpack.decode(future.result(90), type=AnyReply)


def test_a_client_questions_a_scan_while_it_goes_on(tmp_path):
    with (
        live_run(tmp_path, 36, 66, AXIS, signal="absorbance") as run,
        kayser.Client(timeout_s=90) as client,
    ):
        run.push(np.moveaxis(CUBE[:, :40], 2, 0), top=0, left=0)
        live = next(live for live in client.subscribe() if live.lookups)
        spectra = client.ask(AskPixel(run=live.run, row=20, column=33))
        tree = client.ask(AskTree(run=live.run))
        (layer,) = client.ask(
            AskLayer(run=live.run, kind="leaves", tiles=[1], tree=tree.version)
        ).tiles.values()
    assert spectra.provisional
    np.testing.assert_array_equal(spectra.curves[0].raw, CUBE[20, 33])
    labels = np.array([*tree.labels, *[-1] * 256])[np.frombuffer(layer.values, np.uint8)]
    np.testing.assert_array_equal(labels, live.labels[:, :40].ravel())


def test_no_request_waits_for_another_kind_and_none_is_lost(subjects, monkeypatch, capfd):
    command = (sys.executable, "-c", TROUBLED)
    monkeypatch.setattr("kayser.daemon.inquiry.link.INQUIRY_COMMAND", command)
    first, second, third = subjects
    with Inquiry() as inquiry:
        assert inquiry.process_id is None

        def pixel(subject):
            return reply(submit(inquiry, subject, AskPixel, row=5, column=40))

        trees = [submit(inquiry, first, AskTree) for _ in range(MAX_WAITING + 1)]
        assert "Too many requests" in reply(trees.pop()).cause
        assert "shows nothing" in pixel(first).cause
        np.testing.assert_array_equal(pixel(third).curves[0].raw, 2 * CUBE[5, 40])
        np.testing.assert_array_equal(pixel(second).curves[0].raw, CUBE[5, 40])
        faulty = reply(submit(inquiry, first, AskRegion, polygon=[(0, 0), (9, 0), (9, 9)]))
        assert "unexpected ZeroDivisionError" in faulty.cause
        assert "in <lambda>" in capfd.readouterr().err
        assert not any(tree.done() for tree in trees)
        if sys.platform != "win32":
            assert os.getpriority(os.PRIO_PROCESS, inquiry.process_id) > 0

        ended = Refusal(_LOST)
        assert {reply(each) for each in (submit(inquiry, first, AskClusters), *trees)} == {ended}
        np.testing.assert_array_equal(pixel(second).curves[0].raw, CUBE[5, 40])
        waiting = submit(inquiry, first, AskTree)
    stopping = Refusal("The daemon is stopping.")
    assert reply(waiting) == reply(submit(inquiry, first, AskTree)) == stopping
    assert inquiry.process_id is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ((sys.executable, "-c", ""), "ended"),
        ((sys.executable, "-c", "import threading; threading.Event().wait()"), "ended"),
        (("no-such-python",), "cannot start"),
    ],
)
def test_a_process_that_does_not_start_or_hangs_is_a_refusal(subjects, monkeypatch, command, cause):
    monkeypatch.setattr("kayser.daemon.inquiry.link.INQUIRY_COMMAND", command)
    monkeypatch.setattr("kayser.daemon.inquiry.link.SILENCE_LIMIT_S", 0.2)
    with Inquiry() as inquiry:
        assert cause in reply(submit(inquiry, subjects[0], AskTree)).cause


def test_only_what_has_changed_in_a_map_is_sent(subjects):
    mirror, before = {}, None
    for subject, sent in zip([*subjects, subjects[2]], [[1], [2], [3], []], strict=True):
        change, before = _change(before, subject.live), subject.live
        assert [tile.tile for tile in change.tiles] == sent
        np.testing.assert_array_equal(apply_update(mirror, change).labels, subject.live.labels)
        assert mirror[before.run].tiles.keys() == before.tiles.keys()
