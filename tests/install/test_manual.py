"""Every example of the manual, run in its page's order on small simulated inputs.

It uses the checkout's own Kayser. A page's scene lays out the files that the page names, and does
what the page leaves to a person, such as editing a configuration.
"""

import re
import shlex
import shutil
import sys
import time
import tomllib
from contextlib import ExitStack, closing
from functools import partial, partialmethod
from pathlib import Path

import array_files
import manual_inputs as inputs
import numpy as np
import pytest
from bus_support import free_ports
from click.testing import CliRunner
from interferometer import heights, measure
from manual_support import FENCED, PAGES, blocks, lines_of
from report_support import Night, write_sheet
from scenes import KAYSER, Process
from support import SMALL_QCL, write_files
from teaching_support import AREAS

import kayser
from kayser.cli.main import commands
from kayser.drivers.config import PointSettings
from kayser.files.home import state_folder
from kayser.files.toml import toml_text
from kayser.protocol.discovery import Register
from kayser.protocol.teaching import LabelRegion
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.slides import BowelWall

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are traced in /proc")

RUN_ELSEWHERE = {
    "README.md": "install/test_tutorial.py and test_docs.py",
    "tutorial.md": "install/test_tutorial.py",
    "installing.md": "install/test_installations.py",
    "python.md": "test_docs.py",
    "clients.md": "test_examples.py",
}
NOT_RUN = {
    r"\bsudo ": "it needs root, and changes the machine. test_systemd.py checks the units",
    "^cd /opt/|^install -d ": "it only serves the lines with sudo",
    "smtp://": "it needs a mail server",
    "^kayser doctor --self-test$": "test_installations.py runs it in each installation",
}
# What is added to a command, so that it ends without a person's Ctrl-C, and soon.
ADDED = {
    "kayser demo": "--headless --fast --tiles 1",
    "kayser scan": "--headless",
    "kayser view": "--no-browser",
    "kayser watch": "--headless --settle 0 --until-idle 0",
    "python -m kayser.simulators.vendor": "--seconds 0 --pixels 8",
}
# What a command that goes on in its own terminal prints once it is ready.
READY = {
    "kayser view": "http://127.0.0.1:",
    "kayser serve": "Serving",
    "kayser status --follow": "Runs go to",
    "dask scheduler": "Scheduler at",
    "dask worker": "Registered to",
}
PROGRAMS = {"kayser": KAYSER, "python": [sys.executable], "dask": [sys.executable, "-m", "dask"]}
ANOTHER_MACHINE = re.compile(r"\b(?!127\.0\.0\.1)\d+(\.\d+){3}|(://|--host )(?!127\.0\.0\.1)")
SCENES = {}


def for_start_of(line, table):
    return next((value for start, value in table.items() if line.startswith(start)), None)


class Reader:
    """One who types a page. The tables' keys are the starts of lines."""

    def __init__(self, stack, monkeypatch):
        self.stack, self.patch = stack, monkeypatch
        self.swaps, self.before, self.after, self.names = {}, {}, {}, {"__name__": "example"}
        self.terminals = []

    def follow(self, page):
        for kind, block in FENCED.findall(PAGES[page]):
            if kind == "python":
                exec(block, self.names)
            for line in lines_of(block) if kind == "sh" else ():
                if not any(re.search(pattern, line) for pattern in NOT_RUN):
                    self.type(line)

    def type(self, line):
        (for_start_of(line, self.before) or (lambda: None))()
        typed = f"{line} {for_start_of(line, ADDED) or ''}"
        for old, new in self.swaps.items():
            typed = typed.replace(old, new)
        assert not ANOTHER_MACHINE.search(typed), f"{line} needs a swap, or a place in NOT_RUN"
        typed, _, file = typed.partition(" > ")
        program, *words = (name for word in shlex.split(typed) for name in self._expanded(word))
        if ready := for_start_of(line, READY):
            self.terminals.append(process := self._start(program, words))
            process.wait_for(lambda: ready in process.said)
        elif program == "kayser":
            outcome = CliRunner().invoke(commands, words, catch_exceptions=False)
            assert outcome.exit_code == 0, f"{line}\n{outcome.output}"
            assert "Runs finished: 0" not in outcome.stdout, f"{line}\n{outcome.output}"
            if file:
                Path(file.strip()).write_text(outcome.stdout, "utf-8")
        else:
            process = self._start(program, words)
            assert process.wait() == 0, process.said
        for name in re.findall(r"--(?:out|picture|preview) (\S+)", typed):
            assert Path(name).exists(), line
        (for_start_of(line, self.after) or (lambda: None))()

    def stop(self):
        """As by Ctrl-C in the newest terminal."""
        process = self.terminals.pop()
        assert process.stop() == 0, process.said
        assert "Traceback" not in process.said, process.said

    def connect(self, settings, shape=(1, 1), **options):
        """The text of a configuration whose devices are stand-ins."""
        bench = virtual_instrument(settings, BowelWall(3000, 2000), shape, **options)
        return toml_text(self.stack.enter_context(bench).config)

    def _start(self, program, words):
        return self.stack.enter_context(closing(Process([*PROGRAMS[program], *words])))

    @staticmethod
    def _expanded(word):
        if "*" in word:
            return sorted(map(str, Path().glob(word))) or [word]
        return [str(Path(word).expanduser()) if word.startswith("~") else word]


