from dataclasses import dataclass

import numpy as np
import pytest
from scipy import ndimage

from kayser.analysis.cores.finding import find_cores
from kayser.errors import ConfigError
from kayser.simulators.slides import BowelWall, Cervix, ColonTma, Skin, TmaLayout
from kayser.tile import Window


@dataclass
class Drawn:
    mask: np.ndarray
    places: np.ndarray  # n × (row, column)
    centres: np.ndarray  # in pixels
    diameter: float


def draw(centres, diameter, generator=None, torn=0.0, lacy=0.0, shape=None):
    """Discs, of which some lose up to half, are split by a crack, or are full of holes."""
    generator = generator or np.random.default_rng(0)
    centres = np.asarray(centres, float)
    mask = np.zeros(shape or np.ceil(centres.max(0) + 2 * diameter).astype(int), bool)
    noise = ndimage.gaussian_filter(generator.standard_normal(mask.shape), diameter / 14)
    noise /= noise.std()
    for centre in centres:
        box = tuple(slice(max(0, int(c - diameter)), int(c + diameter) + 1) for c in centre)
        down, across = np.indices(mask[box].shape) + 0.5
        offset = (across + box[1].start - centre[1] + 1j * (down + box[0].start - centre[0])) * 2
        offset *= np.exp(2j * np.pi * generator.random()) / diameter
        core = abs(offset) < 0.98 + 0.03 * noise[box]
        fault = generator.random()
        if fault < torn / 2:
            core &= offset.real < generator.uniform(0, 0.5)
        elif fault < torn:
            core &= abs(offset.real - generator.uniform(-0.4, 0.4)) > 0.17
        elif fault < torn + lacy:
            core &= noise[box] > generator.uniform(-1.0, -0.1)
        mask[box] |= core
    return mask


