"""The command that draws stored results."""

from pathlib import Path
from typing import Any

import click

from kayser.cli.options import PATH, json_option
from kayser.cli.output import print_json


def _whole_numbers(
    context: object, option: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    if text is None:
        return None
    try:
        numbers = tuple(map(int, text.split(",")))
        if option.name != "crop" or len(numbers) == 4:
            return numbers
    except ValueError:
        pass
    raise click.BadParameter(f"write {option.metavar}, in whole numbers; got {text!r}")


@click.command()
@click.argument("kind")
@click.argument("results", metavar="RESULTS...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="A .png or .svg file.")
@click.option("--region", metavar="NAME", help="The image to show, if a result holds several.")
@click.option("--cluster", type=int, metavar="N", help="Show this cluster alone.")
@click.option(
    "--clusters",
    metavar="K,K,...",
    callback=_whole_numbers,
    help="Cut a hierarchy into each of these numbers of clusters.",
)
@click.option("--band", metavar="NAME", help="Show this chemical map alone.")
@click.option("--corrected", is_flag=True, help="Show spectra as they were clustered.")
@click.option(
    "--crop",
    metavar="TOP,LEFT,ROWS,COLUMNS",
    callback=_whole_numbers,
    help="Show this part of a map, in pixels.",
)
@click.option("--overwrite", is_flag=True, help="Replace files that are not an earlier figure's.")
@json_option
def figure(
    kind: str,
    results: tuple[Path, ...],
    out: Path,
    clusters: tuple[int, ...] | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Draw results, and write their numbers as CSV.

    RESULTS is a results folder, its maps.h5, or a run folder. KIND is one of:

    \b
    clusters      cluster maps, of several results side by side
    bands         chemical maps
    memberships   a fuzzy membership image for each cluster
    spectra       mean spectra with their spread
    dendrogram    the top of a hierarchy
    search        the curves of the search for K and m
    correlations  between memberships
    relief        one membership as a surface
    pbm           the index that chose K
    """
    from kayser.analysis.figures.kinds import save_figure

    saved = save_figure(kind, results, out, clusters=clusters or (), **options)
    if as_json:
        print_json({"files": [saved.picture, saved.table], "notes": saved.notes})
    else:
        click.echo("\n".join([*saved.notes, f"Wrote {saved.picture} and {saved.table}"]))


COMMANDS = (figure,)
