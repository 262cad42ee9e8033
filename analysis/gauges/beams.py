"""What a look at the clean spot tells: vapour, light, drift, and whether it is clean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kayser.analysis.compute.blocks import Array
from kayser.analysis.fourier.bursts import no_burst
from kayser.analysis.gauges.focus import levelled
from kayser.analysis.gauges.pixels import spread
from kayser.analysis.gauges.water import line_height
from kayser.analysis.preprocessing.taps import polynomials
from kayser.analysis.spectra import load_spectra
from kayser.axis import Axis, within
from kayser.errors import FormatError
from kayser.image import Image, PixelSize
from kayser.transform import Transform

# All lie between water's lines, but for 1772.5 and 1792.5, and keep clear of where chips change.
GAUGE_LINES_CM1 = (
    1050.0, 1240.0, 1425.0, 1443.0, 1469.0, 1482.0, 1527.0, 1545.0, 1595.0,
    1658.0, 1690.0, 1712.0, 1765.0, 1772.5, 1777.0, 1786.0, 1792.5, 1797.0,
)  # fmt: skip
SURVEY_LINES_CM1 = (1658.0, 1786.0)

# Where air does not absorb. The ranges of a group count as one; each chip of a laser has a group.
_DRY_CM1 = (
    [(900, 1160)], [(1180, 1300)], [(1588, 1602)], [(1784, 1788), (2000, 2250)], [(2450, 3400)],
)  # fmt: skip
_LIT = 0.1  # of the brightest band, or of the usual pixel
_DARKEST = 1e-6  # a transmittance that stands for no light
_MOST_VALUES = 1 << 18  # for a mean beam
_MOST_FRAMES = 32  # for a picture of the light

# Ranges within one chip, and the centre and width of each band in them.
_AMIDE_II_AND_WAX_CM1 = (1420.0, 1605.0), [(1543.0, 52.0), (1466.0, 20.0)]
_AMIDE_I_CM1 = (1650.0, 1790.0), [(1652.0, 54.0)]
_OWN_BAND = 0.05  # in a single beam, which has a shape of its own
_BAND = 0.015  # in a ratio
_DIMMER = 0.03  # absorbance; a laser's chips step by less
_SPECK = 0.02
_SPECKLED_SHARE = 0.001


@dataclass(frozen=True, eq=False)
class Look:
    """One field as measured: frames × rows × columns, less the dark."""

    frames: NDArray[np.float32]
    wavenumber: Axis  # in the frames' order; for interferograms, that of their spectra
    transform: Transform | None = None

    @property
    def axis(self) -> Axis:
        return np.sort(np.asarray(self.wavenumber, np.float64))

    @cached_property
    def beam(self) -> NDArray[np.float64]:
        """The mean single beam of the sound pixels, along `axis`. Zeros if there is no light."""
        pixels = self.frames[0].size
        return self._mean_beam(spread(pixels, max(16, _MOST_VALUES // len(self.frames))))

    def against(self, background: "Look", pixel_size_um: PixelSize = None) -> Image:
        """A line's or a point's background serves every column of a strip."""
        if self.transform:
            return Image.from_interferograms(
                self.frames, self.transform, background=background.frames,
                pixel_size_um=pixel_size_um,
            )  # fmt: skip
        blank = np.broadcast_to(background.frames, self.frames.shape)
        return Image.from_counts(
            self.frames, self.wavenumber, background=blank, pixel_size_um=pixel_size_um
        )

    def _light(self) -> Array:
        """Rows × columns of all wavenumbers together."""
        if self.transform:
            return np.asarray(np.ptp(self.frames, axis=0))
        return np.asarray(self.frames[spread(len(self.frames), _MOST_FRAMES)].mean(axis=0))

    def _mean_beam(self, pixels: NDArray[np.intp]) -> NDArray[np.float64]:
        records = self.frames.reshape(len(self.frames), -1)[:, pixels]
        if self.transform:
            some = Look(records[:, None], self.wavenumber, self.transform)
            try:
                beams = load_spectra(some.against(some).pieces[0], slice(None)).values
            except FormatError as error:
                if error.args != no_burst().args:
                    raise
                return np.zeros(self.axis.size)
        else:
            beams = records[np.argsort(self.wavenumber)]
        sound = _sound(beams.mean(axis=0))
        return np.asarray(beams[:, sound].sum(axis=1, dtype=np.float64) / max(1, sound.sum()))


def vapour_height(beam: ArrayLike, axis: Axis) -> float | None:
    """Of water's line at 1772 cm⁻¹ in absorbance, as it would be if 4 cm⁻¹ wide."""
    height = line_height(_absorbance(np.asarray(beam, np.float64)), axis)
    return None if height is None else height.value


