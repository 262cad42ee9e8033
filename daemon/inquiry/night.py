"""Answers about a night, and a person's word on whose core is whose."""

from dataclasses import replace
from pathlib import Path

import msgspec
import xxhash

from kayser.analysis.arrays.corrections import proposed, record_correction
from kayser.analysis.arrays.identities import statements_in
from kayser.analysis.arrays.kin import kin_of, lost_kin
from kayser.analysis.arrays.matching import Orientation
from kayser.daemon.inquiry.dispatch import answer
from kayser.daemon.inquiry.night_cores import cores_of, evidence_of
from kayser.daemon.inquiry.night_trends import trends_of
from kayser.daemon.inquiry.subject import Subject
from kayser.daemon.night import survey_picture
from kayser.errors import KayserError, explain
from kayser.files.runs.journal import journal_of
from kayser.protocol.night import (
    AskCores,
    AskSurvey,
    AskTrends,
    Cores,
    Filing,
    Identify,
    ShowPatients,
    Survey,
    Trends,
)


@answer.register
def _cores(request: AskCores, subject: Subject) -> Cores:
    return cores_of(evidence_of(subject), subject.live, patients=False)


@answer.register
def _patients(request: ShowPatients, subject: Subject) -> Cores:
    return cores_of(evidence_of(subject), subject.live, patients=True)


@answer.register
def _trends(request: AskTrends, subject: Subject) -> Trends:
    return trends_of(journal_of(subject.folder).entries())


@answer.register
def _survey(request: AskSurvey, subject: Subject) -> Survey:
    """A vendor's mosaic has had none, so its map stands in."""
    path, live = subject.folder / survey_picture.FILE_NAME, subject.live
    if path.exists() or not live.tiles:
        return Survey(picture=path.read_bytes() if path.exists() else b"")
    labels = live.reduced(survey_picture.step_for(live.status.rows, live.status.columns))
    shades = 0.5 + 0.5 * labels / max(len(live.legend), 1)
    return Survey(picture=survey_picture.as_png(shades * (labels >= 0)))


@answer.register
def _identify(request: Identify, subject: Subject) -> Filing:
    folder, evidence = subject.folder, evidence_of(subject)
    before = cores_of(evidence, subject.live, patients=True)
    if any(statement.request == request.id for statement in statements_in(folder)):
        return Filing(before=before, after=before, seen=request.seen, done=True)
    stated = request.a1 or request.rows_run or request.confirm
    statement, decided = proposed(
        folder,
        orientation=Orientation(request.a1, request.rows_run, request.confirm) if stated else None,
        anchors=request.anchors,
        overrule=request.overrule,
        singles=request.singles,
        reset=request.reset,
    )
    after = cores_of(replace(evidence, identities=decided), subject.live, True, statement)
    seen = _fingerprint(before, after)
    if not request.seen:
        return Filing(before=before, after=after, seen=seen, done=False)
    if request.seen != seen:
        raise KayserError(
            "Nothing was changed, since the cores or their identities are no longer as you saw "
            "them. Look at them again."
        )
    record_correction(folder, msgspec.structs.replace(statement, request=request.id))
    notes = [*map(_rewrite_report, (folder, *kin_of(folder))), lost_kin(folder)]
    note = " ".join(filter(None, notes))
    return Filing(before=before, after=after, seen=seen, done=True, note=note)


def _fingerprint(*views: Cores) -> str:
    """Of all that a person's word rests on. Tiles may go on arriving meanwhile."""
    told = [
        (view.naming, [(c.place, c.centre, c.name, c.patient, c.label) for c in view.cores])
        for view in views
    ]
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(told, order="sorted"))


def _rewrite_report(folder: Path) -> str:
    """A job that has written none yet will read the new statement for itself."""
    from kayser.daemon.report.writing import write_report  # matplotlib is slow to import

    try:
        if (folder / "report").exists():
            write_report(folder)
    except (KayserError, OSError) as error:
        return (
            f"The report of {folder.name} still has the earlier identities. {explain(error)} "
            "Write it again with `kayser report`."
        )
    return ""