def random_array(seed, sizes=(3, 13)):
    """A survey: turned, sheared and warped, with sectors, gaps, speckle, a hair and a marker."""
    generator = np.random.default_rng(seed)
    uniform, chance = generator.uniform, generator.random
    shape = generator.integers(*sizes, 2)
    diameter = uniform(6, 10)
    pitch = (
        diameter * uniform(1.15, 2.0) * np.array([1, uniform(1, 1.3)])[:: generator.choice([1, -1])]
    )
    places = np.indices(shape).reshape(2, -1).T
    kept = chance(len(places)) > uniform(0, 0.3)
    for axis in (0, 1):
        if shape[axis] > 3 and chance() < 0.15:
            kept &= places[:, axis] != generator.integers(shape[axis])
    places = places[kept | (kept.sum() < 2)]
    at = places.astype(float)
    if chance() < 0.15:
        at += (places // generator.integers(3, 6)) * uniform(0.15, 0.7)
    unit = (places - (shape - 1) / 2) / max(*shape / 2, 4)
    at += np.column_stack([unit**2, unit.prod(1)]) @ uniform(-0.25, 0.25, (3, 2))
    stray = min(uniform(0.03, 0.2), (1 - diameter / pitch.min()) / 2)
    at += uniform(-stray, stray, at.shape)
    if chance() < 0.15:
        at = np.vstack([at, [at[:, 0].min() - uniform(1.3, 2.5), uniform(-1, 1)]])
    turn, shear = np.radians([uniform(-30, 30), uniform(-5, 5)])
    axes = [[np.cos(turn + shear), -np.sin(turn + shear)], [np.sin(turn), np.cos(turn)]]
    centres = at * pitch @ axes
    centres += 2 * diameter - centres.min(0)
    mask = draw(centres, diameter, generator, uniform(0, 0.25), uniform(0, 0.4))
    mask |= chance(mask.shape) < uniform(0, 0.01)
    for _ in range(generator.integers(4)):
        top, left = generator.integers(mask.shape)
        mask[top : top + 2, left : left + 2] = True
    if chance() < 0.3:
        hair = np.linspace(*centres[generator.integers(len(centres), size=2)], 600)[:250]
        mask[tuple(hair.astype(int).T)] = True
    return Drawn(mask, places, centres[: len(places)], diameter)


def compare(found, drawn):
    """How many drawn cores were found, and whether the found ones are all numbered alike."""
    if not found.cores:
        return 0, True
    centres = np.array([core.centre for core in found.cores])
    distance = np.linalg.norm(centres[:, None] - drawn.centres, axis=2)
    real = distance.min(axis=1) < drawn.diameter / 2
    numbers = np.array([(core.row, core.column) for core in found.cores])
    shifts = (numbers - drawn.places[distance.argmin(axis=1)])[real]
    return len(set(distance.argmin(axis=1)[real])), len(np.unique(shifts, axis=0)) <= 1


def square_grid(rows, columns, pitch):
    return (np.indices((rows, columns)).reshape(2, -1).T + 1.0) * pitch


def places_of(found):
    return [(core.row, core.column) for core in found.cores]


def colon(pixel_um, rotation_deg=12):
    """The slide, and the index of each pixel's place in it."""
    slide = ColonTma(TmaLayout(rotation_deg=rotation_deg, torn_fraction=0.3), seed=3)
    y_um, x_um = (
        np.arange(step / 2, size, step)
        for size, step in zip((slide.height_um, slide.width_um), pixel_um, strict=True)
    )
    return slide, slide.place_at(x_um, y_um)


def test_random_surveys_are_found_and_never_misnumbered_without_a_doubt():
    drawn_cores = found_cores = sure = 0
    for seed in range(200):
        drawn = random_array(seed)
        found = find_cores(drawn.mask)
        count, numbered_rightly = compare(found, drawn)
        assert numbered_rightly or found.doubts, seed
        drawn_cores += len(drawn.places)
        found_cores += count
        sure += not found.doubts
    assert found_cores >= 0.99 * drawn_cores
    assert sure >= 150


@pytest.mark.parametrize("size_is_known", [True, False])
@pytest.mark.parametrize(
    ("pixel_um", "rotation_deg"), [((140, 140), -28), ((15, 15), 12), ((50, 20), 5), ((25, 70), 20)]
)
def test_the_simulated_cores_get_their_places_and_pixels(pixel_um, rotation_deg, size_is_known):
    slide, place = colon(pixel_um, rotation_deg)
    found = find_cores(place >= 0, pixel_um if size_is_known else None)
    assert (found.rows, found.columns, found.doubts) == (4, 6, ())
    assert places_of(found) == [(core.row, core.column) for core in slide.cores]
    assert found.diameter * pixel_um[1] == pytest.approx(970, rel=0.06)
    owners = found.owners(Window(0, 0, *place.shape))
    for index, (core, true) in enumerate(zip(found.cores, slide.cores, strict=True)):
        centre_um = np.multiply(core.centre, pixel_um)
        assert centre_um == pytest.approx(true.centre_um[::-1], abs=max(100, *pixel_um))
        own = place == slide.places.index(true)
        assert (owners[own] == index).all()
        assert own[core.window.slices].sum() == own.sum()
    for true in slide.places:
        centre_um = np.multiply(found.grid(true.row, true.column), pixel_um)
        assert centre_um == pytest.approx(true.centre_um[::-1], abs=160)


def test_any_window_has_the_owners_that_the_whole_picture_gives_it():
    _, place = colon((40, 40))
    found = find_cores(place >= 0)
    whole = found.owners(Window(0, 0, *place.shape))
    assert whole[0, 0] == -1
    for top, left in np.random.default_rng(0).integers(150, size=(20, 2)).tolist():
        window = Window(top, left, 31, 47)
        np.testing.assert_array_equal(found.owners(window), whole[window.slices])


def test_a_scan_under_way_numbers_the_cores_that_it_has_reached():
    slide, place = colon((50, 50))
    centres = np.array([core.centre_um[::-1] for core in slide.cores]) / 50
    drawn = Drawn(place >= 0, np.array([(c.row, c.column) for c in slide.cores]), centres, 20)
    for rows, columns in np.ndindex(4, 3):
        scanned = drawn.mask.copy()
        scanned[81 + 27 * rows :] = scanned[54 + 27 * rows :, 60 * columns :] = False
        count, numbered_rightly = compare(find_cores(scanned, (50, 50)), drawn)
        assert numbered_rightly
        assert count >= (np.bincount(place[scanned]) > 120).sum()


def test_a_core_cut_by_the_edge_keeps_its_centre():
    centres = square_grid(3, 4, 30) - [28, 0]
    found = find_cores(draw(centres, 20))
    np.testing.assert_allclose([core.centre for core in found.cores], centres, atol=1)
    assert [core.name for core in found.cores[3:5]] == ["r1c4", "r2c1"]


@pytest.mark.parametrize(("pitch", "lacy"), [(20, 0), (21, 0.3), (26, 1)])
def test_cores_may_touch_or_be_full_of_holes(pitch, lacy):
    found = find_cores(draw(square_grid(5, 6, pitch), 20, lacy=lacy))
    assert (places_of(found), found.doubts) == (list(np.ndindex(5, 6)), ())


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (1, 3), (2, 2), (1, 7), (7, 1)])
def test_the_smallest_arrays(shape):
    found = find_cores(draw(square_grid(*shape, 24), 16))
    assert (places_of(found), found.doubts) == (list(np.ndindex(shape)), ())


