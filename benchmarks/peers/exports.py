"""Reading Kayser's exports with the consumers' own readers."""

import json
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import Arrays


def read_back(given: Arrays) -> Arrays:
    folder = Path(str(given["folder"]))
    read = {
        "Quasar, ENVI": _quasar(folder / "a.hdr"),
        "Quasar, ENVI of a map": _quasar(folder / "map.hdr"),
        "Quasar, MATLAB": _quasar(folder / "a.mat"),
        "OCTAVVS, MATLAB": _octavvs(folder / "a.mat"),
        "OME's schema, OME-TIFF": _ome(folder / "a.ome.tif"),
        "GEOS, GeoJSON": _geos(folder / "a.geojson", given["shape"]),
    }
    return {f"{reader}: {k}": v for reader, facts in read.items() for k, v in facts.items()}


def _quasar(path: Path) -> Arrays:
    """As its File widget does, with the reader that the extension calls for."""
    from Orange.data import Table
    from orangecontrib.spectroscopy.util import getx

    table = Table(str(path))
    metas = {v.name.removeprefix("map_"): table.get_column(v) for v in table.domain.metas}
    return {"values": table.X, "axis": getx(table), **metas}


def _octavvs(path: Path) -> Arrays:
    from octavvs.io import SpectralData

    (data := SpectralData()).read_matrix(str(path))
    return {"values": data.raw, "axis": data.wavenumber}


def _ome(path: Path) -> Arrays:
    from lxml import etree
    from tifffile import tiffcomment

    stored = distribution("ome-types").locate_file("ome_types/ome-2016-06.xsd")
    schema = etree.parse(str(stored), etree.XMLParser(no_network=True))
    xml = etree.fromstring(tiffcomment(path).encode())
    pixels = xml.find("{*}Image/{*}Pixels")
    return {
        "valid": etree.XMLSchema(schema).validate(xml),
        "size": [int(pixels.get(f"Size{axis}")) for axis in "YX"],
        "pitch": [float(pixels.get(f"PhysicalSize{axis}")) for axis in "YX"],
    }


def _geos(path: Path, shape: Any) -> Arrays:
    """GEOS is a port of JTS, with which QuPath builds its regions."""
    import shapely

    features, labels = json.loads(path.read_bytes())["features"], np.full(np.prod(shape), -1)
    areas = [shapely.from_geojson(json.dumps(feature)) for feature in features]
    y, x = np.indices(shape).reshape(2, -1) + 0.5
    for area, feature in zip(areas, features, strict=True):
        labels[shapely.contains_xy(area, x, y)] = feature["properties"]["measurements"]["Label"]
    return {
        "valid": shapely.is_valid(areas).all(),
        "winding": shapely.equals_exact(shapely.orient_polygons(areas), areas).all(),
        "clusters": labels,
    }
