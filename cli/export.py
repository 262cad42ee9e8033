"""Handing images and maps to other programs."""

from pathlib import Path
from typing import Any

import click

from kayser.cli.options import PATH, json_option
from kayser.cli.output import print_json, progress_bar
from kayser.cli.reading import reading_options


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.argument("output", type=PATH)
@click.option(
    "--overwrite", is_flag=True, help="Replace an earlier export. The input is never replaced."
)
@reading_options
@json_option
def export(source: Path, output: Path, overwrite: bool, as_json: bool, **reading: Any) -> None:
    """Write absorbance or a map as ENVI, or a picture to annotate.

    INPUT is an image or a run folder for absorbance, or a results folder for its cluster map.
    OUTPUT ends in .hdr, .img or .dat; or in .png, for an image at amide I, pixel for pixel.
    """
    from kayser.analysis.export import export

    with progress_bar("Exporting") as progress:
        files, notes = export(source, output, overwrite=overwrite, progress=progress, **reading)
    if as_json:
        print_json({"files": files, "notes": notes})
    else:
        click.echo("\n".join([*notes, f"Wrote {' and '.join(map(str, files))}"]))


COMMANDS = (export,)
