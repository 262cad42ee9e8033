"""Kayser as its users get it: installed into new environments outside the checkout.

`make test-install` runs these, and `make test` leaves them out.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"


def pytest_addoption(parser):
    parser.addoption("--python", default=sys.executable, help="to make the environments with")
    parser.addoption(
        "--unpinned",
        action="store_true",
        help="try the newest and the oldest dependencies, in place of constraints.txt",
    )


def run(*command, **options):
    """What the command printed. It must succeed."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", **options
    )
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout[-6000:]}"
    return done.stdout


@dataclass(frozen=True)
class Account:
    """A user with an activated environment, an empty folder to work in, and no state."""

    root: Path
    pins: tuple

    @property
    def venv(self):
        return self.root / "venv"

    @property
    def options(self):
        ours = ("PYTHON", "NUMBA_", "KAYSER_", "VIRTUAL_ENV")
        inherited = {name: os.environ[name] for name in os.environ if not name.startswith(ours)}
        own = {
            "PATH": f"{self.venv / SCRIPTS}{os.pathsep}{os.environ['PATH']}",
            "KAYSER_HOME": str(self.root / "state"),
            "PYTHONIOENCODING": "utf-8",
            "BROWSER": "true",
        }
        return {"cwd": self.root / "work", "env": inherited | own}

    def program(self, name):
        return shutil.which(name, path=self.options["env"]["PATH"])

    def run(self, name, *arguments):
        return run(self.program(name), *arguments, **self.options)

    def install(self, *arguments):
        self.run("python", "-m", "pip", "install", "--no-compile", *self.pins, *arguments)


@pytest.fixture(scope="session")
def pins(request):
    return (
        () if request.config.getoption("unpinned") else ("--constraint", ROOT / "constraints.txt")
    )


@pytest.fixture(scope="session")
def new_account(request, tmp_path_factory, pins):
    accounts = []

    def make():
        accounts.append(account := Account(tmp_path_factory.mktemp("user") / "Jürgen's PC", pins))
        (account.root / "work").mkdir(parents=True)
        run(request.config.getoption("python"), "-m", "venv", account.venv)
        return account

    yield make
    for account in accounts:
        shutil.rmtree(account.root)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """What a clone would hold if all were committed, so that no ignored file can help."""
    copy = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    someone = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], [*someone, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", *step, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def wheel(new_account, repository):
    """Built from the source distribution, which is how a file that it lacks would show."""
    builder = new_account()
    builder.install("build")
    builder.run("python", "-m", "build", "--outdir", builder.root / "dist", repository)
    (built,) = builder.root.glob("dist/*.whl")
    return built


@pytest.fixture(scope="session")
def from_wheel(new_account, wheel):
    (account := new_account()).install(wheel)
    return account


@pytest.fixture(scope="session")
def from_git(new_account, repository):
    (account := new_account()).install(f"git+{repository.as_uri()}")
    return account


@pytest.fixture(scope="session")
def offline(new_account, repository, pins):
    """By the commands of docs/installing.md."""
    online, account = new_account(), new_account()
    wheels = online.root / "wheels"
    online.run("python", "-m", "pip", "wheel", *pins, "--wheel-dir", wheels, repository)
    # Isolated, so that no index or folder in this machine's own settings can make up for a gap.
    (ours,) = wheels.glob("kayser-*.whl")
    account.install("--isolated", "--no-index", "--find-links", wheels, ours)
    return account


@pytest.fixture(scope="session")
def oldest(new_account, wheel, pins):
    """With each dependency at its lower bound."""
    if pins:
        pytest.skip("only with --unpinned")
    account = new_account()
    if not account.run("python", "--version").startswith("Python 3.11."):
        pytest.skip("the oldest releases have wheels only for the oldest Python")
    bounds = [line.replace(">=", "==") for line in PROJECT["dependencies"]]
    account.install(wheel, *bounds)
    return account
