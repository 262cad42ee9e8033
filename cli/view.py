"""The viewer's command."""

from contextlib import ExitStack, suppress
from pathlib import Path

import click

from kayser.cli.options import PATH


@click.command()
@click.option("--daemon", metavar="NAME", help="Which daemon.  [default: the newest]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="[default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--address-file",
    type=PATH,
    metavar="FILE",
    help="Put the address, which is a secret, in this private file instead of printing it.",
)
def view(daemon: str | None, port: int, no_browser: bool, address_file: Path | None) -> None:
    """Show a running daemon's maps in a browser."""
    from kayser.daemon.notify import Notifier
    from kayser.viewer.gateway import serve
    from kayser.viewer.launch import address_in, browser_at

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        notifier = stack.enter_context(Notifier())

        def on_ready(url: str) -> None:
            if address_file:
                stack.enter_context(address_in(address_file, url))
            click.echo(f"The address is in {address_file}." if address_file else url)
            if not no_browser:
                stack.enter_context(browser_at(url))
            notifier.ready()

        with notifier.worker("the viewer's event loop", limit_s=30) as beat:
            serve(daemon, port, on_ready, beat)


COMMANDS = (view,)
