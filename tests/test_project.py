import re
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import kayser
import kayser.analysis

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_every_folder_of_source_is_packaged():
    setuptools = PROJECT["tool"]["setuptools"]
    found = {
        ".".join([package, *file.parent.relative_to(ROOT / folder).parts])
        for package, folder in setuptools["package-dir"].items()
        for file in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in file.parts
    }
    assert found == set(setuptools["packages"])


def test_the_architecture_names_every_package_and_no_other():
    layout = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## Decisions")[0]
    packages = [name.split(".") for name in PROJECT["tool"]["setuptools"]["packages"]]
    folders = {name for parts in packages for name in parts[1:3]}
    assert set(re.findall(r"`(\w+)/`", layout)) == folders | {"core", "tests", "systemd"}


def test_the_version_is_stated_alike():
    assert kayser.__version__ == PROJECT["project"]["version"]


def test_constraints_are_plain_pins():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert all(re.fullmatch(r"#.*|[\w.-]+==[\w.]+", line) for line in lines)


@pytest.mark.parametrize("package", [kayser, kayser.analysis])
def test_every_exported_name_exists(package):
    assert all(getattr(package, name).__name__ == name for name in package.__all__)
    with pytest.raises(AttributeError):
        _ = package.no_such_name


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("kayser.cli.main", {"numpy", "zmq", "rich"}),
        ("kayser.analysis.final_pass", {"sklearn", "matplotlib", "h5py", "zmq"}),
        ("kayser.protocol.client", {"numba", "h5py"}),
    ],
)
def test_a_module_imports_only_what_it_uses(module, unwanted):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.split())


def test_every_benchmark_imports_and_every_peer_that_it_names_exists(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    assert all(map(callable, import_module("benchmarks.__main__").SUITES.values()))
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("benchmarks/*.py"))
    jobs = re.findall(r'\.peer\(\s*"(\w+)\.(\w+)"', source)
    assert len(jobs) == source.count(".peer(")
    for module, function in jobs:
        assert f"def {function}(" in (ROOT / f"benchmarks/peers/{module}.py").read_text("utf-8")
