"""The clients' page, script and notebook, on a simulated scan."""

import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from bus_support import elsewhere, granted
from support import running, small_scan, stored_labels

DOCS = Path(__file__).parent.parent / "docs"


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    script = [sys.executable, DOCS / "examples/follow_scan.py", granted(tmp_path, "office")]
    cells = json.loads((DOCS / "examples/explore.ipynb").read_bytes())["cells"]
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "clients.md").read_text("utf-8"), re.DOTALL)
    with elsewhere(monkeypatch, tmp_path):
        follower = subprocess.Popen(script, stdout=subprocess.PIPE, text=True)
    page, notebook = {}, {}
    with follower, small_scan(1, 2) as (engine, _), running(engine, tmp_path / "scan") as live:
        live.scan()
        assert follower.communicate()[0].endswith("Saved labels.npy.\n")
        exec("\n".join(blocks), page)
        for cell in cells:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), notebook)
    labels = stored_labels(live.run.results_path)
    assert (np.load("labels.npy") == labels).all()
    assert bool(page["spectra"].rejection) == (labels[12, 20] < 0)
    assert [curve.pixels for curve in notebook["means"].curves] == [
        *np.bincount(labels[labels >= 0])
    ]
    assert len(plt.get_fignums()) == 3
    plt.close("all")
