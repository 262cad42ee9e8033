"""Reports on standard output; progress and notes on standard error."""

import json
import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from kayser.protocol.messages import Status

_CORES_PRINTED = 24


def print_json(report: object) -> None:
    from msgspec import Struct, to_builtins

    def plain(value: object) -> object:
        return to_builtins(value) if isinstance(value, Struct) else str(value)

    click.echo(json.dumps(report, indent=2, default=plain))


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)  # through the progress bars' own redirection


@contextmanager
def noting(logger: str) -> Iterator[None]:
    """Print what is logged under a name."""

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage())

    log, notes = logging.getLogger(logger), Notes()
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    try:
        yield
    finally:
        log.removeHandler(notes)


def print_summary(summary: dict[str, Any], folder: Path) -> None:
    for name, region in summary["regions"].items():
        causes = ", ".join(
            f"{n:,} {why.replace('_', ' ')}" for why, n in region["rejections"].items()
        )
        parts = [f"{region['kept']:,} pixels in {len(region['cluster_pixels'])} clusters"]
        parts += [f"{region['rejected']:,} rejected ({causes})"] if causes else []
        parts += [f"{region['not_scanned']:,} not scanned"] if region["not_scanned"] else []
        click.echo(f"{name}: {'; '.join(parts)}.")
        for text in region["notes"]:
            click.echo(f"  {text}")
        if classified := region.get("classified"):
            _print_classes(classified)
    if chooser := summary["fit"].get("chosen_by"):
        m = f" and m = {summary['fit']['m']:.2f}" if "m" in summary["fit"] else ""
        click.echo(f"K = {summary['clusters']}{m}, by {chooser}.")
    click.echo(f"Results are in {folder}.")


def _print_classes(classified: dict[str, Any]) -> None:
    for mark in classified["marks"]:
        click.echo(f"  {mark}")
    for core in classified["cores"][:_CORES_PRINTED]:
        shares = [*core["percent"].items(), ("unknown", core["unknown_percent"])]
        parts = ", ".join(f"{percent:.1f} % {name}" for name, percent in shares)
        click.echo(f"  {core['name'] or 'Classes'}: {core['call'] or 'no call'} ({parts})")
    if (more := len(classified["cores"]) - _CORES_PRINTED) > 0:
        click.echo(f"  {more} more cores are in cores.csv.")


def print_validation(report: dict[str, Any], say: Callable[[str], None] = click.echo) -> None:
    for warning in report["warnings"]:
        say(f"Warning: {warning}")
    for text in report["notes"]:
        say(text)
    say(f"{report['method']} on the recipe {report['recipe']}. {report['split']}")
    for level, found in report["levels"].items():
        if found and found["balanced_accuracy"] is not None:
            interval = found["interval"] and " (95 % interval {:.1%} to {:.1%})".format(
                *found["interval"]
            )
            chance = found["baseline"]["balanced_accuracy"]
            figures = f"{found['balanced_accuracy']:.1%}{interval or ''}; chance is {chance:.1%}"
            say(f"Balanced accuracy by {level}: {re.sub(r'(?<=[0-9])%', ' %', figures)}.")
    if report["lines_cm1"]:
        say(f"Lines: {', '.join(f'{line:g}' for line in report['lines_cm1'])} cm⁻¹.")
    for point in report["band_curve"]:
        percent = 100 * point["balanced_accuracy"]
        say(f"{point['bands']:5} bands, about {point['field_s']:.1f} s a field: {percent:.1f} %")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A bar to call with the fraction done. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    with _bars() as bars:
        task = bars.add_task(title, total=1, detail="")
        yield lambda done: bars.update(task, completed=done)


class RunBoard:
    """A bar for each run in progress, and a line for each run that ends."""

    def __init__(self) -> None:
        self.ended: dict[Path, Status] = {}
        self.bars = _bars()
        self._tasks: dict[Path, TaskID] = {}
        self._told: dict[Path, set[str]] = {}
        self._mutex = threading.Lock()

    def show(self, run: Path, status: "Status") -> None:
        with self._mutex:
            if run not in self._tasks:
                self._tasks[run] = self.bars.add_task(status.name, detail="", total=None)
                self.ended.pop(run, None)
                note(f"{status.name}: recording to {run}")
            told = self._told.setdefault(run, set())
            for text in (text for text in status.notes if text not in told):
                told.add(text)
                note(f"{status.name}: {text}")
            total, done = status.tiles_planned, status.tiles_mapped
            self.bars.update(self._tasks[run], total=total, completed=done, detail=status.message)
            if status.state in ("finished", "failed"):
                self.bars.remove_task(self._tasks.pop(run))
                self.ended[run] = status
                del self._told[run]
                outcome = (
                    status.message or f"{done} of {total or done} tiles; see {run / 'results'}"
                )
                note(f"{status.name}: {status.state}. {outcome}")


def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not sys.stderr.isatty(),
    )
