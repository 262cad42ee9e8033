"""`kayser analyze` on several inputs, here and on a real Dask cluster on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from slide_support import everything_in, table_in, write_slide
from support import mosaic_files, simulated_section, write_files

from kayser.analysis.cohorts import steps
from kayser.analysis.cohorts.analysing import analyze_cohort
from kayser.analysis.final_pass import choose_method
from kayser.cli.main import commands
from kayser.daemon import cluster
from kayser.errors import DaemonError

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SCHEDULER_AT = r"Scheduler at: +(\S+)"
SLIDES = " ".join(f"in/slide-{seed}.hdr" for seed in range(6))
SETTINGS = {"clusters": 4, "fit_pixels": 900}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(6):
        write_slide(Path("in"), seed)
    Path("in/broken.fsm").write_bytes(b"PEPE")


def analyze(line, status=0):
    words = ["analyze", *line.split(), *(f"--set={key}={n}" for key, n in SETTINGS.items())]
    outcome = CliRunner().invoke(commands, words, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


@contextmanager
def dask(role, *arguments, folder):
    line = [sys.executable, "-P", "-m", f"distributed.cli.dask_{role}", *arguments, *LOOPBACK]
    environment = os.environ | {"KAYSER_HOME": str(folder)}
    with subprocess.Popen(
        line, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def logged(process, pattern):
    return next(filter(None, (re.search(pattern, line) for line in process.stderr)))


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        scheduler = stack.enter_context(dask("scheduler", "--port", "0", folder=folder))
        address = logged(scheduler, SCHEDULER_AT)[1]
        options = [address, "--nthreads", "1", "--no-nanny", "--local-directory", str(folder)]
        workers = [stack.enter_context(dask("worker", *options, folder=folder)) for _ in range(2)]
        for worker in workers:
            logged(worker, "Registered to")
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)


def test_an_unreadable_file_is_named_and_the_rest_go_on():
    outcome = analyze("in/broken.fsm in/slide-0.hdr in/slide-1.hdr", 1)
    assert re.search(r"Left out: .*broken\.fsm", outcome.stderr)
    assert re.search(r"results\.csv: 2\.\nLeft out: .*broken\.fsm", outcome.stdout)
    assert [row["image"] for row in table_in(Path("cohort-results"))] == ["slide-0", "slide-1", ""]
    assert "No input could be analysed" in analyze("in/broken.fsm in/gone.hdr", 2).stderr
    assert json.loads(analyze("in/broken.fsm in/slide-0.hdr --json", 1).stdout)["left_out"]


def test_notes_of_images_that_are_not_printed_are_pointed_to(monkeypatch):
    monkeypatch.setattr("kayser.cli.offline._IMAGES_PRINTED", 1)
    files = mosaic_files(simulated_section(16, 48)[0], 16)
    files["Scan_0001_0000.dmd"] = b""
    write_files(Path("mosaic"), files)
    assert "with notes there: 1." in analyze("in/slide-0.hdr mosaic").stdout


@pytest.mark.parametrize("inputs", ["in/slide-0.hdr", SLIDES])
def test_a_runs_own_results_are_never_those_of_other_images(inputs):
    write_files(Path("run"), {"run.json": b"{}"})
    assert "belongs to a run" in analyze(f"{inputs} --out run/results", 2).stderr
    assert not Path("run/results").exists()


def test_the_same_command_goes_on_in_its_unfinished_folder_and_never_in_a_finished_one(monkeypatch):
    def interrupted(task):
        if task.member.name == "slide-0":
            raise KeyboardInterrupt
        return label(task)

    line, label = "in/slide-0.hdr in/slide-1.hdr --json", steps.label
    with monkeypatch.context() as patch:
        patch.setattr(steps, "label", interrupted)
        analyze(line, 130)
    assert json.loads(analyze(f"in/slide-2.hdr {line}").stdout)["folder"] == "cohort-results-2"
    resumed = analyze(line)
    assert json.loads(resumed.stdout)["folder"] == "cohort-results"
    assert "1 of 2 images were done already" in resumed.stderr
    assert json.loads(analyze(line).stdout)["folder"] == "cohort-results-3"


def test_a_scheduler_that_is_not_there_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECTING_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "No Dask scheduler answers" in analyze(f"{SLIDES} --scheduler {address}", 2).stderr
    monkeypatch.setattr("kayser.extras.find_spec", lambda name: None)
    assert "pip install distributed" in analyze(f"{SLIDES} --scheduler {address}", 2).stderr
    assert not Path("cohort-results").exists()


def test_a_cluster_without_workers_is_waited_for_and_says_so(tmp_path, monkeypatch):
    def interrupt(text):
        told.append(text)
        raise KeyboardInterrupt

    told = []
    monkeypatch.setattr("kayser.cli.offline.note", interrupt)
    with dask("scheduler", "--port", "0", folder=tmp_path) as scheduler:
        analyze(f"{SLIDES} --scheduler {logged(scheduler, SCHEDULER_AT)[1]}", 130)
    assert "has no workers" in told[0]


class TestCluster:
    """Its last tests take the cluster apart."""

    @pytest.mark.parametrize(
        "options", ["--recipe dewax --set target_file=in/slide-0.hdr --map lipid", "--per-image"]
    )
    def test_two_workers_give_the_very_same_results(self, two_workers, options):
        line = f"{SLIDES} in/broken.fsm {options}"
        analyze(f"{line} --out here", 1)
        analyze(f"{line} --out there --scheduler {two_workers.address}", 1)
        assert everything_in(Path("there")) == everything_in(Path("here"))

    def test_another_version_on_the_workers_is_refused(self, two_workers, monkeypatch):
        monkeypatch.setattr("kayser.__version__", "9.9")
        refusal = analyze(f"{SLIDES} --scheduler {two_workers.address}", 2).stderr
        assert "Install Kayser 9.9 on all" in refusal

    def test_a_worker_uses_no_thread_but_its_own(self, two_workers):
        def threads_used(task):
            import threading

            from kayser.analysis.compute.threads import in_shares

            return len(set(in_shares(lambda share: threading.get_ident(), range(8))))

        with cluster.cluster_at(two_workers.address, print) as executor:
            assert list(executor.run(threads_used, [0])) == [(0, 1)]

    def test_a_worker_that_is_killed_while_it_writes_changes_nothing(
        self, two_workers, monkeypatch
    ):
        victim, killing = two_workers.workers[0], getattr(signal, "SIGKILL", signal.SIGTERM)
        pid = victim.pid

        def label(task):
            from kayser.analysis.cohorts import steps
            from kayser.analysis.results import folder as result_files

            if os.getpid() == pid:  # its maps are on the disk by then, but not its pictures
                result_files.write_files = lambda *arguments: os.kill(pid, killing)
            return steps.label(task)

        analyze(f"{SLIDES} --out here")
        monkeypatch.setattr(steps, "label", label)
        analyze(f"{SLIDES} --out there --scheduler {two_workers.address}")
        assert victim.wait(10) != 0
        assert everything_in(Path("there")) == everything_in(Path("here"))

    def test_what_a_lost_cluster_has_finished_is_kept(self, two_workers):
        @contextmanager
        def stage(title):
            yield lambda done: title == "Labelling" and two_workers.scheduler.kill()

        method, inputs = choose_method(None, SETTINGS, None, None), list(map(Path, SLIDES.split()))
        with (
            pytest.raises(DaemonError, match="run the same command again"),
            cluster.cluster_at(two_workers.address, print) as executor,
        ):
            analyze_cohort(method, inputs, Path("out"), executor, stage=stage)
        assert "of 6 images were done already" in analyze(f"{SLIDES} --out out").stderr
