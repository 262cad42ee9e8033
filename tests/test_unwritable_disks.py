"""A disk that takes no more, by stand-ins. The torture suite fills real ones."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import filelock
import pytest
from support import AXIS, simulated_section

import kayser
from kayser.analysis import analyze, load_recipe
from kayser.daemon.bus.hub import Hub
from kayser.daemon.live.agenda import Agenda
from kayser.daemon.live.cache import LiveCache
from kayser.daemon.live.tasks import Done
from kayser.daemon.night.duty import Duty
from kayser.daemon.night.host import Host
from kayser.daemon.watching.errands import Errands
from kayser.errors import UnwritableError, explain, is_unwritable
from kayser.files.durable import write_atomically
from kayser.files.home import scratch_folder
from kayser.files.runs.journal import Event, journal_of
from kayser.files.runs.writer import RunWriter
from kayser.protocol.access import Keyring
from kayser.protocol.discovery import Register

IMAGE = kayser.Image.from_array(simulated_section(12, 16)[0], AXIS)


def failing(code=errno.ENOSPC, times=1_000_000):
    left = iter(range(times))

    def fail(*arguments, **options):
        if next(left, None) is not None:
            raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize(
    ("code", "remedy"),
    [(errno.ENOSPC, "Make room"), (errno.EROFS, "for writing"), (errno.EIO, "Check the disk")],
)
def test_a_failed_write_names_its_file_what_is_kept_and_the_remedy(tmp_path, code, remedy):
    write_atomically(path := tmp_path / "model", b"old")
    with patch("os.fsync", failing(code)), pytest.raises(OSError, match="model") as caught:
        write_atomically(path, b"new")
    assert is_unwritable(caught.value)
    assert all(part in explain(caught.value) for part in (str(path), "is kept", remedy))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_line_that_was_refused_does_not_stand(tmp_path):
    (journal := journal_of(tmp_path)).add(Event("kept"))
    with patch("os.fsync", failing()), pytest.raises(OSError, match="journal"):
        journal.add(Event("refused"))
    assert [event.text for event in journal.all(Event)] == ["kept"]


def test_a_grant_that_fails_leaves_no_key_in_the_way(tmp_path):
    (ring := Keyring()).grant("first", tmp_path / "first.key", address="scope-pc")
    with patch("kayser.files.durable.replace", failing()), pytest.raises(OSError, match="access"):
        ring.grant("second", tmp_path / "second.key")
    assert len(ring.grant("second", tmp_path / "second.key").grants) == 2


def test_a_full_scratch_disk_is_not_taken_for_a_tile_that_cannot_be_read():
    def load(*arguments):
        with scratch_folder():
            failing()()

    with (
        patch("kayser.analysis.tile_reader.load_spectra", load),
        pytest.raises(UnwritableError, match=r"scratch cannot be written.*KAYSER_HOME"),
    ):
        analyze(IMAGE)


def test_a_codebook_that_cannot_be_stored_is_still_there(tmp_path):
    cache, codebook = LiveCache(tmp_path, IMAGE.region, load_recipe()), SimpleNamespace()
    with patch.object(Path, "mkdir", failing()):
        cache.keep_codebook(1, codebook)
    assert cache.codebook(1) is codebook


def test_a_daemon_is_found_where_no_lock_can_be_taken():
    with Hub() as hub:
        kayser.Client().close()
        with patch.object(filelock.FileLock, "acquire", failing(errno.EROFS)):
            assert [address.daemon for address in Register().running()] == [hub.address.daemon]
            kayser.Client().close()


def test_a_final_pass_that_the_disk_stopped_leaves_the_run_open(tmp_path):
    with RunWriter(tmp_path, "test") as run:
        run.declare(IMAGE.region)
        (job := Agenda(run, run.region)).refresh()
        job.finish("complete")
        job.done(job.next_task(), Done(error="Full.", unwritable=True))
    assert (job.state, job.closed, run.closed) == ("failed", False, None)


def test_an_errand_that_the_disk_stopped_is_told_once_and_done_later(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.daemon.watching.errands._RETRY_S", 0)
    told, done, fail = [], [], failing(times=2)
    errands = Errands("test", lambda folder, why: told.append(why))
    errands.start(tmp_path, lambda: done.append(fail()))
    for _ in range(4):
        errands.wait()
        errands.retry()
    errands.close()
    assert (len(told), len(done)) == (1, 1)


@pytest.fixture
def duty(tmp_path):
    waits_s, events = [], []
    clock = SimpleNamespace(
        now=lambda: Event("").time,
        elapsed_s=lambda: sum(waits_s),
        wait=lambda duration_s, control: waits_s.append(duration_s),
    )
    with Hub() as hub:
        host = Host(
            config=SimpleNamespace(laser=None), hub=hub, clock=clock, on_event=events.append
        )
        plan = SimpleNamespace(supervision=SimpleNamespace(patience_s=600))
        (duty := Duty(plan, tmp_path, host)).events = events
        yield duty


def test_a_job_waits_out_a_read_only_disk_with_one_alert(duty):
    duty.despite_disk(failing(errno.EROFS, times=5))
    assert [event.alert for event in duty.events] == ["disk", ""]


def test_a_job_spends_its_patience_with_a_disk_only_once(duty):
    for _ in range(3):  # on its tiles, its results and its report
        with pytest.raises(OSError, match="No space"):
            duty.despite_disk(failing())
    assert 600 < duty.host.clock.elapsed_s() < 700


def test_a_cancelled_job_does_not_wait_for_a_disk(duty):
    duty.host.control.cancel()
    with pytest.raises(OSError, match="No space"):
        duty.despite_disk(failing())
    assert duty.host.clock.elapsed_s() == 0
