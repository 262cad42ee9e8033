import json

import numpy as np
from click.testing import CliRunner
from scipy.io import loadmat
from support import AXIS, envi_files, simulated_section, stored_labels, write_files

import kayser
from kayser.analysis import analyze
from kayser.cli.main import commands


def test_every_choice_reaches_the_export(tmp_path, monkeypatch):
    def run(line, status=0):
        outcome = CliRunner().invoke(commands, ["export", *line.split()], catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome.output

    monkeypatch.chdir(tmp_path)
    cube = simulated_section(8, 12)[0]
    analyze(kayser.open(write_files(tmp_path / "in", envi_files(cube, AXIS))), clusters=2).save("r")
    said = run("r a.mat --band 1651.5 --band 1080 --map Clusters --image cube --anonymous")
    assert said == "Absorbance and clusters of image-1.\nWrote a.mat\n"
    read = loadmat("a.mat")
    np.testing.assert_array_equal(read["y"], cube[..., np.isin(AXIS, (1080, 1652))].reshape(-1, 2))
    np.testing.assert_array_equal(read["clusters"].reshape(8, 12), stored_labels(tmp_path / "r"))
    said = json.loads(run("r b.csv --spectra corrected --json"))
    assert said["files"] == ["b.csv", "b.csv.json"]
    assert "kayser analyze" in run("in c.hdr --spectra corrected", 2)
    assert "kayser analyze" in run("in c.geojson", 2)
    assert "No cores" in run("r c.png --core A1", 2)
    assert "Omit --signal" in run("r c.png --signal percent", 2)
