import json

import matplotlib.path
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kayser import Image, KayserError
from kayser.analysis.shapes import Shape, paint
from kayser.analysis.training.data.annotations import parse_names
from kayser.analysis.training.data.reading import read_labelled

SIZE = 12, 16
IMAGE = Image.from_array(np.zeros((*SIZE, 2)), [1000, 1002])
VALUES = np.arange(12 * 16).reshape(SIZE) % 5 % 3


def classes(path, names=()):
    """The name of each pixel's class, or ""."""
    (scan := path.with_name("scan.fsm")).touch()
    (specimen,) = read_labelled([scan], annotations=path, names=dict(names))
    found = specimen.annotations(IMAGE)
    assert found.labels.dtype == np.int16
    return np.array([*found.names, ""])[found.labels]


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(name, *coordinates, kind="Polygon", **properties):
    if name:
        properties["classification"] = {"names" if isinstance(name, list) else "name": name}
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.fixture
def drawn(tmp_path):
    def read(content, **options):
        (path := tmp_path / "drawn.geojson").write_text(json.dumps(content))
        return classes(path, **options)

    return read


def expected(*areas):
    names = np.full(SIZE, "", object)
    for name, left, top, right, bottom in areas:
        names[top:bottom, left:right] = name
    return names


@given(seed=st.integers(0, 1 << 30), corners=st.lists(st.integers(3, 12), min_size=1, max_size=3))
def test_pixels_are_those_whose_centres_matplotlib_finds_inside(seed, corners):
    random = np.random.default_rng(seed)
    rings = [random.uniform(-4, 20, (count, 2)) for count in corners]
    centres = np.indices(SIZE)[::-1].reshape(2, -1).T + 0.5
    inside = sum(matplotlib.path.Path(ring).contains_points(centres) for ring in rings) % 2
    np.testing.assert_array_equal(paint([Shape("a", rings)], [0], SIZE).ravel() + 1, inside)


@given(st.integers(0, 32), st.integers(0, 32))
def test_shapes_with_a_common_border_share_out_every_pixel(top, bottom):
    border = [[top / 2, 0], [bottom / 2, 12]]
    halves = [Shape("", [np.array([*border, [x, 12], [x, 0]], float)]) for x in (0, 16)]
    assert (paint(halves, [0, 1], SIZE) >= 0).all()


@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: [f], lambda f: {"type": "FeatureCollection", "features": [f]}]
)
def test_each_of_qupaths_containers_is_read(drawn, wrap):
    found = drawn(wrap(feature("Tumor", box(2, 1, 9, 6), box(3, 2, 5, 4))))
    np.testing.assert_array_equal(found, expected(("Tumor", 2, 1, 9, 6), ("", 3, 2, 5, 4)))


def test_only_classified_areas_label_pixels(drawn):
    child = feature("stroma", box(0, 8, 4, 12))
    features = [
        feature(["Tumor", "G2"], [box(0, 0, 2, 2)], [box(14, 0, 17, 2)], kind="MultiPolygon"),
        feature(None, box(0, 0, 16, 12), childObjects=[child], measurements={"Area": np.nan}),
        feature("Ignore*", box(5, 5, 7, 7)),
        feature("Line", [0, 0], [9, 9], kind="LineString"),
        feature("STROMA", box(8, 8, 9, 9)),
    ]
    areas = ("t", 0, 0, 2, 2), ("t", 14, 0, 16, 2), ("stroma", 0, 8, 4, 12), ("stroma", 8, 8, 9, 9)
    np.testing.assert_array_equal(drawn(features, names={"tumor: g2": "t"}), expected(*areas))


