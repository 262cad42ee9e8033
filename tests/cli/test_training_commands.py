import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from cohort_support import COARSE_AXIS, colon_cores, colon_model, patient_table
from PIL import Image
from support import envi_files, write_files

import kayser
from kayser.analysis import absorbance
from kayser.cli.main import commands

QUICK = "--method lda --folds 2 --set samples=1000"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kayser_says(line, status=0):
    outcome = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return json.loads(outcome.stdout) if "--json" in line else outcome.output


def write_cohort(name, cores):
    lines = ["file,patient,label"]
    for core in cores:
        write_files(Path(name), envi_files(absorbance(core.image), COARSE_AXIS, core.image.name))
        lines.append(f"{name}/{core.image.name}.hdr,{core.patient},{core.label}")
    Path(f"{name}.csv").write_text("\n".join(lines))


def write_table():
    table = patient_table(0.6)
    rows = zip(table.origins, table.labels, table.read(np.arange(240)), strict=True)
    lines = [["who", "what", *COARSE_AXIS], *([o.patient, label, *s] for o, label, s in rows)]
    Path("table.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))


def test_from_a_table_to_a_model_and_its_reports():
    write_table()
    report = kayser_says(
        "train table.csv --method svm --label what --group who --out m/t.kayser --json"
    )
    assert (report["held_out"], report["method"]) == ("patient", "svm")
    assert report["balanced_accuracy"] > 0.9
    assert json.loads(Path("m/t-report.json").read_bytes())["levels"] == report["levels"]
    assert "For research use" in Path(report["report"]).read_text("utf-8")
    said = kayser_says("evaluate m/t.kayser table.csv --label what --group who")
    assert said.startswith("Warning: The model was trained on 12 of these patients")
    assert Path("t-evaluation.html").exists()
    assert os.name != "posix" or not Path("t-evaluation.html").stat().st_mode & 0o077


def test_only_an_earlier_model_and_report_are_replaced():
    write_table()
    line = f"train table.csv --label what --group who {QUICK} --out"
    assert "holds something else" in kayser_says(f"{line} table.csv", 2)
    for _ in range(2):
        kayser_says(f"{line} t.kayser")
    Path("t-report.json").write_text("mine")
    assert "t-report.json holds something else" in kayser_says(f"{line} t.kayser", 2)


def test_from_a_cohort_sheet_to_the_classes_of_a_new_patient():
    write_cohort("old", colon_cores(3)[:8])
    write_cohort("new", colon_cores(4)[:4])
    kayser_says(f"train old.csv {QUICK} --instrument Spero --mode transmission --out c.kayser")
    report = kayser_says("evaluate c.kayser new.csv --instrument spero --mode transmission --json")
    assert (len(report["cores"]), report["marks"], report["seen_patients"]) == (4, [], [])
    said = kayser_says("analyze new/A1.hdr --model c.kayser --instrument Spero --mode ATR --out r")
    assert "Another optical mode: this is atr" in said
    assert "% tumour" in said
    with h5py.File("r/maps.h5") as file:
        assert {"labels", "classes", "confidence"} < set(file["A1"])


def test_named_clusters_are_learned_and_given_back():
    write_cohort("in", colon_cores(3)[:4])
    files = " ".join(f"in/A{n}.hdr" for n in range(1, 5))
    kayser_says(f"analyze {files} --clusters 2 --out clusters")
    kayser_says(f'train {files} --annotations clusters --names "0=cells; 1=rest" {QUICK} --out m')
    kayser_says("analyze in/A1.hdr --model m --out classes")
    with h5py.File("clusters/maps.h5") as before, h5py.File("classes/maps.h5") as after:
        assert np.mean(before["A1/labels"][:] == after["A1/classes"][:]) > 0.9


def test_a_label_image_is_drawn_on_the_exported_picture():
    write_cohort("in", colon_cores(3)[:1])
    kayser_says("export in/A1.hdr plain.png")
    assert "give --overwrite" in kayser_says("export in/A1.hdr plain.png", 2)
    grey = np.array(Image.open("plain.png"))
    amide = absorbance(kayser.open("in/A1.hdr"))[..., np.searchsorted(COARSE_AXIS, 1650)]
    assert np.corrcoef(grey.ravel(), np.nan_to_num(amide).ravel())[0, 1] < -0.999
    Image.fromarray((1 + (grey < np.median(grey[grey < 200]))).astype(np.uint8)).save("labels.png")
    line = f'train in/A1.hdr --annotations labels.png --names "1=thin; 2=dense" {QUICK} --out m'
    assert kayser_says(f"{line} --recipe colon-cnn --json")["balanced_accuracy"] > 0.9
    assert "in the way" in kayser_says("export in/A1.hdr labels.png --overwrite", 2)


def test_a_scan_measures_only_the_lines_of_its_model():
    colon_model(bands=8).save("lines.kayser")
    summary = kayser_says(
        "demo --classify --model lines.kayser --tiles 1 --headless --fast --out r --json"
    )
    np.testing.assert_allclose(kayser.open("r").wavenumber, colon_model(bands=8).wavenumber)
    classified = summary["regions"]["demo"]["classified"]
    assert (len(classified["cores"]), classified["marks"]) == (4, [])
