import io

import numpy as np
import pytest
from chemotools.scatter import ExtendedMultiplicativeScatterCorrection
from msgspec import convert, structs
from scipy.io import loadmat
from scipy.linalg import eigh
from sklearn.decomposition import PCA
from support import AXIS, envi_files, reference_emsc, simulated_section, write_files

from kayser import Image
from kayser.analysis import analyze
from kayser.analysis.clustering.codebook import MAX_CODES, make_codebook
from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.preprocessing.compiler import compile_recipe
from kayser.analysis.preprocessing.denoise import noise_covariance
from kayser.analysis.preprocessing.learned_steps import for_restoring, named_files
from kayser.analysis.recipe import Recipe
from kayser.analysis.sampling import Sample
from kayser.errors import FormatError, RecipeError
from kayser.simulators.optics.vapour import air_absorbance
from kayser.tile import Tile, Window

TISSUE, NORMALISE = {"step": "tissue"}, {"step": "normalise"}
NARROW = {"step": "cut", "range_cm1": [1500, 1698]}
DERIVATIVE = {"step": "savitzky_golay", "derivative": 1}
CUBE = simulated_section(48, 64)[0]
SPECTRA = CUBE.reshape(-1, AXIS.size)


def recipe(*steps):
    return convert({"steps": steps}, Recipe)


def compiled(*steps, axis=AXIS):
    return compile_recipe(recipe(*steps), tuple(axis))


def sampled(program, cube=CUBE, tile=None, size=16384):
    rows, columns = tile or cube.shape[:2]
    sample = Sample.empty(program, size, 0)
    for top in range(0, len(cube), rows):
        for left in range(0, cube.shape[1], columns):
            part = cube[top : top + rows, left : left + columns, program.bands]
            window = Window(top, left, *part.shape[:2])
            sample.draw(Tile(part.reshape(window.pixels, -1).T), window)
    return sample


def fitted(*steps, cube=CUBE, axis=AXIS, tile=None):
    return sampled(compiled(*steps, axis=axis), cube, tile).fitted_program()


def features(program, cube=CUBE):
    """Of the kept pixels, and which those are."""
    values, reasons = program.transform(cube.reshape(-1, cube.shape[-1])[:, program.bands])
    return values[reasons == 0], reasons == 0


def saved(path, axis, values):
    np.savetxt(path, np.column_stack([axis, values]), delimiter=",")
    return str(path)


def saved_image(folder, cube, axis=AXIS):
    return str(write_files(folder, envi_files(cube, axis)) / "cube.hdr")


def amide(spectra, axis=AXIS):
    band, baseline = (abs(axis - centre) <= 20 for centre in (1650, 1780))
    return spectra[..., band].mean(axis=-1) - spectra[..., baseline].mean(axis=-1)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture(autouse=True)
def _as_in_an_analysis():
    with single_threaded_blas():
        yield


@pytest.fixture(scope="module")
def real(section):
    cube, axis = section
    bands = (axis >= 950) & (axis <= 1800)
    return cube[..., bands], axis[bands]


@pytest.fixture
def vapour(tmp_path):
    file = saved(tmp_path / "vapour.csv", AXIS, 0.1 * air_absorbance(AXIS))
    return {"step": "remove_vapour", "file": file}


