"""Three ways to divide a map into leaves: by its hierarchy, its pixels, or a scan's codes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray

from kayser.analysis.chosen_pixels import GroupMeans, corrected
from kayser.analysis.clustering.codebook import Codebook
from kayser.analysis.clustering.kmeans import Labels, Points, Weights
from kayser.analysis.clustering.leaves import (
    NO_LEAF,
    LeafMap,
    Leaves,
    Merges,
    apportion,
    crown,
    merges_within,
)
from kayser.analysis.labelling import label_tile
from kayser.analysis.model import Model, matching_bands
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.sampling import Spectra
from kayser.analysis.spectra import load_spectra
from kayser.daemon.inquiry.drawing import Counts, draw
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.live.cache import LiveCache
from kayser.errors import KayserError
from kayser.palette import MAX_CLUSTERS, REJECTED
from kayser.protocol.questions import MAX_LEAVES
from kayser.tile import Tile

OUT_OF_DATE = "This tree is out of date. Ask for the tree again."

_MOST_CODES = 16384
_CODES_AT_ONCE = 2048
_WITHIN = "Ward's linkage within each cluster, and then between clusters"

LeavesOf = Callable[[Subject, int], LeafMap]  # of a tile; it may have come after the tree was made


@dataclass(frozen=True, eq=False)
class Division:
    """A tree. It holds no map, so that it can be kept after the map has changed."""

    version: str
    merges: Merges
    labels: Labels
    pixels: Counts
    counted: bool  # else the pixels are estimated
    raw: Spectra  # this and the next are each leaf's mean, on the program's axes
    corrected: Spectra
    sampled: bool  # those means are of some pixels only
    program: Program
    method: str
    leaves_of: LeavesOf


def divide(subject: Subject, remembering: Callable[[str, LeavesOf], LeavesOf]) -> Division:
    """`remembering` spares a version's slow function from making a tile's leaves twice."""
    if (model := subject.model) is None:
        return _of_codes(subject)
    if "linkage" in model.tables:
        return _of_hierarchy(subject, model, remembering)
    return _of_pixels(subject, model, remembering)


def read_tile(subject: Subject, tile: int, program: Program) -> Tile:
    return load_spectra(subject.pieces[tile], matching_bands(program, subject.image.region))


def shown_codebook(subject: Subject, cache: LiveCache, tile: int) -> Codebook:
    codebook = cache.codebook(tile)
    if codebook is None or codebook.codes.tobytes() != subject.live.tiles[tile].codes:
        raise KayserError("The map is just being replaced. Ask again in a moment.")
    return codebook


def _of_hierarchy(
    subject: Subject, model: Model, remembering: Callable[[str, LeavesOf], LeavesOf]
) -> Division:
    program, settings, tables = model.program, model.recipe.clustering, model.tables
    leaf_of, merges = crown(tables["linkage"], tables["leaf_pixels"], MAX_LEAVES)
    table = np.append(leaf_of, [NO_LEAF, NO_LEAF]).astype(np.uint8)  # for −2 and −1
    labels = np.zeros(len(merges) + 1, np.intp)
    labels[leaf_of] = tables["leaf_labels"]

    def leaves_of(subject: Subject, tile: int) -> LeafMap:
        if subject.final:
            fine = subject.stored("leaves", subject.live.tiles[tile].window.slices).ravel()
        else:
            fine = label_tile(read_tile(subject, tile, program), program, model.rules).leaves
        leaves: LeafMap = table.take(fine)
        return leaves

    version = _version(model.rules[-1].points, table)
    remembered, bands = (
        remembering(version, leaves_of),
        matching_bands(program, subject.image.region),
    )
    drawn = draw(subject, subject.tiles, lambda tile: remembered(subject, tile), len(labels), bands)
    if drawn is None:
        raise _no_tissue(subject)
    raw, features = (
        GroupMeans(len(labels), values.shape[1]).add(values, drawn.weights, drawn.groups).means()
        for values in (drawn.spectra, corrected(program, drawn.spectra))
    )
    linkage = "Ward's" if settings.linkage == "ward" else "average"
    method = f"The run's own hierarchy: {linkage} linkage, {settings.metric} distance"
    return Division(
        version, merges, labels, drawn.totals, True,
        raw, features, not drawn.whole, program, method, remembered,
    )  # fmt: skip


def _of_pixels(
    subject: Subject, model: Model, remembering: Callable[[str, LeavesOf], LeavesOf]
) -> Division:
    program = model.program
    bands = matching_bands(program, subject.image.region)
    drawn = draw(subject, subject.tiles, subject.labels, len(model.centres), bands)
    if drawn is None:
        raise _no_tissue(subject)
    features = np.nan_to_num(corrected(program, drawn.spectra), copy=False)
    leaves, found = _grown(features, drawn.weights, drawn.groups)
    raw, centres = (
        GroupMeans(len(leaves.labels), values.shape[1]).add(values, drawn.weights, found).means()
        for values in (drawn.spectra, features)
    )
    weights = np.bincount(found, drawn.weights).astype(np.float64)
    pixels = np.zeros(len(weights), np.int64)
    for label, total in enumerate(drawn.totals.tolist()):
        pixels[leaves.labels == label] = apportion(total, weights[leaves.labels == label])

    def leaves_of(subject: Subject, tile: int) -> LeafMap:
        if (labels := subject.labels(tile)).max() < 0:
            return np.full(len(labels), NO_LEAF, np.uint8)
        return leaves.of_tile(read_tile(subject, tile, program), program, labels)

    version = _version(leaves.subspace.basis, leaves.centres, leaves.labels)
    return Division(
        version, merges_within(centres, weights, leaves.labels), leaves.labels, pixels, False,
        raw, centres, not drawn.whole, program, _WITHIN, remembering(version, leaves_of),
    )  # fmt: skip


def _of_codes(subject: Subject) -> Division:
    cache = subject.cache()
    if (program := cache.program()) is None:
        raise _no_tissue(subject)
    # All tiles' codes lie end to end, since objects for each tile would weigh more than they do.
    tiles, lookups = np.array(subject.tiles), [subject.live.lookups[n] for n in subject.tiles]
    labels, bounds = np.frombuffer(b"".join(lookups), np.int8), np.cumsum([0, *map(len, lookups)])
    if not (labels >= 0).any():
        raise _no_tissue(subject)

    def features_of(spectra: Spectra) -> Points:
        return np.nan_to_num(program.transform(spectra)[0], copy=False)

    def batches(wanted: NDArray[np.bool_]) -> Iterator[tuple[Labels, Spectra, Counts]]:
        """Some of the wanted codes, with their spectra and their numbers of pixels."""
        codes = np.flatnonzero(wanted)
        for batch in np.split(codes, range(_CODES_AT_ONCE, len(codes), _CODES_AT_ONCE)):
            owners = np.searchsorted(bounds, batch, "right") - 1
            spectra, sizes = [], []
            for index in np.unique(owners):
                codebook = shown_codebook(subject, cache, int(tiles[index]))
                own = batch[owners == index] - bounds[index]
                spectra.append(codebook.spectra[own])
                sizes.append(codebook.pixels[own])
            yield batch, np.concatenate(spectra), np.concatenate(sizes)

    weights = _thinned(labels)
    sample = [
        (features_of(spectra), sizes * weights[codes], labels[codes].astype(np.intp))
        for codes, spectra, sizes in batches(weights > 0)
    ]
    points, point_weights, point_labels = map(np.concatenate, zip(*sample, strict=True))
    leaves, _ = _grown(points, point_weights, point_labels)

    count, tables = len(leaves.labels), np.full(len(labels), NO_LEAF, np.uint8)
    raw, centres = GroupMeans(count, program.wavenumber.size), GroupMeans(count, points.shape[1])
    pixels = np.zeros(count, np.int64)
    for codes, spectra, sizes in batches(labels >= 0):
        features = features_of(spectra)
        tables[codes] = found = leaves.of_points(features, labels[codes])
        raw.add(spectra, sizes, found)
        centres.add(features, sizes, found)
        np.add.at(pixels, found, sizes)

    def leaves_of(subject: Subject, tile: int) -> LeafMap:
        known = np.flatnonzero(tiles == tile)
        codebook = cache.codebook(tile) if len(known) else shown_codebook(subject, cache, tile)
        if codebook is None:
            raise KayserError(OUT_OF_DATE)
        if len(known):
            table = tables[bounds[known[0]] : bounds[known[0] + 1]]
        else:  # a later tile, whose clusters need not be the tree's any more
            kept = np.frombuffer(subject.live.lookups[tile], np.int8) >= 0
            features = features_of(codebook.spectra)
            table = leaves.of_points(features, np.where(kept, MAX_CLUSTERS, REJECTED))
        table = np.pad(table, (0, 256 - len(table)), constant_values=NO_LEAF)
        return table.take(codebook.codes)

    merges = merges_within(np.nan_to_num(centres.means()), pixels.clip(1.0), leaves.labels)
    return Division(
        _version(leaves.centres, tables), merges, leaves.labels, pixels, True,
        raw.means(), centres.means(), False, program, _WITHIN, leaves_of,
    )  # fmt: skip


def _grown(points: Points, weights: Weights, labels: Labels) -> tuple[Leaves, Labels]:
    """Leaves of which none is empty, and the leaf of each point."""
    leaves = Leaves.of(points, weights, labels, MAX_LEAVES)
    used, found = np.unique(leaves.of_points(points, labels), return_inverse=True)
    return Leaves(leaves.subspace, leaves.centres[used], leaves.labels[used]), found


def _thinned(labels: NDArray[np.int8]) -> Weights:
    """How many codes each stands for in a sample of every so many of each cluster's; else 0."""
    weights, clusters = np.zeros(len(labels)), np.unique(labels[labels >= 0])
    for label in clusters:
        own = np.flatnonzero(labels == label)
        step = -(-len(own) * len(clusters) // _MOST_CODES)
        weights[own[::step]] = step
    return weights


def _version(*arrays: NDArray[np.generic]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(array.tobytes() for array in arrays))


def _no_tissue(subject: Subject) -> KayserError:
    return KayserError(
        f"{subject.live.status.name} has no tissue{'' if subject.final else ' yet'}."
    )
