import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kayser import Image
from kayser.analysis import absorbance


@given(arrays(np.float32, 50, elements=st.floats(2.0**-100, 2.0**100, width=32)))
def test_the_logarithm_agrees_with_float64(ratios):
    image = Image.from_array(ratios[None, :, None], [1000], signal="transmittance")
    expected = -np.log10(ratios.astype(np.float64))
    np.testing.assert_allclose(absorbance(image).ravel(), expected, rtol=2e-7, atol=1e-7)


def test_values_without_a_logarithm_become_nan():
    percent = np.array([[[0, -3, np.nan, np.inf, -np.inf, 10]]])
    found = absorbance(Image.from_array(percent, np.arange(6), signal="percent")).ravel()
    np.testing.assert_allclose(found, [np.nan] * 5 + [1], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32, np.float64])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_counts_agree_with_float64(dtype, order, layout):
    generator = np.random.default_rng(0)
    frames, background = generator.integers(1700, 16000, (2, 7, 45, 51)).astype(dtype)
    dark = generator.uniform(1400, 1600, (45, 51)).astype(np.float32)
    image = Image.from_counts(
        np.array(frames[::order], order=layout),
        np.arange(7)[::order],
        background=np.array(background[::order], order=layout),
        dark=dark,
    )
    offset = dark.astype(np.float64)
    expected = -np.log10((frames - offset) / (background - offset)).transpose(1, 2, 0)
    np.testing.assert_allclose(absorbance(image), expected, atol=3e-7)


def test_saturated_dark_and_dead_pixels_have_no_absorbance():
    frames = np.array([[[4095, 200, 100, 50, 200, 200]]], np.uint16)
    background = np.array([[[1100, 4095, 1100, 60, 100, 1100]]], np.uint16)
    image = Image.from_counts(frames, [1000], background=background, dark=100, full_scale=4095)
    np.testing.assert_allclose(absorbance(image).ravel(), [np.nan] * 5 + [1], rtol=1e-6)
