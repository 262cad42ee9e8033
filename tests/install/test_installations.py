import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support import stored_labels

import kayser
from kayser.analysis import analyze
from kayser.cli.self_test import REMEDIES


@pytest.fixture(params=["from_wheel", "from_git", "offline"])
def user(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("way", ["from_wheel", "from_git", "offline", "oldest"])
def test_the_self_test_passes_with_no_extra(way, request):
    user = request.getfixturevalue(way)
    checks = json.loads(user.run("kayser", "doctor", "--self-test", "--json"))["checks"]
    assert [(check["subject"], check["ok"]) for check in checks] == [(s, True) for s in REMEDIES]
    assert str(user.venv) in checks[0]["detail"]
    assert checks[1]["detail"].endswith("extras: none")


def test_the_demo_runs(user, tmp_path):
    try:
        said = user.run("kayser", "demo", "--headless", "--fast", "--out", run := tmp_path / "run")
        assert "finished. 6 of 6 tiles" in said
        assert "Warning" not in said
        assert set(np.unique(stored_labels(run / "results"))) == set(range(-1, 8))
        user.run("kayser", "verify", run)
    finally:
        shutil.rmtree(run, ignore_errors=True)  # 1.4 GB


def test_the_demo_trains_and_classifies_with_no_extra(from_wheel, tmp_path):
    line = ["demo", "--classify", "--tiles", "1", "--headless", "--fast", "--out", tmp_path / "run"]
    from_wheel.run("kayser", *line)
    summary = json.loads((tmp_path / "run/results/summary.json").read_bytes())
    cores = summary["regions"]["demo"]["classified"]["cores"]
    assert [core["name"] for core in cores] == ["r1c1", "r1c2", "r2c1", "r2c2"]
    assert {core["call"] for core in cores} == {"normal", "tumour"}


def test_real_tissue_gives_the_checkouts_map(user, data, tmp_path):
    user.run("kayser", "analyze", data / "tissue", "--out", tmp_path)
    expected = analyze(kayser.open(data / "tissue/waxed-section.fsm")).labels
    assert (stored_labels(tmp_path) == expected).mean() > 0.999


def test_the_wheel_holds_every_file_of_the_source_and_the_units(wheel, repository):
    folders = {
        "core": "kayser",
        "systemd": f"kayser-{kayser.__version__}.data/data/share/kayser/systemd",
    }
    folders |= {
        n: f"kayser/{n}" for n in ("analysis", "cli", "daemon", "drivers", "simulators", "viewer")
    }
    expected = {
        f"{place}/{file.relative_to(repository / folder).as_posix()}"
        for folder, place in folders.items()
        for file in (repository / folder).rglob("*")
        if file.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_self_test_names_a_file_that_has_changed_or_gone(from_git):
    (script,) = from_git.venv.rglob("kayser/viewer/static/map.js")
    content, command = script.read_bytes(), [from_git.program("kayser"), "doctor", "--self-test"]
    try:
        for spoil in (lambda: script.write_bytes(content[:-1]), script.unlink):
            spoil()
            done = subprocess.run(
                command, capture_output=True, encoding="utf-8", **from_git.options
            )
            assert done.returncode == 1
            assert done.stdout.startswith("FAILED  files")
            assert "map.js" in done.stdout
    finally:
        script.write_bytes(content)


@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_windows_needs_no_compiler(python, wheel, pins, tmp_path):
    """pip takes environment markers from this machine, so this says nothing of those."""
    windows = ["--platform", "win_amd64", "--python-version", python, "--only-binary", ":all:"]
    pip = [sys.executable, "-m", "pip", "install", "--dry-run", *pins, "--target", tmp_path]
    done = subprocess.run([*pip, *windows, f"{wheel}[camera]"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
