"""Finding the demos, which live among the simulators and are reached only as entry points."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Protocol

from kayser.drivers.config import Config
from kayser.drivers.planning.plan import Plan
from kayser.errors import KayserError


class DemoScene(Protocol):
    """A simulated instrument that is switched on, and what to scan with it."""

    @property
    def config(self) -> Config: ...

    @property
    def plan(self) -> Plan: ...

    @property
    def notes(self) -> tuple[str, ...]: ...

    def truth(self, shape: tuple[int, int]) -> Any:
        """The tissue at each pixel of the map, if the slide is a simulated one."""


def demo_scene(
    instrument: str, tiles: int | None, sample: Path | None, fast: bool, ideal: bool
) -> AbstractContextManager[DemoScene]:
    demos = entry_points(group="kayser.demos")
    if instrument not in demos.names:
        raise KayserError(
            f"There is no demo of {instrument!r}. Choose from: {', '.join(sorted(demos.names))}."
        )
    scene: AbstractContextManager[DemoScene] = demos[instrument].load()(tiles, sample, fast, ideal)
    return scene


def demo_training(ideal: bool, progress: Callable[[float], None]) -> Any:
    """A small classifier for the scene "colon-tma", with its validation."""
    return entry_points(group="kayser.demo_models")["colon-tma"].load()(ideal, progress)


def demo_night(fast: bool, ideal: bool) -> AbstractContextManager[Any]:
    """A simulated instrument's `config`, a `plan` file for it, its `clock`, and `notes`."""
    scene: AbstractContextManager[Any] = entry_points(group="kayser.demo_nights")["tma"].load()(
        fast, ideal
    )
    return scene
