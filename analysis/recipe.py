"""Recipes: TOML files that list preprocessing steps and say how to cluster."""

import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from kayser.errors import RecipeError
from kayser.files.toml import parse_toml, read_toml_text
from kayser.palette import MAX_CLUSTERS

_Wavenumber = Annotated[float, Meta(ge=0, le=1e6)]
_Range = tuple[_Wavenumber, _Wavenumber]
_Level = Annotated[float, Meta(ge=-1e6, le=1e6)]
_Limit = Annotated[float, Meta(gt=0, le=1e6)]


class _Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _Step(_Settings, frozen=True, tag_field="step"):
    pass


class TissueMask(_Step, frozen=True, tag="tissue"):
    """Keep pixels whose mean over `band_cm1` exceeds that over `baseline_cm1` by `minimum`."""

    band_cm1: _Range = (1630, 1670)
    baseline_cm1: _Range = (1760, 1800)
    minimum: _Level = 0.05


class Saturation(_Step, frozen=True, tag="saturation"):
    """Reject pixels whose absorbance passes ±`maximum` in any band that the recipe uses."""

    maximum: _Limit = 3.0


class Cut(_Step, frozen=True, tag="cut"):
    range_cm1: _Range


class Drop(_Step, frozen=True, tag="drop"):
    range_cm1: _Range


class SavitzkyGolayStep(_Step, frozen=True, tag="savitzky_golay"):
    width_cm1: Annotated[float, Meta(gt=0, le=500)] = 16.0
    order: Annotated[int, Meta(ge=0, le=6)] = 2
    derivative: Annotated[int, Meta(ge=0, le=4)] = 0


class EmscStep(_Step, frozen=True, tag="emsc"):
    """EMSC towards the mean of the pixels kept so far."""

    order: Annotated[int, Meta(ge=0, le=10)] = 4
    wax: bool = False
    wax_components: Annotated[int, Meta(ge=0, le=50)] = 9
    minimum_scale: _Limit = 0.05
    maximum_residual: _Limit = 0.1  # root mean square, in absorbance, before dividing by the scale


class NormaliseStep(_Step, frozen=True, tag="normalise"):
    pass


Step = TissueMask | Saturation | Cut | Drop | SavitzkyGolayStep | EmscStep | NormaliseStep


class Clustering(_Settings, frozen=True):
    method: Literal["kmeans"] = "kmeans"
    clusters: Annotated[int, Meta(ge=1, le=MAX_CLUSTERS)] = 8
    seed: Annotated[int, Meta(ge=0, lt=1 << 32)] = 0
    fit_pixels: Annotated[int, Meta(ge=256, le=1 << 20)] = 16384


class Recipe(_Settings, frozen=True, kw_only=True):
    name: str = "custom"
    description: str = ""
    steps: Annotated[tuple[Step, ...], Meta(max_length=64)]
    clustering: Clustering = Clustering()


def step_name(step: Step | type[Step]) -> str:
    return str(step.__struct_config__.tag)


def built_in_recipes() -> dict[str, str]:
    """The TOML text of each built-in recipe, by name."""
    entries = sorted(files("kayser.analysis.recipes").iterdir(), key=lambda entry: entry.name)
    return {
        entry.name.removesuffix(".toml"): entry.read_text("utf-8")
        for entry in entries
        if entry.name.endswith(".toml")
    }


def load_recipe(
    recipe: str | os.PathLike[str] | Recipe = "tissue",
    settings: Mapping[str, object] | None = None,
    clusters: int | None = None,
) -> Recipe:
    """A built-in recipe, a TOML file or a `Recipe`, changed by settings keyed ``step.name``."""
    if not isinstance(recipe, Recipe):
        subject = f"The recipe {recipe}"
        recipe = _checked(parse_toml(recipe_text(recipe), subject), subject)
    changes = dict(settings or {})
    if clusters is not None:
        changes["clustering.clusters"] = clusters
    for key, value in changes.items():
        tree = msgspec.to_builtins(recipe)
        table, name = _find_setting(tree, key)
        table[name] = value.tolist() if hasattr(value, "tolist") else value  # numpy's numbers
        recipe = _checked(tree, f"The setting {key}={value}")
    return recipe


def recipe_text(recipe: str | os.PathLike[str]) -> str:
    built_in = built_in_recipes()
    if isinstance(recipe, str) and recipe.lower() in built_in:
        return built_in[recipe.lower()]
    path = Path(recipe)
    if not path.is_file():
        raise RecipeError(
            f"{recipe} is neither a file nor a built-in recipe ({', '.join(built_in)})."
        )
    return read_toml_text(path)


def _checked(tree: dict[str, Any], subject: str) -> Recipe:
    try:
        return msgspec.convert(tree, Recipe)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`")
        if cause.endswith(".step`"):
            remedy = f"The steps are {', '.join(map(step_name, get_args(Step)))}."
        else:
            remedy = "`kayser recipes tissue` prints a recipe to compare with."
        raise RecipeError(f"{subject} is wrong: {cause}. {remedy}") from None


def _find_setting(tree: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    tables = [("clustering", tree["clustering"]), *((s["step"], s) for s in tree["steps"])]
    known = [
        (f"{title}.{name}", table, name)
        for title, table in tables
        for name in table
        if name != "step"
    ]
    found = [(table, name) for full, table, name in known if key in (full, name)]
    if len(found) > 1:
        raise RecipeError(
            f"{key} could mean several settings. Use STEP.KEY, or edit a recipe file."
        )
    if not found:
        names = ", ".join(dict.fromkeys(full for full, _, _ in known))
        raise RecipeError(f"The recipe {tree['name']} has no setting {key}. It has {names}.")
    return found[0]
