"""How well the methods classify what they have not seen: real tables, and the simulated colon."""

from dataclasses import replace

import numpy as np

from benchmarks.fields import DATA
from benchmarks.harness import Harness, verdict
from kayser.analysis import Classifier
from kayser.analysis.training import Specimen, SpectraTable, read_labelled, train
from kayser.simulators.cohorts import COLON_TEST_SEEDS, COLON_TRAINING_SEED, colon_task

SPLITS, SHUFFLES, LINES = 10, 20, 16
QUICK = ("lda", "plsda", "svm", "forest", "auto", "cnn1d")


def tables(harness: Harness) -> None:
    if not DATA.is_dir():
        print("\nThe tables are skipped: set KAYSER_TEST_DATA.")
        return
    brain, collagen = (read_labelled([DATA / f"labelled/{n}.csv"]) for n in ("brain", "collagen"))
    print(f"\nBalanced accuracy: mean (lowest to highest) of {SPLITS} splits, or of 2 for `cnn`")
    for method in (*QUICK, "cnn"):
        splits = 2 if method == "cnn" else SPLITS
        print(f"  brain by sample, {method}: {_spread(brain, method, splits)}", flush=True)
    for method in ("svm", "cnn1d"):
        print(f"  collagen at random, {method}: {_spread(collagen, method, SPLITS)}", flush=True)
    for method in ("lda", "plsda"):
        found = [train(_shuffled(brain, n), method).balanced_accuracy for n in range(SHUFFLES)]
        print(f"  brain, {SHUFFLES} shuffles between samples, {method}: {np.mean(found):.3f}")


def colon(harness: Harness) -> None:
    taught = colon_task(COLON_TRAINING_SEED)
    unseen = [core for seed in COLON_TEST_SEEDS for core in colon_task(seed)]
    print("\nEvery tissue pixel of 40 simulated patients, after training on 40 others")
    errors = {}
    for method in ("cnn", "lda", "plsda", "svm", "forest", "cnn1d", "cnn-spatial"):
        for lines in (0, LINES) if method in ("lda", "svm", "cnn-spatial") else (0,):
            model = train(taught, method, bands=lines, settings={"folds": 2}).classifier
            accuracy, unknown = _tested(model, unseen)
            errors[method, lines] = 1 - accuracy
            bands = f"{lines or 'all'} bands"
            print(f"  {method:12} {bands}: {accuracy:.1%} right, {unknown:.1%} unknown", flush=True)
    study, best = errors["cnn", 0], errors["cnn-spatial", 0]
    loss = errors["cnn-spatial", LINES] - best
    print(
        f"  The study's CNN is within 70–85 %: {verdict(0.15 <= study <= 0.3)}\n"
        f"  cnn-spatial makes {best / study:.2f} of its errors, and fewer than lda: "
        f"{verdict(best <= study / 2 and best < errors['lda', 0])}\n"
        f"  {LINES} lines lose {100 * loss:.1f} points: {verdict(loss <= 0.02)}"
    )


def _tested(model: Classifier, cores: list[Specimen]) -> tuple[float, float]:
    """The balanced accuracy with every pixel given its likeliest class, and the unknown share."""
    forced = replace(model, novelty=replace(model.novelty, limits=np.full(2, np.inf, np.float32)))
    confusion, pixels = np.zeros((2, 2)), np.zeros(3)
    for core in cores:
        confusion[model.classes.index(core.label)] += forced.predict(core.image).pixels[:2]
        pixels += model.predict(core.image).pixels
    return np.mean(confusion.diagonal() / confusion.sum(axis=1)), pixels[2] / pixels.sum()


def _spread(table: SpectraTable, method: str, splits: int) -> str:
    found = [
        train(table, method, settings={"training.seed": seed}).balanced_accuracy
        for seed in range(splits)
    ]
    return f"{np.mean(found):.3f} ({min(found):.3f} to {max(found):.3f})"


def _shuffled(table: SpectraTable, seed: int) -> SpectraTable:
    label_of = {o.patient: label for o, label in zip(table.origins, table.labels, strict=True)}
    dealt = np.random.default_rng(seed).permutation(list(label_of.values())).tolist()
    label_of = dict(zip(label_of, dealt, strict=True))
    return replace(table, labels=[label_of[origin.patient] for origin in table.origins])
