"""Commands that set up and drive an instrument."""

from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import (
    PATH,
    Numbers,
    all_bands_option,
    choice,
    config_argument,
    headless_option,
    json_option,
    recipe_options,
)
from kayser.cli.output import note, print_json
from kayser.errors import ConfigError, KayserError, explain

if TYPE_CHECKING:
    from kayser.analysis.model import Method
    from kayser.drivers.devices import Position

_arm_option = click.option(
    "--arm", is_flag=True, help="Permit arming the laser, for this command only."
)
_background_option = click.option(
    "--background", type=Numbers("X,Y"), required=True, help="A spot of bare substrate, in µm."
)


@click.command()
@config_argument
@click.option(
    "--instrument", type=choice("qcl", "fpa", "line", "point"), default="qcl", show_default=True
)
@click.option(
    "--stage",
    default="prior",
    show_default=True,
    metavar="DRIVER",
    help="prior, tango, asi, or your own.",
)
def init(config: Path, instrument: str, stage: str) -> None:
    """Write a commented configuration, by default kayser.toml."""
    from kayser.drivers.template import config_template
    from kayser.files.durable import write_atomically

    if config.exists():
        raise ConfigError(f"{config} exists, and is left as it is. Give another name.")
    write_atomically(config, config_template(instrument, {"stage": stage}).encode())
    click.echo(f"Wrote {config}. Edit it, then try it with `kayser doctor {config}`.")


@click.command()
@click.argument("config", type=PATH, required=False, metavar="[CONFIG]")
@json_option
def safe(config: Path | None, as_json: bool) -> None:
    """Turn the laser off and stop the stage, now.

    It ends any Kayser process that holds them. Without CONFIG, it takes the devices that Kayser
    holds or last held. The exit status is 1 unless every device confirms.
    """
    from kayser.drivers.safe import make_safe
    from kayser.files.toml import read_toml

    # No mistake in the file may keep the light on.
    tables = {}
    try:
        tables = read_toml(config) if config else {}
    except (KayserError, OSError) as error:
        note(f"{explain(error)} Taking the devices that Kayser holds, or last held, instead.")
    if tables.get("watch") and tables.keys() <= {"serve", "watch"}:
        click.echo('{"safe": true, "devices": []}' if as_json else f"{config} names no device.")
        return
    report = make_safe(tables.get("laser"), tables.get("stage"))
    if as_json:
        print_json({"safe": report.safe, "devices": [asdict(found) for found in report.findings]})
    else:
        click.echo(report)
    if not report.safe:
        raise SystemExit(1)


@click.command()
@config_argument
@click.option("--to", type=Numbers("X,Y"), help="Move here first, in µm.")
@click.option(
    "--home", is_flag=True, help="Run to the end stops first. Clear objective and condenser."
)
@json_option
def stage(config: Path, to: "Position | None", home: bool, as_json: bool) -> None:
    """Print where the stage stands."""
    from kayser.drivers.config import load_config
    from kayser.drivers.instrument import open_device
    from kayser.drivers.safe import claim_instrument

    loaded = load_config(config)
    with claim_instrument(loaded.table("stage")), closing(open_device(loaded, "stage")) as device:
        if home:
            device.home()
        x_um, y_um = device.move_to(to) if to else device.position_um()
    if as_json:
        print_json({"x_um": x_um, "y_um": y_um})
    else:
        click.echo(f"{x_um:.1f},{y_um:.1f}")


@click.command()
@config_argument
@click.option("--at", type=Numbers("X,Y"), required=True, help="A spot with structure, in µm.")
@_background_option
@_arm_option
@json_option
def calibrate(
    config: Path, at: "Position", background: "Position", arm: bool, as_json: bool
) -> None:
    """Measure the camera's scale and rotation against the stage."""
    from kayser.daemon.scan.calibration import calibrate
    from kayser.drivers.config import load_config
    from kayser.drivers.instrument import open_instrument

    with open_instrument(load_config(config)) as instrument:
        found = calibrate(instrument, at, background, arm=arm)
    if as_json:
        print_json(asdict(found))
        return
    click.echo(
        f"# For [microscope] in {config}. The images correlate at {found.correlation:.2f}.\n"
        f"pixel_size_um = {found.mounting.pixel_size_um:.5g}\n"
        f"rotation_deg = {found.mounting.rotation_deg:.3f}\n"
        f"mirrored = {str(found.mounting.mirrored).lower()}"
    )


@click.command()
@config_argument
@click.option("--rectangle", type=Numbers("X0,Y0,X1,Y1"), help="Two opposite corners, in µm.")
@click.option("--circle", type=Numbers("X,Y,DIAMETER"), help="In µm.")
@click.option(
    "--vertex",
    "vertices",
    type=Numbers("X,Y"),
    multiple=True,
    help="A polygon's corner; repeat it.",
)
@_background_option
@click.option(
    "--background-age",
    type=click.FloatRange(min=0),
    default=1200,
    metavar="SECONDS",
    help="Renew the background at this age.  [default: 1200]",
)
@click.option("--focus", type=float, metavar="UM", help="Go to this height first.")
@click.option("--name", default="scan", help="The region's name in the results.")
@click.option(
    "--out", type=PATH, metavar="DIR", help="The run folder. An unfinished one is resumed."
)
@_arm_option
@all_bands_option
@headless_option
@json_option
@recipe_options
def scan(
    config: Path,
    out: Path | None,
    arm: bool,
    all_bands: bool,
    headless: bool,
    as_json: bool,
    method: "Method",
    **asked: Any,
) -> None:
    """Scan an area of the slide, in stage coordinates, and watch its map grow."""
    from kayser.cli.session import run_scan
    from kayser.daemon.scan.engine import Engine, with_lines_of
    from kayser.drivers.config import load_config
    from kayser.drivers.instrument import open_instrument
    from kayser.drivers.planning.geometry import Area, Circle, Polygon, Rectangle
    from kayser.drivers.planning.plan import Plan

    areas: list[Area] = []
    if corners := asked["rectangle"]:
        areas.append(Rectangle(corners[:2], corners[2:]))
    if circle := asked["circle"]:
        areas.append(Circle(circle[:2], circle[2]))
    if asked["vertices"]:
        areas.append(Polygon(asked["vertices"]))
    if len(areas) != 1:
        raise click.UsageError("Give one area: --rectangle, --circle, or three or more --vertex.")
    plan = Plan(
        asked["name"], areas[0], asked["background"], asked["background_age"], asked["focus"]
    )
    loaded = load_config(config) if all_bands else with_lines_of(method, load_config(config))
    with ExitStack() as devices:
        instrument = devices.enter_context(open_instrument(loaded))
        run_scan(Engine(instrument, plan, arm=arm), devices, out, method, headless, as_json)


COMMANDS = (init, safe, stage, calibrate, scan)
