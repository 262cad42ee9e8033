import csv
import io
import shutil
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from figure_support import GAPPED, write_results
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.cluster.hierarchy import dendrogram, fcluster
from support import AXIS, simulated_section

import kayser
from kayser.analysis import analyze, load_recipe
from kayser.analysis.csv_text import csv_bytes
from kayser.analysis.figures.kinds import KINDS, save_figure
from kayser.analysis.figures.panels import View, bounded
from kayser.analysis.figures.parts import Choices
from kayser.analysis.results.stored import StoredRegion, open_regions
from kayser.errors import KayserError
from kayser.files.formats import seal
from kayser.palette import cluster_colour


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_results(tmp_path / "results")


def table_of(kind, results="results", **options):
    saved = save_figure(kind, results, "figure.svg", **options)
    with saved.table.open(encoding="utf-8-sig", newline="") as file:
        headings, *rows = csv.reader(file)
    return dict(zip(headings, zip(*rows, strict=True), strict=True))


def numbers(cells, dtype=float):
    return np.array([cell or "nan" for cell in cells], dtype)


def words():
    return [text.text for text in ElementTree.parse("figure.svg").findall(".//{*}text")]


def drawn(kind, folder, **choices):
    with open_regions([folder / "results"]) as regions:
        return KINDS[kind][0](regions, Choices(**choices)).figure


def test_a_cluster_map_shows_each_pixel_in_its_colour_and_place(stored):
    picture = np.asarray(Image.open(save_figure("clusters", "results", "a.png").picture))[..., :3]
    for label in range(3):
        colour = list(bytes.fromhex(cluster_colour(label)[1:]))
        ys, xs = np.nonzero((picture == colour).all(axis=2))
        rows, _ = np.nonzero(stored["labels"] == label)
        dots = 4 * 300 / 24  # the map is four inches wide
        assert len(ys) == pytest.approx(len(rows) * dots**2, rel=0.02)
        assert np.median(ys) == pytest.approx((rows.mean() + 0.5) * dots + 90, abs=40)
        assert xs.max() > 23 * dots


@contextmanager
def amended_maps():
    with Path("results/maps.h5").open("r+b") as raw:
        with h5py.File(raw, "r+") as file:
            yield file
        seal(raw)


def test_the_scale_bar_is_as_long_as_it_says(tmp_path):
    with amended_maps() as file:
        file["section"].attrs["pixel_size_um"] = 5, 10
    (axes,) = drawn("clusters", tmp_path).axes
    assert axes.texts[0].get_text() == "50 µm"
    assert axes.patches[0].get_window_extent().width / axes.bbox.width == pytest.approx(50 / 240)
    assert axes.bbox.height / axes.bbox.width == pytest.approx(18 * 5 / 240)


def test_results_side_by_side_are_titled_by_their_windows(stored, tmp_path):
    cube = np.random.default_rng(1).random((18, 24, 28))
    other = write_results(tmp_path / "protein", cube, np.arange(1470.0, 1741, 10))
    table = table_of("clusters", ["results", "protein/maps.h5"])
    assert {"1800–1500, 1330–950 cm⁻¹, K = 3", "1740–1470 cm⁻¹, K = 3"} <= set(words())
    assert np.array_equal(numbers(table["cluster in results, K = 3"]), stored["labels"].ravel())
    assert np.array_equal(numbers(table["cluster in protein, K = 3"]), other["labels"].ravel())


def test_cuts_are_scipys_and_keep_the_stored_numbers(stored):
    table, kept = table_of("clusters", clusters=[2, 3, 5]), stored["labels"].ravel() >= 0
    for count in (2, 3, 5):
        labels = numbers(table[f"cluster in results, K = {count}"])
        reference = fcluster(stored["linkage"], count, "maxclust")
        assert len(set(zip(labels[kept], reference, strict=True))) == count
        assert len(set(labels[kept])) == count
        assert (labels[~kept] == -1).all()
    assert np.array_equal(numbers(table["cluster in results, K = 3"]), stored["labels"].ravel())


def test_tables_of_maps_hold_the_stored_values(stored):
    table = table_of("bands", band="glycogen")
    assert list(table) == ["region", "row", "column", "glycogen (absorbance)"]
    found = numbers(table["glycogen (absorbance)"], np.float32)
    np.testing.assert_array_equal(found, stored["bands/glycogen"].ravel())

    for kind, options in ("memberships", {}), ("relief", {"cluster": 1}):
        table = table_of(kind, crop=(3, 1, 8, 10), **options)
        rows, columns = numbers(table["row"], int), numbers(table["column"], int)
        assert (rows.min(), columns.min(), len(rows)) == (3, 1, 80)
        found = numbers(table["membership 1"], np.float32)
        np.testing.assert_array_equal(found, stored["memberships"][1, rows, columns])


