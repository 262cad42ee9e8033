import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from figure_support import write_results

from kayser.analysis.figures.kinds import KINDS
from kayser.cli.figures import figure


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_results(tmp_path / "results", names=("left", "right"))


def test_the_command_writes_a_figure_and_its_table():
    line = "clusters results --region right --clusters 2,4 --crop 0,2,9,9 --out cuts.PNG --json"
    outcome = CliRunner().invoke(figure, line.split(), catch_exceptions=False)
    assert json.loads(outcome.stdout) == {"files": ["cuts.PNG", "cuts.csv"], "notes": []}
    assert Path("cuts.PNG").read_bytes().startswith(b"\x89PNG")
    lines = Path("cuts.csv").read_text("utf-8").splitlines()
    assert len(lines) == 1 + 81
    assert lines[1].startswith("right,0,2,")


@pytest.mark.parametrize("option", ["--clusters=2.5", "--clusters=", "--crop=1,2,3"])
def test_wrong_numbers_are_refused(option):
    outcome = CliRunner().invoke(figure, ["clusters", "results", "--out", "a.png", option])
    assert outcome.exit_code == 2
    assert "whole numbers" in outcome.output


def test_help_and_manual_list_every_kind():
    manual = (Path(__file__).parents[2] / "docs/figures.md").read_text("utf-8")
    assert all(f"\n    {kind} " in figure.help and f"| `{kind}` |" in manual for kind in KINDS)


def test_matplotlib_waits_for_a_figure_and_pyplot_is_never_loaded():
    script = """
import sys
from kayser.cli.figures import figure
assert not {"matplotlib", "numpy"} & set(sys.modules)
figure("pbm results --region left --out a.png".split(), standalone_mode=False)
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("a.png").exists()