def test_a_survey_of_a_whole_slide_is_not_reduced_too_far():
    mask = draw(square_grid(8, 8, 10) + 100, 7, shape=(400, 1000))
    assert places_of(find_cores(mask, (80, 80))) == list(np.ndindex(8, 8))


def test_a_mask_of_23_million_pixels():
    centres = square_grid(10, 10, 54)
    found = find_cores(draw(centres, 40, shape=(600, 600)).repeat(8, 0).repeat(8, 1), (3, 3))
    np.testing.assert_allclose([core.centre for core in found.cores], 8 * centres, atol=8)


def test_a_hair_over_an_empty_place_is_no_core():
    mask = draw(np.delete(square_grid(4, 5, 30), 7, axis=0), 20)
    mask[59:62, 60:120] = True
    assert places_of(find_cores(mask)) == [at for at in np.ndindex(4, 5) if at != (1, 2)]


def test_an_orientation_core_is_nobodys():
    found = find_cores(draw([*square_grid(4, 5, 30) + 40, (22, 55)], 20))
    assert (places_of(found), found.doubts) == (list(np.ndindex(4, 5)), ())
    np.testing.assert_allclose(found.strays, [(22, 55)], atol=1)
    assert (found.owners(Window(12, 45, 20, 20)) == -1).all()


def test_the_remnant_of_a_lost_core_is_not_given_to_its_neighbour():
    mask = draw(np.delete(square_grid(3, 4, 44), 5, axis=0), 40)
    mask[86:90, 68:72] = True
    found = find_cores(mask)
    assert len(found.cores) == 11
    assert (found.owners(Window(86, 68, 4, 4)) == -1).all()


@pytest.mark.parametrize("kind", [BowelWall, Skin, Cervix])
@pytest.mark.parametrize("size_um", [(1100, 1100), (3000, 2000), (5000, 1200)])
def test_a_section_has_no_cores(kind, size_um):
    mask = kind(*size_um).truth(*(np.arange(-200, size + 200, 30.0) for size in size_um)) >= 0
    assert find_cores(mask).cores == find_cores(mask, (30, 30)).cores == ()


def test_the_real_section_has_no_cores(section):
    cube, wavenumber = section
    amide, baseline = (cube[..., abs(wavenumber - at).argmin()] for at in (1655, 1800))
    for least in np.quantile(amide - baseline, [0.1, 0.3, 0.5, 0.7, 0.9]):
        mask = amide - baseline > least
        assert find_cores(mask).cores == find_cores(mask, (6.25, 6.25)).cores == ()


@pytest.mark.parametrize("threshold", [0, 1, 2])
def test_scattered_fragments_are_no_array(threshold):
    for seed in range(3):
        noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(150, 150)), 2.5)
        assert find_cores(noise > threshold * noise.std()).cores == ()


@pytest.mark.parametrize(
    "mask",
    [
        draw([(40, 40)], 30),
        draw([(40, 40)], 30, torn=1),
        np.zeros((9, 9), bool),
        np.ones((60, 60), bool),
        np.ones((1, 500), bool),
        np.zeros((0, 0), bool),
    ],
)
def test_a_lone_core_or_a_blank_is_no_array(mask):
    found = find_cores(mask)
    assert (found.cores, found.rows, found.doubts) == ((), 0, ())
    assert (found.owners(Window(0, 0, 3, 3)) == -1).all()


def test_a_pixel_must_have_a_size():
    with pytest.raises(ConfigError, match="pixel size"):
        find_cores(np.ones((9, 9), bool), (0, 5))
