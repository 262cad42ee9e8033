"""Small real daemons, each a process of its own, on measurements that always come out the same.

    with scan(tmp_path) as scene:  # or night, or watch
        daemon = scene.start()
        daemon.wait_for(lambda: len(daemon.announced) >= 2)
        daemon.kill()
        scene.finish()
        assert_same_result(scene.run, undisturbed(scan, tmp_path / "calm"))

A scene has its own KAYSER_HOME, and sets it for the test too. On leaving, it kills what it began.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Listener
from pathlib import Path
from unittest import mock

import h5py
import msgspec
import numpy as np
from night_support import QUICK_QCL, SMALL_TMA
from support import SMALL_QCL, mosaic_files, simulated_section, write_files

import kayser
from kayser.errors import DaemonError
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.verify import verify
from kayser.files.toml import toml_text
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.night import sheet_text, write_plan
from kayser.simulators.optics import IDEAL
from kayser.simulators.slides import BowelWall

KAYSER = (sys.executable, "-m", "kayser.cli")
PATIENCE_S = 400  # a first start compiles the kernels, perhaps on a busy machine
_MARK = "KAYSER_TEST_PROCESS"  # inherited, so that even an orphan can be traced


def eventually(look, why=lambda: "", limit_s=PATIENCE_S):
    """The first true result of `look`, for what no message announces."""
    deadline_s = time.monotonic() + limit_s
    while not (found := look()):
        assert time.monotonic() < deadline_s, f"waited in vain: {why()}"
        time.sleep(0.02)
    return found


class Process:
    """A command, with all that it prints and all the processes that it starts."""

    def __init__(self, words, **environment):
        self._mark, self._lines = secrets.token_hex(8), []
        self._popen = subprocess.Popen(
            list(map(str, words)),
            env=os.environ | environment | {_MARK: self._mark},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )  # fmt: skip
        self.pid = self._popen.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def said(self):
        return "".join(self._lines)

    @property
    def alive(self):
        return self._popen.poll() is None

    def family(self, word=""):
        """The command lines, by id, of its living helpers that have `word` in theirs."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"{_MARK}={self._mark}".encode() in (entry / "environ").read_bytes():
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
        return {pid: line for pid, line in found.items() if pid != self.pid and word in line}

    def wait_for(self, look):
        """Fails if the process ends first."""

        def seen():
            alive, found = self.alive, look()
            assert found or alive, f"it has ended, saying: {self.said}"
            return found

        return eventually(seen, lambda: self.said)

    def wait(self):
        """Its exit status, once its helpers have ended too and `said` is whole."""
        eventually(lambda: not self.alive, lambda: self.said)
        eventually(lambda: not self.family(), lambda: f"orphans: {self.family()}", 60)
        self._reader.join()
        return self._popen.returncode

    def send_kill(self):
        self._popen.kill()

    def kill(self):
        self.send_kill()
        return self.wait()

    def stop(self):
        self._popen.terminate()
        return self.wait()

    def close(self):
        self._popen.kill()
        for pid in self.family():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.wait()

    def _read(self):
        with self._popen.stdout as stream:
            for line in stream:
                self._lines.append(line)


class Daemon(Process):
    """With a subscriber, which notes each tile that is announced, and every alert."""

    def __init__(self, words, **environment):
        super().__init__(words, **environment)
        self.announced = {}  # windows, by run folder and tile number
        self.maps, self.alerts = {}, []  # the latest map, by run folder
        self._subscriber = threading.Thread(target=self._follow, daemon=True)
        self._subscriber.start()

    def wait(self):
        status = super().wait()
        self._subscriber.join()
        return status

    def _follow(self):
        while self.alive:
            with suppress(DaemonError, OSError), kayser.Client(timeout_s=0.2) as client:
                for live in client.subscribe(self.alerts.append):
                    run = Path(live.run)
                    before = self.maps[run].tiles if run in self.maps else {}
                    new = (n for n, tile in live.tiles.items() if before.get(n) is not tile)
                    self.announced |= {(run, n): live.tiles[n].window for n in new}
                    self.maps[run] = live
            time.sleep(0.02)


class Scene:
    """`runs` holds its run folders, and `words` are the arguments of its daemon."""

    def __init__(self, folder, runs, stack):
        self.folder, self.home, self.runs = folder, folder / "home", runs or folder / "runs"
        self.program, self.words, self.daemons, self._stack = KAYSER, [], [], stack
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(mock.patch.dict(os.environ, KAYSER_HOME=str(self.home)))

    @property
    def run(self):
        """The only run folder."""
        (opening,) = self.runs.glob("*/run.json")
        return opening.parent

    @property
    def announced(self):
        return [item for daemon in self.daemons for item in daemon.announced.items()]

    def start(self, *more, before=(), **environment):
        """`more` are further arguments, and `before` a command that runs the daemon."""
        daemon = Daemon([*before, *self.program, *self.words, *more], **environment)
        self._stack.callback(daemon.close)
        self.daemons.append(daemon)
        return daemon

    def kayser(self, *words, before=(), **environment):
        """Starts any other command."""
        process = Process([*before, *KAYSER, *words], **environment)
        self._stack.callback(process.close)
        return process

    def viewer(self, *words):
        """The process, and its address."""
        process = self.kayser("view", "--no-browser", *words)
        return process, process.wait_for(
            lambda: next((w for w in process.said.split() if w.startswith("http://")), None)
        )

    def finish(self, daemon=None):
        """Sees a daemon, by default a new one, to a good end, and returns it."""
        daemon = daemon or self.start()
        assert daemon.wait() == 0, daemon.said
        return daemon


