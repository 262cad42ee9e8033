"""Results as they lie on disk, read a part at a time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis.results.fingerprint import RecordedSource, fingerprint
from kayser.analysis.results.folder import find_maps, image_names, labels_of, run_around
from kayser.analysis.results.maps_file import open_maps
from kayser.errors import KayserError, listed
from kayser.image import Image

_NAMES_LISTED = 24
_FUZZY = "--set method=fcm"
_HIERARCHY = "--set method=hca or --set method=hhac"
# What a part is called, and what makes it.
_OPTIONAL_PARTS = {
    "bands": ("chemical maps", "--set \"maps=['amide-i']\""),
    "memberships": ("memberships", _FUZZY),
    "membership_correlation": ("correlations between memberships", _FUZZY),
    "search": ("redundancy search", f"{_FUZZY} --set clusters=auto"),
    "linkage": ("hierarchy", _HIERARCHY),
    "leaves": ("hierarchy", _HIERARCHY),
    "pbm": ("PBM index", "--set method=kmeans --set clusters=auto"),
}


@dataclass(frozen=True, eq=False)
class StoredRegion:
    """An image's or a core's group in an open ``maps.h5``."""

    result: str  # the name of the folder, to tell results apart
    name: str
    labels: NDArray[np.int16]
    pixel_size_um: tuple[float, float] | None  # from row to row, and from column to column
    group: h5py.Group

    @property
    def colours(self) -> list[str]:
        return list(self.group["labels"].attrs["colours"])

    def part(self, key: str) -> Any:
        """A dataset or group, still unread. If it is missing, the error says what makes it."""
        found = self.group.get(key)
        if found is None or len(found) == 0:
            what, setting = _OPTIONAL_PARTS.get(key, (f"`{key}`", "this version of Kayser"))
            raise KayserError(f"{self.result} holds no {what}. Analyse again with {setting}.")
        return found

    def chosen_clusters(self, cluster: int | None) -> list[int]:
        """That one cluster, or all of them."""
        clusters = range(len(self.colours))
        if cluster is None:
            return list(clusters)
        if cluster not in clusters:
            raise KayserError(
                f"{self.result} has no cluster {cluster}. Choose one from 0 to {clusters[-1]}."
            )
        return [cluster]


@contextmanager
def open_regions(paths: Sequence[Path], name: str | None = None) -> Iterator[list[StoredRegion]]:
    """The images of results folders, maps files or run folders; or images or cores of one name."""
    with ExitStack() as files:
        regions = []
        for path in paths:
            maps = _maps_at(path)
            file = files.enter_context(open_maps(maps))
            if name is not None and name not in list(file):
                raise KayserError(f"{path} has no region {name}. It has {_listing(file)}.")
            regions += [
                StoredRegion(_result_name(maps), each, *labels_of(file[each]), file[each])
                for each in (image_names(file) if name is None else [name])
            ]
        yield regions


def source_of(group: h5py.Group) -> RecordedSource | None:
    """Of an image's group. There is none for an array that was analysed in memory."""
    text = group.attrs.get("source")
    return None if text is None else msgspec.json.decode(text, type=RecordedSource)


def source_image(results: Path, name: str | None = None) -> Image:
    """The image that results were made from, read as it was then. A core gives its whole image.

    `name` is a group of ``maps.h5``, and may be left out where that holds one image.
    """
    maps = _maps_at(results)
    with open_maps(maps) as file:
        if name is None and len(images := image_names(file)) == 1:
            name = images[0]
        if name not in list(file):
            raise KayserError(f"Name one of the images in {results}: {_listing(file)}.")
        source = source_of(file[file[name].attrs.get("image", name)])
    if run := run_around(maps.resolve().parent):
        return kayser.open(run)  # wherever the run has moved
    if source is None:
        raise KayserError(f"{name} was analysed from an array in memory, so it has no file.")
    if not Path(source.path).exists():
        raise KayserError(
            f"{name} was analysed from {source.path}, which is no longer there. "
            "Put it back, or analyse it again where it is now."
        )
    image = kayser.open(source.path, **source.reading)
    if fingerprint(image) != source.fingerprint:
        raise KayserError(
            f"{source.path} has changed since it was analysed, or was copied without its times. "
            "Analyse it again."
        )
    return image


def _listing(file: h5py.File) -> str:
    return listed(image_names(file), _NAMES_LISTED)


def maps_of(path: Path) -> Path | None:
    """Of a folder of results, or of a run; or that file itself."""
    return find_maps(path) or find_maps(path / "results")


def _maps_at(path: Path) -> Path:
    if (maps := maps_of(path)) is None:
        raise KayserError(
            f"There are no results at {path}. Name a folder that `kayser analyze` wrote, "
            "its maps.h5, or a finished run."
        )
    return maps


def _result_name(maps: Path) -> str:
    folder = maps.resolve().parent
    return (folder.parent if (folder.parent / "run.json").exists() else folder).name
