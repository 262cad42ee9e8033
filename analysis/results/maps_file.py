"""``maps.h5``: a group for each image, and for each located core."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import msgspec
from msgspec.structs import astuple
from numpy.typing import NDArray

from kayser.analysis.model import Model
from kayser.analysis.reasons import Reason
from kayser.analysis.results.result import RegionMaps
from kayser.errors import FormatError
from kayser.files.durable import atomic_file, reserve
from kayser.files.formats import Format, has_seal, is_sealed, lengthen_hdf5, seal

SUMMARY, MAPS = "summary.json", "maps.h5"
RESULTS_NAME = "kayser-results"
RESULTS_FORMAT = Format(
    "a set of results",
    1,
    "The measurement is not affected. Run `kayser analyze` on it again, with this folder as --out.",
)

_METADATA_BYTES = 1 << 13  # for each dataset, and far more than it needs
_WRITER_FLAG_AT = 20  # in the superblock
_HELD = "another program has opened it for writing, and closing it there may be all that it needs"


@contextmanager
def new_maps(path: Path, size_bytes: int) -> Iterator[h5py.File]:
    with atomic_file(path) as raw:
        with h5py.File(raw, "w", libver="earliest", track_order=True) as file:
            reserve(raw, size_bytes)  # HDF5 does not survive a full disk
            file.attrs.update(format=RESULTS_NAME, version=RESULTS_FORMAT.version)
            yield file
        lengthen_hdf5(raw)
        seal(raw)


def open_maps(path: Path) -> h5py.File:
    """For reading, once it is known to be as Kayser wrote it."""
    facts = path.stat()
    _require_sound(path, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return h5py.File(path, "r", locking=False)


@lru_cache(64)
def _require_sound(path: Path, *stamp: int) -> None:
    """The checksum comes first, since one wrong byte can make the HDF5 library hang."""
    with path.open("rb") as raw:
        if not (sound := is_sealed(raw)) and has_seal(raw):
            if raw.seek(_WRITER_FLAG_AT) and raw.read(1) == b"\1":
                raise RESULTS_FORMAT.damaged(path, _HELD)
            raise RESULTS_FORMAT.damaged(path)
    name = None
    with suppress(OSError), h5py.File(path, "r", locking=False) as file:
        if (name := file.attrs.get("format")) == RESULTS_NAME:
            RESULTS_FORMAT.require(path, int(file.attrs["version"]))
    if name != RESULTS_NAME and not _is_listed(path):
        raise FormatError(f"{path} does not hold Kayser's results, and is left as it is.")
    if not sound:
        raise RESULTS_FORMAT.damaged(path, "it was cut short, or changed by another program")


def _is_listed(maps: Path) -> bool:
    summary = maps.with_name(SUMMARY)
    return summary.is_file() and RESULTS_NAME.encode() in summary.read_bytes()


def write_maps(path: Path, regions: Mapping[str, RegionMaps]) -> None:
    # A model's tables are stored once, and linked from each group.
    tables = {id(a): a for maps in regions.values() for a in _tables(maps.model).values()}
    size = sum(table.nbytes for table in tables.values())
    for _, maps, _ in _groups(regions):
        for array in _datasets(maps).values():
            size += _METADATA_BYTES + (0 if id(array) in tables else array.nbytes)
    with new_maps(path, size) as file:
        written: dict[int, Any] = {}
        for name, maps, attributes in _groups(regions):
            group = file.create_group(name)
            for key, array in _datasets(maps).items():
                group[key] = written.get(id(array), array)
                if id(array) in tables:
                    written[id(array)] = group[key]
            group.attrs.update(attributes)
            _describe(group, maps)


def _groups(regions: Mapping[str, RegionMaps]) -> Iterator[tuple[str, RegionMaps, dict[str, Any]]]:
    """The images, and then their cores, which are cut out one at a time."""
    for name, maps in regions.items():
        yield (
            name,
            maps,
            {"source": msgspec.json.encode(maps.source).decode()} if maps.source else {},
        )
    names = core_groups({name: [c.name for c in maps.cores] for name, maps in regions.items()})
    for image, maps in regions.items():
        for core in maps.cores:
            attributes = {
                "image": image,
                "window": astuple(core.window),
                "scanned_share": core.scanned_share,
            }
            yield names[image, core.name], core.cut(maps), attributes


def core_groups(places: Mapping[str, Sequence[str]]) -> dict[tuple[str, str], str]:
    """The group of each image's core: its place, after the image's name if places recur."""
    cores = [(image, place) for image, own in places.items() for place in own]
    several_arrays = len({place for _, place in cores}) < len(cores)
    return {core: " ".join(core) if several_arrays else core[1] for core in cores}


def _tables(model: Model) -> dict[str, NDArray[Any]]:
    return {
        "wavenumber": model.program.wavenumber,
        "centres": model.centres,
        "centre_wavenumber": model.program.feature_wavenumber,
        **model.tables,
    }


def _datasets(maps: RegionMaps) -> dict[str, NDArray[Any]]:
    datasets = {
        "labels": maps.labels,
        "reasons": maps.reasons,
        "mean_spectra": maps.sums.means(),
        "leaves": maps.leaves,
        "memberships": maps.memberships,
        **{f"bands/{name}": layer for name, layer in maps.bands.items()},
        **_tables(maps.model),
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
