"""How a file is to be read, and what it holds."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import kayser
from kayser.cli.options import PATH, choice, json_option, origin_options
from kayser.cli.output import note, print_json


def _grid(context: object, option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if sides := re.fullmatch(r"\s*([1-9]\d{0,5})\s*[xX×,]\s*([1-9]\d{0,5})\s*", text):
        return int(sides[1]), int(sides[2])
    raise click.BadParameter("give the rows and the columns, as in 20x30")


def _pixel_size(context: object, option: object, text: str | None) -> object:
    if text is None:
        return None
    with suppress(ValueError):
        sizes_um = tuple(map(float, re.split("[xX×]", text)))
        if len(sizes_um) <= 2 and all(1e-3 <= size_um <= 1e5 for size_um in sizes_um):
            return sizes_um if len(sizes_um) == 2 else sizes_um[0]
    raise click.BadParameter("give µm with a decimal point, as in 6.25, or by row and column, 5x4")


def override_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add what a user can say over a file's own word."""

    @click.option(
        "--signal",
        type=choice("absorbance", "transmittance", "percent"),
        help="What the values are, where a file does not say or says wrongly.",
    )
    @click.option("--axis-unit", type=choice("cm-1", "um", "nm"), help="Likewise for its axis.")
    @click.option("--transpose", is_flag=True, help="Exchange rows and columns, before any flip.")
    @click.option(
        "--flip",
        type=choice("none", "vertical", "horizontal", "both"),
        help="Vertical exchanges top and bottom. See info --preview.",
    )
    @click.option(
        "--pixel-size",
        "pixel_size_um",
        callback=_pixel_size,
        metavar="UM[xUM]",
        help="One size, or from row to row and from column to column.",
    )
    @click.option(
        "--grid",
        callback=_grid,
        metavar="ROWSxCOLUMNS",
        help="Lay numbered spectra, a series or a table on this grid, row by row.",
    )
    @click.option("--serpentine", is_flag=True, help="Every other row of the grid runs backwards.")
    @click.option("--no-saved", is_flag=True, help="Ignore what is saved for the instrument.")
    @origin_options
    @functools.wraps(command)
    def with_overrides(no_saved: bool, **rest: Any) -> None:
        command(**rest, **({"saved": False} if no_saved else {}))

    return with_overrides


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that are the keyword arguments of `kayser.open`."""
    interferograms = click.option(
        "--from-interferograms",
        is_flag=True,
        help="Transform the interferograms, even where there are a vendor's spectra.",
    )
    background = click.option(
        "--background",
        type=PATH,
        metavar="FILE",
        help="The background for the interferograms.  [default: the one that INPUT names]",
    )
    return override_options(interferograms(background(command)))


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.option(
    "--preview", type=PATH, metavar="FILE.png", help="Draw the image in each of its orientations."
)
@click.option(
    "--save",
    is_flag=True,
    help="Keep the flip, transpose, pixel size and units for every file of this instrument.",
)
@reading_options
@json_option
def info(source: Path, preview: Path | None, save: bool, as_json: bool, **reading: Any) -> None:
    """Describe an image or a run folder, and settle how it is to be read."""
    image = kayser.open(source, **reading)
    if preview:
        from kayser.analysis.figures.orientation import save_preview

        save_preview(image, preview)
        note(f"Wrote {preview}")
    if save:
        from kayser.files.opening import save_overrides
        from kayser.files.saved_overrides import saved_path

        instrument, saved = save_overrides(source, **reading)
        note(f"Saved for {instrument}, in {saved_path()}: {saved.flags or 'nothing'}")
    region, (rows, columns, bands) = image.region, image.shape
    first_cm1, last_cm1 = region.wavenumber[0], region.wavenumber[-1]
    scanned = sum(piece.window.pixels for piece in image.pieces)
    if as_json:
        print_json(
            {
                "name": image.name,
                "rows": rows,
                "columns": columns,
                "bands": bands,
                "wavenumber_range_cm1": [first_cm1, last_cm1],
                "signal": region.signal,
                "pixel_size_um": image.pixel_size_um,
                "instrument": region.instrument,
                "mode": region.mode,
                "tiles": len(image.pieces),
                "not_scanned": rows * columns - scanned,
                "notes": region.notes,
            }
        )
        return
    pitch = image.pixel_size_um
    lines = {
        "Name": image.name,
        "Size": f"{rows} rows × {columns} columns × {bands} bands",
        "Axis": f"{first_cm1:.6g} to {last_cm1:.6g} cm⁻¹",
        "Signal": region.signal,
        "Pixel": f"{pitch[0]:.4g} × {pitch[1]:.4g} µm" if pitch else "size not given",
        "Made on": ", ".join(filter(None, [region.instrument or "not stated", region.mode])),
        "Tiles": f"{len(image.pieces)}, covering {100 * scanned / (rows * columns):.4g} %",
    }
    for title, text in [*lines.items(), *(("Note", text) for text in region.notes)]:
        click.echo(f"{title:8}{text}")


COMMANDS = (info,)
