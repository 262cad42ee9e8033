"""The settings of the steps that learn from the data, or from a file, before they can run."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import numpy as np
from msgspec import Meta, structs

from kayser.analysis.preprocessing.mie_step import MeEmscStep
from kayser.analysis.preprocessing.step_base import (
    IN_MODEL,
    BaseStep,
    FilePath,
    Limit,
    Range,
    Settings,
    is_file,
)
from kayser.analysis.preprocessing.taps import Taps
from kayser.axis import Axis
from kayser.errors import RecipeError

if TYPE_CHECKING:
    from kayser.analysis.preprocessing.chain import Chain

_AnyStep = TypeVar("_AnyStep", bound=BaseStep)


class Weight(Settings, frozen=True):
    range_cm1: Range
    weight: Annotated[float, Meta(ge=0, le=1e3)]


class EmscStep(BaseStep, frozen=True, tag="emsc"):
    """EMSC towards the mean of the pixels kept so far, or towards the spectrum in a file."""

    order: Annotated[int, Meta(ge=0, le=10)] = 4
    wax: bool = False
    wax_components: Annotated[int, Meta(ge=0, le=50)] = 9
    minimum_scale: Limit = 0.05
    maximum_residual: Limit = 0.1  # root mean square, in absorbance, before dividing by the scale
    wax_file: FilePath = ""  # naming one turns `wax` on
    target_file: FilePath = ""
    weights: Annotated[tuple[Weight, ...], Meta(max_length=64)] = ()  # 1 elsewhere

    def __post_init__(self) -> None:
        if self.wax_file:  # so that a model's recipe, which names no files, still says so
            structs.force_setattr(self, "wax", True)

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.emsc import emsc_basis
        from kayser.analysis.preprocessing.emsc_stage import Emsc
        from kayser.analysis.preprocessing.standards import read_target, read_wax

        axis, weights = chain.axis, self._band_weights(chain)
        target = read_target(self.target_file, axis) if is_file(self.target_file) else None
        if target is not None:
            emsc_basis(axis, target.on(axis)[0], self.order, weights=weights)  # may refuse it
        stage = Emsc(
            axis,
            Taps.identity(axis.size),
            self.order,
            self.wax_components if self.wax else None,
            self.minimum_scale,
            self.maximum_residual,
            weights=weights,
            target=target,
            wax=read_wax(self.wax_file, axis) if is_file(self.wax_file) else None,
        )
        chain.stages.append(stage)

    def _band_weights(self, chain: "Chain") -> Axis:
        weights = np.ones(chain.axis.size)
        for each in self.weights:
            weights[chain.bands(each.range_cm1)] = each.weight
        terms = self.order + 2 + (self.wax_components + 1 if self.wax else 0)
        if (bands := np.count_nonzero(weights)) < terms:
            raise RecipeError(f"{terms} terms cannot be fitted to {bands} weighted band(s)")
        return weights


class VapourStep(BaseStep, frozen=True, tag="remove_vapour"):
    """Subtract the spectrum in `file`, scaled to leave each pixel smoothest over `range_cm1`."""

    file: FilePath = ""
    range_cm1: Range = (1500, 2100)  # lower down, paraffin mimics vapour

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.chain import MisplacedStepError
        from kayser.analysis.preprocessing.standards import read_mean
        from kayser.analysis.preprocessing.vapour import Vapour, require_lines, second_differences

        chain.require_no_derivative("has vapour's lines in another shape")
        chain.require_absorbance(
            "vapour is removed from the absorbance as measured. Move this step up, so that only "
            "quality tests and cuts come before it"
        )
        if not self.file:
            raise MisplacedStepError("it has no spectrum of vapour. Name one in its `file`")
        axis, spectrum = chain.axis, None
        differences = second_differences(axis, self.range_cm1)
        if is_file(self.file):
            spectrum = read_mean(self.file, axis).on(axis)[0]
            require_lines(axis, spectrum, differences)
        chain.stages.append(Vapour(axis, Taps.identity(axis.size), differences, spectrum))


class DenoiseStep(BaseStep, frozen=True, tag="denoise"):
    """Keep the components of most signal to noise (MNF), or of most variance (PCA)."""

    method: Literal["mnf", "pca"] = "mnf"
    components: Annotated[int, Meta(ge=1, le=256)] = 20

    def add_to(self, chain: "Chain") -> None:
        from kayser.analysis.preprocessing.denoise import MAX_BANDS, Denoise

        bands = chain.axis.size
        if bands > MAX_BANDS:
            raise RecipeError(f"at most {MAX_BANDS:,} bands can be denoised, so cut the {bands:,}")
        if self.components >= bands:
            raise RecipeError(f"{self.components} components of {bands} band(s) remove no noise")
        identity = Taps.identity(bands)
        chain.stages.append(Denoise(chain.axis, identity, self.components, self.method == "mnf"))


LearnedStep = EmscStep | VapourStep | DenoiseStep | MeEmscStep


def named_files(steps: Iterable[BaseStep]) -> list[str]:
    """The paths that compiling these steps reads."""
    return [path for step in steps for path in _files(step).values() if is_file(path)]


def with_files(steps: Iterable[_AnyStep], change: Callable[[str], str]) -> tuple[_AnyStep, ...]:
    """The steps, with each file's path changed."""
    return tuple(
        structs.replace(step, **{name: change(path) for name, path in _files(step).items()})
        for step in steps
    )


def for_restoring(steps: Iterable[_AnyStep]) -> tuple[_AnyStep, ...]:
    """Steps that compile without reading anything, to a program that must then be `restored`."""
    return with_files(steps, lambda _: IN_MODEL)


def _files(step: BaseStep) -> dict[str, str]:
    """Those that are named, and any that the step cannot do without."""
    settings = structs.asdict(step).items()
    return {n: path for n, path in settings if n == "file" or (n.endswith("_file") and path)}
