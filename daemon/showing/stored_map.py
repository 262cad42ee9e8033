"""Results on disk as the updates that publish them, after a final pass or long afterwards."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from kayser.analysis.classifying.calls import SCORE_RANGE
from kayser.analysis.results.folder import read_summary
from kayser.analysis.results.maps_file import MAPS, open_maps
from kayser.palette import NOT_SCANNED, REJECTED
from kayser.protocol.layers import CLASSES, CONFIDENCE, SCORE, pack_classes, pack_layer
from kayser.protocol.messages import (
    MAX_LISTED_CORES,
    Classes,
    Cluster,
    CoreResult,
    Layer,
    MapUpdate,
    TileCodes,
)
from kayser.tile import Window


def summaries_in(results: Path) -> dict[str, dict[str, Any]]:
    """What the summary says of each image."""
    regions: dict[str, Any] = read_summary(results)["regions"]
    return regions


def membership_layers(
    memberships: np.typing.NDArray[np.float32], by_code: bool = False
) -> dict[str, Layer]:
    return {
        f"membership-{label}": pack_layer(shares, "", (0, 1), by_code)
        for label, shares in enumerate(memberships)
    }


def certainty_layers(
    confidence: np.typing.NDArray[np.floating], scores: np.typing.NDArray[np.floating] | None
) -> dict[str, Layer]:
    layers = {CONFIDENCE: pack_layer(confidence, "", (0, 1))}
    return layers if scores is None else layers | {SCORE: pack_layer(scores, "", SCORE_RANGE)}


class StoredMap:
    """One image of a results folder, published as `run`. Close it after use."""

    def __init__(self, run: str, results: Path, name: str, summary: Mapping[str, Any]) -> None:
        self._run, self._summary = run, summary
        self._file = open_maps(results / MAPS)
        self._group = self._file[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def has_read(self, window: Window) -> bool:
        """Whether the analysis could read anything that lies there."""
        parts = (window.top, window.left), window.slices  # the first is enough for a tile
        return any(np.any(self._group["labels"][part] != NOT_SCANNED) for part in parts)

    def legends(self) -> MapUpdate:
        colours = self._group["labels"].attrs["colours"]
        legend = tuple(map(Cluster, colours, self._summary["cluster_pixels"]))
        return MapUpdate(self._run, legend=legend, classes=self._classes())

    def tile(self, number: int, window: Window) -> MapUpdate:
        """New codes drop a tile's layers, so its classes go with them, and never blink."""
        labels = self._group["labels"][window.slices]
        lookup = np.arange(len(self._summary["cluster_pixels"]), dtype=np.int8)
        if (labels == NOT_SCANNED).any():  # which wraps round to the last code but one
            lookup = np.pad(lookup, (0, 255 - len(lookup)), constant_values=REJECTED)
            lookup[-1] = NOT_SCANNED
        layers = {}
        if (classes := self._group.get("classes")) is not None:
            count = len(classes.attrs["names"])
            layers[number] = {CLASSES: pack_classes(classes[window.slices], count)}
        codes = TileCodes(number, window, labels.astype(np.uint8).tobytes())
        return MapUpdate(
            self._run, tiles=(codes,), lookups={number: lookup.tobytes()}, layers=layers
        )

    def layers(self, number: int, window: Window) -> Iterator[MapUpdate]:
        group, part = self._group, window.slices
        layers = {
            name: pack_layer(values[part], values.attrs["unit"])
            for name, values in group.get("bands", {}).items()
        }
        if "memberships" in group:
            layers |= membership_layers(group["memberships"][:, *part])
        if "confidence" in group:
            scores = group["scores"][part] if "scores" in group else None
            layers |= certainty_layers(group["confidence"][part], scores)
        return layer_updates(self._run, {number: layers})

    def _classes(self) -> Classes | None:
        if (found := self._summary.get("classified")) is None:
            return None
        attributes, cores = self._group["classes"].attrs, found["cores"]
        names = tuple(attributes["names"])
        listed = tuple(
            CoreResult(
                core["name"],
                Window(**core["window"]),
                core["class_pixels"],
                None if core["call"] is None else names.index(core["call"]),
            )
            for core in cores[:MAX_LISTED_CORES]
        )
        pixels = [*(found["pixels"][name] for name in names), found["unknown"]]
        colours, marks = tuple(attributes["colours"]), tuple(found["marks"])
        return Classes(names, colours, pixels, listed, marks, len(cores) - len(listed))


def layer_updates(run: str, by_tile: Mapping[int, Mapping[str, Layer]]) -> Iterator[MapUpdate]:
    """Each layer goes alone, so that no update is much larger than a tile's codes."""
    for tile, layers in by_tile.items():
        for name, layer in layers.items():
            yield MapUpdate(run, layers={tile: {name: layer}})