class Night(Scene):
    def submit(self, daemon, *words):
        daemon.wait_for(lambda: "Serving" in daemon.said)
        submission = self.kayser("submit", self.plan, "--arm", *words)
        assert submission.wait() == 0, submission.said

    def status(self, daemon):
        daemon.wait_for(lambda: "Serving" in daemon.said)
        with kayser.Client(timeout_s=60) as client:
            return client.status()

    def finish(self, daemon=None):
        """Submits the plan if the queue is empty, and resumes a job that waits for a person."""
        daemon = daemon or self.start()
        if not self.status(daemon).jobs:
            self.submit(daemon)
        with kayser.Client(timeout_s=60) as client:

            def ended():
                if (job := client.status().jobs[-1]).state == "paused":
                    assert "restart" in job.text, job.text
                    client.resume()
                return job.ended and job

            job = daemon.wait_for(ended)
        assert job.state == "complete", job.text
        assert daemon.stop() == 0, daemon.said
        return daemon


@contextmanager
def scan(folder, tiles=(2, 3), runs=None, settings=SMALL_QCL, shape=(32, 40)):
    """`kayser scan` on a QCL microscope, `.virtual`, with fields of `shape` pixels."""
    height_um, width_um = (np.multiply(tiles, shape) * settings.pixel_size_um).tolist()
    with ExitStack() as stack:
        virtual, program = stack.enter_context(
            _bench(settings, BowelWall(width_um, height_um), shape)
        )
        scene = Scene(folder, runs, stack)
        scene.virtual, scene.program, scene.config = virtual, program, folder / "kayser.toml"
        scene.config.write_text(toml_text(virtual.config), "utf-8")
        scene.words = [
            "scan", scene.config, "--rectangle", f"0,0,{width_um},{height_um}",
            "--background=-2000,-2000", "--arm", "--headless", "--out", scene.runs / "scan",
        ]  # fmt: skip
        yield scene


@contextmanager
def night(folder, runs=None, **tables):
    """`kayser serve` on a QCL microscope, `.virtual`, and a `.plan` (with `tables`) for a TMA."""
    with ExitStack() as stack:
        virtual, program = stack.enter_context(_bench(QUICK_QCL, SMALL_TMA, (48, 48)))
        scene = Night(folder, runs, stack)
        scene.virtual, scene.program, scene.config = virtual, program, folder / "kayser.toml"
        config = msgspec.structs.replace(virtual.config, serve={"runs": str(scene.runs)})
        scene.config.write_text(toml_text(config), "utf-8")
        tables.setdefault("array", {"a1_confirmed": True})
        scene.plan = write_plan(folder, SMALL_TMA, sheet_text(SMALL_TMA), **tables)
        scene.words = ["serve", scene.config]
        yield scene


@contextmanager
def watch(folder, tiles=(3, 4), runs=None, written=True, until_idle_s=0.5):
    """`kayser watch` on `.watched`, for the `.files` of an Agilent mosaic of 16 × 16 tiles."""
    with ExitStack() as stack:
        scene = Scene(folder, runs, stack)
        scene.files = mosaic_files(simulated_section(16 * tiles[0], 16 * tiles[1])[0], 16)
        scene.watched = write_files(folder / "watched", scene.files if written else {})
        scene.words = ["watch", scene.watched, "--out", scene.runs, "--headless", "--settle", 0.1]
        scene.words += ["--until-idle", until_idle_s] if until_idle_s else []
        yield scene


def serve_instead(scene, more=""):
    """Has `kayser serve` follow the folder of a watch."""
    config = scene.folder / "kayser.toml"
    config.write_text(
        f'[[watch]]\nfolder = "watched"\nout = "runs"\nsettle_s = 0.1\n{more}', "utf-8"
    )
    scene.words = ["serve", config]


def undisturbed(kind, folder, **options):
    """The run folder of a scene in which nothing goes wrong."""
    with kind(folder, **options) as scene:
        scene.finish()
        return scene.run


def assert_announced_are_kept(scene):
    """Each number still stands for the place that it was announced for."""
    runs = {run: RunFolder(run) for run in {run for (run, _), _ in scene.announced}}
    for (run, number), window in scene.announced:
        assert runs[run].headers[number].window == window


def assert_same_result(run, undisturbed):
    """It verifies, has one tile in use for each place, and has the very same maps."""
    verdict = verify(run)
    assert (verdict.problems, verdict.finished) == ([], True)
    assert _places(run) == _places(undisturbed)
    found, wanted = _arrays(run), _arrays(undisturbed)
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_array_equal(found[name], values, name)
    assert _counts(run) == _counts(undisturbed)


def _places(path):
    run = RunFolder(path)
    return sorted(msgspec.structs.astuple(run.headers[n].window) for n in run.usable_tiles())


def _arrays(run):
    with h5py.File(run / "results/maps.h5", locking=False) as file:
        file.visit((names := []).append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


def _counts(run):
    regions = json.loads((run / "results/summary.json").read_bytes())["regions"]
    return {name: region | {"notes": None} for name, region in regions.items()}


@contextmanager
def _bench(settings, slide, shape):
    """An instrument in this process, and the command that runs `kayser` with its camera."""
    with (
        virtual_instrument(settings, slide, shape, artefacts=IDEAL) as virtual,
        Listener(("127.0.0.1", 0)) as listener,
    ):

        def show(camera):
            with camera, suppress(EOFError, OSError):
                camera.send((virtual.config.camera["name"], shape))
                while camera.recv() is None:
                    camera.send(virtual.bench.bolometer_frame(virtual.stand_ins["laser"].light()))

        def accept():
            with suppress(OSError):
                while True:
                    threading.Thread(target=show, args=[listener.accept()], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        script = Path(__file__).with_name("bench_camera.py")
        yield virtual, (sys.executable, script, listener.address[1])
