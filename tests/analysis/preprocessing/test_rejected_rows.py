import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from kayser.analysis import VectorNorm
from kayser.analysis.estimators.clusters import KMeans, Ward
from kayser.analysis.estimators.fuzzy import FuzzyCMeans

SPECTRA = np.random.default_rng(0).normal(np.tile(np.eye(3, 12), (30, 1)), 0.02)


@pytest.mark.parametrize("clusterer", [KMeans(3), Ward(3), FuzzyCMeans(3)])
def test_spectra_that_a_step_rejects_are_left_out_of_the_clusters(clusterer):
    spectra = np.vstack([np.zeros((5, 12)), SPECTRA])
    pipeline = make_pipeline(VectorNorm(), clone(clusterer))
    labels = pipeline.fit_predict(spectra)
    assert (labels[:5] == -1).all()
    assert adjusted_rand_score(labels[5:], np.tile([0, 1, 2], 30)) == 1
    np.testing.assert_array_equal(pipeline.predict(spectra), labels)
    assert (pipeline.predict(spectra[:5]) == -1).all()
    with pytest.raises(ValueError, match="rejected them all"):
        pipeline.fit(spectra[:5])


def test_a_row_with_only_some_nan_is_refused():
    spectra = SPECTRA.copy()
    spectra[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        KMeans(3).fit(spectra)
