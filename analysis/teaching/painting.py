"""From what was taught to labelled pixels. The viewer shows the same ones that are trained on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kayser.analysis import shapes
from kayser.analysis.teaching import landmarks
from kayser.analysis.teaching.notebook import NO_CLUSTER, Clusters, Notebook
from kayser.analysis.teaching.state import State
from kayser.errors import RunFolderError
from kayser.protocol.teaching import ClusterName, Crop

Labels = NDArray[np.int16]  # rows × columns: an index into the classes, or −1

_STRIP_ROWS = 64  # counting takes eight bytes for each pixel
_UNTOUCHED = -2
_NEVER = np.iinfo(np.uint16).max


class Painting:
    """Drawn regions lie over QuPath's annotations, and those over named clusters."""

    def __init__(
        self,
        notebook: Notebook,
        state: State,
        shape: tuple[int, int],
        pixel_size_um: tuple[float, float] | None,
    ) -> None:
        self.notebook, self.shape, self.state = notebook, shape, state
        self.classes = self.state.classes
        self.registration = None
        if photograph := self.state.photograph:
            self.registration = landmarks.register(
                photograph.landmarks, photograph.size, shape, pixel_size_um
            )

    @property
    def photograph_problem(self) -> str:
        if self.registration:
            return self.registration.problem
        photograph = self.state.photograph
        return landmarks.too_few(len(photograph.landmarks)) if photograph else ""

    @cached_property
    def annotations(self) -> list[shapes.Shape]:
        """In their own pixels, under the names of their classes here."""
        if not (imported := self.state.annotations):
            return []
        read = self.notebook.shapes(imported.outlines)
        return [shapes.Shape(imported.names[shape.name], shape.rings) for shape in read]

    @cached_property
    def annotations_problem(self) -> str:
        """Why they cannot be laid on the map, if there are any."""
        photograph, imported = self.state.photograph, self.state.annotations
        if not (photograph and imported):
            return ""
        if self.photograph_problem or not self.registration:
            return f"Their photograph is not registered. {self.photograph_problem}"
        if not (crop := imported.crop):
            return "Their picture's scale is not known. Say how wide it is in QuPath."
        height = crop.width * photograph.size[1] / photograph.size[0]
        if not (crop.left or crop.top or shapes.lie_within(self.annotations, crop.width, height)):
            right, bottom = shapes.bounds(self.annotations)[1]
            return (
                f"They reach x = {right:,.0f} and y = {bottom:,.0f}, beyond a picture of "
                f"{crop.width:,.0f} × {height:,.0f} pixels. Say how wide it is in QuPath."
            )
        if self.annotated().max() < 0:
            return "They label no pixel of the map. Check their scale, and the landmarks."
        corners = np.concatenate([self._on_photograph(s.rings[0], crop) for s in self.annotations])
        landed = self.registration.to_map(corners)
        errors = self.registration.expected_error(corners)
        errors = errors[((landed >= 0) & (landed <= self.shape[::-1])).all(axis=1)]
        if errors.max(initial=0) > self.registration.tolerance:
            return (
                f"Some lie so far from the landmarks that they may be {errors.max():.0f} "
                f"{self.registration.fit.unit} off. Match landmarks around them."
            )
        return ""

    @property
    def refusal(self) -> str:
        """Why this cannot be trained on."""
        problem = self.annotations_problem
        return problem and f"The annotations from QuPath cannot be placed. {problem}"

    @cached_property
    def labels(self) -> Labels:
        labels = self._named[0].copy()
        if not self.annotations_problem:
            self.annotated(labels)
        drawn = self.state.regions.values()
        return self._paint(
            [shapes.Shape(each.name, [np.array(each.polygon)[:, ::-1]]) for each in drawn], labels
        )

    def annotated(self, over: Labels | None = None) -> Labels:
        """QuPath's annotations alone, or painted over other labels."""
        crop = self.state.annotations.crop if self.state.annotations else None
        if not (crop and self.registration):
            return self._paint([], over)
        to_map = self.registration.to_map
        placed = [
            shapes.Shape(each.name, [to_map(self._on_photograph(r, crop)) for r in each.rings])
            for each in self.annotations
        ]
        return self._paint(placed, over)

    def names_of(self, clusters: Clusters, count: int) -> list[ClusterName]:
        """A cluster shows a name that most of it was given, whichever map that was given on.

        What had not been scanned when the name was last given does not count against it.
        """
        if not self.classes or not self.state.namings:
            return [ClusterName()] * count
        named, first_seen = self._named
        namings = len(self.state.namings)
        votes = cross_count(clusters, count, named, len(self.classes))
        seen = cross_count(clusters, count, first_seen, namings).cumsum(axis=1)
        last = {n: i for i, naming in enumerate(self.state.namings) for n in naming.names.values()}
        sizes, found = cluster_sizes(clusters, count), []
        for cluster, winner in enumerate(votes.argmax(axis=1).tolist()):
            name, most = self.classes[winner], int(votes[cluster, winner])
            if most and 2 * most > seen[cluster, last[name]]:
                size = sizes[cluster]
                found.append(ClusterName(name, most / size, confirmed=most == size))
            else:
                found.append(ClusterName())
        return found

    @cached_property
    def _named(self) -> tuple[Labels, NDArray[np.uint16]]:
        """By naming clusters; and the first naming at which each pixel was on the map."""
        labels = np.full(self.shape, -1, np.int16)
        first_seen = np.full(self.shape, _NEVER, np.uint16)
        for number, naming in enumerate(self.state.namings):
            clusters = self.notebook.clusters(naming.map)
            # A mosaic that is being watched grows to the right and downwards.
            window = slice(clusters.shape[0]), slice(clusters.shape[1])
            if labels[window].shape != clusters.shape:
                raise RunFolderError(
                    f"The names in {self.notebook.folder} were given on a larger map than this "
                    "one. Move that folder away, and teach again."
                )
            table = np.full(NO_CLUSTER + 1, _UNTOUCHED, np.int16)
            table[list(naming.names)] = self._indices(list(naming.names.values()))
            given = table[clusters]
            np.copyto(labels[window], given, where=given != _UNTOUCHED)
            first_seen[window][(clusters != NO_CLUSTER) & (first_seen[window] == _NEVER)] = number
        return labels, first_seen

    def _paint(self, drawn: Sequence[shapes.Shape], over: Labels | None) -> Labels:
        return shapes.paint(drawn, self._indices([each.name for each in drawn]), self.shape, over)

    def _indices(self, names: Sequence[str]) -> list[int]:
        return [self.classes.index(name) if name else -1 for name in names]

    def _on_photograph(self, ring: landmarks.Points, crop: Crop) -> landmarks.Points:
        assert self.state.photograph
        return (ring - (crop.left, crop.top)) * (self.state.photograph.size[0] / crop.width)


def cross_count(
    first: NDArray[np.integer], count: int, second: NDArray[np.integer], kinds: int
) -> NDArray[np.intp]:
    """`count` × `kinds`: how many pixels of two maps have each pair. Other values are left out."""
    found = np.zeros(count * kinds, np.intp)
    for top in range(0, len(first), _STRIP_ROWS):
        one, other = first[top : top + _STRIP_ROWS], second[top : top + _STRIP_ROWS]
        valid = (one >= 0) & (one < count) & (other >= 0) & (other < kinds)
        pairs = one[valid].astype(np.intp) * kinds + other[valid]
        found += np.bincount(pairs, minlength=found.size)
    return found.reshape(count, kinds)


def cluster_sizes(clusters: Clusters, count: int) -> list[int]:
    return list(cross_count(clusters, count, clusters, count).diagonal().tolist())
