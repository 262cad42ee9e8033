"""A map of labels as QuPath's annotations, in the pixels of the OME-TIFF of the same input."""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from msgspec.json import encode

from kayser.analysis.exports.layers import Layer
from kayser.analysis.exports.outlines import Ring, polygons
from kayser.analysis.exports.part import Part
from kayser.errors import KayserError
from kayser.palette import NOT_SCANNED, REJECTED

SQUARE_SIDE = 1024  # a larger map is traced, and its annotations are cut, in squares

Feature = tuple[dict[str, Any], Iterable[list[Ring]]]


def write_geojson(part: Part, output: Path) -> None:
    (layer,) = part.layers
    if not layer.legend:
        raise KayserError(
            f"GeoJSON holds outlines, and {layer.name} is a map of numbers. Use .ome.tif for it."
        )
    with output.open("xb") as file:
        head = f'{{"type":"FeatureCollection","kayser":{part.provenance_json()},"features":['
        file.write(head.encode())
        for index, feature in enumerate(_features(part, layer)):
            file.write(b",\n" if index else b"\n")
            _write_feature(file, *feature)
        file.write(b"\n]}\n")


def _features(part: Part, layer: Layer) -> Iterator[Feature]:
    yield from (_core(core, part) for core in part.provenance.get("cores", ()))
    pixel_um2 = float(np.prod(part.pixel_size_um or np.nan))
    blank = (0,) if layer.is_of_reasons else (NOT_SCANNED, REJECTED)
    for top, left in product(*(range(0, side, SQUARE_SIDE) for side in part.window.shape)):
        labels = layer.read(slice(top, top + SQUARE_SIDE), slice(left, left + SQUARE_SIDE))
        for category in layer.legend:
            if category.value in blank or not (mask := labels == category.value).any():
                continue
            pixels, corner = int(mask.sum()), np.array([left, top], np.int32)
            areas = {"Area µm^2": pixels * pixel_um2} if part.pixel_size_um else {}
            colour = list(bytes.fromhex(category.colour[1:]))
            properties = {
                "classification": {"name": category.name, "color": colour},
                "measurements": {"Label": category.value, "Pixels": pixels, **areas},
            }
            yield properties, ([ring + corner for ring in rings] for rings in polygons(mask))


def _core(core: dict[str, Any], part: Part) -> Feature:
    """Its window, with no class, so that nothing is trained on it."""
    top, left, rows, columns = core["window"]
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * (columns, rows)
    ring = (corners + np.array([left - part.window.left, top - part.window.top])).astype(np.int32)
    name = " ".join(filter(None, [core["place"], core.get("position")]))
    known = {key: core[key] for key in ("place", "position", "patient", "label") if core.get(key)}
    return {"name": name, "metadata": known}, [[ring]]


def _write_feature(
    file: BinaryIO, properties: dict[str, Any], shapes: Iterable[list[Ring]]
) -> None:
    properties = {"objectType": "annotation", "isLocked": True, **properties}
    file.write(b'{"type":"Feature","properties":%s,' % encode(properties))
    file.write(b'"geometry":{"type":"MultiPolygon","coordinates":[')
    for index, rings in enumerate(shapes):
        text = b",".join(encode(ring.tolist()) for ring in rings)
        file.write(b"%s[%s]" % (b"," if index else b"", text))
    file.write(b"]}}")