def light_ratio(beam: ArrayLike, earlier: ArrayLike) -> float:
    """Of the light now to that before, in the median band. 0 if either beam has none."""
    ratios = _ratios(beam, earlier)
    ratios = ratios[np.isfinite(ratios)]
    return float(np.median(ratios)) if ratios.size else 0.0


def drift(beam: ArrayLike, background_beam: ArrayLike, axis: Axis) -> float:
    """The largest change in absorbance, up or down, in any stretch where air does not absorb."""
    ratios = _ratios(beam, background_beam)
    groups = [np.any([within(axis, each) for each in group], axis=0) for group in _DRY_CM1]
    dry = [ratios[group & np.isfinite(ratios)] for group in groups]
    levels = [np.median(each) for each in dry if each.size] or [light_ratio(beam, background_beam)]
    return float(np.abs(np.log10(np.maximum(levels, _DARKEST))).max())


def dirt(spot: Look, beside: Look) -> str:
    """What lies on a spot: "tissue", "wax" or "dust or an edge". Empty if it is bare substrate.

    `beside` is a field or more away. It shows what is too faint or too small for the spot's beam.
    """
    if not spot.beam.any():
        return "dust or an edge"
    own, axis = _absorbance(spot.beam), spot.axis
    if found := _matter(own, axis, _OWN_BAND) or _matter(
        own - _absorbance(beside.beam), axis, _BAND
    ):
        return found
    if (specks := _specks(spot, beside)).size:
        some = specks[spread(specks.size, 256)]
        shade = _absorbance(spot._mean_beam(some)) - _absorbance(beside._mean_beam(some))
        least = max(_BAND, 0.5 * float(np.median(np.nan_to_num(shade))))  # dust has bands too
        return _matter(shade, axis, least) or "dust or an edge"
    return "dust or an edge" if 0 < light_ratio(spot.beam, beside.beam) < 10**-_DIMMER else ""


def _matter(absorbance: Array, axis: Axis, least: float) -> str:
    """Tissue or wax, if its bands pass `least` by more than vapour explains."""
    amide_ii, wax = _bands(absorbance, axis, *_AMIDE_II_AND_WAX_CM1)
    (amide_i,) = _bands(absorbance, axis, *_AMIDE_I_CM1)
    vapour = abs(height.value) if (height := line_height(absorbance, axis)) else 0.0
    # Even between water's lines, real air adds up to these multiples of the one at 1772 cm⁻¹.
    if amide_i > least and amide_ii > least / 2 + 3 * vapour:
        return "tissue"
    return "wax" if wax > least + vapour else ""


def _bands(
    absorbance: Array, axis: Axis, range_cm1: tuple[float, float], bands: list[tuple[float, float]]
) -> Array:
    """Their heights on a parabola, which stands for the source. Zeros if the axis cannot tell."""
    used = within(axis, range_cm1) & np.isfinite(absorbance)
    centres_cm1, widths_cm1 = np.array(bands).T
    if used.sum() > len(bands) + 3:
        shapes = 1 / (1 + (2 * (axis[used, None] - centres_cm1) / widths_cm1) ** 2 / 2.4) ** 2
        terms = np.column_stack([shapes, polynomials(axis[used], 2)])
        heights, _, _, strengths = np.linalg.lstsq(terms, absorbance[used])
        if strengths[-1] > 0.1:
            return np.asarray(heights[: len(bands)])
    return np.zeros(len(bands))


def _specks(spot: Look, beside: Look) -> NDArray[np.intp]:
    """The pixels that something shades, unless they are so few as to be flickering ones."""
    light, reference = spot._light(), beside._light()
    ratio = light / np.where(_sound(reference), reference, np.nan)
    # Where the spot is the brighter, it is the other field that is dirty.
    shade = -np.log10(np.where(ratio < 10**_DIMMER, np.maximum(ratio, _DARKEST), np.nan))
    if (known := shade[np.isfinite(shade)]).size < 8:
        return np.empty(0, np.intp)
    noise = np.median(np.abs(np.diff(known)))
    specks = np.flatnonzero(np.minimum(levelled(shade), shade) > max(_SPECK, 5 * noise))
    return specks if specks.size > max(1, _SPECKLED_SHARE * shade.size) else specks[:0]


def _sound(light: Array) -> NDArray[np.bool_]:
    alive = np.isfinite(light) & (light > 0)
    return np.asarray(alive & (light > _LIT * np.median(light[alive])) if alive.any() else alive)


def _absorbance(beam: Array) -> Array:
    return np.asarray(-np.log10(np.where(beam > 0, beam, np.nan)))


def _ratios(beam: ArrayLike, earlier: ArrayLike) -> Array:
    """NaN in the bands that had little light."""
    before = np.nan_to_num(np.asarray(earlier, np.float64))
    return np.asarray(np.asarray(beam) / np.where(before > _LIT * before.max(), before, np.nan))
