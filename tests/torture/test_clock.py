"""The time of day jumps, ahead and back, by seconds, hours and years. Only the daemon's does."""

import shutil
import struct
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import scenes
from array_files import envi, filed_names, tma, write_sheet
from support import write_files

import kayser
from kayser.analysis.arrays.identities import identities_of
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.journal import Event, journal_of

HOUR_S, YEAR_S = 3600, 365 * 86400
JUMPS_S = [sign * size for size in (5, 90, HOUR_S, 13 * HOUR_S, 9 * YEAR_S) for sign in (1, -1)]


class SetClock:
    """Of the processes that are started with its `environment`."""

    def __init__(self, library, path):
        self.environment = {"LD_PRELOAD": str(library), "CLOCK_FILE": str(path)}
        self.jumps, self._path = 0, path
        path.write_bytes(bytes(8))

    def set(self, ahead_s):
        with self._path.open("r+b") as file:
            file.write(struct.pack("q", round(ahead_s)))
        self.jumps += 1

    def set_to(self, moment):
        self.set(moment.timestamp() - time.time() + 1)

    @contextmanager
    def jumping(self, rng):
        def jump():
            while not over.wait(rng.uniform(0.02, 0.3)):
                self.set(rng.choice(JUMPS_S))

        over, thread = threading.Event(), threading.Thread(target=jump)
        self.set(rng.choice(JUMPS_S))
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


@pytest.fixture
def clock(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("no C compiler for the stand-in clock")
    library, source = tmp_path / "set_clock.so", Path(__file__).with_name("set_clock.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return SetClock(library, tmp_path / "clock")


@pytest.mark.parametrize("kind", [scenes.scan, scenes.watch, scenes.night])
def test_a_run_is_the_same_whatever_the_clock_does(
    kind, clock, tmp_path, rng, scale, record_property
):
    if not (rounds := scale(3, short=kind is scenes.scan)):
        pytest.skip("only in the full form")
    calm = scenes.undisturbed(kind, tmp_path / "calm")
    for number in range(rounds):
        with kind(tmp_path / f"round-{number}") as scene, clock.jumping(rng):
            daemon = scene.finish(scene.start(**clock.environment))
            scenes.assert_same_result(scene.run, calm)
            assert "Traceback" not in daemon.said
            if kind is scenes.night:
                assert identities_of(scene.run).entries == identities_of(calm).entries != {}
                assert any("has jumped" in e.text for e in journal_of(scene.run).all(Event))
    record_property("clock jumps", clock.jumps)


def test_another_slide_does_not_inherit_a_confirmation_from_the_future(clock, tmp_path, scale):
    if scale(False, short=True):
        pytest.skip("only in the full form")
    with scenes.watch(tmp_path, written=False) as scene:
        sheet = write_sheet(tmp_path / "sheet.csv", ())
        scene.words += ["--sheet", sheet, "--a1", "top-left", "--rows-run", "across"]
        scene.words += ["--a1-confirmed", "--clusters", 2]
        for ahead_s, cube, cores in (HOUR_S, tma(()), 20), (0, tma(())[::-1], 0):
            clock.set(ahead_s)
            write_files(scene.watched, envi(cube, "slide"))
            scene.finish(scene.start(**clock.environment))
            assert len(filed_names(scene.run)) == cores
        assert abs(RunFolder(scene.run).opening.created - datetime.now(UTC)) > timedelta(minutes=30)


def test_timed_and_repeated_jobs_follow_the_clock_and_tell_of_its_jumps(clock, tmp_path, says):
    def told(words):
        return daemon.wait_for(lambda: next((a.text for a in daemon.alerts if words in a.text), ""))

    def job(number, *states):
        def found():
            return [j for j in client.status().jobs if j.number == number and j.state in states]

        return daemon.wait_for(found)[0]

    noon = datetime(2031, 5, 17, 12, tzinfo=UTC)
    clock.set_to(noon)
    with scenes.night(tmp_path) as scene:
        daemon = scene.start(TZ="UTC", **clock.environment)
        scene.submit(daemon, "--at", "18:00")
        scene.submit(daemon, "--cron", "0 22 * * *")
        with kayser.Client(timeout_s=60) as client:
            clock.set_to(noon - timedelta(days=9 * 365))
            says(
                told("back by 9.0 years"), happened="has jumped", kept="kept", to_do="Set it right"
            )
            assert job(1, "scheduled").start == noon + timedelta(hours=6)

            clock.set_to(noon + timedelta(hours=8))  # past the first, and before the second
            says(told("2031-05-17 18:00"), happened="missed", kept="Nothing", to_do="again")
            assert job(1, "missed").run == ""
            daemon.wait_for(lambda: job(2, "scheduled").start == noon + timedelta(hours=10))

            clock.set_to(noon + timedelta(days=3 * 365, hours=10))  # a start, by chance
            told("kayser resume 3")  # only the first start may arm the laser
            client.resume(3)
            job(3, "complete")
            client.resume(4)

            clock.set_to(noon + timedelta(days=1))
            tonight = noon + timedelta(days=1, hours=10)
            daemon.wait_for(lambda: job(4, "scheduled").start == tonight)
        assert daemon.stop() == 0, daemon.said
        assert len(list(scene.runs.iterdir())) == 1
