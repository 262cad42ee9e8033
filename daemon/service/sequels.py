"""A drawn region or some cores again, as an ordinary plan for the slide that is on the stage."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from kayser.analysis.arrays.identities import located_in
from kayser.daemon.night import precedent
from kayser.daemon.night.parcel import kept_plan
from kayser.daemon.night.plan import Parcel, SchedulePlan
from kayser.drivers.planning.facts import Facts
from kayser.errors import KayserError
from kayser.protocol.live_map import LiveMap
from kayser.protocol.night import RedoCores, ScanRegion
from kayser.protocol.service import JobStatus, Submit


def as_submission(
    command: ScanRegion | RedoCores, live: LiveMap, jobs: Sequence[JobStatus], facts: Facts
) -> Submit:
    """`jobs` are all of the queue's, by number. The laser's permission is never handed on."""
    folder = _folder_of(Path(command.run), jobs)
    parcel = kept_plan(folder)
    parcel = replace(parcel, plan=replace(parcel.plan, schedule=SchedulePlan()))
    if isinstance(command, ScanRegion):
        parcel = _over(parcel, command, live, facts)
    else:
        parcel = _again(parcel, command.places, folder)
    content = msgspec.msgpack.encode(replace(parcel, files=parcel.files | precedent.naming(folder)))
    return Submit(id=command.id, parcel=content, arm=command.arm, dry_run=command.dry_run)


def _folder_of(run: Path, jobs: Sequence[JobStatus]) -> Path:
    job = next((job for job in jobs if job.run and Path(job.run) in (run, run.parent)), None)
    if job is None:
        raise KayserError("This map is not of one of the queue's jobs. Submit a plan instead.")
    if job.loading != jobs[-1].loading:
        raise KayserError(
            f"Another slide has been loaded since job {job.number}, so the places on its map no "
            "longer hold. Load its slide again, and submit a plan."
        )
    return Path(job.run)


def _over(parcel: Parcel, command: ScanRegion, live: LiveMap, facts: Facts) -> Parcel:
    points, plan = np.array(command.polygon), parcel.plan
    if (layout := live.layout) is None:
        raise KayserError("This map has no place on the stage yet. Wait for its first tile.")
    if not (np.abs(points) < 1e9).all():
        raise KayserError("The corners of a region must be rows and columns of the map.")
    on_map = ((points >= 0) & (points <= (live.status.rows, live.status.columns))).all()
    if not (on_map or (facts.x_limits_um and facts.y_limits_um)):
        raise KayserError(
            "The region reaches beyond the map, and the stage has no limits to say that this is "
            "safe. Draw it inside the map."
        )
    points_um = layout.origin_um + points @ [layout.per_row_um, layout.per_column_um]
    area_um = tuple(np.ravel([points_um.min(axis=0), points_um.max(axis=0)]).round(1).tolist())
    if min(np.ptp(points, axis=0)) < 1:
        raise KayserError("The region is narrower than a pixel. Draw a larger one.")
    files = {name: data for name, data in parcel.files.items() if not name.startswith("sheet.")}
    return Parcel(replace(plan, slide=replace(plan.slide, area_um=area_um), array=None), files)


def _again(parcel: Parcel, places: Sequence[str], folder: Path) -> Parcel:
    located, array = located_in(folder), parcel.plan.array
    if unknown := set(places) - {core.name for core in located.cores}:
        raise KayserError(f"No core was found at {min(unknown)!r}. Name a place such as r1c2.")
    assert array is not None
    array = replace(array, only=tuple(sorted(set(places))), first=(), a1_confirmed=False)
    return Parcel(replace(parcel.plan, array=array), parcel.files)
