"""The live merge: clustering the weighted codes of all tiles, with colours that stay put."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from kayser.analysis.clustering.codebook import MAX_CODES, Codebook
from kayser.analysis.clustering.kmeans import (
    Labels,
    Points,
    Subspace,
    Weights,
    means,
    nearest,
    quantise,
)
from kayser.analysis.clustering.methods import Clusters, cluster
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.model import Model
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.recipe import Clustering
from kayser.analysis.sampling import Reservoir, Spectra
from kayser.palette import REJECTED

_POOL_LIMIT, _POOL_MERGED = 4096, 2048
_BLANK_PIXELS = 2048


@dataclass(frozen=True)
class Colouring:
    """The current model, as a table for each tile from its codes to labels."""

    lookups: dict[int, NDArray[np.int8]]
    pixels: NDArray[np.int64]  # of each label
    memberships: dict[int, NDArray[np.float32]]  # by tile: labels × codes, for a fuzzy method
    program: Program | None  # as fitted for this model; None without tissue


class OnlineClustering:
    """Holds a bounded pool of weighted mean spectra, and each tile code's entry in that pool.

    `cluster_spectra` is all that is needed to give the same colours again after a restart.
    """

    def __init__(
        self, program: Program, settings: Clustering, cluster_spectra: Spectra | None = None
    ) -> None:
        bands = program.wavenumber.size
        self.cluster_spectra = cluster_spectra  # labels × bands of absorbance
        self._program, self._settings = program, settings
        self._chosen, self._chosen_at_pixels = settings, 0.0
        self._sums = np.zeros((_POOL_LIMIT + MAX_CODES, bands))  # a row for each weight, and room
        self._weights: Weights = np.zeros(0)
        self._squares = np.zeros(0)  # sums of the pixels' squared distances from their codes
        self._entries: dict[int, NDArray[np.int16]] = {}  # by tile; −1 for a code without pixels
        self._blank = Reservoir(_BLANK_PIXELS, bands)

    def __contains__(self, tile: int) -> bool:
        return tile in self._entries

    def add(self, tile: int, codebook: Codebook) -> None:
        used = codebook.pixels > 0
        entries = np.where(used, len(self._weights) + np.cumsum(used) - 1, -1)
        self._entries[tile] = entries.astype(np.int16)
        pixels = codebook.pixels[used].astype(np.float64)
        self._sums[entries[used]] = codebook.spectra[used] * pixels[:, None]
        self._weights = np.concatenate([self._weights, pixels])
        self._squares = np.concatenate([self._squares, codebook.spreads[used] * pixels])
        self._blank.offer(codebook.blank_priorities, codebook.blank_spectra)
        if len(self._weights) > _POOL_LIMIT:
            with single_threaded_blas():
                self._merge_down()

    def remove(self, tile: int, codebook: Codebook) -> None:
        entries, used = self._entries.pop(tile), codebook.pixels > 0
        pixels = codebook.pixels[used].astype(np.float64)
        np.subtract.at(self._sums, entries[used], codebook.spectra[used] * pixels[:, None])
        np.subtract.at(self._weights, entries[used], pixels)
        np.subtract.at(self._squares, entries[used], codebook.spreads[used] * pixels)

    def recolour(self) -> Colouring:
        """Fit again on everything so far."""
        labels = np.full(len(self._weights) + 1, REJECTED, np.int8)  # the last is for entry −1
        shares = None
        with single_threaded_blas():
            entries, spectra, weights, features, fitted = self._pool()
            if len(entries):
                previous = self._previous_centres(fitted)
                spreads = self._squares[entries].clip(0) / weights
                found = self._cluster(features, weights, spreads, previous)
                count, renamed = len(found.centres), np.arange(len(found.centres))
                if previous is not None:
                    old = np.minimum(nearest(features, previous), count - 1)
                    renamed = _match(found.labels, old, weights, (count, count))
                labels[entries] = renamed[found.labels]
                if len(np.unique(found.labels)) == count:  # a fuzzy cluster can lack a core
                    self.cluster_spectra = means(spectra, weights, renamed[found.labels])[0]
                if found.memberships is not None:
                    shares = np.full((count, len(labels)), np.nan, np.float32)
                    shares[np.ix_(renamed, entries)] = found.memberships.T
        pixels = np.bincount(labels[entries], weights, 0 if shares is None else len(shares))
        return Colouring(
            {tile: labels[own] for tile, own in self._entries.items()},
            pixels.astype(np.int64),
            {} if shares is None else {tile: shares[:, own] for tile, own in self._entries.items()},
            fitted if len(entries) else None,
        )

    def live_labels_of(self, final: Model) -> list[int]:
        """For each cluster of the final model, the live label whose colour it should keep."""
        entries, spectra, weights, features, fitted = self._pool()
        if not len(entries) or (previous := self._previous_centres(fitted)) is None:
            return list(range(len(final.centres)))
        settled = nearest(np.nan_to_num(final.program.transform(spectra)[0]), final.centres)
        sizes = len(final.centres), max(len(final.centres), len(previous))
        order: list[int] = _match(settled, nearest(features, previous), weights, sizes).tolist()
        return order

    def _cluster(
        self, features: Points, weights: Weights, spreads: Weights, previous: Points | None
    ) -> Clusters:
        """Choosing K takes seconds, so it is done again only when the tissue has doubled."""
        due = self._settings.clusters == "auto" and weights.sum() >= 2 * self._chosen_at_pixels
        settings = self._settings if due else self._chosen
        found = cluster(features, weights, settings, previous=previous, spreads=spreads)
        if due:
            m = found.facts.get("m", self._settings.m)
            self._chosen = replace(self._settings, clusters=len(found.centres), m=m)
            self._chosen_at_pixels = float(weights.sum())
        return found

    def _previous_centres(self, fitted: Program) -> Points | None:
        if self.cluster_spectra is None:
            return None
        return np.nan_to_num(fitted.transform(self.cluster_spectra)[0])

    def _pool(self) -> tuple[Labels, Spectra, Weights, Points, Program]:
        """The entries that are in use and pass the recipe, corrected by what is known now."""
        entries = np.flatnonzero(self._weights > 0)
        weights = self._weights[entries]
        spectra = (self._sums[entries] / weights[:, None]).astype(np.float32)
        if not len(entries):
            return entries, spectra, weights, spectra, self._program
        fitted = self._program.fit(spectra, self._blank.contents()[1], weights)
        features, reasons = fitted.transform(spectra)
        kept = reasons == 0
        return entries[kept], spectra[kept], weights[kept], features[kept], fitted

    def _merge_down(self) -> None:
        entries, _, weights, features, _ = self._pool()
        # Entries that the recipe now rejects share the last place, so that they can be removed.
        merged = np.full(len(self._weights), _POOL_MERGED)
        if len(entries):
            generator = np.random.default_rng(self._settings.seed)
            reduced = Subspace.of(features, generator).project(features)
            merged[entries] = quantise(reduced, weights, _POOL_MERGED, generator)
        sums = np.zeros((_POOL_MERGED + 1, self._sums.shape[1]))
        for entry, place in enumerate(merged.tolist()):  # several times quicker than `np.add.at`
            sums[place] += self._sums[entry]
        self._sums[: len(sums)] = sums
        self._weights, self._squares = (
            np.bincount(merged, each, len(sums)).astype(np.float64)
            for each in (self._weights, self._squares)
        )
        renumbered = np.append(merged, -1).astype(np.int16)
        self._entries = {tile: renumbered[own] for tile, own in self._entries.items()}


def _match(new: Labels, old: Labels, weights: Weights, sizes: tuple[int, int]) -> Labels:
    """For each new label the old one to take over, so that the most pixels keep their label."""
    overlap = np.zeros(sizes)
    np.add.at(overlap, (new, old), weights)
    return np.asarray(linear_sum_assignment(overlap, maximize=True)[1], np.intp)
