"""Writing ``maps.h5``: a group for each region."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from kayser.analysis.reasons import Reason
from kayser.analysis.results import RegionMaps
from kayser.files.durable import atomic_file, reserve

RESULTS_FORMAT, RESULTS_VERSION = "kayser-results", 1

_METADATA_BYTES = 1 << 13  # for each dataset, and far more than it needs


def write_maps(path: Path, regions: Mapping[str, RegionMaps]) -> None:
    contents = {name: _datasets(maps) for name, maps in regions.items()}
    distinct = {id(array): array for datasets in contents.values() for array in datasets.values()}
    size = sum(a.nbytes for a in distinct.values()) + _METADATA_BYTES * sum(
        map(len, contents.values())
    )
    with atomic_file(path) as raw, h5py.File(raw, "w", track_order=True) as file:
        reserve(raw, size)  # HDF5 does not survive a full disk
        file.attrs.update(format=RESULTS_FORMAT, version=RESULTS_VERSION)
        written: dict[int, Any] = {}  # a model's tables are stored once, and linked from each group
        for name, datasets in contents.items():
            group = file.create_group(name)
            for key, array in datasets.items():
                group[key] = written.get(id(array), array)
                written[id(array)] = group[key]
            _describe(group, regions[name])


def _datasets(maps: RegionMaps) -> dict[str, NDArray[Any]]:
    model = maps.model
    datasets = {
        "labels": maps.labels,
        "reasons": maps.reasons,
        "wavenumber": model.program.wavenumber,
        "mean_spectra": maps.sums.means(),
        "centres": model.centres,
        "centre_wavenumber": model.program.feature_wavenumber,
        "leaves": maps.leaves,
        "memberships": maps.memberships,
        **{f"bands/{name}": layer for name, layer in maps.bands.items()},
        **model.tables,
    }
    if found := maps.classified:
        datasets |= {
            "classes": found.classes,
            "class_reasons": found.reasons,
            "confidence": found.confidence,
            "scores": found.scores,
        }
    return {name: array for name, array in datasets.items() if array is not None}


def _describe(group: Any, maps: RegionMaps) -> None:
    facts, settings = maps.model.facts, maps.model.recipe.clustering
    if maps.region.pixel_size_um:
        group.attrs["pixel_size_um"] = maps.region.pixel_size_um
    group["labels"].attrs["colours"] = list(maps.model.colours)
    group["reasons"].attrs["names"] = [reason.key for reason in Reason]
    group["reasons"].attrs["numbers"] = [int(reason) for reason in Reason]
    for name, unit in maps.band_units.items():
        group[f"bands/{name}"].attrs["unit"] = unit
    if found := maps.classified:
        model = found.classifier
        group["classes"].attrs.update(names=list(model.classes), colours=list(model.colours))
        for name in {"classes", "confidence", "scores"} & set(group) if found.marks else ():
            group[name].attrs["marks"] = list(found.marks)
    if "memberships" in group:
        group["memberships"].attrs["m"] = facts["m"]
    if "search" in group:
        group["search"].attrs.update(
            clusters=len(maps.model.centres), m=facts["m"], settled=facts["settled"]
        )
    if "linkage" in group:
        group["linkage"].attrs.update(
            method=settings.linkage, metric=settings.metric, exact=facts["exact"]
        )
