"""The manual against the product. `install/test_manual.py` runs the commands, which is slower."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import msgspec
import pytest
from manual_support import FENCED, PAGES, ROOT, blocks, lines_of
from support import AXIS, fsm_bytes, running, simulated_section, small_scan

from kayser.analysis.recipe import built_in_recipes, load_recipe
from kayser.analysis.training.wrapping import _Manifest
from kayser.cli.main import commands
from kayser.daemon.night.plan import NightPlan
from kayser.daemon.service.settings import settings_of
from kayser.drivers.registry import driver_settings

PARTS = [
    "Tutorial", "Instruments", "Recipes and methods", "Training", "Viewer", "Operations",
    "Formats", "Protocol", "Performance", "Architecture",
]  # fmt: skip
OF_OTHER_PROGRAMS = {"installing.md": {"--unpinned"}}


@pytest.mark.parametrize("page", ["README.md", "python.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("section.fsm").write_bytes(fsm_bytes(100 * 10 ** -simulated_section(24, 24)[0], AXIS))
    names = {}
    with small_scan(1, 1) as (engine, _), running(engine, tmp_path / "scan") as live:
        live.scan()
        exec("\n".join(blocks(page, "python")), names)
    assert names["labels"].max() == 5


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = ROOT / name if name == "README.md" else ROOT / "docs" / name
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[name]):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page_once_under_the_manuals_parts():
    rows = PAGES["README.md"].partition("## Manual")[2].partition("|---|\n")[2]
    assert re.findall(r"^\| \*\*(.+?)\*\* \|", rows, re.MULTILINE) == PARTS
    assert sorted(["README.md", *re.findall(r"\(docs/(.+?)\)", rows)]) == sorted(PAGES)


def quoted_in(page):
    """The lines of its shell blocks, and what stands between backticks."""
    shell = [line for kind in ("sh", "bat") for b in blocks(page, kind) for line in lines_of(b)]
    inline = re.findall(r"`([^`]+)`", FENCED.sub("", PAGES[page]))
    return [*shell, *(" ".join(text.split()) for text in inline)]


def options_of(command):
    return {
        name: option
        for option in command.get_params(click.Context(command))
        if isinstance(option, click.Option)
        for name in (*option.opts, *option.secondary_opts)
    }


def require_real(line):
    """Its commands, options and choices. Capitals stand for whatever the reader puts there."""
    command, words = commands, iter(shlex.split(re.sub(r"\[(--[\w-]+)\]", r"\1", line)))
    for word in words:
        if re.match(r"--?[a-z]", word):
            name, _, value = word.partition("=")
            option = options_of(command).get(name)
            assert option, f"{line}: there is no {name}"
            value = value or ("" if option.is_flag else next(words, ""))
            if isinstance(option.type, click.Choice) and value.islower():
                assert value in option.type.choices, line
        elif isinstance(command, click.Group) and not word.isupper():
            command = command.commands.get(word)
            assert command, f"{line}: there is no {word}"


@pytest.mark.parametrize("line", ["analyse a", "keys add a", "view --open", "init --instrument a"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(AssertionError):
        require_real(line)


def test_every_command_that_is_quoted_is_real():
    for text in (text for page in PAGES for text in quoted_in(page)):
        first, _, rest = text.partition(" ")
        if first == "kayser":
            require_real(rest)
        elif first in commands.commands and " --" in text:
            require_real(text)


def test_every_option_that_is_quoted_alone_belongs_to_a_command():
    every = [commands, *commands.commands.values(), *commands.commands["keys"].commands.values()]
    known = {name for command in every for name in options_of(command)}
    for page in PAGES:
        quoted = {re.split("[ =]", text)[0] for text in quoted_in(page) if re.match(r"--\w", text)}
        assert quoted - known == OF_OTHER_PROGRAMS.get(page, set()), page


def test_the_page_of_commands_names_them_all():
    first_column = " ".join(re.findall(r"^\| (`.*?) \| ", PAGES["commands.md"], re.MULTILINE))
    assert set(re.findall(r"`(?:kayser )?([a-z]+)", first_column)) >= set(commands.commands)


def read_device(text):
    ((kind, table),) = tomllib.loads(text).items()
    driver_settings(kind, table)


def read_recipe(text):
    steps = "" if "steps" in tomllib.loads(text) else built_in_recipes()["tissue"]
    Path("recipe.toml").write_text(text + re.sub(r"(?m)^maps = .*", "", steps), "utf-8")
    load_recipe("recipe.toml")


def read_service(text):
    Path("kayser.toml").write_text(f'{text}\n[[watch]]\nfolder = "for no instrument"', "utf-8")
    settings_of(Path("kayser.toml"))


def read_plan(text):
    """A block without a slide is added to the first plan of the page on plans."""
    start = "" if "[slide]" in text else blocks("plans.md", "toml")[0]
    msgspec.toml.decode(start + text, type=NightPlan)


def read_entry_point(text):
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]
    assert tomllib.loads(text)["project"]["entry-points"].keys() <= ours.keys()


READERS = {
    "detectors.md": read_device,
    "instruments.md": read_entry_point,
    "laser.md": read_device,
    "learned-steps.md": read_recipe,
    "operations.md": read_service,
    "plans.md": read_plan,
    "recipes.md": read_recipe,
    "serving.md": read_service,
    "stages.md": read_device,
    "training.md": lambda text: msgspec.toml.decode(text, type=_Manifest),
    "tutorial.md": read_plan,
}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_toml_is_accepted_by_its_reader(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in blocks(page, "toml"):
        READERS[page](text)
