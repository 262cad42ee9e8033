import numpy as np
import pytest
import skfuzzy

from kayser import Image
from kayser.analysis import analyze
from kayser.analysis.clustering.fuzzy import FuzzyProblem, fuzzy_cmeans
from kayser.analysis.clustering.kmeans import means, quantise
from kayser.analysis.clustering.redundancy import (
    CEILING,
    fall_back,
    last_plateau,
    redundancy_search,
    trace_curves,
    vote,
)
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.simulators.slides import Skin, SkinTissue


def dewaxed(cube, wavenumber):
    """The skin study's features of the pixels that are kept, and which those are."""
    program = analyze(
        Image.from_array(cube, wavenumber), recipe="skin-fcm", clusters=1
    ).model.program
    features, reasons = program.transform(cube.reshape(-1, wavenumber.size)[:, program.bands])
    return features[reasons == 0], (reasons == 0).reshape(cube.shape[:2])


def search(points, seed=0, **options):
    return redundancy_search(points, np.ones(len(points)), seed, **options)


def highest_correlation(memberships):
    return np.corrcoef(memberships.T)[np.triu_indices(memberships.shape[1], 1)].max()


@pytest.fixture(scope="module")
def tissue(section):
    return np.random.default_rng(0).permutation(dewaxed(*section)[0])[:3000]


@pytest.fixture(scope="module")
def found(tissue):
    return search(tissue)


@pytest.mark.parametrize(
    ("curve", "pick"),
    [
        ([20, 20, 20, 20, 9, 9, 9, 9, 7, 6, 6, 5], (6, 2.3)),
        ([20, 20, 20, 20, 20, 20, 20, 20, 15, 13, 10, 7], (0, np.nan)),
        ([6, 6, 5, 6, 6, 6, 3, 1, 1, 1, 1, 1], (6, 1.7)),
        ([4] * 12, (4, 1.4)),
    ],
)
def test_a_curve_picks_its_last_plateau_below_the_ceiling(curve, pick):
    np.testing.assert_equal(last_plateau(np.array(curve)), pick)


def test_a_tied_vote_goes_to_the_smaller_and_only_its_voters_set_m():
    picks = np.array([0, 0, 0, 0, 5, 7, 5, 7, 6, 0])
    ms = np.array([np.nan] * 4 + [2.0, 1.4, 2.3, 1.4, 1.4, np.nan])
    assert vote(picks, ms) == (5, 2.15, 0.8)


def test_without_a_plateau_the_strictest_curve_gives_its_fewest_clusters():
    assert fall_back(np.array([[20, 20, 9, 5, 3, 1, 1, 1, 1, 1, 1, 1]])) == (3, 1.8, 0.5)


def test_each_m_starts_two_above_the_last_k():
    curves = trace_curves(lambda k, m: 0.72 if m == 1.5 and k > 13 else 0, lambda _: None)
    assert (curves[:5] == [20, 13, 15, 17, 19, *[20] * 7]).all()
    assert (curves[5:] == 20).all()


def test_noise_and_identical_points_are_one_cluster_and_unsettled():
    noise = np.random.default_rng(0).standard_normal((400, 100), np.float32)
    for points in (noise, noise[[0, 0, 0]]):
        heard = []
        result = search(points, progress=heard.append)
        assert (result.clusters, result.settled) == (1, False)
        assert not result.threshold_clusters.any()
        assert np.isnan(result.threshold_ms).all()
        assert heard == sorted(heard)
        assert (heard[0], heard[-1]) == (0, 1)


def test_k_is_lowered_if_the_final_fit_is_redundant(monkeypatch):
    generator = np.random.default_rng(0)
    points = generator.normal(size=(3, 60)).repeat(100, 0) + generator.normal(0, 0.5, (300, 60))

    def blind_up_to_five(self, sketch, m):
        return np.full((len(sketch.centres),) * 2, float(len(sketch.centres) > 5))

    monkeypatch.setattr(FuzzyProblem, "correlation", blind_up_to_five)
    result = search(points.astype(np.float32))
    assert (result.threshold_clusters == 5).all()
    assert result.clusters == 3
    assert highest_correlation(result.partition.memberships) <= result.threshold


def test_the_real_section_settles_below_the_ceiling_with_no_redundant_pair(found):
    assert found.settled
    assert 4 <= found.clusters <= 8
    assert found.curves.shape == (10, 12)
    assert found.curves.max() == CEILING
    assert found.fits < 120
    voters = found.thresholds[found.threshold_clusters == found.clusters]
    assert highest_correlation(found.partition.memberships) <= found.threshold <= voters.max()


def test_scikit_fuzzy_finds_the_same_memberships_in_the_real_section(tissue, found):
    spectra = tissue[:1500]
    ours = fuzzy_cmeans(spectra, np.ones(1500), found.clusters, found.m, 0)
    with single_threaded_blas():
        theirs = skfuzzy.cmeans(spectra.T, found.clusters, found.m, 1e-4, 500, seed=0)[1]
    theirs = theirs[np.argsort(-theirs.sum(axis=1))].T
    assert abs(ours.memberships - theirs).max() < 3e-3


def test_codes_with_their_spread_choose_as_their_pixels_do(tissue, found):
    ones = np.ones(len(tissue))
    labels = quantise(tissue, ones, 1000, np.random.default_rng(0))
    codes, weights = means(tissue, ones, labels)
    spreads = np.bincount(labels, ((tissue - codes[labels]) ** 2).sum(axis=1)) / weights
    assert abs(redundancy_search(codes, weights, 0, spreads=spreads).clusters - found.clusters) <= 1


def test_simulated_skin_has_a_graded_front_and_no_cluster_follows_the_wax():
    skin, line_um, axis = Skin(), np.arange(5.0, 1100, 12.5), np.arange(900.0, 1801, 2)
    cube = np.stack(list(skin.absorbance(line_um, line_um, axis)), axis=2)
    generator = np.random.default_rng(0)
    features, kept = dewaxed(cube + 0.002 * generator.standard_normal(cube.shape, np.float32), axis)
    chosen = search(generator.permutation(features)[:3000])
    ones = np.ones(len(features))
    memberships = fuzzy_cmeans(features, ones, chosen.clusters, chosen.m, 0).memberships
    fraction, wax, truth = (
        known(line_um, line_um)[kept]
        for known in (skin.tumour_fraction, skin.wax_thickness, skin.truth)
    )
    assert chosen.settled
    assert abs(np.corrcoef(wax, memberships.T)[0, 1:]).max() < 0.2

    # Mean memberships in five steps from dermis to tumour.
    steps, deep = np.minimum(fraction * 5, 4).astype(int), truth >= SkinTissue.RETICULAR_DERMIS
    profiles = np.array([memberships[deep & (steps == step)].mean(axis=0) for step in range(5)])
    dermis, tumour = profiles[:, profiles[0].argmax()], profiles[:, profiles[-1].argmax()]
    assert dermis[0] > 0.8 > dermis[1] > dermis[2] > dermis[4]
    assert tumour[0] < tumour[2] < tumour[3] < tumour[4]
    front = (fraction > 0.2) & (fraction < 0.8)
    assert np.median(memberships[front].max(axis=1)) < 0.7
    assert np.median(memberships[fraction > 0.99].max(axis=1)) > 0.7
