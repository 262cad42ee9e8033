"""What ``summary.json`` says of a set of results."""

from importlib import import_module
from typing import Any

import msgspec
import numpy as np

import kayser
from kayser.analysis.arrays.filing import FiledCore
from kayser.analysis.results.maps_file import RESULTS_FORMAT, RESULTS_NAME
from kayser.analysis.results.result import RegionMaps, count_rejections

Summary = dict[str, Any]


def summary_of(regions: dict[str, RegionMaps], files: list[str]) -> Summary:
    models = [maps.model for maps in regions.values()]
    largest = max(models, key=lambda model: len(model.centres))
    shared = all(model is largest for model in models)
    classified = next(iter(regions.values())).classified
    versions = {name: import_module(name).__version__ for name in ("numpy", "numba", "h5py")}
    return {
        "format": RESULTS_NAME,
        "version": RESULTS_FORMAT.version,
        "files": files,
        "clusters": len(largest.centres),
        "colours": list(largest.colours),
        "fit": dict(largest.facts) if shared else {"per_image": True},
        "regions": {
            name: _region_summary(maps) | ({} if shared else {"fit": dict(maps.model.facts)})
            for name, maps in regions.items()
        },
        **({"classifier": classified.classifier.description} if classified else {}),
        "recipe": msgspec.to_builtins(largest.recipe),
        "seed": largest.recipe.clustering.seed,
        "versions": {"kayser": kayser.__version__, **versions},
    }


def _region_summary(maps: RegionMaps) -> dict[str, object]:
    kept, rejected = int(maps.sums.pixels.sum()), int(np.count_nonzero(maps.reasons))
    classified = maps.classified.summary if maps.classified else {}
    calls = {core["name"]: core for core in classified.get("cores", ())}
    cores = {core.name: _core_summary(core, maps, calls.get(core.name)) for core in maps.cores}
    return {
        "rows": maps.region.rows,
        "columns": maps.region.columns,
        "pixel_size_um": maps.region.pixel_size_um,
        "kept": kept,
        "rejected": rejected,
        "not_scanned": maps.labels.size - kept - rejected,
        "cluster_pixels": maps.sums.pixels.tolist(),
        "rejections": maps.rejections,
        "notes": list(maps.notes),
        **({"classified": classified} if classified else {}),
        **({"cores": cores} if cores else {}),
    }


def _core_summary(
    core: FiledCore, whole: RegionMaps, called: dict[str, Any] | None
) -> dict[str, object]:
    """It counts the core's own pixels, and not the rest of its window."""
    rejections = count_rejections(whole.reasons[core.window.slices][core.own_pixels()])
    return {
        "window": msgspec.to_builtins(core.window),
        "scanned_share": core.scanned_share,
        "kept": int(core.sums.pixels.sum()),
        "rejected": sum(rejections.values()),
        "rejections": rejections,
        "cluster_pixels": core.sums.pixels.tolist(),
        **({key: called[key] for key in ("percent", "unknown_percent", "call")} if called else {}),
    }
