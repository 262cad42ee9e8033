"""What teaching needs of a subject: its notebook, and the clusters that a viewer shows."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from kayser.analysis.teaching.notebook import NO_CLUSTER, Clusters, Notebook
from kayser.analysis.teaching.painting import Painting
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.inquiry.trees import leaves_of
from kayser.errors import KayserError
from kayser.files.runs.folder import TEACHING_FOLDER
from kayser.image import Image
from kayser.protocol.teaching import Cut

# By run. Viewers ask every few seconds, and finding a file's notebook reads from the file.
_notebooks: dict[str, tuple[Image, Notebook]] = {}


def notebook_of(subject: Subject) -> Notebook:
    if subject.is_run:
        return Notebook(subject.folder / TEACHING_FOLDER)
    if not subject.final:
        raise KayserError("A file can be taught once it has been analysed.")
    image, run = subject.image, subject.live.run
    if run not in _notebooks or _notebooks[run][0] is not image:
        _notebooks[run] = image, Notebook.of(subject.folder, image)
    return _notebooks[run][1]


def painting_of(subject: Subject) -> Painting:
    notebook, status = notebook_of(subject), subject.live.status
    shape = status.rows, status.columns
    return _painting(notebook.folder, notebook.stamp, shape, status.pixel_size_um)


def shown_clusters(subject: Subject, cut: Cut | None) -> tuple[Clusters, int]:
    """The map's own, or those of a viewer's K; and how many there are."""
    if cut is None:
        labels = subject.live.labels
        return np.where(labels < 0, NO_CLUSTER, labels).astype(np.uint8), len(subject.live.legend)
    leaves = leaves_of(subject, cut.tree)
    if leaves.max() >= len(cut.labels):
        raise KayserError("The cut must give a cluster for every leaf of its tree.")
    table = np.array([*cut.labels, NO_CLUSTER], np.uint8)
    return table[np.maximum(leaves, -1)], max(cut.labels) + 1


@lru_cache(1)
def _painting(
    folder: Path,
    version: tuple[int, int],
    shape: tuple[int, int],
    pixel_size_um: tuple[float, float] | None,
) -> Painting:
    notebook = Notebook(folder)
    return Painting(notebook, notebook.state(), shape, pixel_size_um)
