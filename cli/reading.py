"""How a file is to be read, and what it holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import kayser
from kayser.cli.options import PATH, json_option, signal_option
from kayser.cli.output import print_json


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
    return signal_option(interferograms(background(command)))


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@reading_options
@json_option
def info(source: Path, as_json: bool, **reading: Any) -> None:
    """Describe an image or a run folder."""
    image = kayser.open(source, **reading)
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
