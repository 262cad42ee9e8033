from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.signal import savgol_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score

from kayser.errors import ConfigError
from kayser.simulators.slides import (
    BladderTma,
    BowelWall,
    Cervix,
    CervixLayer,
    ColonTma,
    ImageSlide,
    Skin,
    SkinTissue,
    Tissue,
    TmaLayout,
)

AXIS = np.arange(952.0, 1801.0, 4.0)
LINE_UM = np.arange(5.0, 1100.0, 10.0)
TURNED = TmaLayout(2, 2, pitch_um=500, diameter_um=350, rotation_deg=-20)
PICTURE = np.random.default_rng(0).random((2, 30, 40), np.float32)
SLIDES = [
    BowelWall(1100, 1100),
    Cervix(),
    Skin(),
    ColonTma(TURNED),
    BladderTma(TURNED),
    ImageSlide(PICTURE, np.array([1000.0, 1700.0]), (30.0, 20.0)),
]
each_slide = pytest.mark.parametrize("slide", SLIDES, ids=lambda slide: type(slide).__name__)


def cube(slide, x_um=LINE_UM, y_um=LINE_UM, axis=AXIS):
    return np.stack(list(slide.absorbance(x_um, y_um, np.array(axis, float))), axis=2)


def features(spectra):
    noisy = spectra + np.random.default_rng(0).normal(0, 0.003, spectra.shape)
    slopes = savgol_filter(noisy, 5, 2, deriv=1)[:, (AXIS < 1340) | (AXIS > 1500)]
    return slopes / np.linalg.norm(slopes, axis=1, keepdims=True)


@each_slide
def test_negative_positions_are_bare(slide):
    assert cube(slide).max() > 0.5
    assert not cube(slide, -LINE_UM[::9], LINE_UM[::9]).any()
    assert not cube(slide, LINE_UM[::9], -LINE_UM[::9]).any()


@each_slide
def test_any_tiling_or_turn_sees_the_same_slide(slide):
    whole = cube(slide, axis=[1080, 1462, 1655])
    part = cube(slide, LINE_UM[40:41], LINE_UM[30:90], [1080, 1462, 1655])
    np.testing.assert_allclose(part, whole[30:90, 40:41], atol=1e-6)
    y_um, x_um = np.meshgrid(LINE_UM, LINE_UM)  # x runs down the rows
    turned = cube(slide, x_um, y_um, [1080, 1462, 1655]).swapaxes(0, 1)
    assert np.mean(abs(turned - whole) > 1e-4) < 1e-3  # rounding may move a boundary


def test_bands_lie_where_the_textbooks_put_them():
    axis = np.arange(750.0, 4000.0)
    skin, line_um = Skin(), LINE_UM[::5]
    spectra, truth = cube(skin, line_um, line_um, axis), skin.truth(line_um, line_um)
    tumour, wax = (spectra[truth == t].mean(axis=0) for t in (SkinTissue.TUMOUR, SkinTissue.NONE))

    def peak(spectrum, low, high):
        return axis[np.argmax(spectrum * ((axis > low) & (axis < high)))]

    ranges = [(1000, 1150), (1200, 1300), (1500, 1600), (1600, 1700), (3100, 3600)]
    found = [peak(tumour, *span) for span in ranges]
    assert found == pytest.approx([1082, 1238, 1544, 1654, 3295], abs=8)
    ranges = [(1350, 1400), (1400, 1500), (2800, 2880), (2880, 3000)]
    assert [peak(wax, *span) for span in ranges] == pytest.approx([1378, 1463, 2849, 2918], abs=3)


def test_glycogen_rises_through_the_cervix_and_layers_blend_but_can_be_found():
    spectra, truth = cube(Cervix()), Cervix().truth(LINE_UM, LINE_UM)
    glycogen = spectra[..., AXIS == 1024] - spectra[..., AXIS == 984]
    assert (np.diff([glycogen[truth == layer].mean() for layer in range(1, 5)]) > 0.02).all()

    inner = (minimum_filter(truth, 5) == maximum_filter(truth, 5))[::2, ::2]
    spectra, truth = spectra[::2, ::2], truth[::2, ::2]
    tissue = truth != CervixLayer.NONE
    labels = fcluster(linkage(features(spectra[tissue]), "ward"), 5, "maxclust")
    assert adjusted_rand_score(truth[tissue], labels) < 0.95
    assert adjusted_rand_score(truth[tissue & inner], labels[inner[tissue]]) > 0.9


