import numpy as np
import pytest
import skfuzzy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kayser.analysis.clustering.fuzzy import fuzzy_cmeans, membership_correlation, to_memberships
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.errors import KayserError


def blobs(count=600, dimensions=50, groups=4, noise=0.5, seed=0):
    generator = np.random.default_rng(seed)
    shares = np.arange(1, groups + 1) / np.arange(1, groups + 1).sum()
    centres = generator.normal(size=(groups, dimensions))
    points = centres[generator.choice(groups, count, p=shares)]
    return (points + noise * generator.normal(size=points.shape)).astype(np.float32)


def fit(points, clusters=4, m=2.0, **options):
    return fuzzy_cmeans(points, np.ones(len(points)), clusters, m, 0, **options)


@pytest.mark.parametrize(("dimensions", "m"), [(3, 2.0), (50, 1.4), (50, 2.5), (300, 1.6)])
def test_memberships_are_those_that_scikit_fuzzy_finds_from_its_own_start(dimensions, m):
    points = blobs(dimensions=dimensions)
    with single_threaded_blas():
        centres, memberships, _, _, objectives, *_ = skfuzzy.cmeans(
            points.T, 4, m, 1e-6, 500, seed=0
        )
    order = np.argsort(-memberships.sum(axis=1))
    ours = fit(points, m=m)
    assert ours.centres.dtype == ours.memberships.dtype == np.float32
    assert ours.memberships == pytest.approx(memberships[order].T, abs=3e-4)
    assert ours.centres == pytest.approx(centres[order], abs=3e-4)
    assert ours.objective == pytest.approx(objectives[-1], rel=1e-5)


def test_a_weight_counts_as_so_many_copies():
    points, copies = blobs(), np.random.default_rng(0).integers(0, 4, 600)
    weighted = fuzzy_cmeans(points, copies.astype(float), 4, 2.0, 0)
    repeated = fit(points.repeat(copies, axis=0))
    assert weighted.centres == pytest.approx(repeated.centres, abs=1e-4)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e25, 0), (1, 100)])
def test_scale_and_offset_change_nothing(scale, offset):
    plain, moved = fit(blobs()), fit(blobs() * np.float32(scale) + offset)
    assert moved.memberships == pytest.approx(plain.memberships, abs=1e-4)
    assert moved.objective / scale**2 == pytest.approx(plain.objective, rel=1e-5)


def test_a_spread_acts_like_noise_in_another_dimension():
    points = blobs(dimensions=20)
    pairs = np.column_stack([np.tile(points, (2, 1)), np.repeat(np.float32([-0.4, 0.4]), 600)])
    spread = fit(points, spreads=np.full(600, 0.4**2))
    assert spread.memberships == pytest.approx(fit(pairs).memberships[:600], abs=3e-4)


def test_previous_centres_decide_between_equal_optima_but_do_not_trap():
    square = np.float32([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    for previous in np.float32([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]]):
        centres = fit(square, 2, 1.2, previous=previous).centres
        assert abs(centres) == pytest.approx(abs(previous), abs=0.01)
    for previous in (np.zeros((4, 50), np.float32), np.ones((2, 50), np.float32)):
        assert fit(blobs(), previous=previous).centres == pytest.approx(fit(blobs()).centres)


@pytest.mark.parametrize("dimensions", [1, 60])
@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [0, 1, 1, 0, 1], [2, 1, 2, 0, 2, 1]])
def test_few_distinct_points_get_a_cluster_each(rows, dimensions):
    points = blobs(dimensions=dimensions)[rows]
    found = fit(points, clusters=8)
    assert len(found.centres) == len(set(rows))
    assert found.memberships @ found.centres == pytest.approx(points, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 1.0}, "above 1"),
        ({"m": np.nan}, "above 1"),
        ({"clusters": 0}, "at least one cluster"),
        ({"weights": np.zeros(3)}, "one above zero"),
        ({"weights": np.array([1.0, -1, 1])}, "at least zero"),
        ({"points": np.float32([[0], [np.nan], [1]])}, "not finite"),
        ({"points": np.float32([[0], [np.inf], [1]])}, "not finite"),
    ],
)
def test_bad_input_is_refused(change, message):
    good = {"points": blobs(3), "weights": np.ones(3), "clusters": 2, "m": 2.0, "seed": 0}
    with pytest.raises(KayserError, match=message):
        fuzzy_cmeans(**good | change)


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 20), st.integers(1, 70)),
        elements=st.floats(2.0**-40, 2.0**40, width=32),
    ),
    st.floats(1.05, 6),
)
def test_to_memberships_follows_the_formula(squared, m):
    shares = (squared.min(axis=0) / squared.astype(float)) ** (1 / (m - 1))
    to_memberships(squared, m)
    assert squared == pytest.approx(shares / shares.sum(axis=0), abs=2e-6)


def test_to_memberships_keeps_odd_columns_to_themselves():
    block = np.float32([[0, -1e-9, 0, np.nan, 1, np.inf, 1, 7], [1, 1, 0, 1, np.nan, 1, 3, 7]])
    to_memberships(block[:, :-1], 2)
    first = np.array([1, 1, 0.5, np.nan, np.nan, 0, 0.75])
    np.testing.assert_allclose(block[:, :-1], [first, 1 - first], rtol=1e-6)
    assert (block[:, -1] == 7).all()


def test_correlation_is_pearsons_and_a_constant_is_redundant():
    generator = np.random.default_rng(0)
    memberships = generator.dirichlet([1, 2, 3], 20000).astype(np.float32)
    copies = generator.integers(0, 3, 20000)
    expected = np.corrcoef(memberships.repeat(copies, axis=0).T)
    assert membership_correlation(memberships, copies.astype(float)) == pytest.approx(expected)
    memberships[:, 1] = 0.3
    assert (membership_correlation(memberships, np.ones(20000))[1] == 1).all()
