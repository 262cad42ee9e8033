import numpy as np
import pytest
from interferometer import heights, measure, reference_absorbance, settings
from msgspec.structs import replace

import kayser
from kayser.analysis import absorbance, analyze, load_recipe, spectra
from kayser.daemon.live.analysis import LiveAnalysis
from kayser.errors import FormatError
from kayser.files.runs.records import now
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.files.runs.verify import verify
from kayser.files.runs.writer import RunWriter
from kayser.image import Region
from kayser.tile import Signal, Window

TRANSFORM = settings(zero_path=60)
SAMPLE, BLANK = (np.round(15_000 * x) for x in measure(heights(8, 6)))
REGION = Region(
    "slide", 8, 6, Signal.INTERFEROGRAM, tuple(TRANSFORM.wavenumber.tolist()), transform=TRANSFORM
)


def commit(run, frames, top=0, background=None, wavenumber=None):
    header = TileHeader(
        role=Role.BACKGROUND if background is None else Role.SAMPLE,
        signal=run.region.signal,
        region="slide",
        window=Window(top, 0, *frames.shape[1:]),
        started=now(),
        background=background,
        transform=run.region.transform,
    )
    return run.commit(header, Frames(frames, frames.dtype, wavenumber, points=len(frames)))


@pytest.fixture
def run(tmp_path):
    with RunWriter(tmp_path / "run", "test") as writer:
        writer.declare(REGION)
        yield writer


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("shape", [(4, 6), (4, 1), (1, 1)])
def test_stored_interferograms_share_one_transform_of_their_background(
    run, monkeypatch, dtype, shape
):
    blank = np.round(BLANK[:, : shape[0], : shape[1]] * np.linspace(1, 1.2, shape[0])[:, None])
    background = commit(run, blank.astype(dtype))
    for top in (0, 4):
        last = commit(run, SAMPLE[:, top : top + 4].astype(dtype), top, background)
    done, original = [], spectra._reference
    monkeypatch.setattr(spectra, "_reference", lambda b: done.append(b) or original(b))
    image = kayser.open(run.path)
    expected = [reference_absorbance(half, blank, TRANSFORM) for half in np.split(SAMPLE, 2, 1)]
    np.testing.assert_allclose(absorbance(image), np.vstack(expected), atol=2e-5)
    assert analyze(image, clusters=2).labels.min() == 0
    assert len(done) == 1
    assert run.store.header(last).transform == TRANSFORM
    assert verify(run.path).ok


def test_a_point_detectors_single_beams_share_one_background_spectrum(run):
    axis = np.arange(1800.0, 949, -50)
    beams = np.random.default_rng(0).uniform(0.1, 1, (axis.size, 1, 7)).astype(np.float32)
    run.declare(Region("slide", 1, 6, Signal.COUNTS, tuple(axis[::-1].tolist())))
    commit(run, beams[..., 1:], 0, commit(run, beams[..., :1], wavenumber=axis), axis)
    expected = -np.log10(beams[..., 1:] / beams[..., :1])[::-1].transpose(1, 2, 0)
    np.testing.assert_allclose(absorbance(kayser.open(run.path)), expected, atol=1e-6)


def test_a_changed_transform_applies_to_earlier_tiles_and_restarts_the_live_map(run):
    tile = commit(run, SAMPLE, 0, commit(run, BLANK))
    live = LiveAnalysis(run.path, REGION, load_recipe())
    assert 255 not in live.add(tile)[0].codes
    changed = replace(REGION, transform=replace(TRANSFORM, apodization="triangular"))
    assert live.suits(replace(REGION, rows=16))
    assert not live.suits(changed)
    LiveAnalysis(run.path, changed, load_recipe())
    assert not list(run.path.glob("cache/*/*.arrays"))
    run.declare(changed)
    expected = reference_absorbance(SAMPLE, BLANK, changed.transform)
    np.testing.assert_allclose(absorbance(kayser.open(run.path)), expected, atol=2e-5)


def test_tiles_that_do_not_fit_their_background_or_their_region_are_refused(run):
    commit(run, SAMPLE, 0, commit(run, BLANK[:, :3]))
    with pytest.raises(FormatError, match="does not fit"):
        absorbance(kayser.open(run.path))
    run.declare(replace(REGION, transform=replace(TRANSFORM, step_cm=1e-4)))
    with pytest.raises(FormatError, match="not sampled like"):
        absorbance(kayser.open(run.path))
