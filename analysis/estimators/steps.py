"""The steps that learn nothing as scikit-learn transformers. `base` says what they share.

`wavenumber` is the axis in cm⁻¹, one value for each column. It may be uneven or gapped.
"""

from numpy.typing import ArrayLike

from kayser.analysis.estimators.base import StepTable, StepTransformer
from kayser.analysis.preprocessing.step_base import Range
from kayser.analysis.preprocessing.steps import Ranges


class QualityTests(StepTransformer):
    """Turns the spectra that fail a test into NaN; `reasons` says why. None turns a test off.

    Parameters
    ----------
    area_cm1 : the least and the most area of amide I, over 1600–1700 cm⁻¹.
    minimum_signal_to_noise : amide I's height over the noise's standard deviation.
    maximum_vapour : the absorbance of water's line at 1772 cm⁻¹.
    maximum_absorbance : in any band, of either sign.
    window_cm1 : where noise and vapour are measured; by default a quiet part of 1760–2000.
    """

    def __init__(
        self,
        wavenumber: ArrayLike,
        area_cm1: Range | None = (3.0, 130.0),
        minimum_signal_to_noise: float | None = 10.0,
        maximum_vapour: float | None = 0.01,
        maximum_absorbance: float | None = 3.0,
        window_cm1: Range | None = None,
    ) -> None:
        self.wavenumber = wavenumber
        self.area_cm1 = area_cm1
        self.minimum_signal_to_noise = minimum_signal_to_noise
        self.maximum_vapour = maximum_vapour
        self.maximum_absorbance = maximum_absorbance
        self.window_cm1 = window_cm1

    def _steps(self) -> list[StepTable]:
        tests: list[StepTable] = []
        window = {"window_cm1": self.window_cm1}
        if self.maximum_absorbance is not None:
            tests.append({"step": "saturation", "maximum": self.maximum_absorbance})
        if self.area_cm1 is not None:
            least, most = self.area_cm1
            tests.append({"step": "thickness", "minimum": least, "maximum": most})
        if self.maximum_vapour is not None:
            tests.append({"step": "vapour_limit", "maximum": self.maximum_vapour, **window})
        if (ratio := self.minimum_signal_to_noise) is not None:
            tests.append({"step": "signal_to_noise", "minimum": ratio, **window})
        return tests


class Windows(StepTransformer):
    """Keeps the bands in one range, or in a list of ranges. `wavenumber_out_` is their axis."""

    def __init__(self, wavenumber: ArrayLike, range_cm1: Ranges) -> None:
        self.wavenumber = wavenumber
        self.range_cm1 = range_cm1

    def _steps(self) -> list[StepTable]:
        return [self._as_step("cut")]


class Resample(StepTransformer):
    """Interpolates linearly onto the grid `wavenumber_out_`, which leaves out the axis's gaps.

    Parameters
    ----------
    step_cm1 : the grid's spacing.
    range_cm1 : its first point and its limit. By default, every multiple of the step in the data.
    """

    def __init__(
        self, wavenumber: ArrayLike, step_cm1: float = 2.0, range_cm1: Range | None = None
    ) -> None:
        self.wavenumber = wavenumber
        self.step_cm1 = step_cm1
        self.range_cm1 = range_cm1

    def _steps(self) -> list[StepTable]:
        return [self._as_step("resample")]


class SavitzkyGolay(StepTransformer):
    """Smoothing or a derivative per cm⁻¹, by local polynomials on the true wavenumbers.

    Parameters
    ----------
    wavenumber : (bands,), in cm⁻¹. It may be uneven; no window reaches across a gap.
    width_cm1 : the distance between a window's outermost bands.
    order : the polynomial's order.
    derivative : 0 to smooth, 1 or more to differentiate.
    """

    def __init__(
        self, wavenumber: ArrayLike, width_cm1: float = 16.0, order: int = 2, derivative: int = 0
    ) -> None:
        self.wavenumber = wavenumber
        self.width_cm1 = width_cm1
        self.order = order
        self.derivative = derivative

    def _steps(self) -> list[StepTable]:
        return [self._as_step("savitzky_golay")]


class RubberBand(StepTransformer):
    """Subtracts each spectrum's lower convex hull, taken on the true wavenumbers."""

    def __init__(self, wavenumber: ArrayLike) -> None:
        self.wavenumber = wavenumber

    def _steps(self) -> list[StepTable]:
        return [self._as_step("rubber_band")]


class PolynomialBaseline(StepTransformer):
    """Subtracts a polynomial that is fitted to each spectrum's baseline.

    Parameters
    ----------
    order : the polynomial's order.
    anchors_cm1 : ranges that hold only baseline. If given, the one fit is made on them.
    iterations : otherwise, how often the spectrum is clipped to the fit and fitted again.
    """

    def __init__(
        self, wavenumber: ArrayLike, order: int = 2, anchors_cm1: Ranges = (), iterations: int = 20
    ) -> None:
        self.wavenumber = wavenumber
        self.order = order
        self.anchors_cm1 = anchors_cm1
        self.iterations = iterations

    def _steps(self) -> list[StepTable]:
        return [self._as_step("polynomial_baseline")]


class AlignPeak(StepTransformer):
    """Slides each spectrum along the axis so that a peak, amide I by default, meets a target.

    Parameters
    ----------
    band_cm1 : where the peak is sought.
    target_cm1 : where it is moved to.
    maximum_shift_cm1 : no spectrum is moved further.
    """

    def __init__(
        self,
        wavenumber: ArrayLike,
        band_cm1: Range = (1620.0, 1680.0),
        target_cm1: float = 1650.0,
        maximum_shift_cm1: float = 4.0,
    ) -> None:
        self.wavenumber = wavenumber
        self.band_cm1 = band_cm1
        self.target_cm1 = target_cm1
        self.maximum_shift_cm1 = maximum_shift_cm1

    def _steps(self) -> list[StepTable]:
        return [self._as_step("align")]


class VectorNorm(StepTransformer):
    """Scales each spectrum to unit Euclidean length."""

    def _steps(self) -> list[StepTable]:
        return [self._as_step("normalise")]


class PeakNorm(StepTransformer):
    """Divides each spectrum by its largest magnitude in `peak_cm1`, or else anywhere."""

    def __init__(self, wavenumber: ArrayLike, peak_cm1: Range | None = None) -> None:
        self.wavenumber = wavenumber
        self.peak_cm1 = peak_cm1

    def _steps(self) -> list[StepTable]:
        return [self._as_step("normalise") | {"by": "peak"}]


class SNV(StepTransformer):
    """The standard normal variate: each spectrum gets mean 0 and standard deviation 1.

    The squared distance between two results is 2 × bands × (1 − r), for Pearson's r.
    """

    def _steps(self) -> list[StepTable]:
        return [{"step": "normalise", "by": "snv"}]
