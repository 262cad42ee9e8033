"""From each image's stored results to the cohort's one set, copied a file at a time."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from kayser.analysis.cohorts.job import Job
from kayser.analysis.cohorts.members import Roll
from kayser.analysis.cohorts.table import TABLE_NAME, table_bytes
from kayser.analysis.model_file import MODEL_NAME
from kayser.analysis.results.folder import (
    CORES_TABLE,
    read_summary,
    write_files,
    write_summary,
)
from kayser.analysis.results.maps_file import MAPS, core_groups, new_maps, open_maps
from kayser.analysis.results.summary import Summary

_GROUP_BYTES = 1 << 13  # a copy's headers may be laid out less tightly than its original's


def gather(
    job: Job, roll: Roll, keys: Mapping[str, str], progress: Callable[[float], None], folder: Path
) -> Summary:
    """`keys` name each member's part of the store."""
    parts = {member.name: job.store.folder / keys[member.name] for member in roll.members}
    summary = _joint_summary(job, roll, parts)
    places = {name: list(region.get("cores", ())) for name, region in summary["regions"].items()}
    _copy_maps(parts, core_groups(places), folder / MAPS, progress)
    names = write_files(folder, _small_files(job, parts, summary))
    return write_summary(folder, summary | {"files": [MAPS, *names]})


def _joint_summary(job: Job, roll: Roll, parts: Mapping[str, Path]) -> Summary:
    regions, largest = {}, {"clusters": 0}
    for member in roll.members:
        own = read_summary(parts[member.name])
        largest = max(largest, own, key=lambda summary: summary["clusters"])
        fit = {"fit": own["fit"]} if job.fits else {}
        regions[member.name] = {"input": member.source.path, **own["regions"][member.name], **fit}
    left_out = [{"input": path, "cause": cause} for path, cause in sorted(roll.left_out.items())]
    joint: Summary = {**largest, "regions": regions, "left_out": left_out}
    return joint | ({"fit": {"per_image": True}} if job.fits else {})


def _copy_maps(
    parts: Mapping[str, Path],
    cores: Mapping[tuple[str, str], str],
    path: Path,
    progress: Callable[[float], None],
) -> None:
    size = sum((part / MAPS).stat().st_size for part in parts.values())
    groups = {(name, name): name for name in parts} | dict(cores)
    with new_maps(path, size + _GROUP_BYTES * len(groups)) as file:
        for done, ((image, group), name) in enumerate(groups.items()):
            with open_maps(parts[image] / MAPS) as part:
                part.copy(group, file, name)
            progress(done / len(groups))


def _small_files(
    job: Job, parts: Mapping[str, Path], summary: Summary
) -> Iterator[tuple[str, bytes]]:
    yield TABLE_NAME, table_bytes(summary)
    if job.model_file and not job.fits:
        yield MODEL_NAME, job.model_file.read_bytes()
    if job.classifier_file:
        heading, rows = b"", []
        for part in parts.values():
            heading, _, own = (part / CORES_TABLE).read_bytes().partition(b"\r\n")
            rows.append(own)
        yield CORES_TABLE, heading + b"\r\n" + b"".join(rows)
    for image, part in parts.items():
        for name in read_summary(part)["files"]:
            if name not in (MAPS, CORES_TABLE):
                yield f"{image}-{name}" if name == MODEL_NAME else name, (part / name).read_bytes()
