import os
import subprocess
import sys

import pytest
from support import AXIS, fsm_bytes, simulated_section

from kayser.analysis.compute.threads import thread_count
from kayser.errors import KayserError


def said(*arguments, **environment):
    command = [sys.executable, "-P", *map(str, arguments)]
    ran = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return ran.stderr.decode()


def test_a_first_run_says_once_that_it_compiles(tmp_path):
    script = (
        "import numpy as np; from kayser.analysis.compute.transpose import copy_values\n"
        "for kind in 'fd': copy_values(np.ones((32, 32), kind).T, np.ones((32, 32), kind))"
    )
    assert said("-c", script, NUMBA_CACHE_DIR=str(tmp_path)).count("is compiling") == 1


def test_a_second_run_compiles_nothing_and_imports_nothing_heavy_in_vain(tmp_path):
    section = tmp_path / "section.fsm"
    section.write_bytes(fsm_bytes(100 * 10 ** -simulated_section(24, 24)[0], AXIS))
    command = "-m", "kayser.cli", "analyze", section, "--out", tmp_path / "results"
    said(*command)
    second = said("-X", "importtime", *command)
    for word in ("compiling", "scipy.ndimage", "scipy.spatial", "sklearn", "matplotlib"):
        assert word not in second


def test_the_threads_can_be_limited(monkeypatch):
    monkeypatch.setenv("KAYSER_THREADS", "1")
    assert thread_count() == 1
    monkeypatch.setenv("KAYSER_THREADS", "few")
    with pytest.raises(KayserError, match="KAYSER_THREADS"):
        thread_count()
