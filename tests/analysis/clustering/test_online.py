import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import AXIS, mosaic_files, simulated_section, write_files

import kayser
from kayser.analysis import analyze, load_recipe
from kayser.analysis.clustering.codebook import Codebook, make_codebook
from kayser.analysis.clustering.online import OnlineClustering
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.simulators.slides import Tissue

CUBE, TRUTH = simulated_section(64, 64)


class Live:
    def __init__(self, folder, cube, size, axis=AXIS, **recipe):
        self.image = kayser.open(write_files(folder, mosaic_files(cube, size, axis=axis)))
        self.recipe = load_recipe(**recipe)
        self.program = compile_recipe(self.recipe, self.image.region.wavenumber)
        self.books = [make_codebook(piece, self.program, 0) for piece in self.image.pieces]
        self.clustering = OnlineClustering(self.program, self.recipe.clustering)

    def add(self, *tiles):
        for tile in tiles:
            self.clustering.add(tile, self.books[tile])
        labels = np.full(self.image.shape[:2], -2)
        for tile, lookup in self.clustering.recolour().lookups.items():
            window, table = self.image.pieces[tile].window, np.append(lookup, [-1] * 256)
            labels[window.slices] = table[self.books[tile].codes].reshape(window.rows, -1)
        return labels


@pytest.mark.parametrize("size", [32, 8])
def test_the_live_map_of_the_real_section_is_nearly_as_good_as_batch(
    tmp_path, section, size, against_ten_starts
):
    live = Live(tmp_path, section[0], size, section[1], clusters=6)
    for tiles in np.array_split(np.random.default_rng(0).permutation(len(live.books)), 9):
        labels = live.add(*tiles.tolist())[:86, :93]
    assert against_ten_starts(labels, 6) <= 1.05


@pytest.mark.parametrize("recipe", ["tissue", "dewax"])
def test_tissue_that_first_appears_in_the_last_tile_gets_its_own_cluster(tmp_path, recipe):
    cube = CUBE.copy()
    cube[TRUTH == Tissue.FAT] = 0
    cube[50:56, 50:56] = np.resize(CUBE[TRUTH == Tissue.FAT], (6, 6, AXIS.size))
    live = Live(tmp_path, cube, 16, recipe=recipe)
    for tile in range(16):
        labels = live.add(tile)
    assert (labels[50:56, 50:56] == labels[50, 50]).all()
    assert (labels == labels[50, 50]).sum() == 36


def test_colours_stay_put_as_tiles_arrive_after_a_restart_and_in_the_final_map(tmp_path):
    live = Live(tmp_path, CUBE, 16)
    before = live.add(*range(12))
    for tile in range(12, 16):
        after = live.add(tile)
        assert (after[before >= 0] == before[before >= 0]).mean() > 0.97
    live.clustering = OnlineClustering(
        live.program, live.recipe.clustering, live.clustering.cluster_spectra
    )
    assert (live.add(*reversed(range(16))) == after).mean() > 0.99
    final = analyze(live.image)
    as_live = np.array([*live.clustering.live_labels_of(final.model), -1])[final.labels]
    assert (as_live == after).mean() > 0.99


def test_a_bounded_pool_still_finds_the_tissues_and_can_forget_a_tile(tmp_path, monkeypatch):
    monkeypatch.setattr("kayser.analysis.clustering.online._POOL_LIMIT", 200)
    monkeypatch.setattr("kayser.analysis.clustering.online._POOL_MERGED", 100)
    live = Live(tmp_path, CUBE, 16)
    labels = live.add(*range(16))
    assert adjusted_rand_score(labels.ravel(), TRUTH.ravel()) > 0.97
    for tile in range(15):
        live.clustering.remove(tile, live.books[tile])
    colouring = live.clustering.recolour()
    assert colouring.pixels.sum() == (TRUTH[48:, 48:] >= 0).sum()
    total = colouring.pixels @ live.clustering.cluster_spectra
    np.testing.assert_allclose(total, CUBE[48:, 48:][TRUTH[48:, 48:] >= 0].sum(axis=0), rtol=1e-4)


def test_tiles_without_tissue_give_an_empty_legend(tmp_path):
    cube = np.full((8, 16, AXIS.size), np.nan, np.float32)
    cube[:, 8:] = 0.01
    live = Live(tmp_path, cube, 8, recipe="dewax")
    assert (live.add(0, 1) == -1).all()
    assert live.clustering.recolour().pixels.size == 0


def test_a_codebook_survives_the_disk_and_a_torn_one_is_ignored(tmp_path):
    book, path = Live(tmp_path, CUBE, 64).books[0], tmp_path / "book.arrays"
    book.save(path)
    np.testing.assert_array_equal(Codebook.load(path).spectra, book.spectra)
    path.write_bytes(path.read_bytes()[:-100])
    assert Codebook.load(path) is None


def test_the_live_search_chooses_about_as_the_final_one_does(tmp_path, section):
    live = Live(tmp_path, section[0], 32, section[1], recipe="skin-fcm")
    assert 5 <= live.add(*range(9)).max() + 1 <= 9
