"""The commands that show and correct whose cores an array holds, and say where they lie."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import CORNER, DIRECTION, PATH, json_option
from kayser.cli.output import note, print_json
from kayser.errors import KayserError

if TYPE_CHECKING:
    from kayser.analysis.arrays.identities import Identities
    from kayser.files.runs.journal import CoresLocated


def _names_by_place(context: object, option: object, pairs: tuple[str, ...]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in pairs:
        place, _, name = (part.strip().lower() for part in pair.partition("="))
        if not name or place in names:
            raise click.BadParameter(f"write PLACE=NAME, as in r1c2=B1, once a place; got {pair!r}")
        names[place] = "" if name == "none" else name.upper()
    return names


_NAMES: dict[str, Any] = {"multiple": True, "metavar": "PLACE=NAME", "callback": _names_by_place}


@click.command()
@click.argument("folder", type=PATH)
@click.option("--a1", type=CORNER, help="On the map.")
@click.option("--rows-run", type=DIRECTION, help="From A1 to A2, on the map.")
@click.option("--confirm", is_flag=True, help="You have checked the orientation on the slide.")
@click.option("--core", "anchors", help="A core that you are sure of, to fix the rest.", **_NAMES)
@click.option("--overrule", is_flag=True, help="Give identities though the pattern speaks against.")
@click.option("--sheet", type=PATH, metavar="FILE", help="A first or corrected sheet.")
@click.option("--set", "singles", help="Change one core alone. NAME may be none.", **_NAMES)
@click.option("--reset", is_flag=True, help="Drop every earlier --core, --overrule and --set.")
@json_option
def identify(
    folder: Path,
    a1: Any,
    rows_run: Any,
    confirm: bool,
    sheet: Path | None,
    as_json: bool,
    **changes: Any,
) -> None:
    """Show or correct which core is whose.

    FOLDER is an array's run or results. Places count on the map, from r1c1 at the top left; names
    such as B1 are the sheet's. A correction rewrites the report, and leaves the data alone.
    """
    from kayser.analysis.arrays.corrections import correct
    from kayser.analysis.arrays.identities import identities_of, located_in
    from kayser.analysis.arrays.matching import Orientation
    from kayser.analysis.arrays.sheet import read_core_sheet

    located = located_in(folder)
    orientation = Orientation(a1, rows_run, confirm) if a1 or rows_run or confirm else None
    changed = bool(orientation or sheet or any(changes.values()))
    if changed:
        new_sheet = read_core_sheet(sheet) if sheet else None
        correct(folder, sheet=new_sheet, orientation=orientation, **changes)
    identities = identities_of(folder)
    if as_json:
        print_json(_report(located, identities))
    else:
        _print_grid(folder, located, identities)
    if changed:
        from kayser.analysis.arrays.kin import kin_of, lost_kin
        from kayser.daemon.report.writing import write_report

        for each in (folder, *kin_of(folder)):
            write_report(each)
            note(f"Rewrote the report in {each / 'report'}.")
        if lost := lost_kin(folder):
            note(lost)
        if lost or (identities and identities.withheld):
            raise SystemExit(1)


def _report(located: "CoresLocated", identities: "Identities | None") -> dict[str, Any]:
    import msgspec

    entries = identities.entries if identities else {}
    report = {
        "withheld": identities.withheld if identities else "There is no sheet.",
        "basis": identities.basis if identities else "",
        "orientation": identities and identities.orientation,
        "cores": {core.name: entries.get(core.name) for core in located.cores},
        "absent": identities.absent if identities else (),
    }
    return dict(msgspec.to_builtins(report))


def _print_grid(folder: Path, located: "CoresLocated", identities: "Identities | None") -> None:
    entries = identities.entries if identities else {}
    names = {
        (core.row, core.column): entries[core.name].name if core.name in entries else "?"
        for core in located.cores
    }
    rows, columns = (range(max(numbers) + 1) for numbers in zip(*names, strict=True))
    lines = [["", *(f"c{column + 1}" for column in columns)]]
    lines += [[f"r{row + 1}", *(names.get((row, c), ".") for c in columns)] for row in rows]
    width = 1 + max(len(cell) for line in lines for cell in line)
    for line in lines:
        click.echo("".join(cell.ljust(width) for cell in line).rstrip())
    click.echo(f"\n{len(entries)} of {len(names)} cores are named (? has no name, . has no core).")
    if identities is None:
        click.echo("There is no sheet. Give one with --sheet FILE.")
        return
    click.echo(identities.withheld.replace("FOLDER", str(folder)) or identities.basis)
    if identities.absent:
        click.echo(f"On the sheet, but not found: {', '.join(e.name for e in identities.absent)}.")


@click.command()
@click.argument("folder", type=PATH)
@click.argument("out", metavar="OUT.csv", type=PATH)
@click.option("--overwrite", is_flag=True, help="Replace OUT.csv if it exists.")
def positions(folder: Path, out: Path, overwrite: bool) -> None:
    """Write the centres of an array's cores, for a vendor's program."""
    from kayser.analysis.arrays.positions import positions_table
    from kayser.analysis.csv_text import csv_bytes
    from kayser.files.durable import write_atomically

    if out.suffix.lower() != ".csv":
        raise KayserError(f"Positions are written as CSV. Give {out} the suffix .csv.")
    if out.exists() and not overwrite:
        raise KayserError(f"{out} exists. Choose another name, or add --overwrite.")
    table = positions_table(folder)
    write_atomically(out, csv_bytes([table]))
    click.echo(f"Wrote {len(table['place'])} positions to {out}")


COMMANDS = (identify, positions)
