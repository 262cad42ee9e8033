"""One model for a whole cohort: each image's draw is merged into a sample of a fixed size."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from kayser.analysis.cohorts import steps
from kayser.analysis.cohorts.executor import Executor, Failure
from kayser.analysis.cohorts.job import Job
from kayser.analysis.cohorts.members import Roll
from kayser.analysis.cohorts.store import is_model
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.fitting import Counts, empty_sample, fit_sample
from kayser.analysis.model import Model, matching_bands
from kayser.analysis.model_file import model_bytes
from kayser.analysis.results.fingerprint import digest
from kayser.analysis.sampling import ranks
from kayser.analysis.sealed_arrays import read_arrays, write_arrays
from kayser.errors import RecipeError, explain
from kayser.files.durable import atomic_file, write_atomically

_SAVING_INTERVAL_S = 30


class JointFit:
    """The merged sample is kept in the store, so that a stopped analysis need not draw it again."""

    def __init__(self, job: Job, roll: Roll, executor: Executor) -> None:
        model = job.clustering
        axis = model.wavenumber if isinstance(model, Model) else roll.commonest_axis()
        self._job, self._roll, self._executor = replace(job, wavenumber=axis), roll, executor
        self._sample = empty_sample(job.recipe, self._job.program)
        self._within = job.rules_within
        for member in roll.members:
            try:
                matching_bands(self._sample.program, member.region)
            except RecipeError as error:
                roll.leave_out(member.source.path, explain(error))
        by_name = sorted(roll.members, key=lambda member: member.name)
        self._key = self._job.key(by_name)
        self._drawn: set[str] = set()  # the images that are in the sample, with every tile
        self._sample_file = job.store.folder / f"{self._key}.arrays"
        self.entries = [self._sample_file.name]  # in the store

    def fitted(self, progress: Callable[[float], None]) -> Job:
        """The job with the joint model in it."""
        self._load()
        self._draw(progress)
        self._roll.require_members()
        chosen = [reservoir.contents()[0].tobytes() for reservoir in self._sample.reservoirs]
        # Another machine might round the fit differently, and so disown every finished image.
        pointer = self._job.store.folder / f"{digest([self._key, chosen])}.txt"
        named = pointer.read_bytes() if pointer.exists() else b""
        models = {path.name.encode(): path for path in pointer.parent.glob("*.kayser")}
        if not ((model_file := models.get(named)) and is_model(model_file)):
            model_file = self._fit()
            write_atomically(pointer, model_file.name.encode())
        self.entries += [pointer.name, model_file.name]
        return replace(self._job, model_file=model_file, within=(), wavenumber=())

    def _draw(self, progress: Callable[[float], None]) -> None:
        total, saved_s, unsaved = len(self._roll.members), time.monotonic(), False
        outcomes = self._executor.run(steps.draw, self._assignments())
        try:
            for done, (task, drawn) in enumerate(outcomes, len(self._drawn) + 1):
                if isinstance(drawn, Failure):
                    self._roll.leave_out(task.member.source.path, drawn.cause)
                    continue
                unsaved = False  # an interrupt must not save half a merge
                for reservoir, share in zip(self._sample.reservoirs, drawn.reservoirs, strict=True):
                    reservoir.merge(*share)
                self._drawn |= {task.member.name} if drawn.whole else set()
                if not (unsaved := time.monotonic() < saved_s + _SAVING_INTERVAL_S):
                    self._save()
                    saved_s = time.monotonic()
                progress(done / total)
        finally:
            if unsaved:
                self._save()

    def _assignments(self) -> Iterator[steps.Assignment]:
        members = self._roll.largest_first()
        known = [(member.region.name, member.source) for member in members]
        for member, rank in zip(members, ranks(known), strict=True):
            if member.name not in self._drawn:
                limits = tuple(reservoir.limit for reservoir in self._sample.reservoirs)
                yield steps.Assignment(self._job, member, rank, limits)

    def _fit(self) -> Path:
        job = self._job
        with single_threaded_blas():
            model = fit_sample(
                self._sample, job.recipe, job.wavenumber, self._within, self._count_rejections
            )
        return job.store.put_model(model_bytes(model))

    def _count_rejections(self) -> Counts:
        tasks = (steps.Assignment(self._job, member) for member in self._roll.members)
        outcomes = (counts for _, counts in self._executor.run(steps.count_rejections, tasks))
        return sum((c for c in outcomes if not isinstance(c, Failure)), np.zeros(256, np.int64))

    def _save(self) -> None:
        arrays = [array for reservoir in self._sample.reservoirs for array in reservoir.contents()]
        with atomic_file(self._sample_file) as file:
            named = {f"{index}": array for index, array in enumerate(arrays)}
            write_arrays(file, {"drawn": np.array(sorted(self._drawn), str), **named})

    def _load(self) -> None:
        if not (saved := read_arrays(self._sample_file)):
            return
        drawn, *arrays = saved.values()
        for index, reservoir in enumerate(self._sample.reservoirs):
            reservoir.merge(*arrays[2 * index : 2 * index + 2])
        self._drawn = set(drawn.tolist())