class TestEmsc:
    def test_a_target_and_wax_from_files_agree_with_chemotools(self, real, tmp_path):
        cube, axis = real
        spectra = cube.reshape(-1, axis.size).astype(np.float64)
        target = spectra[amide(spectra, axis) > 0.3].mean(axis=0)
        wax = spectra[amide(spectra, axis) < 0.005].mean(axis=0)
        files = {
            "target_file": saved(tmp_path / "target.csv", axis, target),
            "wax_file": saved(tmp_path / "wax.csv", axis[::-1], wax[::-1]),
        }
        program = fitted(TISSUE, {"step": "emsc", **files}, cube=cube, axis=axis)
        found, kept = features(program, cube)
        peer = ExtendedMultiplicativeScatterCorrection(
            order=4, reference=target, interferences=wax[None]
        )
        assert kept.sum() > 6000
        np.testing.assert_allclose(found[::10], peer.fit_transform(spectra[kept][::10]), atol=1e-4)
        assert program.learned == {"emsc_target": "target.csv", "wax_model": "wax.csv"}

    def test_weights_are_given_by_range_and_the_later_wins(self):
        ranges = [([1300, 1500], 0.1), ([1440, 1480], 0)]
        step = {"step": "emsc", "weights": [{"range_cm1": r, "weight": w} for r, w in ranges]}
        found, kept = features(fitted(TISSUE, step))
        weights = np.select([abs(AXIS - 1460) <= 20, abs(AXIS - 1400) <= 100], [0, 0.1], 1)
        target = SPECTRA[amide(SPECTRA) > 0.05].mean(axis=0, dtype=float)
        expected = reference_emsc(SPECTRA[kept], AXIS, target, 4, weights=weights)
        np.testing.assert_allclose(found, expected, atol=1e-4)

    def test_the_scale_of_the_weights_does_not_move_the_residual_limit(self):
        def kept(weight):
            weights = [{"range_cm1": [950, 1800], "weight": weight}]
            step = {"step": "emsc", "weights": weights, "maximum_residual": 0.02}
            return features(fitted(TISSUE, step))[1]

        assert 0 < kept(1).sum() < (amide(SPECTRA) > 0.05).sum()
        np.testing.assert_array_equal(kept(1), kept(8))

    def test_too_few_weighted_bands_are_refused(self):
        with pytest.raises(RecipeError, match="6 terms cannot be fitted to 3 weighted"):
            compiled({"step": "emsc", "weights": [{"range_cm1": [956, 1800], "weight": 0}]})

    def test_a_wax_image_gives_its_wax_and_none_of_its_tissue(self, real, tmp_path):
        cube, axis = real
        file = saved_image(tmp_path, cube, axis)
        own, given = (
            fitted(TISSUE, {"step": "emsc", **wax}, cube=cube, axis=axis)
            for wax in ({"wax": True}, {"wax_file": file})
        )
        assert given.learned["wax_model"] == f"{own.learned['wax_model']} of cube.hdr"
        np.testing.assert_allclose(features(given, cube)[0], features(own, cube)[0], atol=1e-5)

    def test_wax_on_another_axis_is_resampled(self, real, tmp_path):
        cube, axis = real
        file = saved_image(tmp_path, cube, axis)
        between, shifted = (cube[..., 1:] + cube[..., :-1]) / 2, axis[1:] - 1
        own, given, none = (
            features(fitted(TISSUE, step, cube=between, axis=shifted), between)[0].mean(axis=0)
            for step in ({"step": "emsc", **w} for w in ({"wax": True}, {"wax_file": file}, {}))
        )
        assert rms(given - own) < 0.1 * rms(none - own)

    def test_a_target_image_gives_the_mean_of_its_tissue(self, tmp_path):
        step = {"step": "emsc", "target_file": saved_image(tmp_path, CUBE[:32])}
        expected = CUBE[:32][amide(CUBE[:32]) > 0.05].mean(axis=0, dtype=float)
        found = fitted(TISSUE, step).state()["0.emsc_target"]
        np.testing.assert_allclose(found, expected, atol=1e-6)

    def test_files_that_do_not_serve_are_refused_when_compiling(self, tmp_path):
        tissue = SPECTRA[amide(SPECTRA) > 0.2][:100]
        short, gapped = AXIS > 1200, abs(AXIS - 1200) > 80
        for setting, file, message in [
            ("wax", saved_image(tmp_path / "a", tissue.reshape(10, 10, -1)), "no spectrum of wax"),
            ("wax", saved_image(tmp_path / "b", 0 * CUBE[:4]), "no spectrum of wax"),
            ("wax", saved(tmp_path / "a.csv", AXIS, tissue[0]), "no spectrum of wax"),
            ("wax", str(tmp_path / "absent.csv"), "absent.csv: No such file"),
            ("wax", str(tmp_path / "absent.fsm"), "does not exist"),
            ("target", saved_image(tmp_path / "c", 0 * CUBE[:4]), "holds no tissue"),
            ("target", saved(tmp_path / "b.csv", AXIS[short], tissue[0, short]), "first at 950"),
            ("target", saved(tmp_path / "c.csv", AXIS[gapped], tissue[0, gapped]), "at 1120"),
            ("target", saved(tmp_path / "d.csv", AXIS + 2000, tissue[0]), "does not cover"),
            ("target", saved(tmp_path / "e.csv", AXIS, 10 ** -tissue[0]), "transmittance"),
            ("target", saved(tmp_path / "f.csv", AXIS, 10 ** (2 - tissue[0])), "transmittance"),
            ("target", saved(tmp_path / "g.csv", AXIS, AXIS / 1e4), "cannot tell the target"),
        ]:
            with pytest.raises((FormatError, RecipeError), match=message):
                compiled(TISSUE, {"step": "emsc", f"{setting}_file": file})

    def test_wax_is_found_behind_a_thickness_test_or_a_late_mask(self, vapour):
        for tests in ([{"step": "thickness"}], [vapour, TISSUE]):
            program = fitted(*tests, {"step": "emsc", "wax": True})
            assert "wax-only pixels" in program.learned["wax_model"]


