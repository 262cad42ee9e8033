"""Commands that work on finished files and run folders."""

from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import (
    PATH,
    array_options,
    json_option,
    recipe_options,
    set_option,
)
from kayser.cli.output import note, print_json, print_summary, progress_bar
from kayser.cli.reading import reading_options

if TYPE_CHECKING:
    from kayser.analysis.model import Method
    from kayser.daemon.arrays.results import Array

_IMAGES_PRINTED = 24


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="Where results go.  [default: a new NAME-results, or cohort-results]",
)
@click.option(
    "--scheduler", metavar="ADDRESS", help="Work on a Dask cluster, as in tcp://HOST:8786."
)
@click.option("--per-image", is_flag=True, help="Cluster each input alone.")
@click.option(
    "--within",
    type=int,
    multiple=True,
    metavar="CLUSTER",
    help="Cluster this one of --model's clusters again. Repeatable.",
)
@array_options
@reading_options
@json_option
@recipe_options
def analyze(
    inputs: tuple[Path, ...],
    out: Path | None,
    scheduler: str | None,
    per_image: bool,
    within: tuple[int, ...],
    as_json: bool,
    array: "Array | None",
    method: "Method",
    **reading: Any,
) -> None:
    """Cluster finished files or run folders, and with a --model classify them.

    Several inputs are a cohort: they share one model, so a colour means the same in all of them,
    and one table. A cohort that was stopped goes on when the command is given again. The exit
    status is 1 if it left out an input. With a --sheet, the input is a tissue microarray: one
    mosaic, or a file for each core.
    """
    if array and scheduler is not None:
        raise click.UsageError("An array with a --sheet is analysed here. Omit --scheduler.")
    if not array and (len(inputs) > 1 or scheduler is not None):
        options = {"reading": reading, "within": within, "per_image": per_image}
        _analyze_cohort(method, inputs, out, scheduler, as_json, options)
        return

    from kayser.analysis.final_pass import analyze_with
    from kayser.analysis.results.folder import unused_folder
    from kayser.daemon.arrays.inputs import ArrayInputs
    from kayser.files.durable import safe_name
    from kayser.files.opening import open_each

    images = open_each(inputs, **reading)
    out = out or unused_folder(Path(f"{safe_name(images[0].name)}-results"))
    given = ArrayInputs(images, array, out)  # refuses before the work is done
    with progress_bar("Analysing") as progress:
        result = analyze_with(method, images, within=within, per_image=per_image, progress=progress)
    with progress_bar("Saving") as progress:
        summary, events = given.save(result, progress)
    if not as_json:
        print_summary(summary, out)
        for event in events:
            click.echo(event.text)
    facts = given.report()
    if as_json:
        print_json({"folder": out, **summary, **facts, "events": [e.text for e in events]})
    elif facts:
        click.echo(f"The report is {facts['report']}.")


def _analyze_cohort(
    method: "Method",
    inputs: tuple[Path, ...],
    out: Path | None,
    scheduler: str | None,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    from kayser.analysis.cohorts.analysing import analyze_cohort
    from kayser.analysis.cohorts.executor import InProcess
    from kayser.analysis.cohorts.store import usual_folder
    from kayser.daemon.arrays.inputs import forget_array, require_no_run
    from kayser.daemon.cluster import cluster_at

    folder = out or usual_folder(inputs)
    require_no_run(folder)
    events: list[str] = []
    with nullcontext(InProcess()) if scheduler is None else cluster_at(scheduler, note) as executor:
        summary = analyze_cohort(
            method, inputs, folder, executor, stage=progress_bar, tell=note, **options,
            before_saving=lambda: events.extend(event.text for event in forget_array(folder)),
        )  # fmt: skip
    if as_json:
        print_json({"folder": folder, **summary, "events": events})
    else:
        _print_cohort(summary, folder, events)
    if summary["left_out"]:
        raise SystemExit(1)


def _print_cohort(summary: dict[str, Any], folder: Path, events: list[str]) -> None:
    from kayser.analysis.cohorts.table import TABLE_NAME

    images, left_out = summary["regions"], summary["left_out"]
    print_summary(summary | {"regions": dict(islice(images.items(), _IMAGES_PRINTED))}, folder)
    for text in events:
        click.echo(text)
    click.echo(f"Images in {folder / TABLE_NAME}: {len(images):,}.")
    if noted := sum(bool(each["notes"]) for each in islice(images.values(), _IMAGES_PRINTED, None)):
        click.echo(f"Images not shown here, with notes there: {noted:,}.")
    if left_out:
        click.echo(f"Left out: {', '.join(each['input'] for each in left_out)}.")


@click.command()
@click.argument("name", metavar="[NAME|FILE]", required=False)
@set_option
@json_option
def recipes(name: str | None, settings: dict[str, object], as_json: bool) -> None:
    """List the built-in recipes, or print one as TOML to edit.

    For example: kayser recipes tissue > mine.toml
    """
    from kayser.analysis.recipe import built_in_recipes, load_recipe, recipe_text
    from kayser.files.toml import toml_text

    if name is None:
        descriptions = {each: load_recipe(each).description for each in built_in_recipes()}
        if as_json:
            print_json(descriptions)
        else:
            click.echo("\n".join(f"{each:12}{text}" for each, text in descriptions.items()))
        return
    recipe = load_recipe(name, settings)
    if as_json:
        print_json(recipe)
    else:
        click.echo(toml_text(recipe) if settings else recipe_text(name), nl=False)


@click.command()
@click.argument("run", type=PATH)
@json_option
def verify(run: Path, as_json: bool) -> None:
    """Check a run, or a folder of results, against its checksums.

    It changes nothing. The exit status is 1 if anything is damaged, changed or missing.
    """
    from kayser.daemon.verifying import verify_folder

    with progress_bar("Verifying") as progress:
        found = verify_folder(run, progress)
    if as_json:
        print_json(found)
    else:
        intact = f"All {found.tiles} tile files" if found.tiles else "The folder's files"
        click.echo("\n".join(found.problems) or f"{intact} are intact.")
        if found.ok and not found.finished:
            note("The run has not had its final pass.")
    if not found.ok:
        raise SystemExit(1)


COMMANDS = (analyze, recipes, verify)
