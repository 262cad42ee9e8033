import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from kayser.analysis.classifying.network import Network
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.training.learners.components import Components
from kayser.analysis.training.learners.graph import Graph


def of_rank(rank, rows, width, seed=0):
    generator = np.random.default_rng(seed)
    scores = generator.standard_normal((rows, rank)) * 0.7 ** np.arange(rank)
    return (3 + scores @ generator.standard_normal((rank, width))).astype(np.float32)


@given(st.sampled_from([12, 60, 2500]), st.integers(6, 80), st.integers(0, 99))
@single_threaded_blas()
def test_a_weight_counts_as_that_many_rows_of_scikit_learns_pca(rows, width, seed):
    spectra = of_rank(6, rows, width, seed)
    repeats = np.random.default_rng(seed).integers(1, 4, rows)
    ours = Components.of(spectra, 4, repeats.astype(float))
    peer = PCA(4, svd_solver="full").fit(np.repeat(spectra.astype(float), repeats, axis=0))
    assert ours.variances == pytest.approx(peer.explained_variance_ * (1 - 1 / repeats.sum()))
    np.testing.assert_allclose(ours.basis, peer.components_, atol=1e-6)
    np.testing.assert_allclose(ours.project(spectra), peer.transform(spectra), atol=1e-4)


@pytest.mark.parametrize(
    ("rank", "rows", "width", "kept"),
    [(3, 100, 40, 3), (3, 10, 40, 3), (8, 5, 40, 4), (8, 50, 2, 2)],
)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_rounding_error_is_not_a_component(rank, rows, width, kept, unit):
    assert len(Components.of(unit * of_rank(rank, rows, width), 20).variances) == kept


@pytest.mark.parametrize("shape", [(1, 5), (3, 5), (30, 5)])
@pytest.mark.parametrize("level", [0, 0.1])
def test_identical_rows_give_one_harmless_component(shape, level):
    rows = np.full(shape, level, np.float32)
    components = Components.of(rows, 20)
    assert components.variances.tolist() == [1]
    assert np.linalg.norm(components.basis) == pytest.approx(1)
    assert not components.project(rows).any()


def test_the_graph_keeps_small_differences_from_a_large_mean():
    rows = 10_000 + of_rank(5, 200, 300)
    components, graph = Components.of(rows, 5), Graph("pixels", 300)
    network = Network(graph.finish(probabilities=components.add_to(graph)))
    np.testing.assert_allclose(network.run(rows).probabilities, components.project(rows), atol=1e-4)
