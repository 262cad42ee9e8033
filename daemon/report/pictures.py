"""Maps for the page, thinned as they are read, so that any slide gives a page of modest size."""

import math
from collections.abc import Sequence
from typing import Any

from kayser.analysis.pages import indexed_picture
from kayser.analysis.results.maps_file import open_maps
from kayser.daemon.report.evidence import Evidence, Json
from kayser.daemon.report.places import Place
from kayser.palette import UNKNOWN, class_palette

_MOST_IMAGES = 6
_MAP_PIXELS, _GALLERY_PIXELS = 4_000_000, 3_000_000  # for all pictures of a kind together
_LONGEST_MAP, _LONGEST_CORE = 1600, 200


def pictures(evidence: Evidence, places: Sequence[Place]) -> tuple[list[Json], dict[str, Json]]:
    """The whole images, unless each is one core, and a picture of each core by its place."""
    if not evidence.results:
        return [], {}
    images = [
        name for name, region in evidence.regions.items() if len(region.get("cores", ())) != 1
    ]
    images, filed = images[:_MOST_IMAGES], [place for place in places if place.counts]
    kinds = ["classes", "labels"] if evidence.classes else ["labels"]
    map_side = min(_LONGEST_MAP, math.sqrt(_MAP_PIXELS / max(len(images) * len(kinds), 1)))
    core_side = min(_LONGEST_CORE, math.sqrt(_GALLERY_PIXELS / max(len(filed), 1)))
    with open_maps(evidence.maps_path) as file:
        maps = [
            _whole(evidence, name, kind, [place for place in places if _lies_in(place, name)])
            | _picture(file[name], kind, map_side)
            for name in images
            for kind in kinds
        ]
        gallery = {
            place.name: _picture(file[place.name], kinds[0], core_side)
            for place in filed
            if place.name in file
        }
    return maps, gallery


def _lies_in(place: Place, image: str) -> bool:
    core = place.core
    return core is not None and place.counts.get("image", core.image or image) == image


def _picture(group: Any, kind: str, longest: float) -> Json:
    stored = group[kind]
    step = max(1, math.ceil(max(stored.shape) / longest))
    row_um, column_um = group.attrs.get("pixel_size_um", (1, 1))
    colours = list(stored.attrs["colours"])
    return {
        "address": indexed_picture(stored[::step][:, ::step] - UNKNOWN, class_palette(colours)),
        "aspect": round(stored.shape[1] * column_um / (stored.shape[0] * row_um), 4),
        "colours": colours,
    }


def _whole(evidence: Evidence, image: str, kind: str, places: Sequence[Place]) -> Json:
    region = evidence.regions[image]
    if kind == "classes":
        pixels, unknown = region["classified"]["pixels"], region["classified"]["unknown"]
    else:
        pixels, unknown = {f"Cluster {k}": n for k, n in enumerate(region["cluster_pixels"])}, 0
    total = max(sum(pixels.values()) + unknown, 1)
    size_um = region["pixel_size_um"]
    width = region["columns"] * (size_um[1] if size_um else 1)
    bar = 10 ** math.floor(math.log10(max(width / 2.5, 1)))
    in_um = f"{bar // 1000} mm" if bar >= 1000 else f"{bar} µm"
    return {
        "image": image,
        "kind": "Classes" if kind == "classes" else "Clusters",
        "percent": {name: 100 * count / total for name, count in pixels.items()},
        "unknown_percent": 100 * unknown / total,
        "not_scanned": region["not_scanned"],
        "bar": {"percent": 100 * bar / width, "text": in_um if size_um else f"{bar} pixels"},
        "discs": [
            {
                "place": place,
                "top": 100 * (core.centre[0] - core.radius[0]) / region["rows"],
                "left": 100 * (core.centre[1] - core.radius[1]) / region["columns"],
                "height": 200 * core.radius[0] / region["rows"],
                "width": 200 * core.radius[1] / region["columns"],
            }
            for place in places
            if (core := place.core)
        ],
    }
