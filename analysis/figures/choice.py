"""How the number of clusters was chosen: the search, its correlations, and the PBM index."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kayser.analysis.figures.parts import PAGE_WIDTH_IN, Choices, Drawing, caption
from kayser.analysis.figures.scales import INK
from kayser.analysis.results.stored import StoredRegion
from kayser.errors import KayserError

_MARKERS = "osD^v<>phX"
_MOST_NUMBERED = 20  # clusters whose correlations fit in their squares


def search_curves(region: StoredRegion, choices: Choices) -> Drawing:
    search = region.part("search")
    thresholds, ms, curves, votes, vote_ms = (
        search[key][:]
        for key in ("thresholds", "ms", "curves", "threshold_clusters", "threshold_ms")
    )
    clusters, m = int(search.attrs["clusters"]), float(search.attrs["m"])

    figure = Figure((PAGE_WIDTH_IN, 3.6), layout="constrained")
    axes = figure.subplots()
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(thresholds)))
    # Curves often coincide, so each is moved by a fraction of a cluster.
    nudges = np.linspace(-0.22, 0.22, len(thresholds)) * (len(thresholds) > 1)
    for index, (threshold, vote) in enumerate(zip(thresholds, votes, strict=True)):
        outcome = f"K = {vote}, m = {vote_ms[index]:.3g}" if vote else "no plateau"
        axes.plot(
            ms, curves[index] + nudges[index], color=shades[index], linewidth=0.8, markersize=2.8,
            marker=_MARKERS[index % len(_MARKERS)], label=f"s = {threshold:.2f}:  {outcome}",
        )  # fmt: skip
    verdict = "Chosen" if search.attrs["settled"] else "No plateau; used"
    axes.plot(
        m, clusters, "o", markersize=12, markerfacecolor="none", color=INK,
        label=f"{verdict}:  K = {clusters}, m = {m:.3g}",
    )  # fmt: skip
    axes.legend(
        loc="upper left", bbox_to_anchor=(1.01, 1), title="Each threshold's plateau",
        alignment="left", labelspacing=0.9,
    )  # fmt: skip
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], nbins=12))
    axes.grid(axis="y")
    axes.set(
        title=caption(f"Redundancy search · {region.name}"),
        xlabel="Fuzziness m",
        ylabel="Non-redundant clusters K\n(curves set slightly apart)",
    )

    table = {
        "threshold": thresholds,
        "plateau K": np.array([vote or np.nan for vote in votes.tolist()], object),
        "plateau m": vote_ms,
        **{f"K at m = {each:.6g}": curves[:, index] for index, each in enumerate(ms)},
    }
    return Drawing(figure, [table])


def correlations(region: StoredRegion, choices: Choices) -> Drawing:
    matrix = region.part("membership_correlation")[:]
    clusters = np.arange(len(matrix))
    side_in = min(max(2.4, 0.4 * len(matrix)), 9)
    figure = Figure((side_in + 1.3, side_in + 0.7), layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(matrix, "RdBu_r", vmin=-1, vmax=1, interpolation="none")
    if len(matrix) <= _MOST_NUMBERED:
        for (row, column), r in np.ndenumerate(matrix):
            text = f"{r:.2f}".replace("-", "−") if np.isfinite(r) else "–"
            colour = "white" if abs(r) > 0.6 else INK
            axes.text(column, row, text, ha="center", va="center", fontsize=6.5, color=colour)
    axes.set(xticks=clusters, yticks=clusters, xlabel="Cluster", ylabel="Cluster")
    axes.set_title(f"Correlation between memberships\n{caption(region.name, 40)}")
    axes.tick_params(length=0, labelsize=8 if len(matrix) <= _MOST_NUMBERED else 6)
    for spine in axes.spines.values():
        spine.set_visible(False)
    figure.colorbar(image, label="Pearson's r", ticks=[-1, -0.5, 0, 0.5, 1])
    table = {"cluster": clusters, **{f"r with {k}": matrix[:, k] for k in clusters}}
    return Drawing(figure, [table])


def pbm_curve(region: StoredRegion, choices: Choices) -> Drawing:
    pbm = region.part("pbm")
    clusters, index = pbm["clusters"][:], pbm["index"][:]
    if not clusters.size:
        raise KayserError(f"{region.name} has too few distinct spectra for K to have been chosen.")
    figure = Figure((PAGE_WIDTH_IN / 2, 2.7), layout="constrained")
    axes = figure.subplots()
    axes.plot(clusters, index, "o-")
    best = np.argmax(np.nan_to_num(index))
    axes.plot(
        clusters[best], index[best], "o", markersize=10, markerfacecolor="none", color=INK,
        label=f"Highest at K = {clusters[best]}",
    )  # fmt: skip
    figure.legend(loc="outside lower right")
    axes.margins(0.08)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=caption(region.name, 40), xlabel="Clusters K", ylabel="PBM index")
    return Drawing(figure, [{"clusters": clusters, "PBM index": index}])
