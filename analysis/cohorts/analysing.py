"""A cohort from its inputs to its results. Only one image's maps are in a worker's memory."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from kayser.analysis.cohorts import steps
from kayser.analysis.cohorts.executor import Executor, Failure
from kayser.analysis.cohorts.gathering import gather
from kayser.analysis.cohorts.job import Job
from kayser.analysis.cohorts.joint_fit import JointFit
from kayser.analysis.cohorts.members import Roll, enrol
from kayser.analysis.cohorts.store import locked_store
from kayser.analysis.cohorts.table import require_no_foreign_table
from kayser.analysis.final_pass import Progress
from kayser.analysis.model import Method
from kayser.analysis.results.folder import earlier_files, replace_set
from kayser.analysis.results.summary import Summary

Stage = Callable[[str], AbstractContextManager[Progress]]  # by its title


def analyze_cohort(
    method: Method,
    inputs: Sequence[Path],
    out: Path,
    executor: Executor,
    *,
    reading: Mapping[str, Any] | None = None,
    within: Sequence[int] = (),
    per_image: bool = False,
    stage: Stage = lambda title: nullcontext(lambda done: None),
    tell: Callable[[str], None] = lambda text: None,
    before_saving: Callable[[], object] = lambda: None,
) -> Summary:
    """Write one set of results to `out`, using whatever an earlier try left there that still holds.

    `reading` is the options of `kayser.open`. An input that cannot be analysed is told of at
    once, and listed in the summary that is returned.
    """
    earlier_files(out)
    require_no_foreign_table(out)
    with stage("Opening") as progress:
        roll = enrol(inputs, reading or {}, method, tell, progress)
    with locked_store(out, inputs) as store:
        job = Job.of(method, within, store)
        needed = [path.name for path in (job.model_file, job.classifier_file) if path]
        if job.fits and not per_image:
            with stage("Fitting") as progress:
                job = (fit := JointFit(job, roll, executor)).fitted(progress)
            needed += fit.entries
            del fit  # and its sample
        with stage("Labelling") as progress:
            keys = _label(job, roll, executor, progress)
        store.keep_only({*needed, *keys.values()})
        before_saving()
        with stage("Saving") as progress:
            summary = replace_set(out, partial(gather, job, roll, keys, progress))
    return summary


def _label(job: Job, roll: Roll, executor: Executor, progress: Progress) -> dict[str, str]:
    """Where in the store each member's results are."""
    members = roll.largest_first()
    keys = {m.name: key for m in members if job.store.has_part(key := job.key([m]))}
    if keys:
        roll.tell(f"{len(keys):,} of {len(members):,} images were done already.")
    tasks = [steps.Assignment(job, member) for member in members if member.name not in keys]
    for done, (task, outcome) in enumerate(executor.run(steps.label, tasks), len(keys) + 1):
        if isinstance(outcome, Failure):
            roll.leave_out(task.member.source.path, outcome.cause)
        else:
            keys[task.member.name] = outcome
        progress(done / len(members))
    roll.require_members()
    return keys