@pytest.mark.parametrize(
    ("corrected", "mean", "spread"),
    [(False, "mean_spectra", "spread_spectra"), (True, "centres", "centre_spread")],
)
def test_spectra_are_tabulated(stored, corrected, mean, spread):
    table = table_of("spectra", corrected=corrected, cluster=2)
    assert np.array_equal(numbers(table["wavenumber (cm-1)"]), GAPPED)
    assert np.array_equal(numbers(table["mean 2"], np.float32), stored[mean][2])
    assert np.array_equal(numbers(table["standard deviation 2"], np.float32), stored[spread][2])


def test_spectra_run_high_to_low_and_leave_gaps_and_absent_clusters_out(tmp_path):
    with amended_maps() as file:
        file["section/mean_spectra"][1] = np.nan
    for axes in drawn("spectra", tmp_path).axes:
        assert axes.xaxis_inverted()
        assert {line.get_color() for line in axes.lines} == {cluster_colour(0), cluster_colour(2)}
        assert all(np.diff(line.get_xdata()).max() == 10 for line in axes.lines)


def test_the_dendrogram_is_truncated_as_scipy_does(stored):
    table = table_of("dendrogram")
    reference = dendrogram(stored["linkage"], 32, "lastp", no_plot=True)
    tips = [node not in table["parent"] for node in table["node"]]
    assert sorted(numbers(table["node"], int)[tips]) == sorted(reference["leaves"])
    heights = numbers(table["height"])[np.logical_not(tips)]
    assert sorted(heights) == sorted(link[1] for link in reference["dcoord"])
    pixels = np.bincount(
        numbers(table["cluster"])[tips].astype(int), numbers(table["pixels"])[tips]
    )
    assert np.array_equal(pixels, np.bincount(stored["leaf_labels"]))


def test_the_search_gives_k_and_m_for_each_threshold():
    table = table_of("search")
    assert (table["plateau K"], table["plateau m"]) == (("3", "3", ""), ("1.6", "1.5", ""))
    assert table["K at m = 1.5"] == ("4", "3", "12")
    assert {"s = 0.90:  no plateau", "Chosen:  K = 3, m = 1.55"} <= set(words())


def test_correlations_and_pbm(stored):
    found = numbers(table_of("correlations")["r with 1"])
    assert np.array_equal(found, stored["membership_correlation"][:, 1])
    assert table_of("pbm") == {"clusters": ("2", "3", "4"), "PBM index": ("0.5", "2.25", "1.0")}
    assert "Highest at K = 3" in words()


@given(st.integers(1, 30_000), st.integers(1, 30_000), st.integers(1, 64))
def test_a_slide_of_any_size_gives_a_bounded_figure(rows, columns, panels):
    region = StoredRegion("a", "b", np.broadcast_to(np.int16(0), (rows, columns)), None, None)
    view = bounded([View.of(region, None)] * panels)[0]
    shape = region.labels[view.slices].shape
    assert shape == (len(view.rows), len(view.columns))
    assert max(shape) <= 2000
    assert 0 < np.prod(shape) <= min(1e6, 4e6 / panels)
    assert bool(view.notes) == (shape != (rows, columns))


def test_names_stay_text(tmp_path):
    names = "=1+1", "$x^$ <b>&\x07 組織"
    write_results(tmp_path / "odd", names=names)
    assert set(table_of("clusters", "odd")["region"]) == {f"'{name}" for name in names}
    assert "odd · $x^$ <b>&  組織" in words()


def test_long_tables_of_unlike_columns_are_stacked():
    content = csv_bytes([{"name": "a", "x": np.arange(40_000)}, {"@y": np.array([0.5, np.nan])}])
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    assert rows[0] == ["name", "x", "'@y"]
    assert rows[40_000:] == [["a", "39999", ""], ["", "", "0.5"], ["", "", ""]]


