"""What a model said about pixels that it had not seen: all that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.classifying.network import Floats
from kayser.analysis.training.data.labelled import Origin
from kayser.analysis.training.learners.lesson import Numbers
from kayser.axis import Axis

HeldOut = Literal["patient", "slide", "day", "image", "core", "random"]


@dataclass(frozen=True, eq=False)
class CorePicture:
    """The whole of one core, as the model that had not seen it classifies it."""

    core: int
    classes: NDArray[np.int16]  # rows × columns, with the palette's negative labels
    scores: Floats | None  # NaN where there is none
    pixel_size_um: tuple[float, float] | None


@dataclass(frozen=True)
class BandPoint:
    bands: int
    field_s: float  # the estimated time to acquire a field
    balanced_accuracy: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    method: str
    recipe: str
    classes: tuple[str, ...]  # of two, the second is the positive one
    colours: tuple[str, ...]
    frozen: bool  # a finished model on new data, and not cross-validation
    # What the folds, or for a frozen model the intervals, keep together. Only the first three
    # keep patients apart, and "slide" and "day" only where `origins` name patients.
    held_out: HeldOut
    folds: int
    seed: int

    # One row for each pixel that was classified.
    truth: Numbers
    probabilities: Floats  # the class given is the likeliest
    unknown: NDArray[np.bool_]
    scores: Floats | None
    components: Floats  # pixels × 2: the final model's first two principal components
    core: Numbers  # an index into the next three

    # One entry for each core. In a table without cores that is a patient, or else one spectrum.
    origins: Sequence[Origin]
    patient: Numbers  # numbers them; without patients, the units that `held_out` names
    call_shares: Sequence[float | None]  # for `calls.call`, from the model that classified it

    # Cores × true classes, in sampled pixels: those without an answer that maps show as "unknown".
    foreign: NDArray[np.float64]

    rejected: Mapping[str, int] = field(default_factory=dict)  # sampled pixels, by reason
    seen_patients: Sequence[str] = ()  # of this data, that a frozen model was trained on
    knows_patients: bool = True  # whether it can tell
    marks: Sequence[str] = ()  # another instrument or mode than the model's
    notes: Sequence[str] = ()
    pictures: Sequence[CorePicture] = ()
    feature_wavenumber: Axis | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # the final model's `Trained.facts`
    details: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # and its `details`
    choices: Sequence[str] = ()  # what `auto` chose in each fold
    lines_cm1: Sequence[float] = ()  # the final model's selected bands
    band_curve: Sequence[BandPoint] = ()  # the last point is for all bands
