"""Which gauges a night has, and which of their readings are worth drawing."""

from collections.abc import Sequence

from kayser.files.runs.journal import Reading

# What each shows, and the factor to its unit.
GAUGES = {
    "vapour": ("Vapour (mAU)", 1e3),
    "light": ("Light (%)", 100),
    "drift": ("Drift (mAU)", 1e3),
    "noise": ("Noise (mAU)", 1e3),
    "sharpness": ("Sharpness", 1),
}


def by_gauge(readings: Sequence[Reading]) -> dict[str, list[Reading]]:
    """Only the gauges that were read."""
    measured = {g: [r for r in readings if getattr(r, g) is not None] for g in GAUGES}
    measured["drift"] = [r for r in measured["drift"] if r.good]  # a fault's would dwarf the rest
    return {gauge: own for gauge, own in measured.items() if own}
