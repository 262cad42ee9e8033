"""The top of a hierarchy, in the colours of its clusters."""

import numpy as np
from matplotlib.figure import Figure

from kayser.analysis.figures.parts import PAGE_WIDTH_IN, Choices, Drawing, caption
from kayser.analysis.figures.scales import FAINT, INK
from kayser.analysis.results.stored import StoredRegion

_TIPS = 32
_MIXED = -1


def dendrogram(region: StoredRegion, choices: Choices) -> Drawing:
    stored, colours = region.part("linkage"), region.colours
    children = stored[:, :2].astype(int).tolist()
    leaves = len(children) + 1
    # Nodes are numbered as scipy does: the leaves, and then one for each merge.
    heights = np.concatenate([np.zeros(leaves), stored[:, 2]])
    pixels, clusters = (region.part(key)[:].tolist() for key in ("leaf_pixels", "leaf_labels"))
    for left, right in children:
        pixels.append(pixels[left] + pixels[right])
        clusters.append(clusters[left] if clusters[left] == clusters[right] else _MIXED)

    root = len(heights) - 1
    merges = range(root + 2 - min(leaves, max(_TIPS, 2 * len(colours))), root + 1)
    tips = [root]
    for node in reversed(merges):
        index = tips.index(node)
        tips[index : index + 1] = children[node - leaves]
    places = {node: (float(x), 0.0) for x, node in enumerate(tips)}

    figure = Figure((max(PAGE_WIDTH_IN, 0.12 * len(tips)), 3.8), layout="constrained")
    axes = figure.subplots()
    parents = {}
    for node in merges:
        pair = children[node - leaves]
        places[node] = (places[pair[0]][0] + places[pair[1]][0]) / 2, heights[node]
        (middle, top), joint = places[node], clusters[node]
        for child in pair:
            parents[child] = node
            (x, y), own = places[child], clusters[child]
            axes.plot([x, x], [y, top], color=INK if own == _MIXED else colours[own])
            axes.plot([x, middle], [top, top], color=INK if joint == _MIXED else colours[joint])

    for cluster, colour in enumerate(colours):
        if xs := [x for x, node in enumerate(tips) if clusters[node] == cluster]:
            axes.bar(xs, -0.05 * heights[root], 1, color=colour)
            axes.annotate(
                str(cluster), (sum(xs) / len(xs), -0.025 * heights[root]),
                ha="center", va="center_baseline", fontsize=6.5,
                bbox={"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0},
            )  # fmt: skip
    if mixed := [node for node in merges if clusters[node] == _MIXED]:
        level = (heights[mixed[0]] + heights[mixed[0] - 1]) / 2
        axes.axhline(level, color=FAINT, linestyle="--", linewidth=0.6)
        axes.annotate(
            f"K = {len(colours)}", (1, level), (3, 0), ("axes fraction", "data"), "offset points",
            va="center", color=FAINT,
        )  # fmt: skip
    axes.set_xticks(range(len(tips)), [f"{pixels[n]:,.0f}" for n in tips], rotation=90, fontsize=6)
    axes.tick_params(axis="x", length=0)
    axes.spines["bottom"].set_visible(False)
    axes.margins(x=0.01)
    axes.set_ylim(-0.05 * heights[root], 1.03 * heights[root] or 1)
    form = "Exact" if stored.attrs["exact"] else "Hybrid"
    axes.set(
        title=caption(f"{form} hierarchy of {leaves:,} leaves · {region.name}"),
        xlabel="Fitted pixels in each branch",
        ylabel=f"Merge height ({stored.attrs['method']}, {stored.attrs['metric']})",
    )

    nodes = sorted(places, reverse=True)
    table = {
        "node": np.array(nodes),
        "parent": np.array([parents.get(node, np.nan) for node in nodes], object),
        "height": heights[nodes],
        "pixels": np.array(pixels, np.int64)[nodes],
        "cluster": np.array(
            [np.nan if clusters[node] == _MIXED else clusters[node] for node in nodes], object
        ),
    }
    return Drawing(figure, [table])
