"""Where a cohort's steps run. The analysis is handed one of these, and knows no more of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Failure:
    """Why one task came to nothing. The others go on."""

    cause: str


class Executor(Protocol):
    def run(
        self, step: Callable[[Task], Outcome], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Outcome | Failure]]:
        """Each task with its outcome, in any order. A step may be run more than once.

        Tasks are taken only a few ahead, so later ones can profit from earlier outcomes.
        """


class InProcess:
    """One task after another, each on all of the analysis's threads."""

    def run(
        self, step: Callable[[Task], Outcome], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Outcome | Failure]]:
        return ((task, step(task)) for task in tasks)
