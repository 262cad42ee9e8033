"""What a worker does with one image. Each step can be repeated, and none knows of another image."""

import secrets
from dataclasses import dataclass, replace
from functools import partial

from kayser.analysis.arrays.filing import file_cores
from kayser.analysis.arrays.sources import cores_of
from kayser.analysis.cohorts.executor import Failure
from kayser.analysis.cohorts.job import Job
from kayser.analysis.cohorts.members import Member, cause_of
from kayser.analysis.final_pass import analyze_with
from kayser.analysis.fitting import Counts, count_reasons, draw_image, empty_sample
from kayser.analysis.model import matching_bands
from kayser.analysis.results.folder import write_set
from kayser.analysis.results.result import RegionMaps
from kayser.analysis.sampling import Priorities, Spectra
from kayser.analysis.tile_reader import TileReader
from kayser.image import Image
from kayser.palette import NOT_SCANNED


@dataclass(frozen=True)
class Assignment:
    job: Job
    member: Member
    rank: int = 0
    limits: tuple[int, ...] = ()  # of the joint sample's reservoirs, so that little comes back


@dataclass(frozen=True)
class Drawn:
    """One image's share of the joint sample."""

    reservoirs: list[tuple[Priorities, Spectra]]
    whole: bool  # every tile could be read


def draw(task: Assignment) -> Drawn | Failure:
    job = task.job
    job.store.require_reachable()
    sample = empty_sample(job.recipe, job.program)
    for reservoir, limit in zip(sample.reservoirs, task.limits, strict=True):
        reservoir.limit = limit
    within = job.rules_within
    try:
        reader = _reader(task)
        draw_image(sample, reader, 0, within, task.rank)
        task.member.require_unchanged(reader.images[0])
    except Exception as error:
        return Failure(cause_of(error))
    return Drawn([reservoir.contents() for reservoir in sample.reservoirs], not reader.left_out(0))


def count_rejections(task: Assignment) -> Counts:
    return count_reasons(task.job.program, _reader(task).tiles(0))


def label(task: Assignment) -> str | Failure:
    """Store the image's results, and return their key."""
    job, member = task.job, task.member
    job.store.require_reachable()
    clustering, classifier = job.clustering, job.classifier
    try:
        image = member.open()
        (maps,) = analyze_with(clustering, image, within=job.within).regions
        if classifier:
            maps = replace(maps, classified=classifier.predict(image))
        if located := cores_of(image):
            maps = file_cores(maps, image, located.cores)
        member.require_unchanged(image)
    except Exception as error:
        return Failure(cause_of(error))
    # What could not be read may be readable next time, so such results are not to be found again.
    key = secrets.token_hex(16) if _has_unread_tiles(maps, image) else job.key([member])
    job.store.put_part(key, partial(write_set, {member.name: maps}, with_models=job.fits))
    return key


def _reader(task: Assignment) -> TileReader:
    image = task.member.open()
    bands = matching_bands(task.job.program, image.region)
    return TileReader([image], [bands], 1, lambda done: None)


def _has_unread_tiles(maps: RegionMaps, image: Image) -> bool:
    corners = (maps.labels[piece.window.top, piece.window.left] for piece in image.pieces)
    return NOT_SCANNED in corners or bool(maps.classified and maps.classified.notes)
