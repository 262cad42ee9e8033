import shutil

import h5py
import interferometer
import numpy as np
import pytest
from inquiry_support import (
    BLACK,
    COLUMNS,
    CUBE,
    DEAD,
    ROWS,
    WINDOWS,
    Scan,
    ask,
    byte_map,
    layers_of,
)
from matplotlib.path import Path as Outline
from support import AXIS, reference_features

import kayser
from kayser.analysis import absorbance, analyze, load_recipe
from kayser.analysis.chosen_pixels import mean_and_spread
from kayser.analysis.reasons import Reason
from kayser.errors import KayserError
from kayser.image import Region
from kayser.protocol.layers import layer_table
from kayser.protocol.questions import AskClusters, AskLayer, AskPixel, AskRegion, AskTree
from kayser.tile import Signal
from kayser.viewer.squares import TOP

OUTLINE = [(2.2, 5.1), (30.7, 11.3), (14.4, 30.2), (40.1, 70.6), (-3.3, 50.9)]
GOOD = np.isfinite(CUBE).all(axis=2) & (np.nanmax(CUBE, axis=2) < 3)


def expected_features():
    kept, features = reference_features(np.nan_to_num(CUBE))
    whole = np.full((ROWS, COLUMNS, features.shape[1]), np.nan)
    whole[kept] = features
    return kept & GOOD, whole


KEPT, FEATURES = expected_features()


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """One run while it is scanned and at its end, and another that is scanned with its model."""
    scan = Scan(tmp_path_factory.mktemp("run"), load_recipe(clusters=5))
    scanning, final = scan.push(*WINDOWS[:5]), (scan.push(WINDOWS[5]), scan.finish())[1]
    given = Scan(tmp_path_factory.mktemp("given"), final.model)
    with given.run:
        return {"scanning": scanning, "final": final, "given": given.push(*WINDOWS[:5])}


@pytest.fixture(params=["scanning", "final", "given"])
def subject(request, stages):
    return stages[request.param]


def inside(outline):
    centres = np.indices((ROWS, COLUMNS)).reshape(2, -1).T + 0.5
    return Outline(outline).contains_points(centres).reshape(ROWS, COLUMNS)


def number_map(subject, **fields):
    """A layer's values, and the least and greatest that each pixel's tile can hold."""
    values, low, high = np.full((3, ROWS, COLUMNS), np.nan)
    for tile, layer in layers_of(subject, kind="band", **fields)[0].items():
        window = subject.live.tiles[tile].window
        window.place(values, layer_table(layer)[np.frombuffer(layer.values, np.uint8)])
        low[window.slices], high[window.slices] = layer.limits
    return values, low, high


def mean_over(low, high):
    return CUBE[..., (low <= AXIS) & (high >= AXIS)].mean(axis=2, dtype=np.float64)


def test_a_pixel_has_its_own_raw_and_corrected_spectrum(subject):
    for row, column in np.argwhere(KEPT & (subject.live.labels > -2))[::97].tolist():
        reply = ask(subject, AskPixel, row=row, column=column)
        (curve,) = reply.curves
        assert (curve.place, reply.rejection, reply.wavenumber) == ((row, column), "", list(AXIS))
        np.testing.assert_array_equal(curve.raw, CUBE[row, column])
        np.testing.assert_allclose(curve.corrected, FEATURES[row, column], atol=2e-5)
    assert reply.corrected_wavenumber == AXIS[(AXIS < 1340) | (AXIS > 1500)].tolist()
    assert reply.provisional == (subject.model is None)


def test_a_rejected_pixel_says_why_and_still_has_its_raw_spectrum(subject):
    blank = tuple(np.argwhere(~KEPT & GOOD)[0].tolist())
    for place, cause in [(DEAD, "Invalid"), (BLACK, "Saturated"), (blank, "No tissue")]:
        reply = ask(subject, AskPixel, row=place[0], column=place[1])
        assert reply.rejection.startswith(f"{cause}. ")
        assert reply.curves[0].corrected == []
        np.testing.assert_array_equal(reply.curves[0].raw, CUBE[place])


