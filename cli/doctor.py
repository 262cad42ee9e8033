"""The command that tries an instrument's devices, or the installation itself."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from kayser.cli.options import PATH, USUAL_CONFIG, json_option
from kayser.cli.output import print_json
from kayser.drivers.check import Check
from kayser.errors import ConfigError
from kayser.files.home import private_folder


@click.command()
@click.argument("config", type=PATH, required=False, metavar="[CONFIG]")
@click.option("--self-test", is_flag=True, help="Try this installation. It needs no instrument.")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="With --self-test: work here, to try the disk for your runs.",
)
@json_option
def doctor(config: Path | None, self_test: bool, folder: Path | None, as_json: bool) -> None:
    """Try each device, without moving or emitting; or with --self-test, the installation.

    CONFIG is kayser.toml by default. The exit status is 1 if anything is wrong.
    """
    if (self_test and config) or (folder and not self_test):
        raise click.UsageError("Give CONFIG for the devices, or --self-test [--folder DIR].")
    checks = []
    for check in _installation(folder) if self_test else _devices(config):
        checks.append(check)
        if not as_json:
            click.echo(f"{'ok' if check.ok else 'FAILED':8}{check.subject:14}{check.detail}")
    healthy = all(check.ok for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [asdict(check) for check in checks]})
    elif self_test:
        click.echo("This installation works." if healthy else "Mend that, and test again.")
    if not healthy:
        raise SystemExit(1)


def _installation(folder: Path | None) -> Iterator[Check]:
    from kayser.cli.self_test import self_test

    return self_test(folder or private_folder("scratch"))


def _devices(config: Path | None) -> list[Check]:
    from kayser.drivers.config import load_config
    from kayser.drivers.doctor import examine

    if not (config or USUAL_CONFIG.exists()):
        raise ConfigError(
            f"{USUAL_CONFIG} does not exist. `kayser init` writes a configuration, and "
            "`kayser doctor --self-test` tries the installation without one."
        )
    return examine(load_config(config or USUAL_CONFIG))


COMMANDS = (doctor,)
