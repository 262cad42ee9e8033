"""A folder of results, replaced as one set.

``summary.json`` lists the set. It goes first and comes back last, so a folder that has one holds a
whole set, and never a mixture of two. Meanwhile it is called ``.unfinished``, and tells the next
writer which files a crash has left. ``maps.h5`` comes first and is never removed.
"""

import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock
import h5py
import msgspec
import xxhash

from kayser.analysis.figures.map_picture import layer_png, map_png
from kayser.analysis.labelling import LabelMap
from kayser.analysis.model_file import MODEL_NAME, load_model, model_bytes
from kayser.analysis.results.maps_file import (
    MAPS,
    RESULTS_FORMAT,
    SUMMARY,
    open_maps,
    write_maps,
)
from kayser.analysis.results.result import RegionMaps, Result
from kayser.analysis.results.summary import Summary, summary_of
from kayser.errors import DamageError, KayserError
from kayser.files.drafts import PARTIAL_SUFFIX
from kayser.files.durable import (
    make_folder,
    move,
    replace,
    safe_name,
    sync_file,
    sync_folder,
    write_atomically,
    writing,
)
from kayser.files.runs.records import is_run

CORES_TABLE = "cores.csv"
_MARKS = rb'"format": *"kayser-results"|"checksum": *"[0-9a-f]{16}"\s*}\s*\Z'
_STAGING, _UNFINISHED = ".results-", ".unfinished"


def save_result(result: Result, folder: Path) -> Summary:
    regions = dict(zip(region_names(result.regions), result.regions, strict=True))
    return replace_set(folder, partial(write_set, regions))


