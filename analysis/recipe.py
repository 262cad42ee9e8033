"""Recipes: TOML files that list preprocessing steps and say how to cluster."""

import os
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from kayser.analysis.preprocessing.band_settings import MAX_MAPS, PRESETS, BandMap
from kayser.analysis.preprocessing.learned_steps import with_files
from kayser.analysis.preprocessing.step_base import Range, Settings, is_file
from kayser.analysis.preprocessing.steps import Cut, NormaliseStep, Step, step_name
from kayser.analysis.training_settings import Training
from kayser.errors import RecipeError
from kayser.files.toml import allowed_at, cause_of, parse_toml, read_toml_text
from kayser.palette import MAX_CLUSTERS

_TAKEN_NAMES = ("clusters", "membership", "classes", "confidence", "score")
_METHODS_THAT_USE = {"linkage": ("hca", "hhac"), "leaves": ("hca", "hhac"), "m": ("fcm",)}


class Clustering(Settings, frozen=True):
    method: Literal["kmeans", "hca", "hhac", "fcm"] = "kmeans"
    clusters: Annotated[int, Meta(ge=1, le=MAX_CLUSTERS)] | Literal["auto"] = 8
    window_cm1: Range | None = None  # cut after the steps, so that they see the full range
    metric: Literal["euclidean", "correlation"] = "euclidean"
    linkage: Literal["ward", "average"] = "ward"
    leaves: Annotated[int, Meta(ge=MAX_CLUSTERS, le=8000)] = 1000
    m: Annotated[float, Meta(ge=1.05, le=10)] = 2.0
    seed: Annotated[int, Meta(ge=0, lt=1 << 32)] = 0
    fit_pixels: Annotated[int, Meta(ge=256, le=1 << 18)] = 16384

    @property
    def unused(self) -> dict[str, Any]:
        """The settings of the other methods, each with its default."""
        names = (name for name, users in _METHODS_THAT_USE.items() if self.method not in users)
        return {name: getattr(Clustering(), name) for name in names}


class Recipe(Settings, frozen=True, kw_only=True):
    name: str = "custom"
    description: str = ""
    maps: Annotated[tuple[str | BandMap, ...], Meta(max_length=MAX_MAPS)] = ()
    steps: Annotated[tuple[Step, ...], Meta(max_length=64)]
    clustering: Clustering = Clustering()
    training: Training | None = None

    def __post_init__(self) -> None:
        if unknown := [each for each in self.maps if isinstance(each, str) and each not in PRESETS]:
            raise ValueError(f"`maps` has no preset {unknown[0]!r}; they are {', '.join(PRESETS)}")
        names = [each.name for each in self.band_maps]
        if len(set(names)) < len(names) or any(n.startswith(_TAKEN_NAMES) for n in names):
            raise ValueError("Each of `maps` needs a name of its own")

    @property
    def band_maps(self) -> list[BandMap]:
        return [PRESETS[each] if isinstance(each, str) else each for each in self.maps]

    @property
    def all_steps(self) -> tuple[Step, ...]:
        """The steps, and then those that the clustering's window and metric stand for."""
        steps, settings = self.steps, self.clustering
        if settings.window_cm1:
            steps += (Cut(settings.window_cm1),)
        if settings.metric == "correlation":  # 1 − r is half the squared distance between these
            steps += (NormaliseStep(by="snv"), NormaliseStep())
        return steps


def without_files(recipe: Recipe) -> Recipe:
    """For a model, which holds what was learned from the files, and must not depend on them."""
    return replace(recipe, steps=with_files(recipe.steps, lambda _: ""))


def with_absolute_files(recipe: Recipe) -> Recipe:
    """For a process that has another working folder."""

    def absolute(path: str) -> str:
        return str(Path(path).expanduser().absolute()) if is_file(path) else path

    return replace(recipe, steps=with_files(recipe.steps, absolute))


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
    clusters: int | str | None = None,
) -> Recipe:
    """A built-in recipe, a TOML file or a `Recipe`, changed by settings keyed ``step.name``."""
    if not isinstance(recipe, Recipe):
        subject = f"The recipe {recipe}"
        recipe = _checked(parse_toml(recipe_text(recipe), subject), subject)
    own = recipe.clustering
    asked = {name for name, default in own.unused.items() if getattr(own, name) != default}
    changes = dict(settings or {})
    if clusters is not None:
        changes["clustering.clusters"] = clusters
    for key, value in changes.items():
        tree = msgspec.to_builtins(recipe)
        table, name = _find_setting(tree, key)
        table[name] = value.tolist() if hasattr(value, "tolist") else value  # numpy's numbers
        recipe = _checked(tree, f"The setting {key}={value}")
        asked.add(name)
    _require_used(recipe.clustering, asked)
    # What a change of method leaves behind would pass for a mistake at the next loading.
    return replace(recipe, clustering=replace(recipe.clustering, **recipe.clustering.unused))


def _require_used(clustering: Clustering, asked: set[str]) -> None:
    for name in clustering.unused:
        if name in asked:
            raise RecipeError(
                f"The method {clustering.method} has no use for `{name}`. Leave that out, or set "
                f"`method` to {' or '.join(_METHODS_THAT_USE[name])}."
            )
    if "m" in asked and clustering.clusters == "auto":
        raise RecipeError(
            'With `clusters` at "auto", the search chooses `m` as well. Leave `m` out, or give a '
            "number of clusters."
        )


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
        raise RecipeError(f"{subject} is wrong{_mistake(tree, cause_of(error))}") from None


def _mistake(tree: dict[str, Any], cause: str) -> str:
    """Where it is, counting steps and maps from 1 as compiling does, and what may stand there."""
    place, remedy = "", allowed_at(Recipe, cause)
    if found := re.fullmatch(r"(.*) - at `(step|map)s\[(\d+)\]\.?(.*)`", cause, re.DOTALL):
        what, noun, index, key = found.groups()
        place, cause = f" in {noun} {int(index) + 1}", f"{what} - at `{key}`" if key else what
        entry = tree[f"{noun}s"][int(index)]
        steps = {step_name(step): step for step in get_args(Step)}
        if noun == "map":
            names = "A map's name is up to 40 small letters, digits, - and _."
            remedy = names if key == "name" else allowed_at(BandMap, cause)
        elif isinstance(entry, dict) and (name := str(entry.get("step"))) in steps:
            place, remedy = f"{place} ({name})", allowed_at(steps[name], cause)
        elif isinstance(entry, dict):
            remedy = f"The steps are {', '.join(steps)}."
    remedy = remedy or "`kayser recipes tissue` prints a recipe to compare with."
    return f"{place}: {cause}. {remedy}"


def _find_setting(tree: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    tables = [("clustering", tree["clustering"]), *((s["step"], s) for s in tree["steps"])]
    tables.append(("training", tree["training"] or {}))
    known = [
        (f"{title}.{name}", table, name)
        for title, table in tables
        for name in table
        if name != "step"
    ]
    known.append(("maps", tree, "maps"))
    found = [(full, table, name) for full, table, name in known if key in (full, name)]
    if len(found) > 1:
        raise RecipeError(
            f"{key} could mean several settings: {', '.join(full for full, _, _ in found)}. "
            "Name one, or edit a recipe file."
        )
    if not found:
        remedy = f"It has {', '.join(dict.fromkeys(full for full, _, _ in known))}."
        if key == "emsc.wax_file":
            remedy = "The recipes dewax and skin-fcm model the wax."
        raise RecipeError(f"The recipe {tree['name']} has no setting {key}. {remedy}")
    return found[0][1:]