class TestVapour:
    def test_the_simulated_air_is_removed(self, vapour):
        amounts = np.random.default_rng(0).uniform(-0.05, 0.05, (len(SPECTRA), 1))
        moist = SPECTRA + amounts * air_absorbance(AXIS)
        assert rms(features(compiled(vapour), moist)[0] - SPECTRA) < 0.03 * rms(moist - SPECTRA)

    def test_measured_vapour_is_removed_from_real_tissue(self, data, real, tmp_path):
        cube, axis = real
        table = loadmat(data / "reference/water.mat")["AB"]
        step = {"step": "remove_vapour", "file": saved(tmp_path / "water.csv", *table.T)}
        program = compiled(step, axis=axis)
        water = np.interp(axis, *table[::-1].T)
        moist = cube[::4] + 0.05 * water / water.max()
        assert rms(features(program, moist)[0] - features(program, cube[::4])[0]) < 0.15 * rms(
            moist - cube[::4]
        )
        assert rms(features(program, cube)[0] - cube.reshape(-1, axis.size)) < 0.002

    def test_a_polymers_spectrum_is_not_taken_for_vapour(self, data):
        file = str(data / "reference/ftir_pva_without_header.csv")
        with pytest.raises(RecipeError, match="sharp lines"):
            compiled({"step": "remove_vapour", "file": file})

    def test_later_filters_are_folded_in(self, vapour):
        plain = features(compiled(vapour))[0]
        expected = features(compiled(DERIVATIVE, NARROW), plain)[0]
        found = features(compiled(vapour, DERIVATIVE, NARROW))[0]
        np.testing.assert_allclose(found, expected, atol=1e-6)

    def test_what_cannot_work_is_refused(self, vapour, tmp_path):
        smooth = saved(tmp_path / "smooth.csv", AXIS, SPECTRA[amide(SPECTRA).argmax()])
        for steps, message in [
            ([DERIVATIVE, vapour], "above the derivative"),
            ([{"step": "savitzky_golay"}, vapour], "absorbance as measured"),
            ([{"step": "remove_vapour"}], "no spectrum of vapour"),
            ([{"step": "cut", "range_cm1": [950, 1510]}, vapour], "at least 14 bands"),
            ([{**vapour, "file": smooth}], "sharp lines"),
        ]:
            with pytest.raises(RecipeError, match=message):
                compiled(*steps)


