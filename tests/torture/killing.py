"""Moments at which to kill, and what must not be left afterwards."""

import json
import os
import tempfile
from pathlib import Path

import pytest


class Fuse:
    """Its `environment` has a command killed at its `step`th change to `folder`, if there is one.

    With a word of a `helper`'s command line, only that counts, and is killed instead.
    """

    def __init__(self, folder, step=0, helper=""):
        descriptor, tally = tempfile.mkstemp(dir=folder.parent)
        os.close(descriptor)
        self._tally, self._step = Path(tally), step
        paths = [str(Path(__file__).with_name("fuse")), os.environ.get("PYTHONPATH")]
        fuse = {"tally": tally, "folder": str(folder), "step": step, "helper": helper}
        (temporary := folder / "temporary").mkdir(exist_ok=True)
        self.environment = {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "KAYSER_TEST_FUSE": json.dumps(fuse),
            "TMPDIR": str(temporary),
        }

    @property
    def steps(self):
        return self._tally.stat().st_size

    @property
    def blown(self):
        return 0 < self._step <= self.steps


def assert_no_litter(folder):
    """Of a scene, once its command has been given again and has ended well."""
    patterns = "**/*.partial", "**/*.new", "**/.unfinished", "temporary/*/", "home/viewer/*"
    assert [path for pattern in patterns for path in folder.glob(pattern)] == []
    assert {path.name for path in folder.glob("home/daemons/*")} <= {"search.lock"}
    assert len(list(folder.glob("home/devices/*-*"))) <= 4  # `kayser safe` needs the last holders


def only_in_full(scale):
    if scale(False, short=True):
        pytest.skip("only in the full form")


def line_with(process, words):
    found = [line for line in process.said.splitlines() if words in line]
    assert found, process.said
    return found[0]


def files_in(folder):
    """All names but those that are numbers or digests."""
    left_out = {"cache", ".cohort", "tiles", "records"}
    paths = (path.relative_to(folder) for path in folder.rglob("*"))
    return sorted(str(p) for p in paths if not left_out & set(p.parts))
