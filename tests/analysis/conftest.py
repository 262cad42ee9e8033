from functools import cache

import pytest
from sklearn.cluster import KMeans
from support import inertia, reference_features


@pytest.fixture(scope="session")
def against_ten_starts(section):
    """The inertia of a map of the real section, over that of scikit-learn's best of ten starts."""
    kept, features = reference_features(*section)

    @cache
    def best(clusters):
        peer = KMeans(clusters, n_init=10, random_state=0, algorithm="elkan")
        return inertia(features, peer.fit_predict(features.astype("f4")))

    def ratio(labels, clusters):
        assert ((labels >= 0) == kept).all()
        return inertia(features, labels[kept]) / best(clusters)

    return ratio
