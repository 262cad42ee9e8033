import gc
import itertools
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import forked_helpers
import pytest
from hypothesis import HealthCheck, settings
from serial.urlhandler import protocol_socket

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("KAYSER_TEST_DATA", ROOT.parent / "shared/data")).absolute()

_HOMES = itertools.count()  # pytest would list all earlier folders to number each one

# Each test has a home of its own, but all share the compiled kernels.
os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / "build/kernels"))

# pyserial gives a serial server 0.3 s after each close. The stand-ins need none.
protocol_socket.time = SimpleNamespace(sleep=lambda _: None)

settings.register_profile(
    "kayser",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("kayser")


def pytest_collection_modifyitems(items):
    """The long files go first, so that no process is left alone with one at the end."""
    first = "tests/analysis/test_studies", "tests/daemon/night", "tests/viewer"
    items.sort(key=lambda item: not item.nodeid.startswith(first))
    gc.freeze()  # or each search for cycles would go through every library that was imported


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp(f"home-{next(_HOMES)}", numbered=False)
    monkeypatch.setenv("KAYSER_HOME", str(folder))
    return folder


@pytest.fixture(autouse=True, scope="session")
def quick_helpers():
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            forking = SimpleNamespace(**vars(subprocess) | {"Popen": forked_helpers.popen})
            patch.setattr("kayser.daemon.helper_process.subprocess", forking)
        yield


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("no real measurements: set KAYSER_TEST_DATA")
    return DATA


@pytest.fixture(scope="session")
def section(data):
    """The real waxed section as absorbance, and its axis."""
    import kayser
    from kayser.analysis import absorbance

    image = kayser.open(data / "tissue/waxed-section.fsm")
    cube = absorbance(image)
    cube.flags.writeable = False
    return cube, image.wavenumber
