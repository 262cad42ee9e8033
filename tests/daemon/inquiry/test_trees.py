import numpy as np
import pytest
from inquiry_support import CUBE, WINDOWS, Scan, ask, byte_map, cut, same_partition, shown_map
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from support import AXIS, inertia, reference_features

import kayser
from kayser.analysis import analyze, load_recipe
from kayser.daemon.inquiry import trees
from kayser.daemon.inquiry.subject import Subject
from kayser.errors import KayserError
from kayser.protocol.questions import MAX_LEAVES, AskLayer, AskTree


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    found = {}
    for method in ("kmeans", "fcm", "hca"):
        scan = Scan(tmp_path_factory.mktemp(method), load_recipe("tissue", {"method": method}, 5))
        found[method, "scanning"] = scan.push(*WINDOWS[:5])
        scan.push(WINDOWS[5])
        found[method, "final"] = scan.finish()
        given = Scan(tmp_path_factory.mktemp("given"), scan.subject.model)
        with given.run:
            found[method, "given"] = given.push(*WINDOWS[:5])
    return found


@pytest.fixture
def forget(monkeypatch):
    """As a new process has."""

    def forget():
        for name in ("_by_map", "_by_version", "_leaves"):
            monkeypatch.setattr(trees, name, trees._Recent(1 << 20))

    return forget


def features_of(chosen):
    return reference_features(CUBE[chosen][None])[1]


@pytest.mark.parametrize("stage", ["scanning", "final", "given"])
@pytest.mark.parametrize("method", ["kmeans", "fcm", "hca"])
def test_the_leaves_divide_the_map_that_is_shown(stages, method, stage):
    subject = stages[method, stage]
    tree, labels = ask(subject, AskTree), subject.live.labels
    leaves, kept = byte_map(subject, kind="leaves", tree=tree.version), labels >= 0
    assert 100 < len(tree.pixels) == len(tree.merges) + 1 <= MAX_LEAVES
    assert (tree.provisional, tree.estimated) == (stage != "final", False)
    np.testing.assert_array_equal(leaves, trees.leaves_of(subject, tree.version))
    np.testing.assert_array_equal(leaves[~kept], labels[~kept])
    np.testing.assert_array_equal(np.array(tree.labels)[leaves[kept]], labels[kept])
    assert same_partition(cut(tree.merges, 5)[leaves[kept]], labels[kept])
    assert tree.pixels == np.bincount(leaves[kept], minlength=len(tree.pixels)).tolist()
    for leaf in np.unique(leaves[kept])[::10]:
        curve, own = tree.means.curves[leaf], leaves == leaf
        np.testing.assert_allclose(curve.raw, CUBE[own].mean(axis=0), atol=2e-5)
        np.testing.assert_allclose(curve.corrected, features_of(own).mean(axis=0), atol=3e-3)


def test_a_hierarchys_tree_is_scipys_at_any_k(stages):
    subject = stages["hca", "final"]
    tree, kept = ask(subject, AskTree), subject.live.labels >= 0
    leaves = byte_map(subject, kind="leaves", tree=tree.version)[kept]
    expected = hierarchy.ward(features_of(kept))
    np.testing.assert_allclose([m[2] for m in tree.merges], expected[-249:, 2], rtol=1e-3)
    for count in (2, 7, 30):
        labels = hierarchy.fcluster(expected, count, "maxclust")
        assert same_partition(cut(tree.merges, count)[leaves], labels)


@pytest.mark.parametrize("stage", ["scanning", "final"])
def test_another_k_is_about_as_good_as_wards_of_every_pixel(stages, stage):
    subject = stages["kmeans", stage]
    tree, kept = ask(subject, AskTree), subject.live.labels >= 0
    leaves, features = byte_map(subject, kind="leaves", tree=tree.version)[kept], features_of(kept)
    whole = hierarchy.ward(features)
    for count in (3, 8, 20):
        best = inertia(features, hierarchy.fcluster(whole, count, "maxclust"))
        assert inertia(features, cut(tree.merges, count)[leaves]) < 1.05 * best


