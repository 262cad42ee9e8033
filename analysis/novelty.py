"""How unlike the training data a pixel is. Probabilities sum to one, and so cannot say that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Novelty:
    """The training features' leading principal components, and how far a pixel may stray."""

    mean: Floats  # features
    basis: Floats  # components × features, orthonormal
    spreads: Floats  # each component's standard deviation
    limits: Floats  # for the two distances

    def place(self, features: Floats) -> tuple[Floats, Floats]:
        """Pixels × components in standard deviations, and pixels × 2 of squared distances.

        The first is within the components (Hotelling's T²), and the second is from them (Q).
        """
        centred = features - self.mean
        coordinates = centred @ self.basis.T
        distances = np.empty((len(features), 2), np.float32)
        distances[:, 1] = np.vecdot(centred, centred) - np.vecdot(coordinates, coordinates)
        coordinates /= self.spreads
        distances[:, 0] = np.vecdot(coordinates, coordinates)
        return coordinates, distances

    def is_unknown(self, distances: Floats) -> NDArray[np.bool_]:
        return np.asarray(
            ~((distances[:, 0] <= self.limits[0]) & (distances[:, 1] <= self.limits[1]))
        )