def scene(page):
    """It may return what to do in place of following the page from top to bottom."""
    return lambda prepare: SCENES.setdefault(page, prepare)


def serve_a_folder(reader):
    Path("scans").mkdir()
    Path("kayser.toml").write_text('[[watch]]\nfolder = "scans"')
    reader.type("kayser serve")


def connect_point_detector(reader, file):
    """Its stand-ins, unlike a camera's, can be reached from another process."""
    Path(file).write_text(reader.connect(PointSettings(pixel_size_um=100, aperture_um=50)), "utf-8")


@scene("access.md")
def access(reader):
    reader.swaps["192.168.1.20"] = f"127.0.0.1:{free_ports()}"
    serve_a_folder(reader)
    other_machine = str(Path.home())
    reader.after["kayser keys"] = lambda: reader.patch.setenv("KAYSER_HOME", other_machine)
    reader.after["kayser view"] = reader.stop
    reader.after["kayser status"] = reader.stop


@scene("arrays.md")
def arrays(reader):
    """The lines are alternatives, so each gets the run as it was."""
    night = Night(Path("night").absolute(), 4, 4, missing=["r4c2"]).measure_rest().finish()
    reader.type("kayser identify night --rows-run down --confirm")
    inputs.workbook("corrected.xlsx", write_sheet(Path("corrected.csv"), night.patients))
    reader.before["kayser identify RUN"] = lambda: shutil.copytree("night", "RUN")
    reader.after["kayser identify RUN"] = lambda: shutil.rmtree("RUN")


@scene("classifying.md")
def classifying(reader):
    reader.after["kayser demo"] = lambda: shutil.rmtree(
        state_folder("runs")
    )  # whole fields are big


@scene("clustering.md")
def clustering(reader):
    for seed, name in enumerate(["a.fsm", "b.fsm", "scans/c.fsm"]):
        inputs.section(name, seed)


@scene("cohorts.md")
def cohorts(reader):
    for seed, name in enumerate(["slides/a", "slides/b", "new/c", "new/d"]):
        inputs.mosaic(name, seed)
    inputs.run_folder("runs/e")
    inputs.classifier("colon.kayser")
    private = "--dashboard-address 127.0.0.1:0 --no-dashboard"
    reader.swaps |= {
        "--host head --no-dashboard": f"--host 127.0.0.1 --port {(port := free_ports())} {private}",
        "head:8786": f"127.0.0.1:{port}",
        "--nworkers 8": f"--nworkers 1 --no-nanny --host 127.0.0.1 {private}",
    }
    # The page tells how to start the cluster after it has used one.
    using, starting = (lines_of(block) for block in blocks("cohorts.md", "sh"))
    for line in starting:
        reader.type(line)
    reader.before[using[1]] = lambda: shutil.rmtree("study")  # or the cluster would have no work
    return lambda: [reader.type(line) for line in using]


@scene("exporting.md")
def exporting(reader):
    reader.type("kayser analyze section.fsm")
    Night(Path("RUN").absolute()).measure_rest().finish()


@scene("figures.md")
def figures(reader):
    def edit():
        text = Path("bands.toml").read_text("utf-8").replace("derivative = 1", "derivative = 0")
        Path("bands.toml").write_text(re.sub(r"(?m)^# (\[\[steps|step =)", r"\1", text), "utf-8")

    def follow():
        reader.follow("figures.md")
        for cell in re.findall(r"^\| \d.* \| (`.*`) \|$", PAGES["figures.md"], re.MULTILINE):
            for words in re.findall("`(.+?)`", cell):
                reader.type(f"kayser figure {words} --out FILE.png")

    reader.type("kayser analyze section.fsm")
    inputs.section("tissue.fsm", rows=60, columns=60)
    reader.swaps["FILE "] = "tissue.fsm "
    reader.after["kayser recipes"] = edit
    return follow