def replace_set(folder: Path, write: Callable[[Path], Summary]) -> Summary:
    """Have `write` make a set in an empty folder, and put that in place of the one there is."""
    make_folder(folder)
    with filelock.FileLock(folder / ".lock"):
        stale = earlier_files(folder) or _listed_in(folder, _UNFINISHED)
        for abandoned in folder.glob(f"{_STAGING}*{PARTIAL_SUFFIX}"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with (
            writing(folder),
            TemporaryDirectory(
                PARTIAL_SUFFIX, _STAGING, folder, ignore_cleanup_errors=True
            ) as staging,
        ):
            summary = write(Path(staging))
            if stale or not (folder / MAPS).exists():
                _require_unused(folder, summary["files"], stale)
            _exchange(folder, Path(staging), stale, summary["files"])
        move(folder / _UNFINISHED, folder / SUMMARY)
    return summary


def _exchange(folder: Path, staging: Path, old: list[str], new: list[str]) -> None:
    if (folder / SUMMARY).exists() and old:
        move(folder / SUMMARY, folder / _UNFINISHED)
    for name in set(old) - {MAPS}:
        (folder / name).unlink(missing_ok=True)
    sync_folder(folder)
    move(staging / SUMMARY, folder / _UNFINISHED)
    for part in (new[:1], new[1:]):
        for name in part:
            replace(staging / name, folder / name)
        sync_folder(folder)


def unused_folder(path: Path) -> Path:
    """The first of ``path``, ``path-2`` … that holds nothing, or only what a crash has left."""
    for folder in chain([path], (path.with_name(f"{path.name}-{n}") for n in count(2))):
        if (folder / _UNFINISHED).exists() or not (folder.is_file() or any(folder.glob("[!.]*"))):
            break
    return folder


def _require_unused(folder: Path, names: Iterable[str], ours: Iterable[str]) -> None:
    """A lab's own sheet may well be called cores.csv, and its classifier model.kayser."""
    free = {name.casefold() for name in ours}
    for name in names:
        if name.casefold() not in free and (folder / name).exists():
            raise KayserError(
                f"{folder / name} is in the way, and is left as it is. Choose another folder."
            )


def write_set(regions: dict[str, RegionMaps], folder: Path, with_models: bool = True) -> Summary:
    write_maps(folder / MAPS, regions)
    models = _model_files(regions) if with_models else ()
    names = write_files(folder, chain(models, _map_files(regions)))
    return write_summary(folder, summary_of(regions, [MAPS, *names]))


def write_files(folder: Path, files: Iterable[tuple[str, bytes]]) -> list[str]:
    """Into a folder that nobody reads yet. Returns their names."""
    names = []
    for name, content in files:
        if (folder / name).exists():
            raise KayserError(f"Two maps would both be called {name}. Rename an image or a map.")
        with (folder / name).open("wb") as file:
            file.write(content)
            sync_file(file)
        names.append(name)
    return names


def write_summary(folder: Path, summary: Summary) -> Summary:
    """With checksums of the files that have none of their own."""
    plain = (name for name in summary["files"] if name != MAPS and not name.endswith(MODEL_NAME))
    checksums = {name: xxhash.xxh3_128_hexdigest((folder / name).read_bytes()) for name in plain}
    content = RESULTS_FORMAT.encode(summary | {"checksums": checksums})
    write_atomically(folder / SUMMARY, msgspec.json.format(content))
    return summary


def read_summary(folder: Path) -> Summary:
    summary = _stored_summary(folder)
    del summary["checksums"], summary["checksum"]
    return summary


def require_whole(folder: Path) -> None:
    """Check every file of a set."""
    summary = _stored_summary(folder)
    RESULTS_FORMAT.require_files(folder, summary["checksums"])
    for name in sorted(set(summary["files"]) - set(summary["checksums"])):
        if not (folder / name).is_file():
            raise RESULTS_FORMAT.damaged(folder, f"{name} is missing")
        if name == MAPS:
            open_maps(folder / name).close()
        else:
            load_model(folder / name)


def _stored_summary(folder: Path, name: str = SUMMARY) -> Summary:
    if not (path := folder / name).exists():
        raise RESULTS_FORMAT.damaged(folder, f"it has no {SUMMARY}, so its results are not whole")
    content = path.read_bytes()
    # Damage leaves the mark at its start, that at its end, or only zeros.
    if content.strip(b"\0") and not re.search(_MARKS, content):
        raise KayserError(f"{path} is not Kayser's, and is left as it is. Choose another folder.")
    return RESULTS_FORMAT.decode(path, content, Summary)


def _model_files(regions: dict[str, RegionMaps]) -> Iterator[tuple[str, bytes]]:
    models = {id(maps.model): (name, maps.model) for name, maps in regions.items()}
    for name, model in models.values():
        yield MODEL_NAME if len(models) == 1 else f"{name}-{MODEL_NAME}", model_bytes(model)


def _map_files(regions: dict[str, RegionMaps]) -> Iterator[tuple[str, bytes]]:
    classified = {name: maps.classified for name, maps in regions.items() if maps.classified}
    if classified:
        from kayser.analysis.results.class_files import class_files

        yield from class_files(classified)
    for name, maps in regions.items():
        yield f"{name}-clusters.png", map_png(maps)
        for layer in maps.layers:
            yield f"{name}-{layer}.png", layer_png(maps, layer)


def earlier_files(folder: Path) -> list[str]:
    """The files of the set that is in a folder now. Refuses what is newer, or not Kayser's.

    Without a sound summary there is no set, and what is left of one may be replaced.
    """
    if listed := _listed_in(folder, SUMMARY):
        return [SUMMARY, *listed]
    if (folder / MAPS).exists():
        with suppress(DamageError):
            open_maps(folder / MAPS).close()
    return []


def _listed_in(folder: Path, summary: str) -> list[str]:
    with suppress(DamageError):
        return [Path(name).name for name in _stored_summary(folder, summary)["files"]]
    return []


def find_maps(path: Path) -> Path | None:
    """The maps file that a path names: itself, or that of a results folder."""
    maps = path / MAPS if path.is_dir() else path
    return maps if maps.name == MAPS and maps.is_file() else None


def run_around(results: Path) -> Path | None:
    """The run whose own folder of results this is."""
    return results.parent if results.name == "results" and is_run(results.parent) else None


def image_names(file: h5py.File) -> list[str]:
    """The groups of a maps file that are not cores."""
    return [name for name, group in file.items() if "window" not in group.attrs]


def labels_of(group: h5py.Group) -> tuple[LabelMap, tuple[float, float] | None]:
    """With the pixel size."""
    return group["labels"][:], tuple(group.attrs.get("pixel_size_um", ())) or None


def region_names(regions: Sequence[RegionMaps]) -> list[str]:
    """What each image's group and files are called."""
    places = {core.name for maps in regions for core in maps.cores}
    return distinct_names([maps.region.name for maps in regions], places)


def distinct_names(wanted: Iterable[str], taken: Collection[str]) -> list[str]:
    names: dict[str, str] = {}  # by the spelling under which Windows would confuse them
    for base in map(safe_name, wanted):
        name, copy = base, 1
        while name.casefold() in names or name in taken:
            copy += 1
            name = f"{base}-{copy}"
        names[name.casefold()] = name
    return list(names.values())