class TestDenoise:
    def test_pca_agrees_with_scikit_learn(self, real):
        cube, axis = real
        step = {"step": "denoise", "method": "pca", "components": 12}
        found, kept = features(fitted(TISSUE, step, cube=cube, axis=axis), cube)
        spectra = cube.reshape(-1, axis.size)[kept].astype(np.float64)
        pca = PCA(12, svd_solver="covariance_eigh").fit(spectra)
        np.testing.assert_allclose(found, pca.inverse_transform(pca.transform(spectra)), atol=1e-5)

    def test_mnf_agrees_with_scipys_generalised_eigenproblem(self, real):
        cube, axis = real
        program = fitted(TISSUE, {"step": "denoise", "components": 12}, cube=cube, axis=axis)
        found, kept = features(program, cube)
        cube, mask = cube.astype(np.float64), kept.reshape(cube.shape[:2])
        steps = (cube[:, :-1:2] - cube[:, 1::2])[mask[:, :-1:2] & mask[:, 1::2]]
        noise, mean = noise_covariance(steps, 12), cube[mask].mean(axis=0)
        filters = eigh(np.cov(cube[mask].T), noise)[1][:, -12:]
        expected = mean + (cube[mask] - mean) @ filters @ (noise @ filters).T
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert program.learned == {"mnf_noise": f"{len(steps)} pairs of neighbours"}

    def test_mnf_beats_pca_where_some_bands_are_noisier(self, real):
        clean, axis = real
        level = np.where(axis < 1050, 0.05, 0.003)
        noisy = clean + level * np.random.default_rng(0).standard_normal(clean.shape)
        errors = {}
        for method in ("pca", "mnf"):
            step = {"step": "denoise", "method": method}
            found, kept = features(fitted(TISSUE, step, cube=noisy, axis=axis), noisy)
            errors[method] = rms(found - clean.reshape(len(kept), -1)[kept])
        assert errors["mnf"] < 0.3 * errors["pca"] < 0.3 * rms(noisy - clean)

    def test_mnf_bears_spectra_that_lack_some_dimensions(self):
        earlier = TISSUE, {"step": "savitzky_golay"}, NARROW, {"step": "emsc"}
        before, after = (features(fitted(*earlier, *s))[0] for s in ([], [{"step": "denoise"}]))
        assert 0 < rms(after - before) < 0.002

    @pytest.mark.parametrize("tile", [(7, 64), (5, 2), (16, 16)])
    def test_tiles_of_even_width_give_the_very_same_fit(self, tile):
        steps = TISSUE, NARROW, {"step": "denoise"}
        whole, tiled = fitted(*steps), fitted(*steps, tile=tile)
        assert whole.learned["mnf_noise"].endswith("pairs of neighbours")
        np.testing.assert_equal(tiled.state(), whole.state())

    @pytest.mark.parametrize(("tile", "step"), [((4, 5), (0, 1)), ((5, 1), (1, 0))])
    def test_no_pair_spans_a_seam_or_a_mask(self, tile, step):
        cube = np.tile(SPECTRA[amide(SPECTRA).argmax()], (12, 15, 1))
        cube[..., 0], cube[..., 1] = np.indices((12, 15))
        cube[3, 2, 2:], cube[8, 7] = 0, np.nan
        sample = sampled(compiled(TISSUE, {"step": "denoise"}), cube, tile)
        places = sample.pairs.contents()[1].reshape(-1, 2, AXIS.size)[..., :2]
        assert len(places) > 60
        assert (places[:, 1] - places[:, 0] == step).all()
        assert (places[:, 0] // tile == places[:, 1] // tile).all()
        assert not {(3, 2), (8, 7)} & set(map(tuple, places.reshape(-1, 2).tolist()))

    def test_without_neighbours_mnf_is_weighted_pca_and_says_so(self):
        tissue, weights = SPECTRA[amide(SPECTRA) > 0.1][:60], np.arange(60) % 4
        program = compiled(TISSUE, {"step": "denoise", "components": 4})
        program = program.fit(tissue, tissue[:0], weights)
        pca = PCA(4, svd_solver="full").fit(tissue.repeat(weights, axis=0).astype(float))
        expected = pca.inverse_transform(pca.transform(tissue))
        np.testing.assert_allclose(program.transform(tissue)[0], expected, atol=1e-5)
        assert "assumed white" in program.learned["mnf_noise"]

    def test_the_wax_model_is_not_denoised_into_tissue(self):
        plain, denoised = (
            fitted(TISSUE, *earlier, {"step": "emsc", "wax": True}).state()
            for earlier in ([], [{"step": "denoise"}])
        )
        np.testing.assert_array_equal(denoised["1.emsc_wax"], plain["0.emsc_wax"])

    def test_a_field_without_tissue_is_rejected_behind_a_late_mask(self):
        blank = SPECTRA[amide(SPECTRA) < 0.01][None, :40]
        program = fitted({"step": "denoise"}, TISSUE, {"step": "emsc"}, cube=blank)
        assert not features(program, blank)[1].any()


class TestEveryStepTogether:
    @pytest.fixture
    def steps(self, vapour, tmp_path):
        files = {key: saved_image(tmp_path / key, CUBE) for key in ("wax_file", "target_file")}
        return TISSUE, vapour, {"step": "emsc", **files}, NARROW, {"step": "denoise"}, NORMALISE

    def test_a_saved_state_needs_no_file(self, steps, tmp_path):
        program, stored = fitted(*steps), io.BytesIO()
        np.savez(stored, **program.state())
        stored.seek(0)
        assert len(named_files(recipe(*steps).steps)) == 3
        for path in list(tmp_path.rglob("*.*")):
            path.unlink()
        alone = structs.replace(recipe(*steps), steps=for_restoring(recipe(*steps).steps))
        restored = compile_recipe(alone, tuple(AXIS)).restored(np.load(stored, allow_pickle=False))
        np.testing.assert_equal(features(restored), features(program))
        assert restored.learned == program.learned

    def test_a_damaged_state_is_refused(self, steps):
        state = fitted(*steps).state()
        for key, array in state.items():
            others = {name: value for name, value in state.items() if name != key}
            for damage in ({}, {key: array[..., 1:]}, {key: array * np.nan}):
                with pytest.raises(FormatError, match="damaged"):
                    compiled(*steps).restored(others | damage)

    @pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
    def test_a_bad_pixel_affects_only_itself(self, steps, value):
        place = np.unravel_index(amide(CUBE).argmax(), CUBE.shape[:2])
        spoiled, blanked = CUBE.copy(), CUBE.copy()
        spoiled[(*place, 100)], blanked[place] = value, 0
        found = [features(fitted(*steps, cube=cube), cube) for cube in (spoiled, blanked)]
        np.testing.assert_equal(*found)

    def test_a_live_tile_is_coded_with_them(self, steps):
        [piece] = Image.from_array(CUBE[20:36, 20:36], AXIS).pieces
        codes = make_codebook(piece, compiled(*steps), 0).codes
        np.testing.assert_array_equal(codes != MAX_CODES, amide(CUBE[20:36, 20:36]).ravel() > 0.05)

    def test_mie_correction_is_saved_like_the_others(self):
        steps, part = (TISSUE, {"step": "me_emsc", "iterations": 2}), CUBE[20:26, 20:26]
        program = fitted(*steps, cube=part)
        found = features(compiled(*steps).restored(program.state()), part)
        assert found[1].any()
        np.testing.assert_equal(found, features(program, part))

    def test_analyze_runs_them(self, steps):
        result = analyze(Image.from_array(CUBE, AXIS), recipe=recipe(*steps), clusters=3)
        assert set(np.unique(result.labels)) == {-1, 0, 1, 2}
