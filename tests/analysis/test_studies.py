"""The two studies' recipes, from end to end."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from kayser import Image
from kayser.analysis import absorbance, analyze
from kayser.simulators.optics import Artefacts, Bench, Geometry
from kayser.simulators.slides import Cervix, Skin
from kayser.transform import Transform


def measured(slide, side, pixel_size_um):
    """Through an FTIR array with every artefact on, after a purge; and the pixels' positions."""
    at_um, clock_s = [-5000.0, -5000.0, 0.0], [0.0]
    bench = Bench(
        slide,
        lambda: tuple(at_um),
        Geometry(side, side, pixel_size_um),
        Artefacts(),
        lambda: clock_s[0],
    )
    clock_s[0] = 1200
    transform = Transform(
        step_cm=1.266e-4, points=1024, fft_length=2048, range_cm1=(780, 2000), zero_path=128
    )

    def coadded():
        return np.mean(
            [bench.interferogram_sweep(1.266e-4, 1024, 128) for _ in range(16)],
            axis=0,
            dtype=np.float32,
        )

    background = coadded()
    at_um[:] = side * pixel_size_um / 2, side * pixel_size_um / 2, 0.0
    image = Image.from_interferograms(coadded(), transform, background=background)
    return Image.from_array(absorbance(image), image.wavenumber), (
        np.arange(side) + 0.5
    ) * pixel_size_um


@pytest.fixture(scope="module")
def cervix():
    image, line_um = measured(Cervix(), 64, 1000 / 64)
    return image, Cervix().truth(line_um, line_um)


def test_cervix_hca_recovers_the_layers(cervix):
    image, truth = cervix
    result = analyze(image, recipe="cervix-hca")
    inner = (ndimage.maximum_filter(truth, 5) == ndimage.minimum_filter(truth, 5)) & (truth >= 0)
    assert set(truth[inner]) == set(range(5))
    assert adjusted_rand_score(truth[inner], result.labels[inner]) >= 0.9
    assert result.model.facts["exact"]
    glycogen = [
        np.nanmean(result.bands["glycogen"][inner & (truth == layer)]) for layer in range(1, 5)
    ]
    assert glycogen == sorted(glycogen)


@pytest.mark.parametrize("method", ["ward", "average"])
def test_the_map_is_scipys_partition_of_the_same_spectra(cervix, method):
    image = Image.from_array(absorbance(cervix[0])[::2, ::2], cervix[0].wavenumber)
    settings = {"linkage": method, "clustering.window_cm1": [1000, 1200]}
    result = analyze(image, recipe="cervix-hca", clusters=7, settings=settings)
    program, kept = result.model.program, result.labels >= 0
    features, _ = program.transform(absorbance(image)[kept][:, program.bands])
    tree = linkage(
        features.astype(float), method, "euclidean" if method == "ward" else "correlation"
    )
    assert 1000 <= program.feature_wavenumber[0] < program.feature_wavenumber[-1] <= 1200
    assert adjusted_rand_score(fcluster(tree, 7, "maxclust"), result.labels[kept]) == 1


def test_too_many_pixels_for_exact_hca_take_the_hybrid_form_and_say_so(cervix, monkeypatch):
    monkeypatch.setattr("kayser.analysis.clustering.hierarchy.MAX_EXACT_POINTS", 2000)
    result = analyze(cervix[0], recipe="cervix-hca", settings={"leaves": 200})
    assert (result.model.facts["exact"], result.model.facts["leaves"]) == (False, 200)
    assert "hybrid" in result.notes[0]


def test_skin_fcm_shows_the_front_as_a_gradient_and_ignores_the_wax():
    slide = Skin()
    image, line_um = measured(slide, 64, 1100 / 64)
    result = analyze(image, recipe="skin-fcm")
    kept, fraction = result.labels >= 0, slide.tumour_fraction(line_um, line_um)
    tumour = result.memberships[
        [
            np.nanmean(m[fraction > 0.9]) > np.nanmean(m[kept & (fraction < 0.1)])
            for m in result.memberships
        ]
    ].sum(axis=0)
    steps = [
        np.nanmean(tumour[(fraction > low) & (fraction <= low + 0.2)])
        for low in (0.1, 0.3, 0.5, 0.7)
    ]
    assert (np.diff(steps) > 0.02).all()
    wax = slide.wax_thickness(line_um, line_um)[kept]
    assert (
        adjusted_mutual_info_score(
            np.digitize(wax, np.percentile(wax, [25, 50, 75])), result.labels[kept]
        )
        < 0.1
    )
    np.testing.assert_allclose(result.memberships[:, kept].sum(axis=0), 1, atol=1e-5)
    np.testing.assert_array_equal(result.memberships[:, kept].argmax(axis=0), result.labels[kept])


def test_skin_fcm_finds_its_own_k_and_m_on_the_real_section(section):
    image = Image.from_array(*section)
    results = [analyze(image, recipe="skin-fcm", settings={"seed": seed}) for seed in range(5)]
    counts = [len(result.memberships) for result in results]
    assert max(counts) - min(counts) <= 1
    assert 2 < min(counts) <= max(counts) < 20
    for result in results:
        assert result.model.facts["settled"]
        correlation = np.corrcoef(result.memberships[:, result.labels >= 0])
        assert correlation[np.triu_indices(len(correlation), 1)].max() <= 0.7


def test_cervix_hca_finds_regions_and_not_noise_on_the_real_section(section):
    labels = analyze(Image.from_array(*section), recipe="cervix-hca").labels
    both = (labels[1:] >= 0) & (labels[:-1] >= 0)
    chance = ((np.bincount(labels[labels >= 0]) / (labels >= 0).sum()) ** 2).sum()
    agreement = (labels[1:] == labels[:-1])[both].mean()
    assert (agreement - chance) / (1 - chance) > 0.5


def test_cervix_hca_runs_on_a_coarse_axis(cervix):
    cube, axis = absorbance(cervix[0])[::2, ::2, ::4], cervix[0].wavenumber[::4]
    assert np.diff(axis).min() > 15
    assert analyze(Image.from_array(cube, axis), recipe="cervix-hca").labels.max() == 4
