"""Commands that run a daemon."""

import math
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import (
    PATH,
    all_bands_option,
    array_options,
    command_words,
    headless_option,
    json_option,
    recipe_options,
    wavenumber_range,
)
from kayser.cli.output import note, noting, print_json, print_validation, progress_bar
from kayser.cli.reading import override_options
from kayser.files.home import private_folder

if TYPE_CHECKING:
    from kayser.analysis.model import Method
    from kayser.daemon.arrays.results import Array
    from kayser.files.runs.journal import Event

_SECONDS = click.FloatRange(min=0)


@click.command()
@click.option(
    "--instrument",
    default="qcl",
    show_default=True,
    metavar="qcl|fpa|line|point",
    help="What to simulate.",
)
@click.option("--sample", type=PATH, metavar="FILE", help="Lay this image on the virtual stage.")
@click.option(
    "--tiles",
    type=click.IntRange(1, 200),
    metavar="N",
    help="How many fields, or raster lines. A QCL field takes 200 MB of disk.",
)
@click.option(
    "--out", type=PATH, metavar="DIR", help="The run folder. An unfinished one is resumed."
)
@click.option("--fast", is_flag=True, help="Drop the instrument's timing.")
@click.option("--ideal", is_flag=True, help="Turn off noise and every other artefact.")
@click.option(
    "--classify", is_flag=True, help="Train on simulated patients, and classify a TMA of others."
)
@click.option("--tma", is_flag=True, help="A night's job on a TMA, with faults, and its report.")
@all_bands_option
@headless_option
@json_option
@recipe_options
def demo(
    instrument: str,
    sample: Path | None,
    tiles: int | None,
    out: Path | None,
    fast: bool,
    ideal: bool,
    classify: bool,
    tma: bool,
    all_bands: bool,
    headless: bool,
    as_json: bool,
    method: "Method",
) -> None:
    """Scan a virtual slide and watch its map grow.

    The devices are simulated, and the drivers are the real ones. With --headless, the command ends
    when the scan does.
    """
    from kayser.analysis.model import Classification
    from kayser.analysis.recipe import Recipe
    from kayser.cli.session import run_demo_night, run_scan
    from kayser.daemon.demos import demo_scene, demo_training
    from kayser.daemon.scan.engine import Engine, with_lines_of
    from kayser.drivers.instrument import open_instrument

    if tma:
        if classify or sample or tiles or instrument != "qcl" or not isinstance(method, Recipe):
            raise click.UsageError("--tma brings its own instrument and slide, and takes no model.")
        run_demo_night(out, method, fast, ideal, headless, as_json)
        return
    if classify and (sample or instrument != "qcl"):
        raise click.UsageError("--classify scans its own slide. Omit --sample and --instrument.")
    if classify and isinstance(method, Recipe):
        note("Training on simulated patients.")
        with progress_bar("Training") as progress:
            trained = demo_training(ideal, progress)
        trained.classifier.save(model := private_folder("demo") / "colon.kayser")
        trained.save_report(page := model.with_name("colon-report.html"))
        print_validation(trained.report, note)
        note(f"The model is {model}, and its report {page}.")
        method = Classification(trained.classifier, method)
    with ExitStack() as devices:
        name = "colon-tma" if classify else instrument
        scene = devices.enter_context(demo_scene(name, tiles, sample, fast, ideal))
        config = scene.config if all_bands else with_lines_of(method, scene.config)
        opened = devices.enter_context(open_instrument(config))
        engine = Engine(opened, scene.plan, arm=True, notes=scene.notes)
        run_scan(engine, devices, out, method, headless, as_json)


@click.command()
@click.argument("folder", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="Where each acquisition's run folder goes.")
@click.option(
    "--until-idle",
    type=_SECONDS,
    default=math.inf,
    metavar="SECONDS",
    help="Finish every run and exit once nothing has changed for this long.",
)
@click.option(
    "--idle",
    type=_SECONDS,
    default=900,
    metavar="SECONDS",
    help="End an unfinished mosaic after this long without a change.  [default: 900]",
)
@click.option(
    "--settle",
    type=_SECONDS,
    default=1,
    metavar="SECONDS",
    help="Read a file once it has not changed for this long.  [default: 1]",
)
@click.option(
    "--axis",
    callback=wavenumber_range,
    metavar="FIRST:LAST",
    help="The bands' range in cm-1, for Agilent tiles whose .dmt is not there yet.",
)
@click.option(
    "--stall",
    type=click.FloatRange(min=0, min_open=True),
    default=900,
    metavar="SECONDS",
    help="Alert when an unfinished mosaic or set gets no tile for this long.  [default: 900]",
)
@click.option(
    "--alert-command",
    callback=command_words,
    metavar="COMMAND",
    help="Run this for each alert, which it finds in KAYSER_ALERT_TEXT.",
)
@array_options
@override_options
@headless_option
@json_option
@recipe_options
def watch(
    folder: Path,
    out: Path | None,
    until_idle: float,
    idle: float,
    settle: float,
    axis: tuple[float, float] | None,
    stall: float,
    alert_command: list[str],
    array: "Array | None",
    headless: bool,
    as_json: bool,
    method: "Method",
    **overrides: Any,
) -> None:
    """Follow a vendor's folder and map what appears.

    Subfolders, and files that are already there, count too. Nothing is written to FOLDER.
    The exit status is 1 if a file could not be read, or a run got no map.
    """
    from kayser.cli.session import daemon
    from kayser.daemon.alerts import Alerts
    from kayser.daemon.watching.watch import Watch, check_folders
    from kayser.drivers.folder import WatchSettings
    from kayser.files.overrides import Overrides

    out = out or private_folder("runs")
    check_folders(folder, out)
    settings = WatchSettings(settle, idle, axis, Overrides.of(**overrides))
    with ExitStack() as afterwards, daemon(method, headless) as (pipeline, board):
        afterwards.enter_context(noting(Alerts.__module__))
        alerts, told = afterwards.enter_context(Alerts(alert_command)), []

        def tell(event: "Event") -> None:
            run = Path(getattr(event, "run", ""))
            told.append({"run": run, "alert": event.alert, "text": event.text})
            alerts.send(event, run.name, run)

        following = Watch(
            folder, out, pipeline, settings, note, array=array, on_event=tell, stall_s=stall
        )
        afterwards.callback(following.release)
        with board.bars, suppress(KeyboardInterrupt):
            note(f"Watching {folder}. Runs go to {out}. Press Ctrl-C to stop.")
            following.run(until_idle)
        if array:
            with suppress(KeyboardInterrupt):
                following.conclude()
        for run in following.unfinished:
            note(f"{run} is unfinished. The same command takes it up again.")
    problems = following.unresolved
    failed = [run for run, status in board.ended.items() if status.state == "failed"]
    earlier = sorted(following.earlier_runs - board.ended.keys())
    if as_json:
        runs = [
            {"run": r, "name": s.name, "state": s.state, "message": s.message}
            for r, s in board.ended.items()
        ]
        print_json(
            {"runs": runs, "finished_earlier": earlier, "problems": problems, "events": told}
        )
    else:
        click.echo(
            f"Runs finished: {len(board.ended) - len(failed)}. Failed: {len(failed)}. "
            f"Finished earlier: {len(earlier)}. Files left out: {len(problems)}."
        )
    if failed or problems:
        raise SystemExit(1)


COMMANDS = (demo, watch)
