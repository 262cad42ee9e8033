"""The settings of the steps that reject pixels."""

from typing import TYPE_CHECKING

from kayser.analysis.preprocessing.step_base import BaseStep, Level, Limit, Range
from kayser.analysis.preprocessing.taps import Taps, area_weights
from kayser.analysis.reasons import Reason
from kayser.errors import RecipeError

if TYPE_CHECKING:
    from kayser.analysis.preprocessing.chain import Chain

_AMIDE_I_CM1 = (1630.0, 1670.0)
_BASELINE_CM1 = (1760.0, 1800.0)


class TissueMask(BaseStep, frozen=True, tag="tissue"):
    """Keep pixels whose mean over `band_cm1` exceeds that over `baseline_cm1` by `minimum`."""

    band_cm1: Range = _AMIDE_I_CM1
    baseline_cm1: Range = _BASELINE_CM1
    minimum: Level = 0.05

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.stages import BandTest

        height = Taps.summing(chain.mean(self.band_cm1) - chain.mean(self.baseline_cm1))
        chain.stages.append(BandTest(height, self.minimum, Reason.NO_TISSUE))


class Saturation(BaseStep, frozen=True, tag="saturation"):
    """Reject pixels whose absorbance passes ±`maximum` in any band that the recipe uses."""

    maximum: Limit = 3.0

    def add_to(self, chain: "Chain") -> None:
        chain.ceiling = min(chain.ceiling, self.maximum)


class Thickness(BaseStep, frozen=True, tag="thickness"):
    """Keep pixels by the area of `band_cm1` above the mean of `baseline_cm1`, in cm⁻¹."""

    band_cm1: Range = (1600.0, 1700.0)
    baseline_cm1: Range = _BASELINE_CM1
    minimum: Level = 3.0  # amide I about 0.05 high
    maximum: Level = 130.0  # and about 2

    def __post_init__(self) -> None:
        if self.minimum >= self.maximum:
            raise ValueError("`minimum` must be below `maximum`")

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.stages import BandTest

        chain.require_absorbance()
        area = area_weights(chain.axis, self.band_cm1)
        area -= area.sum() * chain.mean(self.baseline_cm1)
        chain.stages.append(BandTest(Taps.summing(area), self.minimum, Reason.THIN))
        chain.stages.append(BandTest(Taps.summing(-area), -self.maximum, Reason.THICK))


class SignalToNoise(BaseStep, frozen=True, tag="signal_to_noise"):
    """Keep pixels whose band stands `minimum` standard deviations of noise above its baseline."""

    band_cm1: Range = _AMIDE_I_CM1
    baseline_cm1: Range = _BASELINE_CM1
    window_cm1: Range | None = None
    minimum: Limit = 10.0

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.quality import NoiseTest, QuietWindow

        chain.require_absorbance()
        height = Taps.summing(chain.mean(self.band_cm1) - chain.mean(self.baseline_cm1))
        window = QuietWindow.on(chain.axis, self.window_cm1)
        chain.stages.append(NoiseTest(window, height, self.minimum))


class VapourLimit(BaseStep, frozen=True, tag="vapour_limit"):
    """Reject pixels in which water's line at 1772 cm⁻¹ is surely higher than `maximum`."""

    window_cm1: Range | None = None
    maximum: Limit = 0.01

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.quality import QuietWindow, VapourTest

        chain.require_absorbance()
        window = QuietWindow.on(chain.axis, self.window_cm1)
        if window.vapour is None:
            raise RecipeError("window_cm1 must hold water's lines between 1760 and 1900 cm⁻¹")
        chain.stages.append(VapourTest(window, self.maximum))


QualityStep = TissueMask | Saturation | Thickness | SignalToNoise | VapourLimit
