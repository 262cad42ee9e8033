"""A classifier's part of a folder of results: its pictures, and a table of the cores."""

from collections.abc import Iterator, Mapping

import numpy as np

from kayser.analysis.classifying.calls import SCORE_RANGE
from kayser.analysis.classifying.class_maps import ClassMaps
from kayser.analysis.csv_text import Table, csv_bytes
from kayser.analysis.figures.map_picture import legend_entries, png, ramp_png, thinned
from kayser.analysis.results.folder import CORES_TABLE
from kayser.palette import UNKNOWN, UNKNOWN_COLOUR, class_palette


def class_files(regions: Mapping[str, ClassMaps]) -> Iterator[tuple[str, bytes]]:
    yield CORES_TABLE, csv_bytes([_core_table(name, maps) for name, maps in regions.items()])
    for name, maps in regions.items():
        yield f"{name}-classes.png", _classes_png(maps)
        layers = ("confidence", maps.confidence, (0, 1)), ("score", maps.scores, SCORE_RANGE)
        for title, layer, limits in layers:
            if layer is not None:
                picture = ramp_png(maps.region, thinned(layer), limits, title, maps.marks)
                yield f"{name}-{title}.png", picture


def _classes_png(maps: ClassMaps) -> bytes:
    model, levels = maps.classifier, (thinned(maps.classes) - UNKNOWN).astype(np.uint8)
    colours, names = (*model.colours, UNKNOWN_COLOUR), (*model.classes, "Unknown")
    captions = [
        (core.window, f"{core.name} {'no call' if core.call is None else names[core.call]}")
        for core in maps.cores
        if core.name
    ]
    entries = legend_entries(colours, names, maps.pixels, maps.classes)
    subject = f"classes  ·  {model.facts.get('method')}"
    return png(
        maps.region, levels, class_palette(model.colours), subject, entries, maps.marks, captions
    )


def _core_table(name: str, maps: ClassMaps) -> Table:
    cores = maps.summary["cores"]
    return {
        "image": name,
        "core": np.array([core["name"] for core in cores]),
        "call": np.array([core["call"] or "" for core in cores]),
        "pixels": np.array([core["pixels"] for core in cores]),
        **{
            f"percent {each}": np.array([core["percent"][each] for core in cores])
            for each in maps.classifier.classes
        },
        "percent unlike the training data": np.array([core["unknown_percent"] for core in cores]),
        "marks": " ".join(maps.marks),
    }
