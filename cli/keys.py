"""Letting other machines watch or control."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kayser.cli.options import PATH, json_option
from kayser.cli.output import print_json

if TYPE_CHECKING:
    from kayser.protocol.access import Access


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def keys(context: click.Context, as_json: bool) -> None:
    """Grant, list and revoke the keys of other machines.

    Run it on the instrument PC, as the user who runs the daemon. Daemons listen to the network
    only while there is a key, and follow a change within a second.
    """
    if context.invoked_subcommand is None:
        context.invoke(list_keys, as_json=as_json)


@keys.command()
@click.argument("name")
@click.option("--control", is_flag=True, help="Let it also move the stage, arm a laser and teach.")
@click.option(
    "--address",
    default="",
    metavar="HOST[:PORT]",
    help="This PC, as other machines reach it. The first key needs it.",
)
@click.option("--out", type=PATH, metavar="FILE", help="[default: NAME.kayser-key]")
@json_option
def grant(name: str, control: bool, address: str, out: Path | None, as_json: bool) -> None:
    """Write a key with which another machine may watch."""
    from kayser.protocol.access import Keyring

    out = (out or Path(f"{name}.kayser-key")).expanduser()
    access = Keyring().grant(name, out, control=control, address=address)
    if as_json:
        print_json({"name": name, "control": control, "file": out, **_place(access)})
        return
    click.echo(
        f"Wrote {out}. Whoever has it may {_right(control)}.\n"
        "Move it to the other machine, keep no copy, and there run:\n"
        f"  kayser view --key {out.name}\n{_listening(access)}"
    )


@keys.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """End a key, and cut its connections."""
    from kayser.protocol.access import Keyring

    access = Keyring().revoke(name)
    if as_json:
        print_json({"revoked": name, "listening": bool(access.grants)})
        return
    click.echo(f"The key {name} is revoked. Its connections end within a second.")
    if not access.grants:
        click.echo("It was the last, so after ten seconds nothing listens to the network.")


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """Show the keys, and whether each running daemon can be reached."""
    from kayser.protocol.access import Keyring

    keyring = Keyring()
    access = keyring.read()
    problems = keyring.problems() if access.grants else {}
    if as_json:
        grants = [
            {"name": g.name, "control": g.control, "granted": g.granted.isoformat()}
            for g in access.grants
        ]
        daemons = [{"name": name, "problem": problem} for name, problem in problems.items()]
        print_json({"keys": grants, **_place(access), "daemons": daemons})
        return
    width = max((len(each.name) for each in access.grants), default=0)
    for each in access.grants:
        since = f"since {each.granted.astimezone():%Y-%m-%d %H:%M}"
        click.echo(f"{each.name:{width}}  {_right(each.control):17}  {since}")
    click.echo(_listening(access))
    for name, problem in problems.items():
        click.echo(f"Daemon {name}: {problem or 'listening.'}")
    if access.grants and not problems:
        click.echo("No daemon is running.")


def _right(control: bool) -> str:
    return "watch and control" if control else "watch"


def _place(access: "Access") -> dict[str, object]:
    if not access.grants:
        return {"host": None, "interface": None, "ports": []}
    return {"host": access.host, "interface": access.interface, "ports": list(access.ports)}


def _listening(access: "Access") -> str:
    if not access.grants:
        return "There are no keys, so nothing listens to the network. `kayser keys grant` adds one."
    where = f"{access.host} (on every interface)" if access.everywhere else access.host
    ports = f"TCP ports {access.ports[0]} to {access.ports[-1]}"
    return f"Daemons listen at {where}. A firewall must pass {ports}."


COMMANDS = (keys,)
