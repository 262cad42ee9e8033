import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from kayser.analysis.classifying.pls import CrossProducts, first_minimum


def mixtures(rows=120, bands=30, targets=1, groups=6, seed=0):
    generator = np.random.default_rng(seed)
    amounts = generator.normal(size=(rows, 5)) * [8, 4, 2, 1, 0.5]
    features = amounts @ generator.random((5, bands)) + generator.normal(3, 0.3, (rows, bands))
    wanted = amounts @ generator.normal(size=(5, targets)) + generator.normal(size=(rows, targets))
    return features, wanted, np.ones(rows), 3 * generator.permutation(np.arange(rows) % groups)


def peer(components):
    return PLSRegression(components, scale=False, tol=1e-26, max_iter=100_000)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(12, 80), st.integers(6, 100), st.integers(1, 3), st.integers(1, 6))
def test_it_is_scikit_learns_model(rows, bands, targets, components):
    features, wanted, *rest = mixtures(rows, bands, targets, seed=rows)
    ours = CrossProducts(features, wanted, *rest).fit(components)
    theirs = peer(components).fit(features, wanted)
    assert ours.coefficients() == pytest.approx(theirs.coef_.T, abs=1e-8)
    assert ours.predict(features + 1) == pytest.approx(theirs.predict(features + 1), abs=1e-7)
    assert np.abs(ours.loadings) == pytest.approx(np.abs(theirs.x_loadings_.T), abs=1e-7)


@pytest.mark.parametrize(
    ("rows", "targets", "groups"), [(120, 1, 6), (120, 3, 2), (20, 1, 20), (2500, 2, 2)]
)
def test_leaving_out_groups_is_refitting_without_them(rows, targets, groups):
    features, wanted, weights, group = mixtures(rows, 30, targets, groups)
    products = CrossProducts(features, wanted, weights, group)
    for components, rmse in enumerate(products.held_out_rmse(5), 1):
        refitted = cross_val_predict(
            peer(components), features, wanted, groups=group, cv=LeaveOneGroupOut()
        )
        assert products.held_out_predictions(components) == pytest.approx(refitted, abs=1e-7)
        assert rmse**2 == pytest.approx(((refitted - wanted) ** 2).sum() / targets / (rows - 1))
    assert products.rmse_of_mean() ** 2 == pytest.approx(wanted.var(axis=0, ddof=1).mean())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 2), st.sampled_from([1e-200, 1.0, 1e200]))
def test_weights_count_as_copies(seed, targets, unit):
    features, wanted, _, groups = mixtures(targets=targets, seed=seed)
    copies = np.random.default_rng(seed).integers(0, 4, len(groups))
    rows = np.arange(len(groups)).repeat(copies)
    weighted = CrossProducts(features, wanted, unit * copies, groups)
    repeated = CrossProducts(features[rows], wanted[rows], np.ones(len(rows)), groups[rows])
    assert weighted.fit(4).coefficients() == pytest.approx(repeated.fit(4).coefficients())
    assert weighted.held_out_predictions(4)[rows] == pytest.approx(repeated.held_out_predictions(4))
    divisors = (1 - 1 / len(rows)) / (1 - 1 / np.count_nonzero(copies))
    assert weighted.held_out_rmse(4) ** 2 == pytest.approx(
        repeated.held_out_rmse(4) ** 2 * divisors
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e7)])
def test_units_and_offsets_change_nothing(scale, offset):
    features, *rest = mixtures()
    moved = CrossProducts(scale * features + offset, *rest)
    assert moved.held_out_rmse(8) == pytest.approx(CrossProducts(features, *rest).held_out_rmse(8))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 3))
def test_components_beyond_the_rank_give_least_squares(seed, rank, targets):
    features, wanted, *rest = mixtures(bands=rank, targets=targets, seed=seed)
    generator = np.random.default_rng(seed)
    wide = np.c_[features @ generator.normal(size=(rank, 20)), np.full(len(features), 0.1)]
    products = CrossProducts(wide, wanted, *rest)
    least_squares = np.linalg.lstsq(wide - wide.mean(axis=0), wanted, rcond=1e-10)[0]
    assert products.fit(15).coefficients() == pytest.approx(least_squares, abs=1e-6)
    assert not products.fit(15).loadings[rank:].any()
    errors = products.held_out_rmse(15)
    assert errors[rank:] == pytest.approx(errors[rank - 1])
    assert first_minimum(errors) <= rank


def test_a_band_far_larger_than_the_rest_does_not_hide_them():
    features, wanted, *rest = mixtures(bands=4)
    features[:, 0] *= 1e5
    expected = LinearRegression().fit(features / features.std(axis=0), wanted)
    predicted = CrossProducts(features, wanted, *rest).fit(4).predict(features)
    assert predicted == pytest.approx(expected.predict(features / features.std(axis=0)), abs=1e-4)


def test_constant_features_predict_the_mean():
    features, wanted, *rest = mixtures()
    model = CrossProducts(np.full_like(features, 0.3), wanted, *rest).fit(3)
    assert model.predict(features) == pytest.approx(wanted.mean())


def test_of_two_patients_each_is_given_the_others_target():
    features, _, weights, groups = mixtures(groups=2)
    wanted = np.where(groups, 9.0, 1.0)[:, None]
    products = CrossProducts(features, wanted, weights, groups)
    assert products.held_out_predictions(20) == pytest.approx(10 - wanted)


def test_a_band_that_varies_in_one_group_only_is_ignored_without_it():
    features, wanted, weights, groups = mixtures(bands=3)
    own = groups == groups[0]
    wider = np.c_[features, np.where(own, 50 * wanted[:, 0], 0.7)]
    plain = CrossProducts(features, wanted, weights, groups).held_out_predictions(4)
    found = CrossProducts(wider, wanted, weights, groups).held_out_predictions(4)
    assert found[own] == pytest.approx(plain[own])


@pytest.mark.parametrize(
    ("errors", "expected"), [([3], 1), ([3, 4, 1], 1), ([3, 2, 2, 1], 2), ([3, 2, 1], 3)]
)
def test_the_first_minimum(errors, expected):
    assert first_minimum(np.array(errors, float)) == expected
