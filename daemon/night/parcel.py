"""A plan's file and the files that it names, packed for a job and unpacked into its run folder.

Copies get fixed names, so that no path in a run folder is made from what a user or a client wrote.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import xxhash
from msgspec.structs import replace

from kayser.daemon.night.plan import AnalysisPlan, ArrayPlan, NightPlan, Parcel
from kayser.drivers.devices import Position
from kayser.errors import ConfigError, KayserError
from kayser.files.drafts import draft_folder
from kayser.files.durable import make_folder, write_atomically
from kayser.files.formats import Format
from kayser.files.tables import workbook
from kayser.files.toml import allowed_at, cause_of, read_toml, toml_text

if TYPE_CHECKING:
    from kayser.analysis.arrays.sheet import CoreSheet
    from kayser.analysis.model import Method
    from kayser.analysis.recipe import Recipe

MAX_PARCEL_BYTES = 1 << 26
_NAME = re.compile(
    r"sheet\.(csv|xlsx)|model\.kayser|recipe\.toml|precedent\.json|spectra-[0-9]{1,3}\.(csv|fsm|0)"
)
_RECIPE, _PLAN, _CHECKSUMS = "recipe.toml", "plan.toml", "checksums.json"
_FORMAT = Format(
    "a job's plan", 1, "Its tiles and results are kept. Restore it from a copy, or submit anew."
)


class _Listing(msgspec.Struct):
    checksums: dict[str, str]


def read_plan(path: Path) -> Parcel:
    """The files that it names are taken relative to it. `checking.check` does the rest."""
    if not path.is_file():
        raise ConfigError(f"{path} is not a file. Name a plan, in TOML.")
    tree = read_toml(path)
    if isinstance(schedule := tree.get("schedule"), dict) and isinstance(
        schedule.get("at"), date | time
    ):
        schedule["at"] = schedule["at"].isoformat()
    try:
        plan = msgspec.convert(tree, NightPlan)
    except msgspec.ValidationError as error:
        cause = cause_of(error)
        raise ConfigError(f"{path}: {cause}. {_remedy(cause)}") from None
    packer = _Packer(path.parent)
    try:
        plan.schedule.start()
        array = plan.array and packer.array(plan.array)
        plan = replace(plan, array=array, analysis=packer.analysis(plan.analysis))
    except KayserError as error:
        raise type(error)(f"{path}: {error}") from None
    return Parcel(plan, packer.files)


def kept_plan(run: Path) -> Parcel:
    """That of a job's run folder, if it is still as it was submitted."""
    if not (listing := run / "plan" / _CHECKSUMS).exists():
        raise _FORMAT.damaged(listing.parent, f"{_CHECKSUMS} is missing")
    checksums = _FORMAT.decode(listing, listing.read_bytes(), _Listing).checksums
    _FORMAT.require_files(listing.parent, checksums)
    return read_plan(listing.with_name(_PLAN))


def unpack(parcel: Parcel, folder: Path) -> None:
    """Into ``folder/plan``, where `kept_plan` would find the same parcel again."""
    plan, home = parcel.plan, folder / "plan"
    _require_small(sum(map(len, parcel.files.values())))
    copies = {_copy_in(home, name): content for name, content in parcel.files.items()}
    recipe = _RECIPE if plan.analysis.recipe == _RECIPE else ""
    for name in (plan.array and plan.array.sheet, plan.analysis.model, recipe):
        if name and _copy_in(home, name) not in copies:
            raise ConfigError(f"The plan came without its {name}. Submit it from its file again.")
    make_folder(home)
    copies[home / _PLAN] = toml_text(plan).encode()
    checksums = {path.name: xxhash.xxh3_128_hexdigest(content) for path, content in copies.items()}
    for path, content in {home / _CHECKSUMS: _FORMAT.encode(_Listing(checksums)), **copies}.items():
        if not path.is_file() or path.read_bytes() != content:
            write_atomically(path, content, private=path.stem == "sheet")


@contextmanager
def unpacked(parcel: Parcel) -> Iterator[Path]:
    """A plan folder that lasts only so long. Errors call its files by their bare names."""
    with draft_folder() as scratch:
        unpack(parcel, scratch)
        home = scratch / "plan"
        try:
            yield home
        except KayserError as error:
            raise type(error)(str(error).replace(f"{home}{os.sep}", "")) from None


def sheet_of(plan: NightPlan, plan_folder: Path) -> "CoreSheet | None":
    from kayser.analysis.arrays.sheet import read_core_sheet

    name = plan.array and plan.array.sheet
    return read_core_sheet(_copy_in(plan_folder, name)) if name else None


def method_of(plan: NightPlan, plan_folder: Path, wax: Path | None = None) -> "Method":
    """From an unpacked plan. `wax` is an image of paraffin, for a wax model that names no file."""
    from kayser.analysis.final_pass import choose_method
    from kayser.analysis.model import Classification, Model, recipe_of
    from kayser.analysis.preprocessing.learned_steps import EmscStep
    from kayser.analysis.recipe import built_in_recipes, load_recipe

    def copy(name: str) -> str:
        return str(_copy_in(plan_folder.absolute(), name))

    wanted = plan.analysis
    recipe: str | Recipe | None = wanted.recipe
    if wanted.recipe and wanted.recipe.lower() not in built_in_recipes():
        recipe = _recipe_renamed(load_recipe(copy(wanted.recipe)), copy)
    model = copy(wanted.model) if wanted.model else None
    method = choose_method(recipe, _renamed(wanted.settings, copy), wanted.clusters, model)
    if wax is None or isinstance(method, Model):
        return method
    steps = tuple(
        replace(step, wax_file=str(wax))
        if isinstance(step, EmscStep) and step.wax and not step.wax_file
        else step
        for step in recipe_of(method).steps
    )
    waxed = replace(recipe_of(method), steps=steps)
    return Classification(method.classifier, waxed) if isinstance(method, Classification) else waxed


