"""What `kayser verify` checks: everything in a folder that could not simply be made again."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from kayser.analysis.arrays.identities import FILE_NAME, statements_in
from kayser.analysis.arrays.kin import linked_runs
from kayser.analysis.results.folder import require_whole
from kayser.analysis.results.maps_file import MAPS, SUMMARY
from kayser.analysis.teaching.notebook import notebooks_in
from kayser.daemon.night.parcel import kept_plan
from kayser.files.runs.journal import journal_of
from kayser.files.runs.records import RUN_FORMAT, is_run
from kayser.files.runs.verify import Verification, problem_of, verify


def verify_folder(
    folder: Path, progress: Callable[[float], None] = lambda done: None
) -> Verification:
    """A run with the runs inside it, or a folder of results."""
    if _holds_results(folder) and not is_run(folder):
        found = Verification(ok=True, tiles=0, finished=True, problems=[])
    else:
        found = verify(folder, progress)
    found.problems += filter(None, map(problem_of, _checks(folder, found.finished)))
    for inner in filter(is_run, sorted(folder.iterdir())):
        part = verify_folder(inner)
        found.tiles += part.tiles
        found.problems += part.problems
    found.ok = not found.problems
    return found


def _checks(folder: Path, finished: bool) -> Iterator[Callable[[], object]]:
    yield journal_of(folder).entries
    yield partial(statements_in, folder)
    yield partial(linked_runs, folder)
    if (folder / "plan/plan.toml").exists():
        yield partial(_require_job_whole, folder, finished)
    for results in filter(_holds_results, (folder, folder / "results")):
        if finished or (results / SUMMARY).exists():  # else its final pass will replace them
            yield partial(require_whole, results)
    for notebook in notebooks_in(folder):
        yield notebook.require_whole


def _require_job_whole(run: Path, finished: bool) -> None:
    array = kept_plan(run).plan.array
    ledgers = [journal_of(run).path, *([run / FILE_NAME] if array and array.sheet else [])]
    for path in ledgers if finished else ():
        if not path.exists():
            raise RUN_FORMAT.damaged(run, f"{path.name} is missing")


def _holds_results(folder: Path) -> bool:
    return (folder / MAPS).exists() or (folder / SUMMARY).exists()
