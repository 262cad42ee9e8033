"""The command that writes a folder's report."""

from pathlib import Path

import click

from kayser.cli.options import PATH, json_option
from kayser.cli.output import print_json


@click.command()
@click.argument("folder", type=PATH)
@json_option
def report(folder: Path, as_json: bool) -> None:
    """Write the morning report of a run.

    FOLDER is a run folder, finished or not, or a folder of results. The page, a table of the
    cores and a plan that redoes the bad ones go into FOLDER/report.
    """
    from kayser.daemon.report.writing import write_report

    written = write_report(folder)
    if as_json:
        print_json(written.summary)
        return
    click.echo(written.headline)
    for warning in written.summary["warnings"]:
        click.echo(f"Warning: {warning.replace('FOLDER', str(folder))}")
    for file in written.summary["files"]:
        click.echo(f"Wrote {file}")


COMMANDS = (report,)
