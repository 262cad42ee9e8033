"""The command group, and the one place where errors become messages."""

import os
import signal
import sys
from typing import Any

import click

import kayser
from kayser.cli import (
    doctor,
    export,
    figures,
    identify,
    instrument,
    keys,
    live,
    offline,
    reading,
    report,
    service,
    training,
    view,
)
from kayser.errors import KayserError, explain, is_unwritable
from kayser.processes import start_briskly


class _UserError(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        except BrokenPipeError:
            raise
        except (KayserError, OSError) as error:
            again = " Then give the same command again." * is_unwritable(error)
            raise _UserError(explain(error) + again) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(kayser.__version__, prog_name="Kayser")
@click.option(
    "--threads",
    type=click.IntRange(min=1),
    envvar="KAYSER_THREADS",
    show_envvar=True,
    metavar="N",
    help="Analyse on at most so many.  [default: one for each core, up to 8]",
)
def commands(threads: int | None) -> None:
    """Live pseudo-colour maps from infrared microscopes. For research use, not diagnosis."""
    if threads:  # before numpy is imported, and for the helper processes too
        for library in ("KAYSER", "OMP_NUM", "OPENBLAS_NUM"):
            os.environ[f"{library}_THREADS"] = str(threads)


for command in (
    *instrument.COMMANDS,
    *doctor.COMMANDS,
    *live.COMMANDS,
    *service.COMMANDS,
    *view.COMMANDS,
    *keys.COMMANDS,
    *offline.COMMANDS,
    *reading.COMMANDS,
    *export.COMMANDS,
    *training.COMMANDS,
    *figures.COMMANDS,
    *identify.COMMANDS,
    *report.COMMANDS,
):
    commands.add_command(command)


def main() -> None:
    start_briskly()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]  # Windows pipes lack cm⁻¹
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as on Ctrl-C
    commands(prog_name="kayser")
