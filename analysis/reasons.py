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
