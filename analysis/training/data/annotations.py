"""Labels for an image's pixels: from the viewer, outlines, a label image, or results' clusters."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import kayser
from kayser.analysis import shapes
from kayser.analysis.arrays.sources import run_of
from kayser.analysis.results.fingerprint import RecordedSource, recorded_source
from kayser.analysis.results.stored import maps_of, open_regions, source_of
from kayser.analysis.training.data import label_image
from kayser.analysis.training.data.labelled import Annotation
from kayser.analysis.training.data.spellings import wording
from kayser.analysis.training.data.taught import TaughtImage, taught_images
from kayser.errors import FormatError, TrainingError
from kayser.files.durable import safe_name
from kayser.files.tables.sheet import folded
from kayser.image import Image

MAX_CLASSES = 255


def parse_names(text: str) -> dict[str, str]:
    """Read "0=stroma; 3=tumour", "0=stroma, 3=tumour" or "0,1=stroma; #ff0000=tumour"."""
    parts = [part for part in re.split(r"[;\n]", text) if part.strip()]
    pairs = []
    for entry in (e for p in parts for e in (p.split(",") if p.count("=") > 1 else [p])):
        values, _, name = map(str.strip, entry.partition("="))
        if not values or not name or "=" in name:
            raise FormatError(
                f"{entry.strip()!r} does not name a value. Write names as 0=stroma; 3=tumour."
            )
        pairs += [(value, name) for value in values.split(",")]
    return _keyed(pairs)


class Annotator:
    """Gives a cohort's images their annotations, and refuses what could only mislabel them."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._spellings: dict[str, str] = {}
        self._shared = _keyed(names.items())
        self._first_model: tuple[bytes, str] | None = None  # to be given the shared names
        self._images: dict[tuple[Path, str], tuple[object, Path]] = {}  # by file and region
        self._taught: dict[object, list[TaughtImage]] = {}
        self._regions: dict[Path, dict[str, tuple[int, bytes]]] = {}  # clusters, and their centres

    def spelled(self, name: str) -> str:
        """A class as it was first spelled anywhere in the cohort."""
        return self._spellings.setdefault(wording(name), name)

    def annotations(
        self, source: Path, image: Path, identity: object, own_names: Mapping[str, str] = {}
    ) -> Callable[[Image], Annotation]:
        """`identity` is equal for the files of one image. `own_names` replace the shared ones."""
        names = own_names or self._shared
        if maps := maps_of(source):
            region = self._region(maps, image)
            self._claim(maps, region, image, identity)
            self._check_names(maps, region, names, shared=not own_names)
            return partial(self._from_clusters, maps, region, names)
        suffix = source.suffix.lower()
        if source.is_dir() or suffix not in (*shapes.SUFFIXES, *label_image.SUFFIXES):
            raise FormatError(
                f"{source} holds no annotations. Name QuPath's GeoJSON, a PNG or TIFF of labels, "
                "a folder that `kayser analyze` wrote, or a finished run."
            )
        self._claim(source, "", image, identity)
        if suffix not in shapes.SUFFIXES:
            return partial(self._from_picture, source, names)
        for taught in self.taught_images(image, identity):
            if taught.state.photograph:
                taught.require_added(shapes.read_shapes(source), source)
                return self.from_viewer(taught, names, only_annotations=True)
        return partial(self._from_shapes, source, names)

    def taught_images(self, path: Path, identity: object) -> list[TaughtImage]:
        """The same ones for every row of an image, so that its cores are surveyed together."""
        if identity not in self._taught:
            self._taught[identity] = taught_images(path)
        return self._taught[identity]

    def from_viewer(
        self, taught: TaughtImage, names: Mapping[str, str] = {}, only_annotations: bool = False
    ) -> Callable[[Image], Annotation]:
        named = [names.get(_key(name), name) for name in taught.classes]

        def read(image: Image) -> Annotation:
            labels = taught.labels(only_annotations)
            # A name that was wholly painted over is no class.
            present = np.bincount(labels[labels >= 0], minlength=len(named)) > 0
            lookup, classes = self._indexed(np.where(present, named, "").tolist(), taught.source)
            return Annotation(np.append(lookup, np.int16(-1))[labels], classes)

        return read

    def _claim(self, source: Path, region: str, image: Path, identity: object) -> None:
        owner, other = self._images.setdefault((source.resolve(), region), (identity, image))
        if owner != identity:
            what = f"Region {region} of {source}" if region else source
            raise TrainingError(
                f"{what} would label both {other} and {image}. Give each image annotations of "
                "its own, in the column 'annotations' of a cohort sheet."
            )

    def _region(self, maps: Path, image: Path) -> str:
        if maps not in self._regions:
            with open_regions([maps]) as stored:
                self._regions[maps] = {
                    region.name: (len(region.colours), region.part("centres")[:].tobytes())
                    for region in stored
                }
        regions = list(self._regions[maps])
        name = regions[0] if len(regions) == 1 else safe_name(kayser.open(image).name)
        if f"{name}-2" in regions:
            raise TrainingError(
                f"{maps} holds several images called {name}. Analyse each into a folder of its "
                "own with --model, and name those folders."
            )
        if name not in regions:
            raise TrainingError(f"{maps} has no region {name}. It has {', '.join(regions)}.")
        return name

    def _check_names(self, maps: Path, region: str, names: Mapping[str, str], shared: bool) -> None:
        clusters, model = self._regions[maps][region]
        if not names:
            raise TrainingError(
                f"The clusters of {maps} have no names. Name those to learn, from 0 to "
                f'{clusters - 1}, as in --names "0=stroma; 1=tumour", or in `kayser view`.'
            )
        if unknown := [key for key in names if key not in map(str, range(clusters))]:
            raise TrainingError(
                f"{maps} has no cluster {unknown[0]}. Its clusters are 0 to {clusters - 1}."
            )
        if shared:
            here = f"{region} in {maps}"
            self._first_model = self._first_model or (model, here)
            if self._first_model[0] != model:
                raise TrainingError(
                    f"{self._first_model[1]} and {here} were clustered apart, so one number means "
                    "different tissues in them. Analyse the images together or with one model, or "
                    "name each one's clusters in the column 'names' of a cohort sheet."
                )

    def _from_clusters(
        self, maps: Path, region: str, names: Mapping[str, str], image: Image
    ) -> Annotation:
        with open_regions([maps], region) as (stored,):
            labels, clusters, then = stored.labels, len(stored.colours), source_of(stored.group)
        if labels.shape != image.shape[:2]:
            raise TrainingError(
                f"Region {region} of {maps} is {labels.shape[0]} × {labels.shape[1]} pixels, but "
                f"{image.name} is {image.shape[0]} × {image.shape[1]}. Name that image's results."
            )
        is_own = (run := run_of(image)) and maps.resolve().parent == run.resolve() / "results"
        if then and not is_own and (now := recorded_source(image)):
            _require_same_pixels(then, now, maps)
        lookup, classes = self._indexed([names.get(str(c), "") for c in range(clusters)], maps)
        return Annotation(np.where(labels < 0, np.int16(-1), lookup[labels.clip(0)]), classes)

    def _from_shapes(self, path: Path, names: Mapping[str, str], image: Image) -> Annotation:
        drawn, size = shapes.read_shapes(path), image.shape[:2]
        shapes.require_within(drawn, size, path, image.name)
        lookup, classes = self._indexed([names.get(_key(s.name), s.name) for s in drawn], path)
        labels = shapes.paint(drawn, lookup.tolist(), size)
        if labels.max() < 0:
            raise TrainingError(
                f"The shapes in {path} label no pixel of {image.name}. Draw them on a picture "
                "with the image's own pixels, with one class for each area."
            )
        return Annotation(labels, classes)

    def _from_picture(self, path: Path, names: Mapping[str, str], image: Image) -> Annotation:
        indices, named = label_image.read_label_image(path, names, image.shape[:2], image.name)
        lookup, classes = self._indexed(named, path)
        return Annotation(lookup[indices], classes)

    def _indexed(
        self, named: Sequence[str], source: Path
    ) -> tuple[NDArray[np.int16], tuple[str, ...]]:
        """Each name's index among the distinct classes, or −1 for none; and those classes."""
        spelled = [self.spelled(name) for name in named]
        classes = tuple(dict.fromkeys(filter(None, spelled)))
        if len(classes) > MAX_CLASSES:
            raise FormatError(f"{source} is over the limit of {MAX_CLASSES} classes.")
        return np.array([classes.index(n) if n else -1 for n in spelled], np.int16), classes


def _require_same_pixels(then: RecordedSource, now: RecordedSource, maps: Path) -> None:
    """Another image of the same size, or this one turned over, would be mislabelled in silence."""
    for option in ("flip", "transpose", "grid", "serpentine"):
        if then.reading.get(option, "none") != now.reading.get(option, "none"):
            raise TrainingError(
                f"{maps} was made with another --{option} than {now.path} is read with now. Save "
                "that option with `kayser info --save`, or analyse the image again without it."
            )
    if then.fingerprint != now.fingerprint:
        raise TrainingError(
            f"{maps} was not made from {now.path} as it is now. Name that image's results, or "
            f"give it the same clusters with `kayser analyze --model {maps.parent}`."
        )


def _keyed(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for value, name in pairs:
        if folded(first := names.setdefault(_key(value), name.strip())) != folded(name):
            raise FormatError(f"{value.strip()} is named both {first!r} and {name!r}. Keep one.")
    return names


def _key(value: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", folded(value))
