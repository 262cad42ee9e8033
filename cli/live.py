"""Commands that run a daemon, or watch one."""

import math
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kayser.cli.options import (
    PATH,
    headless_option,
    json_option,
    recipe_options,
    signal_option,
    wavenumber_range,
)
from kayser.cli.output import note, print_json
from kayser.home import state_folder

if TYPE_CHECKING:
    from kayser.analysis.model import Method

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
    headless: bool,
    as_json: bool,
    method: "Method",
) -> None:
    """Scan a virtual slide and watch its map grow.

    The devices are simulated, and the drivers are the real ones. With --headless, the command ends
    when the scan does.
    """
    from kayser.cli.session import run_scan
    from kayser.daemon.demos import demo_scene
    from kayser.daemon.engine import Engine
    from kayser.drivers.instrument import open_instrument

    with ExitStack() as devices:
        scene = devices.enter_context(demo_scene(instrument, tiles, sample, fast, ideal))
        opened = devices.enter_context(open_instrument(scene.config))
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
@signal_option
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
    signal: str | None,
    headless: bool,
    as_json: bool,
    method: "Method",
) -> None:
    """Follow a vendor's folder and map what appears.

    Subfolders, and files that are already there, count too. Nothing is written to FOLDER.
    The exit status is 1 if a file could not be read, or a run got no map.
    """
    from kayser.cli.session import daemon
    from kayser.daemon.watch import Watch, check_folders
    from kayser.drivers.folder import WatchSettings
    from kayser.tile import Signal

    out = out or state_folder("runs")
    check_folders(folder, out)
    settings = WatchSettings(settle, idle, axis, Signal(signal) if signal else None)
    with ExitStack() as afterwards, daemon(method, headless) as (pipeline, board):
        note(f"Watching {folder}. Runs go to {out}. Press Ctrl-C to stop.")
        following = Watch(folder, out, pipeline, settings, note)
        afterwards.callback(following.release)
        with board.bars, suppress(KeyboardInterrupt):
            following.run(until_idle)
        for run in following.unfinished:
            note(f"{run} is unfinished. The same command takes it up again.")
    problems = [problem for each in following.problems.values() for problem in each]
    failed = [run for run, status in board.ended.items() if status.state == "failed"]
    earlier = sorted(following.earlier_runs - board.ended.keys())
    if as_json:
        runs = [
            {"run": r, "name": s.name, "state": s.state, "message": s.message}
            for r, s in board.ended.items()
        ]
        print_json({"runs": runs, "finished_earlier": earlier, "problems": problems})
    else:
        click.echo(
            f"Runs finished: {len(board.ended) - len(failed)}. Failed: {len(failed)}. "
            f"Finished earlier: {len(earlier)}. Files left out: {len(problems)}."
        )
    if failed or problems:
        raise SystemExit(1)


@click.command()
@click.option("--daemon", metavar="NAME", help="Which daemon.  [default: the newest]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="[default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(daemon: str | None, port: int, no_browser: bool) -> None:
    """Show a running daemon's maps in a browser."""
    from kayser.viewer.gateway import serve
    from kayser.viewer.launch import browser_at

    with ExitStack() as stack, suppress(KeyboardInterrupt):

        def on_ready(url: str) -> None:
            click.echo(url)
            if not no_browser:
                stack.enter_context(browser_at(url))

        serve(daemon, port, on_ready)


COMMANDS = (demo, watch, view)
