"""The viewer's command."""

import functools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import PATH, recipe_options
from kayser.cli.output import note
from kayser.cli.reading import reading_options

if TYPE_CHECKING:
    from kayser.analysis.model import Method

_OF_A_RECIPE = ("recipe", "settings", "clusters", "maps", "wax", "model")


def _recipe_if_given(command: Callable[..., None]) -> Callable[..., None]:
    """As `recipe_options`, but with none of them the method is None, and no numerics load."""
    with_method = recipe_options(command)

    @functools.wraps(with_method)
    def with_any(**options: Any) -> None:
        if any(options[name] for name in _OF_A_RECIPE):
            with_method(**options)
        else:
            command(method=None, **{n: v for n, v in options.items() if n not in _OF_A_RECIPE})

    return with_any


@click.command()
@click.argument("source", metavar="[FILE|RUN]", type=PATH, required=False)
@click.option("--daemon", metavar="NAME", help="Which daemon.  [default: the newest]")
@click.option("--key", type=PATH, metavar="FILE", help="For another machine: see `kayser keys`.")
@click.option("--watch-only", is_flag=True, help="Let the page neither steer nor teach.")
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
@_recipe_if_given
@reading_options
def view(
    source: Path | None,
    daemon: str | None,
    key: Path | None,
    watch_only: bool,
    port: int,
    no_browser: bool,
    address_file: Path | None,
    method: "Method | None",
    **reading: Any,
) -> None:
    """Show a running daemon, a run, a results folder or an image in a browser."""
    from kayser.daemon.notify import Notifier
    from kayser.viewer.launch import address_in, browser_at
    from kayser.viewer.server import Viewer

    if source and (daemon or key):
        raise click.UsageError("Give FILE or RUN, or else --daemon and --key, which name a daemon.")
    if not source and (method or any(reading.values())):
        raise click.UsageError(
            "The options for analysing and reading need a FILE or RUN. A daemon has its own recipe."
        )
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        notifier = stack.enter_context(Notifier())
        if source:
            from kayser.daemon.showing.gallery import showing

            daemon = stack.enter_context(showing(source, method, **reading))

        def on_ready(url: str) -> None:
            if address_file:
                stack.enter_context(address_in(address_file, url))
            click.echo(f"The address is in {address_file}." if address_file else url)
            if not no_browser:
                stack.enter_context(browser_at(url))
                note("If no browser opens, paste that address into one. Press Ctrl-C to end.")
            notifier.ready()

        with notifier.worker("the viewer's event loop", limit_s=30) as beat:
            Viewer(daemon=daemon, key=key, port=port, watch_only=watch_only).serve(on_ready, beat)


COMMANDS = (view,)
