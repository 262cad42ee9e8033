"""Why a pixel was rejected. The numbers are stored in results, so they never change."""

from enum import IntEnum


class Reason(IntEnum):
    """The first test that a pixel failed."""

    NONE = 0
    INVALID = 1  # not a number, or a dead pixel of the background
    SATURATED = 2  # detector at full scale, no light at all, or absorbance above the ceiling
    NO_TISSUE = 3
    FLAT = 4  # nothing left to normalise
    EMSC_SCALE = 5
    EMSC_RESIDUAL = 6
    EMPTY = 7  # exactly zero throughout: masked, or a part of a file that was never written
    THIN = 8
    THICK = 9
    NOISY = 10
    VAPOUR = 11
    MIE_FIT = 12  # too little of the reference is left: thin, or too unlike it
    OTHER_CLUSTER = 32  # outside the clusters that were clustered again
    NOT_SELECTED = 33  # by the PLS-DA that comes before a score
    OUTSIDE_CORE = 34  # in a core's own maps: the pixel is another core's, or nobody's

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def label(self) -> str:
        """For a legend."""
        return _WORDS[self][0]

    @property
    def meaning(self) -> str:
        """A sentence about one pixel."""
        return _WORDS[self][1]


_WORDS = {
    Reason.NONE: ("Kept", "It passed every test."),
    Reason.INVALID: ("Invalid", "A value is not a number, or the pixel is dead in the background."),
    Reason.SATURATED: (
        "Saturated",
        "The detector was at full scale or saw no light, or the absorbance is past the limit.",
    ),
    Reason.NO_TISSUE: ("No tissue", "The band that marks tissue is too weak."),
    Reason.FLAT: ("Flat", "Nothing was left of the spectrum to normalise."),
    Reason.EMSC_SCALE: ("Too thin for EMSC", "EMSC found too little of the target spectrum."),
    Reason.EMSC_RESIDUAL: ("Poor EMSC fit", "The EMSC model does not explain the spectrum."),
    Reason.EMPTY: ("Empty", "Every value is zero: it is masked, or was never written."),
    Reason.THIN: ("Too thin", "The section is thinner here than the recipe allows."),
    Reason.THICK: ("Too thick", "The section is thicker here than the recipe allows."),
    Reason.NOISY: ("Noisy", "Its signal-to-noise ratio is below the recipe's limit."),
    Reason.VAPOUR: ("Water vapour", "Its lines of water vapour are above the recipe's limit."),
    Reason.MIE_FIT: (
        "Poor Mie fit",
        "Too little of the reference is left after Mie correction: it is thin, or too unlike it.",
    ),
    Reason.OTHER_CLUSTER: ("Other cluster", "It is outside the clusters that were divided again."),
    Reason.NOT_SELECTED: ("Not selected", "It is not of the tissue that is scored."),
    Reason.OUTSIDE_CORE: ("Outside the core", "It is another core's, or nobody's."),
}
