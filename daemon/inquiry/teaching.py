"""Answering questions about what was taught. The commands are in `teaching_commands`."""

import io
from contextlib import suppress

import msgspec
import numpy as np
import PIL.Image
from xxhash import xxh3_64

from kayser.analysis import shapes
from kayser.analysis.teaching.painting import Painting, cross_count
from kayser.daemon.inquiry import teaching_commands  # noqa: F401  (it registers its handlers)
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.inquiry.teaching_subject import notebook_of, painting_of, shown_clusters
from kayser.errors import KayserError
from kayser.protocol import teaching as wire

_LABELS_SIDE = 2048
_CORNERS_DRAWN = 100_000
_FEWEST_CORNERS_KEPT = 16


@answer.register
def _teaching(request: wire.AskTeaching, subject: Subject) -> wire.Teaching | wire.Unchanged:
    if (stamp := _stamp(request, subject)) == request.unless:
        return wire.Unchanged()
    painting = painting_of(subject)
    state, names = painting.state, []
    if state.namings:
        with suppress(KayserError):  # an outdated tree, which the viewer is about to replace
            names = painting.names_of(*shown_clusters(subject, request.cut))
    return wire.Teaching(
        stamp=stamp,
        revision=state.revision,
        clusters=names,
        pixels=[cluster.pixels for cluster in subject.live.legend],
        classes=_classes(painting, subject),
        regions=list(state.regions.values()),
        photograph=_photograph(painting),
        annotations=_annotations(painting),
        undo=state.undo,
        redo=state.redo,
        data=_data(subject),
        problem=painting.refusal,
    )


@answer.register
def _picture(request: wire.AskPhotograph, subject: Subject) -> wire.Picture:
    notebook = notebook_of(subject)
    if not (photograph := notebook.state().photograph):
        raise KayserError("This run has no photograph.")
    return wire.Picture(photograph=photograph.number, jpeg=notebook.read(photograph.jpeg))


@answer.register
def _outlines(request: wire.AskOutlines, subject: Subject) -> wire.Outlines:
    if not (imported := (painting := painting_of(subject)).state.annotations):
        raise KayserError("This run has no annotations from QuPath.")
    drawn = painting.annotations
    thinning = -(-sum(len(ring) for shape in drawn for ring in shape.rings) // _CORNERS_DRAWN)
    outlines = [
        wire.Outline(
            shape.name,
            [
                ring[:: max(1, min(thinning, len(ring) // _FEWEST_CORNERS_KEPT))].round(2).tolist()
                for ring in shape.rings
            ],
        )
        for shape in drawn
        if shape.name
    ]
    return wire.Outlines(annotations=imported.number, outlines=outlines)


@answer.register
def _labels(request: wire.AskLabels, subject: Subject) -> wire.Labels:
    painting = painting_of(subject)
    step = max(1, -(-max(painting.shape) // _LABELS_SIDE))
    labels = np.where(subject.live.reduced(step) >= 0, painting.labels[::step, ::step], -1)
    colours = [request.colours.get(name, "#808080")[1:] + "ff" for name in painting.classes]
    table = np.frombuffer(bytes.fromhex("".join(colours)) + bytes(4), np.uint8).reshape(-1, 4)
    PIL.Image.fromarray(table[labels]).save(png := io.BytesIO(), "PNG", compress_level=3)
    return wire.Labels(png=png.getvalue(), step=step)


def _stamp(request: wire.AskTeaching, subject: Subject) -> str:
    """With nothing taught, the answer does not depend on the map."""
    notebook, live = notebook_of(subject), subject.live
    shown = (request.cut, live.status.rows, live.status.columns, live.legend, dict(live.lookups))
    facts = (str(notebook.folder), notebook.stamp, None if notebook.is_empty else shown)
    return xxh3_64(msgspec.msgpack.encode(facts)).hexdigest()


def _classes(painting: Painting, subject: Subject) -> list[wire.TaughtClass]:
    if not painting.classes:
        return []
    live, classes = subject.live, painting.classes
    pixels = cross_count(painting.labels, len(classes), live.labels, len(live.legend)).sum(axis=1)
    return list(map(wire.TaughtClass, classes, pixels.tolist()))


def _photograph(painting: Painting) -> wire.Photograph | None:
    if not (photograph := painting.state.photograph):
        return None
    return wire.Photograph(
        number=photograph.number,
        width=photograph.size[0],
        height=photograph.size[1],
        landmarks=photograph.landmarks,
        fit=painting.registration.fit if painting.registration else None,
        problem=painting.photograph_problem,
    )


def _annotations(painting: Painting) -> wire.Annotations | None:
    if not (imported := painting.state.annotations):
        return None
    left, top, right, bottom = shapes.bounds(painting.annotations).ravel().tolist()
    return wire.Annotations(
        number=imported.number,
        shapes=len(painting.annotations),
        bounds=(left, top, right, bottom),
        crop=imported.crop,
        problem=painting.annotations_problem,
    )


def _data(subject: Subject) -> str:
    """A viewed file itself, unless it takes options to read it as it is shown."""
    if not subject.is_run and (source := subject.image.source):
        as_it_is = not set(source.reading) - {"saved"}
        if as_it_is and subject.folder.name == notebook_of(subject).folder.name:
            return source.path
    return str(subject.folder)
