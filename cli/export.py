"""Handing images and maps to other programs."""

from pathlib import Path
from typing import Any

import click

import kayser
from kayser.cli.options import PATH, choice, json_option
from kayser.cli.output import print_json, progress_bar
from kayser.cli.reading import reading_options


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.argument("output", type=PATH)
@click.option(
    "--spectra",
    type=choice("raw", "corrected", "none"),
    help="Absorbance as measured, or the spectra as the analysis corrected them.",
)
@click.option(
    "--map",
    "maps",
    multiple=True,
    metavar="NAME|all",
    help="A map, such as clusters, classes, confidence or amide-i. Repeatable.",
)
@click.option(
    "--band",
    "bands_cm1",
    type=float,
    multiple=True,
    metavar="CM-1",
    help="Only the band nearest this wavenumber. Repeatable.",
)
@click.option(
    "--core",
    "cores",
    multiple=True,
    metavar="NAME|all",
    help="A core of an array, as r1c2 or as the sheet's A2. Repeatable.",
)
@click.option("--image", metavar="NAME", help="One of several that were analysed together.")
@click.option(
    "--anonymous", is_flag=True, help="Leave out patients, and all names, paths and notes."
)
@click.option(
    "--overwrite", is_flag=True, help="Replace an earlier export. The input is never replaced."
)
@reading_options
@json_option
def export(source: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Write spectra or maps for another program.

    INPUT is an image or a run for its absorbance, or a folder of results for its maps.
    OUTPUT's extension names the format. Several cores or images make a folder of that name.

    \b
      .hdr      ENVI, for Quasar
      .mat      MATLAB, for Quasar and OCTAVVS
      .h5       spectra, maps, model and identities in one HDF5 file
      .ome.tif  a few bands and the maps as a pyramid, for QuPath
      .geojson  a map as QuPath's annotations
      .png      a band or a map, pixel for pixel
      .csv      a line for each pixel
    """
    with progress_bar("Exporting") as progress:
        made = kayser.export(source, output, progress=progress, **options)
    if as_json:
        print_json(vars(made))
        return
    more = f", and {len(made.contents) - 1} more" if len(made.contents) > 1 else ""
    place = f"the folder {made.folder}" if made.folder else " and ".join(map(str, made.files))
    click.echo("\n".join([*made.notes, f"{made.contents[0]}{more}.", f"Wrote {place}"]))


COMMANDS = (export,)