@given(st.permutations(range(5)))
def test_a_nested_shape_wins_and_a_mere_overlap_is_left_unlabelled(drawn, order):
    areas = [
        ("a", 0, 0, 10, 10),
        ("b", 1, 1, 7, 7),
        ("a", 2, 2, 4, 4),
        ("c", 8, 0, 16, 4),
        ("a", 0, 8, 3, 12),
    ]
    found = drawn([feature(areas[i][0], box(*areas[i][1:])) for i in order])
    np.testing.assert_array_equal(found, expected(*areas, ("", 8, 0, 10, 4)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([feature("a", box(0, 0, 160, 120))], "x = 0 to 160 .* another picture"),
        ([feature("a", box(0, 0, 12, 16))], "another picture"),
        ([feature(None, box(0, 0, 4, 4))], "no area with a class"),
        ([feature("a", box(0, 0, 0.2, 0.2))], "label no pixel"),
        ([feature(name, box(0, 0, 4, 4)) for name in "ab"], "label no pixel"),
        ([feature("a", box(0, 0, np.nan, 4))], "not valid GeoJSON"),
        ([feature("a", [1, 2, 3])], "not valid GeoJSON"),
        ({"shapes": []}, "not valid GeoJSON"),
    ],
)
def test_other_outlines_are_refused(drawn, content, message):
    with pytest.raises(KayserError, match=message):
        drawn(content)


def picture(kind):
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 255]], np.uint8)
    if kind == "RGB":
        return PIL.Image.fromarray(colours[VALUES])
    if kind == "RGBA":
        return PIL.Image.fromarray(
            np.dstack([colours[VALUES.clip(1)], 255 * (VALUES > 0)]).astype("u1")
        )
    if kind == "P":
        indexed = PIL.Image.fromarray(VALUES.astype("u1"))
        indexed.putpalette([255, 255, 255, *colours[1:].ravel().tolist()])
        return indexed
    return PIL.Image.fromarray((VALUES * (1 if kind == "u1" else 300)).astype(kind))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("kind", "names", "found"),
    [
        ("u1", {}, ["", "1", "2"]),
        ("u1", {"0": "wax", "02": "b", "9": "absent"}, ["wax", "", "b"]),
        ("u2", {}, ["", "300", "600"]),
        ("RGB", {}, ["", "#ff0000", "#0080ff"]),
        ("RGB", {"#FF0000": "a", "#0080ff": "a"}, ["", "a", "a"]),
        ("RGBA", {"#ff0000": "a"}, ["", "a", ""]),
        ("P", {}, ["", "#ff0000", "#0080ff"]),
        ("P", {"1": "a", "#0080ff": "b"}, ["", "a", "b"]),
    ],
)
def test_a_label_image_of_each_kind(tmp_path, suffix, kind, names, found):
    picture(kind).save(path := tmp_path / f"labels{suffix}")
    np.testing.assert_array_equal(classes(path, names), np.array(found)[VALUES])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (VALUES.T, {}, "12 pixels wide and 16 high.* transposed"),
        (VALUES[1:], {}, "11 high.* own pixels"),
        (VALUES, {"format": "JPEG"}, "JPEG"),
        (VALUES, {"compression": "jpeg"}, "JPEG"),
        (VALUES, {"format": "BMP"}, "not a PNG or TIFF"),
        (VALUES, {"save_all": True, "append_images": [picture("u1")]}, "several pages"),
        (np.arange(192).reshape(SIZE), {}, "192 different values"),
        (0 * VALUES, {}, "labels no pixel"),
    ],
)
def test_other_pictures_are_refused(tmp_path, values, options, message):
    PIL.Image.fromarray(values.astype("u1")).save(path := tmp_path / "labels.tif", **options)
    with pytest.raises(KayserError, match=message):
        classes(path)


@given(
    st.dictionaries(
        st.integers(0, 99).map(str), st.from_regex(r"[a-zé]+( [a-z2]+)?", fullmatch=True)
    ),
    st.sampled_from([";", " ; ", ", ", "\n"]),
)
def test_names_are_read_back(names, separator):
    assert (
        parse_names(separator.join(f"{value} = {name}" for value, name in names.items())) == names
    )


def test_several_values_may_share_a_name():
    assert parse_names("0, 1=a, b; #FF0000=c;") == {"0": "a, b", "1": "a, b", "#ff0000": "c"}


@pytest.mark.parametrize("text", ["stroma", "0=", "0=a 1=b", "0=a; 00=b"])
def test_other_names_are_refused(text):
    with pytest.raises(KayserError, match=r"does not name|named both"):
        parse_names(text)
