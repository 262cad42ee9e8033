"""How unlike the training data a pixel is. Probabilities sum to one, and so cannot say that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Array, Block, map_spectra
from kayser.analysis.compute.jit import kernel

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Novelty:
    """The training features' leading principal components, and how far a pixel may stray."""

    mean: Floats  # features
    basis: Floats  # components × features, orthonormal
    spreads: Floats  # each component's standard deviation
    limits: Floats  # for the two distances

    def place(self, features: Array, block: Block) -> tuple[Array, Array]:
        """Components × pixels in standard deviations, and 2 × pixels of squared distances.

        The first is within the components (Hotelling's T²), and the second is from them (Q).
        """
        coordinates, distances = block.product(self.basis, features, self), block.scratch(_place, 2)
        _place(features, self.mean, self.basis @ self.mean, self.spreads, coordinates, distances)
        return coordinates, distances

    def distances(self, features: Floats) -> Floats:
        """Of pixels × features, as pixels × 2."""
        found = np.empty((len(features), 2), np.float32)
        map_spectra(lambda block: self.place(block.absorbance, block)[1], features, found)
        return found

    def is_unknown(self, distances: Array) -> NDArray[np.bool_]:
        return np.asarray((distances[0] > self.limits[0]) | (distances[1] > self.limits[1]))


@kernel
def _place(
    features: Array, mean: Array, origin: Array, spreads: Array, coordinates: Array, out: Array
) -> None:
    within, beyond = out[0], out[1]
    out[:] = 0
    for band in range(len(features)):
        values, middle = features[band], mean[band]
        for pixel in range(len(values)):
            offset = values[pixel] - middle
            beyond[pixel] += offset * offset
    for component in range(len(coordinates)):
        values, middle, spread = coordinates[component], origin[component], spreads[component]
        for pixel in range(len(values)):
            offset = values[pixel] - middle
            beyond[pixel] -= offset * offset
            values[pixel] = offset / spread
            within[pixel] += values[pixel] * values[pixel]
