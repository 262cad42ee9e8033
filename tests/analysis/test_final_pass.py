import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import AXIS, mosaic_files, simulated_section, write_files

import kayser
from kayser import Image
from kayser.analysis import Reason, analyze
from kayser.errors import RecipeError

CUBE, TRUTH = simulated_section()
IMAGE = Image.from_array(CUBE, AXIS)


def agreement(first, second):
    both = (first >= 0) & (second >= 0)
    return adjusted_rand_score(first[both], second[both])


class TestRealSection:
    def test_wax_is_rejected_and_the_edge_band_stands_apart(self, section):
        cube, axis = section
        labels = analyze(Image.from_array(cube, axis), clusters=6).labels
        amide = (cube[..., axis == 1656] - cube[..., axis == 1800])[..., 0]
        assert (labels[amide < 0.03] == -1).mean() >= 0.98
        assert (labels[amide > 0.1] >= 0).mean() >= 0.95
        edge = labels[58:68]
        band_rows = np.nonzero(labels == np.bincount(edge[edge >= 0]).argmax())[0]
        assert band_rows.size > 800
        assert ((band_rows >= 48) & (band_rows <= 73)).all()

    def test_inertia_is_that_of_ten_starts(self, section, against_ten_starts):
        for clusters in (6, 8, 11):
            labels = analyze(Image.from_array(*section), clusters=clusters).labels
            assert against_ten_starts(labels, clusters) <= 1.01

    @pytest.mark.parametrize("recipe", ["tissue", "dewax"])
    @pytest.mark.parametrize("rows", [86, 61])
    def test_the_map_holds_under_stripes_of_real_wax(self, section, recipe, rows):
        cube, axis = section
        wax = cube[80:].reshape(-1, axis.size)
        added = wax[np.random.default_rng(0).integers(len(wax), size=cube.shape[:2])]
        striped = cube + added * (np.arange(93) // 8 % 2)[:, None]
        plain, waxed = (
            analyze(Image.from_array(c[:rows], axis), clusters=6, recipe=recipe)
            for c in (cube, striped)
        )
        assert agreement(plain.labels, waxed.labels) >= 0.85

    def test_the_wax_model_comes_from_wax_and_never_from_thin_tissue(self, section):
        cube, axis = section
        origins = [
            analyze(Image.from_array(part, axis), recipe="dewax").model.program.learned["wax_model"]
            for part in (cube, cube[:61])
        ]
        assert "wax-only pixels" in origins[0]
        assert "band positions" in origins[1]


@pytest.mark.parametrize("recipe", ["tissue", "dewax"])
@pytest.mark.parametrize("waxed", [True, False])
def test_simulated_tissues_are_recovered_in_wax_or_out_of_it(recipe, waxed):
    cube, truth = simulated_section(waxed=waxed)
    labels = analyze(Image.from_array(cube, AXIS), recipe=recipe).labels
    np.testing.assert_array_equal(labels == -1, truth == -1)
    assert agreement(labels, truth) > 0.95


@pytest.mark.parametrize("recipe", ["tissue", "dewax", "plain"])
@pytest.mark.parametrize("size", [7, 32])
def test_the_result_depends_on_neither_tiling_nor_order(tmp_path, recipe, size):
    options = {"recipe": recipe, "clusters": 11, "settings": {"fit_pixels": 500}}
    whole = analyze(IMAGE, **options)
    tiled = kayser.open(write_files(tmp_path, mosaic_files(CUBE, size)))
    pieces = list(tiled.pieces)
    np.random.default_rng(0).shuffle(pieces)
    shuffled = analyze(Image(tiled.region, pieces), **options)
    np.testing.assert_array_equal(shuffled.model.centres, whole.model.centres)
    np.testing.assert_array_equal(shuffled.labels[:48, :64], whole.labels)


@pytest.mark.parametrize("recipe", ["tissue", "dewax", "plain"])
def test_axis_direction_type_and_memory_layout_change_nothing(recipe):
    expected = analyze(IMAGE, recipe=recipe).labels
    for cube, axis in [
        (CUBE[..., ::-1].copy(), AXIS[::-1]),
        (CUBE.astype(np.float64), AXIS),
        (np.asfortranarray(CUBE), AXIS),
    ]:
        np.testing.assert_array_equal(
            analyze(Image.from_array(cube, axis), recipe=recipe).labels, expected
        )


@pytest.mark.parametrize("recipe", ["tissue", "dewax"])
@pytest.mark.parametrize(
    ("bands", "value", "reason"),
    [
        (100, np.nan, Reason.INVALID),
        (100, np.inf, Reason.SATURATED),
        (100, -np.inf, Reason.SATURATED),
        (slice(345, 356), 6.0, Reason.SATURATED),
        (slice(None), 0.0, Reason.EMPTY),
    ],
)
def test_a_bad_pixel_affects_only_itself(recipe, bands, value, reason):
    spoiled = CUBE.copy()
    spoiled[30, 20, bands] = value
    clean, result = (analyze(Image.from_array(c, AXIS), recipe=recipe) for c in (CUBE, spoiled))
    expected = clean.labels.copy()
    expected[30, 20] = -1
    np.testing.assert_array_equal(result.labels, expected)
    assert result.reasons[30, 20] == reason
    assert np.isfinite(result.mean_spectra).all()


def test_plain_rejects_only_what_it_cannot_normalise():
    spoiled = CUBE.copy()
    spoiled[0, :3] = [[0], [np.nan], [1e30]]
    reasons = analyze(Image.from_array(spoiled, AXIS), recipe="plain").reasons
    assert reasons[0, :3].tolist() == [Reason.EMPTY, Reason.INVALID, Reason.SATURATED]
    assert np.count_nonzero(reasons) == 3


def test_wax_too_thick_to_see_through_rejects_nothing():
    opaque = CUBE.copy()
    opaque[::2, :, (AXIS > 1455) & (AXIS < 1475)] = np.inf
    result = analyze(Image.from_array(opaque, AXIS))
    np.testing.assert_array_equal(result.labels, analyze(IMAGE).labels)
    expected = [
        np.ma.masked_invalid(opaque[result.labels == k].astype(float)).mean(axis=0)
        for k in range(8)
    ]
    np.testing.assert_allclose(result.mean_spectra, expected, atol=1e-6)


def test_emsc_rejects_what_its_model_does_not_explain():
    spoiled = CUBE.copy()
    spoiled[30, 20] += 0.4 * np.sin(AXIS / 5)
    result = analyze(Image.from_array(spoiled, AXIS), recipe="dewax")
    assert np.argwhere(result.reasons == Reason.EMSC_RESIDUAL).tolist() == [[30, 20]]


def test_a_speck_of_tissue_in_an_empty_field_is_found():
    cube = np.zeros((200, 200, AXIS.size), np.float32)
    cube[50:54, 60:64] = CUBE[20:24, 20:24]
    result = analyze(Image.from_array(cube, AXIS), clusters=2, settings={"fit_pixels": 256})
    assert result.model.facts["pixels"] == (result.labels >= 0).sum() == 16


def test_data_that_is_not_tissue_is_pointed_to_the_plain_recipe():
    with pytest.raises(RecipeError, match=r"4 no_tissue.*--recipe plain"):
        analyze(Image.from_array(np.full((2, 2, AXIS.size), 0.1), AXIS))
    with pytest.raises(RecipeError, match="--recipe plain"):
        analyze(Image.from_array(CUBE, AXIS + 2000))


def test_several_images_share_one_model():
    other = Image.from_array(CUBE[::-1], AXIS)
    first, second = analyze([IMAGE, other]).regions
    np.testing.assert_array_equal(first.labels, second.labels[::-1])


def test_a_model_labels_new_images_that_have_its_bands():
    result = analyze(IMAGE)
    wider = Image.from_array(np.pad(CUBE[:9], [(0, 0), (0, 0), (5, 5)]), np.arange(940, 1811, 2))
    np.testing.assert_array_equal(analyze(wider, model=result.model).labels, result.labels[:9])
    np.testing.assert_array_equal(result.model.predict(wider), result.labels[:9])
    with pytest.raises(RecipeError, match="does not have the 426 bands"):
        result.model.predict(Image.from_array(CUBE, AXIS + 1))


def test_an_unreadable_tile_is_named_and_the_rest_go_on(tmp_path):
    image = kayser.open(write_files(tmp_path, mosaic_files(CUBE, 32)))
    (tmp_path / "Scan_0001_0000.dmd").unlink()
    result = analyze(image)
    assert (result.labels[:32, 32:] == -2).all()
    assert (result.labels == -2).sum() == 32 * 32
    assert "Scan_0001_0000.dmd" in result.notes[0]
