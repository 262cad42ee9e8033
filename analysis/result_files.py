"""A folder of results, replaced as one set.

``summary.json`` lists the set. It is removed first and put back last, so a folder that has one
holds a whole set, and never a mixture of two.
"""

import io
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import filelock
import h5py
import msgspec
import numpy as np

import kayser
from kayser.analysis.figure import map_png
from kayser.analysis.model import LabelMap
from kayser.analysis.reasons import Reason
from kayser.analysis.results import RegionMaps, Result
from kayser.errors import FormatError, KayserError
from kayser.files.durable import PARTIAL_SUFFIX, replace, safe_name, sync_folder, write_atomically

RESULTS_VERSION = 1
_FORMAT = "kayser-results"
_SUMMARY, _MAPS = "summary.json", "maps.h5"


def save_result(result: Result, folder: Path, colours: Sequence[str]) -> dict[str, object]:
    regions = dict(zip(_unique_names(result.regions), result.regions, strict=True))
    contents = {_MAPS: _maps_file(result, regions, colours)}
    for name, maps in regions.items():
        contents[f"{name}-clusters.png"] = map_png(maps, colours, result.model.recipe.name)
    summary = _summary(result, regions, colours, list(contents))
    contents[_SUMMARY] = msgspec.json.format(msgspec.json.encode(summary))

    folder.mkdir(parents=True, exist_ok=True)
    with (
        filelock.FileLock(folder / ".lock"),
        TemporaryDirectory(PARTIAL_SUFFIX, ".", folder) as staging,
    ):
        stale = earlier_files(folder)
        for name, content in contents.items():
            write_atomically(Path(staging, name), content)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name in contents:
            sync_folder(folder)
            replace(Path(staging, name), folder / name)
        sync_folder(folder)
    return summary


def earlier_files(folder: Path) -> list[str]:
    """The files of the set that is in a folder now. Refuses a summary that is not Kayser's."""
    if not (folder / _SUMMARY).exists():
        if (folder / _MAPS).exists():
            read_labels(folder / _MAPS)  # ours, if a crash left it without its summary
        return []
    try:
        summary = msgspec.json.decode((folder / _SUMMARY).read_bytes())
        if summary["format"] == _FORMAT:
            return [_SUMMARY, *(Path(name).name for name in summary["files"])]
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError, TypeError):
        pass
    raise KayserError(
        f"{folder / _SUMMARY} is not Kayser's, and is left as it is. Choose another folder."
    )


def find_maps(path: Path) -> Path | None:
    """The maps file that a path names: itself, or that of a results folder."""
    maps = path / _MAPS if path.is_dir() else path
    return maps if maps.name == _MAPS and maps.is_file() else None


def read_labels(maps: Path) -> dict[str, tuple[LabelMap, tuple[float, float] | None]]:
    """Each region's labels and pixel size."""
    foreign = FormatError(f"{maps} does not hold Kayser's results, and is left as it is.")
    if not h5py.is_hdf5(maps):
        raise foreign
    with h5py.File(maps, "r", locking=False) as file:
        if file.attrs.get("format") != _FORMAT:
            raise foreign
        if (version := file.attrs["version"]) > RESULTS_VERSION:
            raise FormatError(
                f"{maps} holds results of version {version}. Upgrade Kayser to open it."
            )
        return {
            name: (group["labels"][:], tuple(group.attrs.get("pixel_size_um", ())) or None)
            for name, group in file.items()
        }


def _unique_names(regions: Sequence[RegionMaps]) -> list[str]:
    names: dict[str, str] = {}  # by the spelling under which Windows would confuse them
    for maps in regions:
        name = base = safe_name(maps.region.name)
        copy = 1
        while name.casefold() in names:
            copy += 1
            name = f"{base}-{copy}"
        names[name.casefold()] = name
    return list(names.values())


def _maps_file(result: Result, regions: dict[str, RegionMaps], colours: Sequence[str]) -> bytes:
    memory = io.BytesIO()  # HDF5 does not survive a full disk
    with h5py.File(memory, "w", track_order=True) as file:
        file.attrs.update(format=_FORMAT, version=RESULTS_VERSION)
        for name, maps in regions.items():
            group = file.create_group(name)
            if maps.region.pixel_size_um:
                group.attrs["pixel_size_um"] = maps.region.pixel_size_um
            group["labels"] = maps.labels
            group["labels"].attrs["colours"] = list(colours)
            group["reasons"] = maps.reasons
            group["reasons"].attrs["names"] = [reason.key for reason in Reason]
            group["wavenumber"] = result.wavenumber
            group["mean_spectra"] = maps.sums.means()
            group["centres"] = result.model.centres
            group["centre_wavenumber"] = result.model.program.feature_wavenumber
    return memory.getvalue()


def _summary(
    result: Result, regions: dict[str, RegionMaps], colours: Sequence[str], files: list[str]
) -> dict[str, Any]:
    model = result.model
    versions = {name: import_module(name).__version__ for name in ("numpy", "numba", "h5py")}
    return {
        "format": _FORMAT,
        "version": RESULTS_VERSION,
        "files": files,
        "clusters": len(model.centres),
        "colours": list(colours),
        "regions": {name: _region_summary(maps) for name, maps in regions.items()},
        "recipe": msgspec.to_builtins(model.recipe),
        "seed": model.recipe.clustering.seed,
        "fit": {
            "pixels": model.fit_pixels,
            "inertia_per_pixel": model.inertia_per_pixel,
            **model.program.learned,
        },
        "versions": {"kayser": kayser.__version__, **versions},
    }


def _region_summary(maps: RegionMaps) -> dict[str, object]:
    kept, rejected = int(maps.sums.pixels.sum()), int(np.count_nonzero(maps.reasons))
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
    }
