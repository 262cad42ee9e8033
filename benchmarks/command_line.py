"""`kayser analyze` beside a plain script, each as a whole process with its start-up."""

import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np

import kayser
from benchmarks.fields import SECTION, measured_cube, write_envi_header
from benchmarks.harness import Harness, inertia, median_s
from kayser.analysis import Preprocessor, absorbance

KAYSER = Path(sys.executable).with_name("kayser")
_SCRIPT = Path(__file__).parent / "peers/plain_script.py"
_CHECKED_PIXELS = 100_000


def section(harness: Harness) -> None:
    if SECTION.exists():
        _compare(harness, "the measured section", SECTION, target=2, peer_repeats=5)
    else:
        print("\nSkipped: KAYSER_TEST_DATA does not hold the section.")


def mosaic(harness: Harness) -> None:
    if (field := measured_cube()) is None:
        print("\nSkipped: KAYSER_TEST_DATA does not hold the section.")
        return
    header, generator = harness.scratch / "mosaic.hdr", np.random.default_rng(1)
    with header.with_suffix(".img").open("wb") as file:
        for _ in range(8):
            file.write(field["cube"] + 0.001 * generator.standard_normal(field["cube"].shape, "f"))
    write_envi_header(header, 8 * 480, 480, field["wavenumber"])
    _compare(harness, "eight fields of it, with noise", header, target=8, peer_repeats=0)


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def _compare(harness: Harness, title: str, source: Path, target: float, peer_repeats: int) -> None:
    """With no repeats, the script runs once."""
    ours, theirs = harness.scratch / f"{source.stem}-results", harness.scratch / "plain.npz"
    ours_s = median_s(lambda: run(KAYSER, "analyze", source, "--out", ours), 5)
    started_s = time.perf_counter()
    run(*(script := (harness.peer_python, _SCRIPT, source, theirs)))
    peer_s = time.perf_counter() - started_s
    if peer_repeats:
        peer_s = median_s(lambda: run(*script), peer_repeats)

    with h5py.File(ours / "maps.h5") as file, np.load(theirs) as plain:
        maps = next(iter(file.values()))["labels"][:].ravel(), plain["labels"]
    same_mask = np.mean((maps[0] >= 0) == (maps[1] >= 0))
    both = np.flatnonzero((maps[0] >= 0) & (maps[1] >= 0))
    some = both[:: max(1, len(both) // _CHECKED_PIXELS)]
    image = kayser.open(source)
    spectra = absorbance(image).reshape(-1, image.shape[2])[some]
    features = Preprocessor(image.wavenumber).fit_transform(spectra)
    excess = inertia(features, maps[0][some]) / inertia(features, maps[1][some]) - 1
    harness.compare(
        f"kayser analyze on {title}; peer: a script with scipy and KMeans(n_init=10)",
        ours_s, peer_s, target, excess < 0.01 and same_mask > 0.999,
        f"inertia {100 * excess:+.2f} % from the script's; {100 * same_mask:.2f} % are kept alike",
    )  # fmt: skip
