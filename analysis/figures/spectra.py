"""Each cluster's mean spectrum, with its spread."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kayser.analysis.figures.parts import PAGE_WIDTH_IN, Choices, Drawing, caption, unbroken_runs
from kayser.analysis.results.stored import StoredRegion
from kayser.axis import Axis
from kayser.errors import KayserError

_PLAIN = "wavenumber", "mean_spectra", "spread_spectra"
_CORRECTED = "centre_wavenumber", "centres", "centre_spread"


def spectra(region: StoredRegion, choices: Choices) -> Drawing:
    """The means on one scale, to compare them; below, set apart, with their spreads."""
    wavenumber, means, spreads = (
        region.part(key)[:] for key in (_CORRECTED if choices.corrected else _PLAIN)
    )
    clusters = [k for k in region.chosen_clusters(choices.cluster) if np.isfinite(means[k]).any()]
    if not clusters:
        raise KayserError(f"{region.name} has no pixels to average. Choose another --cluster.")
    quantity = "Preprocessed signal (a.u.)" if choices.corrected else "Absorbance"
    colours, alone = region.colours, len(clusters) == 1

    heights_in = [2.6] if alone else [2.4, min(0.8 + 0.55 * len(clusters), 14)]
    figure = Figure((PAGE_WIDTH_IN, sum(heights_in) + 0.6), layout="constrained")
    panels = figure.subplots(len(heights_in), squeeze=False, height_ratios=heights_in)[:, 0]
    apart = panels[-1]
    if not alone:
        for k in clusters:
            _trace(panels[0], wavenumber, means[k], None, colours[k])
        panels[0].set(title=caption(f"Mean spectra · {region.name}"), ylabel=quantity)

    # Each trace hangs just clear of the one above it.
    margins = np.nan_to_num(spreads[clusters])
    overlaps = (means[clusters] + margins)[1:] - (means[clusters] - margins)[:-1]
    span = np.nanmax(means[clusters]) - np.nanmin(means[clusters])
    drops = np.fmax.reduce(overlaps, axis=1, initial=0) + 0.15 * span
    offsets = drops.sum() - np.concatenate([[0], drops.cumsum()])
    for k, offset in zip(clusters, offsets, strict=True):
        _trace(apart, wavenumber, means[k] + offset, spreads[k], colours[k])
        finite = means[k][np.isfinite(means[k])]
        end = np.median(finite[: 1 + len(finite) // 5]) + offset  # the last bands may be noise
        apart.annotate(
            f"Cluster {k}", (1, end), (4, 0), ("axes fraction", "data"), "offset points",
            va="center", fontsize=7,
        )  # fmt: skip
    apart.set(
        title=caption("Mean ± standard deviation" + f" · {region.name}" * alone),
        ylabel=quantity if alone else f"{quantity}, offset",
    )
    for axes in panels:
        axes.margins(x=0.005)
        axes.invert_xaxis()
        axes.set_xlabel("Wavenumber (cm⁻¹)")

    table = {"wavenumber (cm-1)": wavenumber}
    for k in clusters:
        table |= {f"mean {k}": means[k], f"standard deviation {k}": spreads[k]}
    return Drawing(figure, [table])


def _trace(
    axes: Axes,
    wavenumber: Axis,
    mean: NDArray[np.floating],
    spread: NDArray[np.floating] | None,
    colour: str,
) -> None:
    for run in unbroken_runs(wavenumber):
        x, y = wavenumber[run], mean[run]
        lone = len(x) == 1  # a laser's single line has no length to draw
        axes.plot(x, y, color=colour, marker="o" if lone else "")
        if spread is not None:
            low, high = y - spread[run], y + spread[run]
            axes.fill_between(x, low, high, color=colour, alpha=0.28, linewidth=3 * lone)