@scene("instruments.md")
def instruments(reader):
    def follow():
        reader.follow("instruments.md")
        reader.patch.setitem(sys.modules, "acme_kayser", type("module", (), reader.names))
        reader.type("kayser init acme.toml --stage acme")
        assert tomllib.loads(Path("acme.toml").read_text("utf-8"))["stage"]["port"] == "COM4"

    text = reader.connect(SMALL_QCL, (32, 40), stage_driver="asi")
    reader.after["kayser init --"] = lambda: Path("kayser.toml").write_text(text, "utf-8")
    inputs.package("site", *blocks("instruments.md", "toml"))
    reader.patch.syspath_prepend(Path("site").absolute())
    return follow


@scene("interferograms.md")
def interferograms(reader):
    inputs.interferograms()
    frames, blank = measure(heights(4, 4))
    reader.names |= {"frames": frames.astype(np.float32), "blank": blank.astype(np.float32)}


@scene("operations.md")
def operations(reader):
    reader.after["kayser init"] = lambda: connect_point_detector(
        reader, Path.home() / "kayser.toml"
    )
    reader.before["kayser status"] = lambda: reader.type("kayser serve ~/kayser.toml")


@scene("reading.md")
def reading(reader):
    inputs.points("points/map", 20, 30)


@scene("report.md")
def report(reader):
    reader.swaps["[--json]"] = "--json"
    Night(Path("FOLDER").absolute()).measure_rest("r1c2").finish()
    connect_point_detector(reader, "kayser.toml")
    reader.type("kayser serve")


@scene("serving.md")
def serving(reader):
    connect_point_detector(reader, "kayser.toml")
    with Path("kayser.toml").open("a") as file:  # a zone where it is noon, far from the job's start
        file.write(f'[serve]\ntimezone = "Etc/GMT{time.gmtime().tm_hour - 12:+}"')
    inputs.plan("tonight.toml")
    # A subscription lasts as long as its daemon.
    until_stopped = partialmethod(kayser.Client.subscribe, on_runs=lambda _: stop_once())
    reader.patch.setattr(kayser.Client, "subscribe", until_stopped)

    def stop_once():
        if reader.terminals:
            reader.stop()


@scene("teaching.md")
def teaching(reader):
    def teach():
        (address,) = Register().running()
        with kayser.Client(address.daemon, timeout_s=300) as client:
            run = next(live.run for live in client.subscribe() if live.status.state == "finished")
            for name, polygon in AREAS.items():
                client.command(LabelRegion(run=run, id=name, name=name, polygon=polygon))
        reader.stop()

    inputs.section("section.fsm", rows=48, columns=64)
    reader.after["kayser view"] = teach


@scene("training.md")
def training(reader):
    inputs.cohort("cohort.csv", range(8))
    inputs.cohort("new-patients.csv", range(8, 12))
    inputs.network("network.onnx")
    Path("manifest.toml").write_text(*blocks("training.md", "toml"))


@scene("viewer.md")
def viewer(reader):
    inputs.run_folder("runs/slide-7")
    reader.type(f"kayser keys grant office --address 127.0.0.1:{free_ports()}")
    serve_a_folder(reader)
    reader.after["kayser view"] = reader.stop


@scene("watching.md")
def watching(reader):
    """The lines are alternatives, so each watch gets a folder of runs of its own."""
    inputs.array("scans", "tma7", "cores")
    inputs.workbook("tma7.xlsx", array_files.write_sheet(Path("tma7.csv")))
    write_files(Path(), {"notify.py": b""})
    reader.after["kayser watch"] = lambda: shutil.rmtree("runs")


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "sh") + blocks(p, "python") and p not in RUN_ELSEWHERE],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    inputs.section("section.fsm")
    with ExitStack() as stack:
        reader = Reader(stack, monkeypatch)
        follow = SCENES[page](reader) if page in SCENES else None
        (follow or partial(reader.follow, page))()


def test_nothing_is_excused_that_the_manual_lacks():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in lines_of(block)]
    assert all(any(re.search(pattern, line) for line in lines) for pattern in NOT_RUN)
    assert {*RUN_ELSEWHERE, *SCENES} <= PAGES.keys()
