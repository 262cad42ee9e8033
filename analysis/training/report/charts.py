"""The charts of a validation. Their legends are in the page, with all else that users named."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import (
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
    StrMethodFormatter,
)

from kayser.analysis.classifying.calls import SCORE_RANGE
from kayser.analysis.figures.parts import PAGE_WIDTH_IN, unbroken_runs
from kayser.analysis.figures.scales import FAINT, INK
from kayser.analysis.pages import chart
from kayser.analysis.training.validation.metrics import Json
from kayser.analysis.training.validation.outcome import Outcome
from kayser.palette import REJECTED_COLOUR, cluster_colour

LATENT_SHOWN = 3

_MOST_POINTS = 6000
_REFERENCE: dict[str, Any] = {"color": FAINT, "linestyle": "--", "linewidth": 0.8}


def charts(outcome: Outcome, summary: Json) -> dict[str, str]:
    """The address of each chart that this outcome has the data for."""
    drawn = {"components": chart(partial(_components, outcome))}
    if summary["roc"]:
        colours = dict(zip(outcome.classes, outcome.colours, strict=True))
        drawn["roc"] = chart(partial(_roc, summary["roc"], colours))
    if summary["band_curve"]:
        drawn["bands"] = chart(partial(_bands, summary), PAGE_WIDTH_IN, 2.6)
    if not (scoring := summary["scoring"]):
        return drawn
    facts = summary["facts"]
    drawn["histograms"] = chart(partial(_histograms, scoring, facts, outcome.colours))
    if scoring["rmse_by_components"]:
        drawn["rmse"] = chart(partial(_rmse, scoring["rmse_by_components"], facts))
    if scoring["latent_variables"]:
        drawn["latent"] = chart(partial(_latent, scoring), PAGE_WIDTH_IN, 2.4)
    for data in ("calibration", "held_out"):
        if maps := scoring[f"{data}_maps"]:
            for name in ("sensitivity", "specificity"):
                drawn[f"{data}_{name}"] = chart(partial(_rule_map, maps, name, facts))
    return drawn


def _roc(curves: Sequence[Json], colours: dict[str, str], axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], **_REFERENCE)
    for curve in curves:
        rates = curve["false_positive_rate"], curve["true_positive_rate"]
        axes.plot(*rates, color=colours[curve["class"]])
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))


def _components(outcome: Outcome, axes: Axes) -> None:
    random, each = np.random.default_rng(outcome.seed), _MOST_POINTS // len(outcome.classes)
    placed = np.isfinite(outcome.components).all(axis=1)
    rows = np.concatenate(
        [
            random.permutation(np.flatnonzero(placed & (outcome.truth == label)))[:each]
            for label in range(len(outcome.classes))
        ]
    )
    random.shuffle(rows)  # or the last class would hide the others
    axes.scatter(
        outcome.components[rows, 0],
        outcome.components[rows, 1],
        s=float(np.clip(6000 / max(len(rows), 1), 2.5, 14)),
        c=to_rgba_array(list(outcome.colours), 0.65)[outcome.truth[rows]],
        linewidths=0,
        rasterized=True,
    )
    axes.locator_params(nbins=5)
    axes.set(xlabel="Component 1", ylabel="Component 2")


def _bands(summary: Json, axes: Axes) -> None:
    points = summary["band_curve"]
    seconds, accuracy = (
        [point[key] for point in points] for key in ("field_s", "balanced_accuracy")
    )
    axes.axhline(summary["baseline"], **_REFERENCE)
    axes.plot(seconds, accuracy, "o-", color=cluster_colour(0), clip_on=False)
    for point, place in zip(points, zip(seconds, accuracy, strict=True), strict=True):
        label = f"all {point['bands']}" if point is points[-1] else str(point["bands"])
        axes.annotate(label, place, (0, -11), textcoords="offset points", ha="center", size=7)
    axes.set(xscale="log", xlabel="Estimated time to acquire a field (s)", ylim=(None, 1))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))
    axes.set_ylabel("Balanced accuracy (%)")


def _histograms(scoring: Json, facts: Json, colours: Sequence[str], axes: Axes) -> None:
    for counts, colour in zip(scoring["histograms"], colours, strict=True):
        shares = 100 * np.array(counts) / max(sum(counts), 1)
        axes.stairs(shares, scoring["histogram_edges"], fill=True, color=colour, alpha=0.3)
        axes.stairs(shares, scoring["histogram_edges"], color=colour)
    axes.axvline(facts["score_threshold"], **_REFERENCE)
    axes.set(xlabel="Score", ylabel="Pixels of the class (%)", xlim=SCORE_RANGE)


def _rmse(errors: Sequence[float], facts: Json, axes: Axes) -> None:
    axes.axhline(facts["rmse_of_mean"], **_REFERENCE)
    axes.plot(range(1, len(errors) + 1), errors, "o-", color=cluster_colour(0))
    axes.plot(facts["components"], facts["rmse"], "o", color=INK, markersize=9, fillstyle="none")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Latent variables", ylabel="RMSE")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])


def _latent(scoring: Json, axes: Axes) -> None:
    variables = np.array(scoring["latent_variables"][:LATENT_SHOWN], np.float64)
    if scoring["wavenumber_cm1"]:
        across = np.array(scoring["wavenumber_cm1"])
        runs = unbroken_runs(across)
        axes.set_xlabel("Wavenumber (cm⁻¹)")
        axes.invert_xaxis()
    else:
        across, runs = np.arange(1, variables.shape[1] + 1), [slice(None)]
        axes.set_xlabel("Feature")
    axes.axhline(0, color=FAINT, linewidth=0.5)
    marker = "o" if len(across) <= 40 else ""  # a laser line between two gaps makes no curve
    for number, values in enumerate(variables):
        for run in runs:
            axes.plot(across[run], values[run], marker=marker, color=latent_colour(number))
    axes.set_ylabel("Loading")
    axes.margins(x=0.01)


def latent_colour(number: int) -> str:
    return cluster_colour(2 + number) if number else INK  # the first two are the classes'


def _rule_map(maps: Json, name: str, facts: Json, axes: Axes) -> None:
    axes.set_facecolor(REJECTED_COLOUR)
    values = 100 * np.array(maps[name], np.float64).T
    shares = 100 * np.array(maps["shares"])
    mesh = axes.pcolormesh(maps["thresholds"], shares, values, vmin=0, vmax=100, rasterized=True)
    rule = facts["score_threshold"], 100 * facts["call_share"]
    axes.plot(*rule, "o", color="white", markeredgecolor=INK, markersize=7, clip_on=False)
    axes.set(
        xlabel="Score threshold", ylabel="Pixels below it (%)", xlim=SCORE_RANGE, ylim=(0, 100)
    )
    axes.figure.colorbar(mesh, ax=axes, label=f"{name.capitalize()} (%)", fraction=0.17, pad=0.04)
