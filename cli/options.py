"""Options that several commands share."""

import functools
import math
import shlex
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click


def choice(*names: str) -> "click.Choice[str]":
    return click.Choice(names, case_sensitive=False)


PATH = click.Path(path_type=Path)
CORNER = choice("top-left", "top-right", "bottom-left", "bottom-right")
DIRECTION = choice("across", "down")
USUAL_CONFIG = Path("kayser.toml")

config_argument = click.argument("config", type=PATH, default=USUAL_CONFIG, metavar="[CONFIG]")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
headless_option = click.option("--headless", is_flag=True, help="Start no viewer.")
all_bands_option = click.option(
    "--all-bands", is_flag=True, help="Sweep in full, even for a --model of selected lines."
)
set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=lambda context, option, pairs: dict(map(_setting, pairs)),
    help="Change a setting of the recipe, as in tissue.minimum=0.1. Repeatable.",
)


def origin_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add what a classifier compares with its training data."""
    instrument = click.option(
        "--instrument", metavar="NAME", help="What measured the data.  [default: as the file says]"
    )
    modes = choice("transmission", "transflection", "reflection", "atr")
    return instrument(click.option("--mode", type=modes, help="Its optical mode.")(command))


def array_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add a tissue microarray's sheet and orientation, and hand the command its `array`."""

    @click.option("--sheet", type=PATH, metavar="FILE", help="Whose core is where: CSV or xlsx.")
    @click.option(
        "--a1",
        type=CORNER,
        help="Where A1 is on a mosaic's map. Omit it if each core has a file, named as in B12.",
    )
    @click.option("--rows-run", type=DIRECTION, help="Which way A1, A2, A3 run on the map.")
    @click.option("--a1-confirmed", is_flag=True, help="You have checked both on this slide.")
    @functools.wraps(command)
    def with_array(
        sheet: Path | None, a1: Any, rows_run: Any, a1_confirmed: bool, **rest: Any
    ) -> None:
        if (a1 or rows_run or a1_confirmed) and not (sheet and a1 and rows_run):
            raise click.UsageError("A mosaic's orientation takes --sheet, --a1 and --rows-run.")
        array = None
        if sheet:
            from kayser.analysis.arrays.matching import Orientation
            from kayser.analysis.arrays.sheet import read_core_sheet
            from kayser.daemon.arrays.results import Array

            orientation = Orientation(a1, rows_run, a1_confirmed) if a1 else None
            array = Array(read_core_sheet(sheet), orientation)
        command(array=array, **rest)

    return with_array


def command_words(context: object, option: object, text: str | None) -> list[str]:
    """A program and its arguments. No shell reads them, and a backslash is only a backslash."""
    words = shlex.shlex(text or "", posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""
    try:
        command = list(words)
    except ValueError:
        raise click.BadParameter("close its quotation marks") from None
    if command and not shutil.which(command[0]):
        raise click.BadParameter(f"there is no program {command[0]!r}")
    return command


class Numbers(click.ParamType[tuple[float, ...]]):
    """Finite numbers with commas between them, as many as there are names."""

    def __init__(self, names: str) -> None:
        self.name = names

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[float, ...]:
        with suppress(ValueError):
            numbers = tuple(map(float, value.split(",")))
            if len(numbers) == self.name.count(",") + 1 and all(map(math.isfinite, numbers)):
                return numbers
        raise click.BadParameter(
            f"write {self.name}, with decimal points; got {value!r}", ctx, param
        )


def recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that describe an analysis, and hand the command its `method`."""

    @click.option("--recipe", metavar="NAME|FILE", help="See `kayser recipes`.  [default: tissue]")
    @set_option
    @click.option("--clusters", metavar="K|auto", help="The number of clusters.")
    @click.option(
        "--map",
        "maps",
        multiple=True,
        metavar="NAME",
        help="A chemical map to make, such as amide-i, instead of the recipe's. Repeatable.",
    )
    @click.option(
        "--wax", type=PATH, metavar="FILE", help="An image of wax alone, for the recipe's EMSC."
    )
    @click.option(
        "--model",
        type=PATH,
        metavar="FILE",
        help="A classifier from `kayser train`, or the clusters of an earlier result.",
    )
    @functools.wraps(command)
    def with_method(
        recipe: str | None,
        settings: dict[str, object],
        clusters: str | None,
        maps: tuple[str, ...],
        wax: Path | None,
        model: Path | None,
        **rest: Any,
    ) -> None:
        from kayser.analysis.final_pass import choose_method

        if maps:
            settings["maps"] = [name.lower() for name in maps]
        if wax:
            settings["emsc.wax_file"] = str(wax.absolute())
        if clusters is not None:
            settings["clustering.clusters"] = _setting(f"={clusters.lower()}")[1]
        command(
            method=choose_method(recipe, settings, None, model, bool(rest.get("within"))), **rest
        )

    return with_method


def wavenumber_range(
    context: object, option: object, text: str | None
) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        first, last = map(float, text.split(":"))
        if 0 < min(first, last) < max(first, last) < math.inf:
            return first, last
    except ValueError:
        pass
    raise click.BadParameter("give the first and last band in cm-1, as in 902.5:3949.5")


def _setting(pair: str) -> tuple[str, object]:
    key, equals, text = pair.partition("=")
    if not equals:
        raise click.BadParameter(f"write KEY=VALUE, as in tissue.minimum=0.1; got {pair!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()  # a bare word
