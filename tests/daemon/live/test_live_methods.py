import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import AXIS, simulated_section, stored_labels

import kayser
from kayser.analysis import analyze, load_recipe
from kayser.daemon import live_run

CUBE = simulated_section(32, 48)[0]
IMAGE = kayser.Image.from_array(CUBE, AXIS)


def scan(folder, **method):
    """The live map once every tile is in it, and the final one."""
    with (
        live_run(folder, 32, 48, AXIS, signal="absorbance", **method) as run,
        kayser.Client(timeout_s=90) as client,
    ):
        for left in (0, 16, 32):
            run.push(np.moveaxis(CUBE[:, left : left + 16], 2, 0), top=0, left=left)
        live = next(live for live in client.subscribe() if len(live.lookups) == 3)
    return live, stored_labels(run.results_path)


@pytest.mark.parametrize("method", ["hca", "hhac", "fcm"])
def test_each_method_maps_during_a_scan_and_ends_as_analyze_does(tmp_path, method):
    leaves = {"leaves": 100} if method == "hhac" else {}
    recipe = load_recipe("dewax", {"method": method, "maps": ["amide-i"]} | leaves)
    expected = analyze(IMAGE, recipe=recipe)
    live, final = scan(tmp_path, recipe=recipe)
    np.testing.assert_array_equal(final, expected.labels)
    assert adjusted_rand_score(live.labels.ravel(), final.ravel()) > 0.85
    amide = expected.bands["amide-i"]
    assert live.layer_units["amide-i"] == "absorbance × cm⁻¹"
    assert np.nanpercentile(np.abs(live.layer("amide-i") - amide), 99) < np.nanmax(amide) / 254
    np.testing.assert_array_equal(np.isnan(live.layer("amide-i")), final < 0)
    if method == "fcm":
        shares, kept = (
            np.array([live.layer(f"membership-{label}") for label in range(8)]),
            final >= 0,
        )
        np.testing.assert_allclose(shares[:, kept].sum(axis=0), 1, atol=0.02)
        assert (shares[:, kept].argmax(axis=0) == live.labels[kept]).mean() > 0.99


def test_k_and_m_are_searched_for_during_a_scan(tmp_path):
    live, final = scan(tmp_path, recipe="skin-fcm")
    assert 1 < len(live.legend) < 20
    np.testing.assert_array_equal(final, analyze(IMAGE, recipe="skin-fcm").labels)


def test_a_saved_model_gives_a_later_scan_its_exact_labels_and_colours_at_once(tmp_path):
    earlier = analyze(
        kayser.Image.from_array(simulated_section(32, 32, 3)[0], AXIS),
        recipe="dewax",
        settings={"method": "fcm"},
    )
    earlier.save(tmp_path / "earlier")
    live, final = scan(tmp_path / "run", model=tmp_path / "earlier")
    expected = analyze(IMAGE, model=earlier.model)
    np.testing.assert_array_equal(live.labels, expected.labels)
    np.testing.assert_array_equal(final, expected.labels)
    np.testing.assert_allclose(live.layer("membership-3"), expected.memberships[3], atol=0.002)
    assert tuple(cluster.colour for cluster in live.legend) == earlier.model.colours
