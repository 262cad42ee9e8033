"""Carrying out what a person teaches. Each command adds one line to the ledger, or is refused."""

import numpy as np

from kayser.analysis import shapes
from kayser.analysis.teaching import steps
from kayser.analysis.teaching.notebook import Clusters, Notebook, shapes_json
from kayser.analysis.teaching.painting import cluster_sizes
from kayser.analysis.teaching.photograph import reduce_photograph
from kayser.analysis.teaching.state import State
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.inquiry.teaching_subject import notebook_of, shown_clusters
from kayser.errors import KayserError
from kayser.files.tables.sheet import folded
from kayser.protocol import teaching as wire
from kayser.protocol.live_map import LiveMap
from kayser.protocol.messages import State as RunState

MAX_CLASSES = 64
MAX_REGIONS = 1000
MAX_SHAPES = 20_000

_OVERTAKEN = "That has just been changed from another viewer. Look again."


@answer.register
def _teach(request: wire.Command, subject: Subject) -> wire.Taught:
    notebook = notebook_of(subject)
    revision = notebook.add(request.id, lambda state: _entry(request, subject, notebook, state))
    return wire.Taught(revision=revision)


def _entry(
    request: wire.Command, subject: Subject, notebook: Notebook, state: State
) -> steps.Entry:
    photograph = state.photograph.number if state.photograph else None
    annotations = state.annotations.number if state.annotations else None
    match request:
        case wire.NameClusters():
            return _name_clusters(request, subject, notebook, state)
        case wire.LabelRegion():
            return _label_region(request, subject, state)
        case wire.RelabelRegion() if request.region in state.regions:
            return steps.RegionRelabelled(region=request.region, name=_class(request.name, state))
        case wire.RenameClass() if request.old in state.classes:
            name = _tidy(request.name)
            if folded(name) != folded(request.old):  # else only its spelling changes
                name = state.spelled(name)
            return steps.ClassRenamed(old=request.old, name=name)
        case wire.AddPhotograph():
            jpeg, (width, height) = reduce_photograph(request.file)
            name = notebook.keep(jpeg, ".jpg")
            return steps.PhotographAdded(jpeg=name, width=width, height=height)
        case wire.PlaceLandmarks() if request.photograph == photograph:
            return steps.LandmarksPlaced(landmarks=request.landmarks)
        case wire.AddAnnotations() if request.photograph == photograph:
            return _add_annotations(request.file, notebook, state)
        case wire.ScaleAnnotations() if request.annotations == annotations:
            return steps.AnnotationsScaled(crop=request.crop)
        case wire.Remove() if request.number in (*state.regions, photograph, annotations):
            return steps.Removed(number=request.number)
        case wire.Undo() if request.revision == state.revision:
            if not (state.redo if request.redo else state.undo):
                raise KayserError(f"There is nothing to {'redo' if request.redo else 'undo'}.")
            return steps.Redone() if request.redo else steps.Undone()
    raise KayserError(_OVERTAKEN)


def _name_clusters(
    request: wire.NameClusters, subject: Subject, notebook: Notebook, state: State
) -> steps.ClustersNamed:
    clusters, count = shown_clusters(subject, request.cut)
    if request.cut is None:  # a cut is vouched for by its tree's version
        _require_as_seen(request.pixels, clusters, subject.live)
    first: dict[str, str] = {}
    names = {}
    for cluster, typed in request.names:
        if cluster >= count:
            raise KayserError(f"There is no cluster {cluster}: the map has {count}.")
        names[cluster] = first.setdefault(folded(typed), state.spelled(_tidy(typed)))
    _require_room(state, *names.values())
    return steps.ClustersNamed(map=notebook.keep_clusters(clusters), names=names)


def _require_as_seen(seen: tuple[int, ...], clusters: Clusters, live: LiveMap) -> None:
    pixels = [cluster.pixels for cluster in live.legend]
    # The final pass sends its legend first, and then renumbers the map tile by tile.
    torn = live.status.state is RunState.FINISHING and pixels != cluster_sizes(
        clusters, len(pixels)
    )
    if torn or list(seen) != pixels:
        raise KayserError("The map changed just then. Look at it, and give the name again.")


def _label_region(
    request: wire.LabelRegion, subject: Subject, state: State
) -> steps.RegionLabelled:
    if len(state.regions) >= MAX_REGIONS:
        raise KayserError(f"The limit is {MAX_REGIONS:,} regions. Remove some, or name clusters.")
    corners, status = np.array(request.polygon), subject.live.status
    if not (np.abs(corners) < 1e9).all():
        raise KayserError("The corners of a region must be rows and columns of the map.")
    shape = shapes.Shape(_class(request.name, state), [corners[:, ::-1]])
    if not shapes.rasterise(shape, (status.rows, status.columns)).inside.any():
        raise KayserError("That outline holds no pixel of the map. Draw a larger one.")
    return steps.RegionLabelled(name=shape.name, polygon=request.polygon)


def _add_annotations(file: bytes, notebook: Notebook, state: State) -> steps.AnnotationsAdded:
    drawn = shapes.parse_shapes(file, "The file")
    if len(drawn) > MAX_SHAPES:
        raise KayserError(
            f"The file has {len(drawn):,} shapes, and the limit is {MAX_SHAPES:,}. Export only the "
            "annotations, without cells."
        )
    classes = list(dict.fromkeys(shape.name for shape in drawn))
    if max(map(len, classes)) > wire.MAX_NAME_LENGTH:
        raise KayserError(
            f"A class has a name of over {wire.MAX_NAME_LENGTH} characters. Shorten it in QuPath."
        )
    _require_room(state, *classes)
    outlines = notebook.keep(shapes_json(drawn), ".json")
    return steps.AnnotationsAdded(outlines=outlines, classes=classes)


def _class(typed: str, state: State) -> str:
    if not (name := state.spelled(_tidy(typed))):
        raise KayserError("A region needs a class. Type its name.")
    _require_room(state, name)
    return name


def _tidy(typed: str) -> str:
    return " ".join(typed.split()) if folded(typed) else ""


def _require_room(state: State, *names: str) -> None:
    if len({folded(name) for name in (*state.classes, *names) if name}) > MAX_CLASSES:
        raise KayserError(f"The limit is {MAX_CLASSES} classes. Give some of them one name.")