@pytest.mark.parametrize("method", ["kmeans", "hca"])
def test_a_final_tree_is_the_same_after_a_restart_and_in_a_later_view(stages, forget, method):
    subject = stages[method, "final"]
    tree = ask(subject, AskTree)
    leaves = byte_map(subject, kind="leaves", tree=tree.version)
    forget()
    later = Subject(shown_map(subject.folder))
    np.testing.assert_array_equal(byte_map(later, kind="leaves", tree=tree.version), leaves)
    again = ask(later, AskTree)
    assert (again.version, again.merges, again.pixels) == (tree.version, tree.merges, tree.pixels)


def test_a_live_tree_serves_later_tiles_until_it_is_forgotten(tmp_path, forget):
    scan = Scan(tmp_path, load_recipe())
    with scan.run:
        early = scan.push(*WINDOWS[:3])
        tree = ask(early, AskTree)
        before, late = byte_map(early, kind="leaves", tree=tree.version), scan.push(*WINDOWS[3:])
    assert ask(late, AskTree).version != tree.version
    after = byte_map(late, kind="leaves", tree=tree.version)
    np.testing.assert_array_equal(after[:18], before[:18])
    np.testing.assert_array_equal(after >= 0, late.live.labels >= 0)
    new, means = (after >= 0) & (before == -2), np.array([c.corrected for c in tree.means.curves])
    misses = cdist(features_of(new), means)
    assert misses[np.arange(new.sum()), after[new]].mean() < 1.1 * misses.min(axis=1).mean()
    forget()
    with pytest.raises(KayserError, match="out of date"):
        ask(late, AskLayer, kind="leaves", tiles=[1], tree=tree.version)


def test_a_large_slide_is_sampled_and_counted_once_its_leaves_are_made(stages, forget, monkeypatch):
    monkeypatch.setattr("kayser.daemon.inquiry.drawing._MOST_PIXELS", 600)
    monkeypatch.setattr("kayser.daemon.inquiry.drawing._MOST_VALUES_READ", CUBE.size // 6)
    monkeypatch.setattr(trees, "_COUNTED_AT_ONCE_PIXELS", 0)
    forget()
    subject = stages["kmeans", "final"]
    tree = ask(subject, AskTree)
    assert (tree.estimated, tree.means.note) == (True, "The means are of a sample of the pixels.")
    assert np.bincount(tree.labels, tree.pixels).tolist() == [c.pixels for c in subject.live.legend]
    leaves, again = byte_map(subject, kind="leaves", tree=tree.version), ask(subject, AskTree)
    assert (again.estimated, again.version) == (False, tree.version)
    assert again.pixels == np.bincount(leaves[leaves >= 0]).tolist()


def test_many_codes_are_thinned_and_still_all_counted(stages, forget, monkeypatch):
    monkeypatch.setattr("kayser.daemon.inquiry.divisions._MOST_CODES", 60)
    forget()
    subject = stages["kmeans", "scanning"]
    tree = ask(subject, AskTree)
    assert 30 < len(tree.pixels) <= 60
    assert np.bincount(tree.labels, tree.pixels).tolist() == [c.pixels for c in subject.live.legend]


def test_batches_of_codes_that_cut_through_tiles_give_the_same_tree(stages, forget, monkeypatch):
    subject = stages["kmeans", "scanning"]
    forget()
    whole = ask(subject, AskTree)
    leaves = byte_map(subject, kind="leaves", tree=whole.version)
    monkeypatch.setattr("kayser.daemon.inquiry.divisions._CODES_AT_ONCE", 23)
    forget()
    tree = ask(subject, AskTree)
    assert tree.pixels == whole.pixels
    np.testing.assert_array_equal(byte_map(subject, kind="leaves", tree=tree.version), leaves)


def test_what_is_remembered_stays_within_its_bound():
    recent = trees._Recent(10)
    for key in "abc":
        recent.put(key, key, 4)
        assert recent.get("a") == "a"
    assert [recent.get(key) for key in "abc"] == ["a", None, "c"]


def test_clusters_within_clusters_have_a_tree_of_their_own_pixels(stages, tmp_path):
    first = stages["kmeans", "final"]
    analyze(kayser.open(first.folder), model=first.model, within=[0], clusters=3).save(tmp_path)
    subject = Subject(shown_map(tmp_path))
    leaves = byte_map(subject, kind="leaves", tree=ask(subject, AskTree).version)
    np.testing.assert_array_equal(leaves >= 0, first.live.labels == 0)
    assert ask(subject, AskTree).means.wavenumber == AXIS.tolist()