def test_reasons_are_those_of_analyze_just_where_the_map_shows_a_rejection(subject):
    reasons, labels = byte_map(subject, kind="reasons"), subject.live.labels
    expected = analyze(kayser.Image.from_array(CUBE, AXIS)).reasons.astype(int)
    np.testing.assert_array_equal(reasons >= 0, labels == -1)
    np.testing.assert_array_equal(reasons[labels == -1], expected[labels == -1])
    assert layers_of(subject, kind="reasons")[1] == {1: "Invalid", 2: "Saturated", 3: "No tissue"}


def test_every_reason_has_its_words():
    assert all(reason.label and reason.meaning.endswith(".") for reason in Reason)


@pytest.mark.parametrize("place", [(-1, 3), (3, -1), (ROWS, 3), (3, COLUMNS), (30, 60), (2**62, 0)])
def test_a_pixel_that_is_not_on_the_map_is_refused(stages, place):
    with pytest.raises(KayserError, match="shows nothing at row"):
        ask(stages["scanning"], AskPixel, row=place[0], column=place[1])


def test_a_region_gives_the_mean_and_spread_of_its_tissue_and_some_of_its_pixels(subject):
    reply, labels = ask(subject, AskRegion, polygon=OUTLINE), subject.live.labels
    chosen, (mean, *pixels) = inside(OUTLINE) & (labels >= 0), reply.curves
    assert mean.pixels == chosen.sum()
    assert (
        reply.note == f"Rejected pixels are left out: {(inside(OUTLINE) & (labels == -1)).sum()}."
    )
    np.testing.assert_allclose(mean.raw, CUBE[chosen].mean(axis=0, dtype=float), atol=1e-6)
    np.testing.assert_allclose(mean.raw_spread, CUBE[chosen].std(axis=0, dtype=float), atol=1e-6)
    np.testing.assert_allclose(mean.corrected, FEATURES[chosen].mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(mean.corrected_spread, FEATURES[chosen].std(axis=0), atol=1e-5)
    assert len({curve.place for curve in pixels}) == 20
    for curve in pixels:
        assert chosen[curve.place]
        np.testing.assert_array_equal(curve.raw, CUBE[curve.place])
        np.testing.assert_allclose(curve.corrected, FEATURES[curve.place], atol=2e-5)


def test_a_band_that_some_pixels_lack_has_the_mean_of_the_others():
    spectra = np.random.default_rng(0).random((9, 4), np.float32)
    spectra[::2, 1], spectra[:, 3] = np.nan, np.nan
    mean, spread = mean_and_spread(spectra)
    np.testing.assert_allclose(mean, [*np.nanmean(spectra[:, :3], axis=0), np.nan], rtol=1e-6)
    np.testing.assert_allclose(spread, [*np.nanstd(spectra[:, :3], axis=0), np.nan], rtol=1e-6)


def test_a_region_without_tissue_gives_its_raw_spectra(subject):
    row, column = DEAD
    square = [(row, column), (row, column + 1), (row + 1, column + 1), (row + 1, column)]
    reply = ask(subject, AskRegion, polygon=square)
    np.testing.assert_array_equal(reply.curves[0].raw, CUBE[DEAD])
    assert (reply.curves[0].corrected, reply.note[:28]) == ([], "Every pixel here is rejected")


@pytest.mark.parametrize(
    "outline",
    [
        [(-9, -9), (-1, -9), (-1, -1)],
        [(3, 3)] * 3,
        [(20, 50), (35, 50), (35, 65)],
        [(0, 0), (9, np.nan), (9, 9)],
        [(0, 0), (1e300, 0), (9, 9)],
    ],
)
def test_a_region_without_a_scanned_pixel_is_refused(stages, outline):
    with pytest.raises(KayserError, match="Draw it"):
        ask(stages["scanning"], AskRegion, polygon=outline)


def test_a_huge_region_is_sampled_from_a_bounded_number_of_tiles(stages, monkeypatch):
    monkeypatch.setattr("kayser.daemon.inquiry.drawing._MOST_PIXELS", 400)
    monkeypatch.setattr("kayser.daemon.inquiry.drawing._MOST_VALUES_READ", CUBE.size // 2)
    reply = ask(stages["final"], AskRegion, polygon=[(-1e6, -1e6), (-1e6, 1e7), (1e7, -1e6)])
    assert (reply.curves[0].pixels, reply.note[:38]) == (
        KEPT.sum(),
        "The mean is of a sample of 400 pixels.",
    )
    assert len({(c.place[0] // 18, c.place[1] // 22) for c in reply.curves[1:]}) == 3
    np.testing.assert_allclose(reply.curves[0].raw, CUBE[KEPT].mean(axis=0), atol=0.04)


def test_each_cluster_has_the_mean_of_the_pixels_that_show_it(subject):
    reply, labels = ask(subject, AskClusters), subject.live.labels
    assert len(reply.curves) == len(subject.live.legend) == 5
    for label, curve in enumerate(reply.curves):
        own = labels == label
        assert curve.pixels == own.sum()
        np.testing.assert_allclose(curve.raw, CUBE[own].mean(axis=0, dtype=float), atol=1e-5)
        np.testing.assert_allclose(curve.corrected, FEATURES[own].mean(axis=0), atol=2e-3)


@pytest.mark.parametrize(
    ("asked", "bands"),
    [
        ((1640, 1660), (1640, 1660)),
        ((1103.5, 1020), (1020, 1102)),
        ((1544.4, 1544.9), (1544, 1544)),
    ],
)
def test_a_band_is_the_mean_absorbance_over_its_range(subject, asked, bands):
    values, low, high = number_map(subject, band_cm1=asked)
    expected = mean_over(*bands).clip(low, high)
    np.testing.assert_array_equal(np.isnan(values), np.isnan(expected))
    assert np.nanmax(np.abs(values - expected) / (high - low)) < 0.501 / 254
    assert np.mean((mean_over(*bands) < low) | (mean_over(*bands) > high)) < 0.01


def test_a_ratio_has_values_in_tissue_alone(subject):
    values, low, high = number_map(subject, band_cm1=(1070, 1090), over_cm1=(1645, 1665))
    np.testing.assert_array_equal(np.isfinite(values), subject.live.labels >= 0)
    expected = (mean_over(1070, 1090) / mean_over(1645, 1665)).clip(low, high)
    assert np.nanmax(np.abs(values - expected) / (high - low)) < 0.501 / 254


@pytest.mark.parametrize("band", [None, (2800, 3000), (np.nan, 1650), (np.inf, np.inf)])
def test_a_band_that_was_not_measured_is_refused(stages, band):
    with pytest.raises(KayserError, match=r"Nothing was measured|needs `band_cm1`"):
        ask(stages["final"], AskLayer, kind="band", tiles=[1], band_cm1=band)


def test_layers_come_a_moment_at_a_time_and_a_tile_that_is_not_shown_is_empty(stages, monkeypatch):
    reply = ask(stages["scanning"], AskLayer, kind="reasons", tiles=[6, 2])
    assert (reply.tiles[6].limits, len(reply.tiles[2].values)) == (None, 18 * 22)
    monkeypatch.setattr("kayser.daemon.inquiry.layers._MOMENT_S", -1)
    assert list(ask(stages["scanning"], AskLayer, kind="reasons", tiles=[3, 2]).tiles) == [3]


def test_a_damaged_tile_is_named_and_does_not_hold_up_the_others(tmp_path):
    scan = Scan(tmp_path, load_recipe())
    with scan.run:
        subject = scan.push(*WINDOWS[:2])
    with (tmp_path / "tiles/000001.h5").open("r+b") as file:
        file.seek(-10, 2)
        file.write(b"rot")
    band = {"kind": "band", "band_cm1": (1640, 1660)}
    assert list(ask(subject, AskLayer, tiles=[1, 2], **band).tiles) == [2]
    with pytest.raises(KayserError, match=r"000001\.h5 is damaged"):
        ask(subject, AskLayer, tiles=[1], **band)


def test_a_learned_correction_is_provisional_and_then_the_final_passes(tmp_path):
    scan = Scan(tmp_path, load_recipe("dewax", {"minimum_scale": 0.8}))
    during, after = scan.push(*WINDOWS), scan.finish()
    row, column = np.argwhere((during.live.labels >= 0) & (after.live.labels >= 0))[300].tolist()
    early, late = (ask(each, AskPixel, row=row, column=column) for each in (during, after))
    expected = after.model.program.transform(CUBE[row, column][None])[0][0]
    assert (early.provisional, late.provisional) == (True, False)
    np.testing.assert_allclose(late.curves[0].corrected, expected, atol=1e-6)
    np.testing.assert_allclose(early.curves[0].corrected, expected, atol=1e-2)

    assert (during.live.labels == -1).sum() != (after.live.labels == -1).sum()
    for subject in (during, after):
        reasons = byte_map(subject, kind="reasons")
        np.testing.assert_array_equal(reasons >= 0, subject.live.labels == -1)
        for reason, name in layers_of(subject, kind="reasons")[1].items():
            row, column = np.argwhere(reasons == reason)[0].tolist()
            assert ask(subject, AskPixel, row=row, column=column).rejection.startswith(name)
    with h5py.File(tmp_path / "results/maps.h5") as file:
        np.testing.assert_array_equal(reasons.clip(0), file["section/reasons"])
    names = layers_of(during, kind="reasons")[1]
    assert "Set aside for now" in names.values()
    assert max(names) <= TOP  # the page takes higher bytes for "not scanned" and the like


def test_a_scan_without_tissue_so_far_gives_raw_spectra_and_reasons(tmp_path):
    scan, blank = Scan(tmp_path, load_recipe("dewax")), np.full_like(CUBE, 0.01)
    with scan.run:
        subject = scan.push(WINDOWS[1], cube=blank)
    reply = ask(subject, AskPixel, row=3, column=25)
    assert (reply.rejection[:9], reply.curves[0].raw) == ("No tissue", blank[0, 0].tolist())
    for kind in (AskTree, AskClusters):
        with pytest.raises(KayserError, match="has no tissue yet"):
            ask(subject, kind)


def test_a_tile_that_is_measured_again_gives_its_new_spectra(tmp_path):
    scan = Scan(tmp_path, load_recipe())
    with scan.run:
        before, after = scan.push(WINDOWS[1]), scan.push(WINDOWS[1], cube=2 * CUBE)
    for subject, factor in ((before, 1), (after, 2)):
        raw = ask(subject, AskPixel, row=5, column=40).curves[0].raw
        np.testing.assert_array_equal(raw, factor * CUBE[5, 40])


def test_a_pixel_of_interferograms_is_that_of_absorbance(tmp_path):
    transform = interferometer.settings()
    sample, blank = interferometer.measure(interferometer.heights(5, 7))
    axis = tuple(transform.wavenumber.tolist())
    region = Region("ifg", 5, 14, Signal.INTERFEROGRAM, axis, transform=transform)
    scan = Scan(tmp_path, load_recipe("plain", clusters=3), region)
    scan.pusher.push_background(blank * np.linspace(1, 1.5, 35).reshape(5, 7))
    scan.pusher.push(sample, top=0, left=7)
    subject, cube = scan.finish(), absorbance(kayser.open(tmp_path))
    for row, column in [(0, 7), (3, 12), (4, 8)]:
        raw = ask(subject, AskPixel, row=row, column=column).curves[0].raw
        np.testing.assert_allclose(raw, cube[row, column], atol=1e-6)


def test_results_that_were_replaced_are_not_taken_for_those_shown(tmp_path):
    scan = Scan(tmp_path, load_recipe(clusters=3))
    scan.push(WINDOWS[1])
    subject = scan.finish()
    analyze(kayser.open(tmp_path), clusters=4).save(tmp_path / "results")
    with pytest.raises(KayserError, match="have been replaced or removed"):
        ask(subject, AskClusters)
    shutil.rmtree(tmp_path / "results")
    with pytest.raises(KayserError, match="have been replaced or removed"):
        ask(subject, AskPixel, row=5, column=40)
