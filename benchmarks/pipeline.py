"""A QCL field through the Python interface: with fixed centres, and from nothing."""

import msgspec
import numpy as np

from benchmarks.fields import measured_cube, simulated_counts
from benchmarks.harness import Harness, median_s
from kayser import Image
from kayser.analysis import analyze, load_recipe
from kayser.analysis.preprocessing.emsc_stage import Emsc
from kayser.analysis.preprocessing.steps import SavitzkyGolayStep

CLUSTERS = 11


def label(harness: Harness) -> None:
    field = simulated_counts()
    recipe = load_recipe("dewax", clusters=CLUSTERS)
    steps = (*recipe.steps[:-1], SavitzkyGolayStep(derivative=1), recipe.steps[-1])
    model = analyze(
        Image.from_counts(**field), recipe=msgspec.structs.replace(recipe, steps=steps)
    ).model
    basis = next(stage.basis for stage in model.program.stages if isinstance(stage, Emsc))
    ours_s = median_s(lambda: model.predict(Image.from_counts(**field)))
    peer = harness.peer(
        "pipeline.label",
        **field,
        target=basis.target,
        wax=basis.interferents,
        centres=model.centres,
    )
    same = np.mean(model.predict(Image.from_counts(**field)).ravel() == peer["labels"])
    harness.compare(
        f"Counts → quality → EMSC ({len(basis.projection)} terms) → derivative → norm → label; "
        f"peer: chemotools and scipy in blocks of {peer['block']}",
        ours_s, peer["seconds"], 20, same > 0.9999, f"{100 * same:.3f} % of labels are the same",
    )  # fmt: skip


def analyze_field(harness: Harness) -> None:
    inputs = (
        ("simulated counts", Image.from_counts, simulated_counts()),
        ("measured absorbance", Image.from_array, measured_cube()),
    )
    for name, wrap, field in inputs:
        if field is None:
            print(f"\nSkipped {name}: KAYSER_TEST_DATA does not hold the section.")
            continue
        ours_s = median_s(lambda w=wrap, f=field: analyze(w(**f), clusters=CLUSTERS))
        peer = harness.peer(
            "pipeline.analyze", **field, labels=analyze(wrap(**field), clusters=CLUSTERS).labels
        )
        excess = peer["our_inertia"] / peer["best_inertia"] - 1
        harness.compare(
            f"analyze of a field of {name}, K = {CLUSTERS}; peer: scipy and KMeans with one start",
            ours_s, peer["seconds"], 10, excess < 0.01 and peer["same_mask"] > 0.9999,
            f"inertia {100 * excess:+.2f} % from the peer's best of five seeds",
        )  # fmt: skip