@pytest.mark.parametrize(
    ("kind", "part", "options", "remedy"),
    [
        ("bands", "bands", {}, "maps="),
        ("memberships", "memberships", {}, "method=fcm"),
        ("relief", "memberships", {}, "method=fcm"),
        ("correlations", "membership_correlation", {}, "method=fcm"),
        ("search", "search", {}, "method=fcm"),
        ("dendrogram", "linkage", {}, "method=hca"),
        ("clusters", "leaves", {"clusters": [2]}, "method=hca"),
        ("pbm", "pbm", {}, "clusters=auto"),
    ],
)
def test_a_missing_part_names_the_setting(tmp_path, kind, part, options, remedy):
    write_results(tmp_path / "bare", without=[part])
    with pytest.raises(KayserError, match=remedy):
        save_figure(kind, "bare", "out/a.png", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("kind", "results", "options", "message"),
    [
        ("pie", "results", {}, "The kinds are clusters, "),
        ("pbm", "nowhere", {}, "no results at nowhere"),
        ("pbm", [], {}, "at least one"),
        ("pbm", ["results", "pair"], {}, "Name one"),
        ("pbm", "pair", {}, "--region: left, right"),
        ("pbm", "pair", {"region": "top"}, "It has left, right"),
        ("pbm", "results", {"cluster": 0}, "only to memberships, spectra, relief"),
        ("pbm", "results", {"out": "a.jpg"}, r"end in \.png or \.svg"),
        ("spectra", "results", {"cluster": -1}, "from 0 to 2"),
        ("relief", "results", {}, "Give --cluster"),
        ("relief", "results", {"cluster": 0, "crop": (0, 0, 5, 2)}, "needs tissue"),
        ("bands", "results", {"band": "lipid"}, "It has amide_i, glycogen"),
        ("bands", "results", {"crop": (10, 0, 9, 5)}, "18 rows × 24 columns"),
        ("clusters", "results", {"clusters": [0]}, "1 to 64"),
        ("clusters", "results", {"clusters": [10**9]}, "1 to 64"),
        ("clusters", "results", {"clusters": range(1, 66)}, "a figure holds 64"),
    ],
)
def test_refusals(tmp_path, kind, results, options, message):
    write_results(tmp_path / "pair", names=("left", "right"))
    with pytest.raises(KayserError, match=message):
        save_figure(kind, results, **{"out": "a.png", **options})


def test_a_run_folder_is_named_for_the_run(tmp_path):
    shutil.copytree("results", "run/results")
    (tmp_path / "run/run.json").touch()
    assert "cluster in run, K = 3" in table_of("clusters", "run")


def test_an_earlier_figure_is_replaced():
    first = save_figure("pbm", "results", "a.png").picture.read_bytes()
    save_figure("correlations", "results", "a.svg")
    saved = save_figure("search", "results", "a.png")
    assert saved.picture.read_bytes() != first
    assert "plateau" in saved.table.read_text("utf-8")


@pytest.mark.parametrize("name", ["a.csv", "a.svg", "a.png"])
def test_other_and_edited_files_are_kept(tmp_path, name):
    save_figure("pbm", "results", "a.svg")
    with (tmp_path / name).open("ab") as file:
        file.write(b"mine")
    before = {path: path.read_bytes() for path in tmp_path.glob("a.*")}
    out = name.replace("csv", "svg")
    with pytest.raises(KayserError, match=f"{name} .* --overwrite"):
        save_figure("correlations", "results", out)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("a.*")}
    save_figure("pbm", "results", out, overwrite=True)
    assert not (tmp_path / name).read_bytes().endswith(b"mine")


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({"method": "hca", "maps": ["amide-i"]}, ["dendrogram", "bands", "spectra"]),
        ({"method": "fcm", "clusters": "auto"}, ["search", "correlations", "memberships"]),
        ({"method": "kmeans", "clusters": "auto"}, ["pbm"]),
    ],
)
def test_the_settings_that_messages_name_make_their_figures(settings, kinds):
    recipe = load_recipe("tissue", settings)
    result = analyze(kayser.Image.from_array(simulated_section(12, 12)[0], AXIS), recipe=recipe)
    result.save("real")
    count = len(result.mean_spectra)
    table = table_of("clusters", "real", clusters=[count] * (settings["method"] == "hca"))
    assert np.array_equal(numbers(table[f"cluster in real, K = {count}"]), result.labels.ravel())
    assert all(table_of(kind, "real") for kind in kinds)


def test_one_pixel_has_no_pbm_curve():
    image = kayser.Image.from_array(AXIS[None, None] / 2000, AXIS)
    analyze(image, recipe="plain", clusters="auto").save("lone")
    with pytest.raises(KayserError, match="too few distinct spectra"):
        save_figure("pbm", "lone", "lone.svg")