def hand_placed(array: ArrayPlan, sheet: "CoreSheet | None") -> dict[tuple[int, int], Position]:
    """By the sheet's row and column, from 0. A grid gives every place, occupied or not.

    Only the plan's sheet can tell which row a letter is, since many sheets have no I or O.
    """
    if grid := array.grid:
        a1 = complex(*grid.a1_um)
        along = (complex(*grid.row_end_um) - a1) / max(grid.columns - 1, 1)
        onward = (complex(*grid.column_end_um) - a1) / max(grid.rows - 1, 1)
        places = ((row, column) for row in range(grid.rows) for column in range(grid.columns))
        return {(r, c): ((at := a1 + r * onward + c * along).real, at.imag) for r, c in places}
    from kayser.analysis.arrays.names import place_named

    placed: dict[tuple[int, int], Position] = {}
    for name, position_um in array.cores_um.items():
        if (place := sheet.place_of(name) if sheet else place_named(name)) in placed:
            raise ConfigError(f"`array.cores_um` gives {name} twice, in two spellings. Keep one.")
        placed[place] = position_um
    return placed


class _Packer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[str, bytes] = {}

    def array(self, array: ArrayPlan) -> ArrayPlan:
        if not array.sheet:
            return array
        path = self._found(array.sheet)
        if path.suffix.lower() in workbook.OTHER_SUFFIXES:
            raise ConfigError(f"Kayser cannot read the sheet {path}. Save it as CSV or as xlsx.")
        name = "sheet.xlsx" if path.suffix.lower() in workbook.SUFFIXES else "sheet.csv"
        return replace(array, sheet=self._take(path, name))

    def analysis(self, wanted: AnalysisPlan) -> AnalysisPlan:
        settings: dict[str, Any] = {}
        for key, value in wanted.settings.items():  # in TOML, an unquoted emsc.order is a table
            nested = isinstance(value, dict)
            settings |= {f"{key}.{k}": v for k, v in value.items()} if nested else {key: value}
        return replace(
            wanted,
            recipe=wanted.recipe and self._recipe(wanted.recipe),
            model=wanted.model and self._take(self._found(wanted.model), "model.kayser"),
            settings=_renamed(settings, self._spectra),
        )

    def _recipe(self, name: str) -> str:
        from kayser.analysis.recipe import built_in_recipes, load_recipe

        if name.lower() in built_in_recipes():
            return name
        recipe = load_recipe(path := self._folder / Path(name).expanduser())
        self._take(path, _RECIPE)
        if (renamed := _recipe_renamed(recipe, self._spectra)) != recipe:
            self.files[_RECIPE] = toml_text(renamed).encode()
        return _RECIPE

    def _spectra(self, name: str) -> str:
        from kayser.files.tables.image import TEXT_SUFFIXES
        from kayser.files.vendors.opus_blocks import is_opus

        path = self._found(name)
        suffix = ".csv" if path.suffix.lower() in TEXT_SUFFIXES else path.suffix.lower()
        if suffix not in (".csv", ".fsm") and not is_opus(path):
            raise ConfigError(
                f"A plan keeps a copy of {path}, so it must be one file: a spectrum as text, an "
                "OPUS file or an .fsm image. Save its spectrum as CSV."
            )
        number = 1 + sum(copy.startswith("spectra") for copy in self.files)
        return self._take(path, f"spectra-{number}{suffix if suffix in ('.csv', '.fsm') else '.0'}")

    def _found(self, name: str) -> Path:
        if not (path := self._folder / Path(name).expanduser()).is_file():
            raise ConfigError(f"{path} is not a file. Name one, relative to the plan or in full.")
        return path

    def _take(self, path: Path, name: str) -> str:
        _require_small(path.stat().st_size + sum(map(len, self.files.values())))
        self.files[name] = path.read_bytes()
        return name


def _remedy(cause: str) -> str:
    if "_um" in cause.rpartition(" - at ")[2]:
        return "Sizes are numbers in µm, a position is [x, y], and the area is [x0, y0, x1, y1]."
    return allowed_at(NightPlan, cause) or "The manual's page on plans has every key."


def _renamed(settings: Mapping[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    return {
        key: rename(value) if key.endswith("file") and value and isinstance(value, str) else value
        for key, value in settings.items()
    }


def _recipe_renamed(recipe: "Recipe", rename: Callable[[str], str]) -> "Recipe":
    tree = msgspec.to_builtins(recipe)
    tree["steps"] = [_renamed(step, rename) for step in tree["steps"]]
    return msgspec.convert(tree, type(recipe))


def _copy_in(plan_folder: Path, name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"The plan names {name!r}, which is not one of its copies. Submit it from its file."
        )
    return plan_folder / name


def _require_small(size: int) -> None:
    if size > MAX_PARCEL_BYTES:
        raise ConfigError(
            f"The files that the plan names are over the limit of {MAX_PARCEL_BYTES:,} bytes in "
            "all. Name a mean spectrum in place of an image, or a smaller model."
        )
