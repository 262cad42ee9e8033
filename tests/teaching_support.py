"""A simulated section, and a photograph of it that is mirrored, turned and enlarged."""

import io
import json
from functools import cache

import numpy as np
import PIL.Image
from support import AXIS, envi_files, simulated_section, write_files

import kayser
from kayser.analysis.training import read_labelled
from kayser.protocol.teaching import Landmark

ROWS, COLUMNS = 48, 64
ZOOM = 10  # of the photograph
QUPATH_ZOOM = 8  # of the picture that was annotated, against the photograph
PLACES = [(6.5, 8.5), (8.5, 55.5), (41.5, 57.5), (39.5, 7.5)]  # of landmarks: rows and columns

section = cache(simulated_section)


def section_file(folder, seed=0):
    files = envi_files(
        section(seed=seed)[0], AXIS, "section", pixel_size="{40, 40, units=Micrometers}"
    )
    return write_files(folder, files) / "section.hdr"


def picture_bytes(picture, kind="PNG", **options):
    picture.save(memory := io.BytesIO(), kind, **options)
    return memory.getvalue()


def photograph():
    """Mirrored and then turned clockwise by a quarter, so that x runs up the map's rows."""
    stain = np.random.default_rng(0).integers((150, 40, 150), (250, 190, 230), (12, 3), np.uint8)
    stain[0] = 245
    truth = section(seed=0)[1]
    picture = PIL.Image.fromarray(stain[truth - truth.min()])
    picture = picture.resize((COLUMNS * ZOOM, ROWS * ZOOM), PIL.Image.Resampling.NEAREST)
    mirrored = picture.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)
    return picture_bytes(mirrored.transpose(PIL.Image.Transpose.ROTATE_270))


def on_photograph(row, column):
    return (ROWS - row) * ZOOM, (COLUMNS - column) * ZOOM


def landmarks(places=PLACES):
    return [
        Landmark(x=x, y=y, row=row, column=column)
        for row, column in places
        for x, y in [on_photograph(row, column)]
    ]


def box(top, left, bottom, right):
    return [(top, left), (top, right), (bottom, right), (bottom, left)]


def qupath(zoom=QUPATH_ZOOM, shift=(0, 0), **polygons):
    """GeoJSON with a class for each keyword, whose corners are given as places on the map."""
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [(np.array([on_photograph(*c) for c in p]) * zoom + shift).tolist()],
            },
            "properties": {"classification": {"name": name}, "name": "Patient Q"},
        }
        for name, p in polygons.items()
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


AREAS = {"Tumor": box(20, 40, 34, 54), "Stroma": box(22, 10, 30, 30)}
FULL_WIDTH = ROWS * ZOOM * QUPATH_ZOOM


def trained_on(path, **options):
    """The name of each pixel's class, or ""."""
    (specimen,) = read_labelled([path], **options)
    image = specimen.image
    found = specimen.annotations(image if isinstance(image, kayser.Image) else kayser.open(image))
    return np.array([*found.names, ""])[found.labels]


def annotated():
    expected = np.full((ROWS, COLUMNS), "", object)
    expected[20:34, 40:54], expected[22:30, 10:30] = "Tumor", "Stroma"
    return expected
