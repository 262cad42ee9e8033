"""Why the map shows a pixel as rejected."""

import numpy as np

from kayser.analysis.labelling import label_tile
from kayser.analysis.preprocessing.program import Reasons
from kayser.analysis.reasons import Reason
from kayser.daemon.inquiry.divisions import read_tile, shown_codebook
from kayser.daemon.inquiry.subject import Subject
from kayser.palette import REJECTED

NOT_REJECTED = 255
# No reason of its own: a scan tests each code's mean spectrum again, as it learns more.
_WITH_ITS_LIKE = Reason.NONE
_FOR_NOW = "Set aside for now"
_FOR_NOW_MEANING = (
    "The mean of the pixels most like it fails the recipe's tests. The final pass will test this "
    "pixel by itself."
)


def reasons_in(subject: Subject, tile: int) -> Reasons:
    """For each pixel that the map shows as rejected a reason, and `NOT_REJECTED` for the others."""
    if subject.final:
        reasons = subject.stored("reasons", subject.live.tiles[tile].window.slices).ravel()
    elif model := subject.model:
        spectra = read_tile(subject, tile, model.program)
        reasons = label_tile(spectra, model.program, model.rules).reasons
    else:
        reasons = shown_codebook(subject, subject.cache(), tile).reasons
    return np.where(subject.labels(tile) == REJECTED, reasons, NOT_REJECTED).astype(np.uint8)


def name_of(reason: int) -> str:
    return _FOR_NOW if reason == _WITH_ITS_LIKE else Reason(reason).label


def sentence_on(reason: int) -> str:
    meaning = _FOR_NOW_MEANING if reason == _WITH_ITS_LIKE else Reason(reason).meaning
    return f"{name_of(reason)}. {meaning}"
