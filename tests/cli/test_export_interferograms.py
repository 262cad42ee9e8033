import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import kayser
from kayser.analysis import absorbance
from kayser.cli.main import commands


def run(*arguments, status=0):
    outcome = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


@pytest.mark.parametrize(
    "name",
    [
        "agilent/4_noimage_agg256.dat",
        "agilent/5_mosaic_agg1024.dmt",
        "opus/file.0",
        "opus/ftir_ps.0",
    ],
)
def test_the_export_from_interferograms_is_the_vendors_absorbance(data, tmp_path, name):
    run("export", data / name, tmp_path / "out.hdr", "--from-interferograms")
    ours, vendors = kayser.open(tmp_path / "out.hdr"), kayser.open(data / name)
    np.testing.assert_array_equal(ours.wavenumber, vendors.wavenumber)
    compared = (ours.wavenumber >= 900) & (ours.wavenumber <= 3800)
    assert 0 < np.abs(absorbance(ours) - absorbance(vendors))[..., compared].max() < 5e-4


def test_a_given_background_is_used_and_never_replaced(data, tmp_path):
    for name, source in (("blank", "background_agg256"), ("sample", "4_noimage_agg256")):
        for suffix in (".seq", ".bsp", ".dat"):
            shutil.copyfile(data / "agilent" / f"{source}{suffix}", tmp_path / f"{name}{suffix}")
    sample, background = tmp_path / "sample.seq", ("--background", tmp_path / "blank.bsp")
    assert "--background" in run("info", sample, "--from-interferograms", status=2)
    assert "interferogram" in run("info", sample, *background)
    run("analyze", sample, *background, "--recipe", "plain", "--out", tmp_path / "results")
    refused = run("export", sample, tmp_path / "blank.dat", "--overwrite", *background, status=2)
    assert "part of the input" in refused


def test_a_refusal_names_the_setting_and_writes_nothing(data, tmp_path):
    source = data / "opus/629266_1TP_A-1_C1.0"
    assert "NLI=1" in run("export", source, tmp_path / "o.hdr", "--from-interferograms", status=2)
    assert not list(tmp_path.iterdir())