def test_the_invasion_front_is_gradual_and_the_wax_ignores_it():
    skin = Skin()
    fraction, wax = skin.tumour_fraction(LINE_UM, LINE_UM), skin.wax_thickness(LINE_UM, LINE_UM)
    spectra, truth = cube(skin, axis=[1338, 1322, 1655, 1462, 1490]), skin.truth(LINE_UM, LINE_UM)
    dermis = truth >= SkinTissue.RETICULAR_DERMIS
    collagen = ((spectra[..., 0] - spectra[..., 1]) / spectra[..., 2].clip(0.1))[dermis]
    assert np.mean((fraction > 0.1) & (fraction < 0.9)) > 0.08
    assert np.corrcoef(collagen, fraction[dermis])[0, 1] < -0.9
    assert np.corrcoef((spectra[..., 3] - spectra[..., 4]).ravel(), wax.ravel())[0, 1] > 0.85
    assert wax.max() > 2 * wax.min()
    assert abs(np.corrcoef(wax[dermis], fraction[dermis])[0, 1]) < 0.25


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(2, 5), st.floats(-180, 180), st.integers(0, 99))
def test_cores_lie_where_they_are_listed(rows, columns, rotation_deg, seed):
    layout = TmaLayout(rows, columns, rotation_deg=rotation_deg, missing_fraction=0.25)
    tma = BladderTma(layout, seed)
    x_um, y_um = np.arange(0, tma.width_um, 50), np.arange(0, tma.height_um, 50)
    place = tma.place_at(x_um, y_um)
    assert len(tma.places) - len(tma.cores) == round(rows * columns / 4)
    assert np.array_equal(place >= 0, tma.truth(x_um, y_um) != Tissue.NONE)
    for index, core in enumerate(tma.places):
        down, across = np.nonzero(place == index)
        share = down.size * 50**2 / (np.pi * 500**2)
        low, high = (0, 0) if core.missing else (0.5, 0.8) if core.torn else (0.85, 1.03)
        assert low <= share <= high
        if not (core.missing or core.torn):
            assert (x_um[across].mean(), y_um[down].mean()) == pytest.approx(core.centre_um, abs=25)
    step_um = np.subtract(tma.places[1].centre_um, tma.places[0].centre_um)
    angle = np.radians(rotation_deg)
    assert step_um == pytest.approx(1500 * np.array([np.cos(angle), np.sin(angle)]), abs=170)


def test_patients_have_several_cores_and_belong_to_one_slide():
    def labels_by_patient(tma):
        patients = {core.patient for core in tma.places}
        return {p: sorted(c.label for c in tma.places if c.patient == p) for p in patients}

    colon, bladder = labels_by_patient(ColonTma()), labels_by_patient(BladderTma(seed=1))
    assert list(colon.values()) == [["normal", "tumour"]] * 12
    assert sorted(bladder.values()) == [["non-responder"] * 2] * 6 + [["responder"] * 2] * 6
    assert not colon.keys() & bladder.keys()


def test_cores_that_would_overlap_are_refused():
    with pytest.raises(ConfigError, match="overlap"):
        TmaLayout(pitch_um=1000)


@pytest.mark.parametrize("kind", [ColonTma, BladderTma])
def test_new_patients_are_harder_than_known_ones_but_not_hopeless(kind):
    def epithelial_pixels(tma):
        x_um, y_um = np.arange(0, tma.width_um, 140), np.arange(0, tma.height_um, 140)
        kept = np.isin(tma.truth(x_um, y_um), [Tissue.TUMOUR, Tissue.EPITHELIUM])
        labels = np.array([core.label for core in tma.places])[tma.place_at(x_um, y_um)]
        return features(cube(tma, x_um, y_um)[kept]), labels[kept]

    def accuracy(tma):
        model = LinearDiscriminantAnalysis("lsqr", "auto").fit(*epithelial_pixels(tma))
        return model.score(*epithelial_pixels(replace(tma, seed=1)))

    tma = kind(TmaLayout(6, 8))
    assert 0.62 < accuracy(tma) < min(0.92, accuracy(replace(tma, patient_spread=0)) - 0.03)
