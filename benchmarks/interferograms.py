"""A focal-plane array's tile and its background, from interferograms to absorbance."""

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import Harness, median_s
from kayser import Image, Transform
from kayser.analysis import absorbance

SIDE = 128
STEP_CM = 4 / (2 * 15798.0)
ZERO_FILLING = 2  # Quasar's default, as are the window and the phase correction
AGREEMENT = 1e-3  # in absorbance: Quasar centres its window half a point after zero path


def transform(harness: Harness) -> None:
    for points in (1536, 4096):
        # Double-sided, because Quasar has no ramp and so is another method on single-sided data.
        settings = Transform(
            step_cm=STEP_CM,
            points=points,
            fft_length=1 << (ZERO_FILLING * points - 1).bit_length(),
            range_cm1=(900, 3800),
            zero_path=points // 2,
        )
        frames, background = _tile(settings)

        def ours(f: NDArray = frames, b: NDArray = background, s: Transform = settings) -> NDArray:
            return absorbance(Image.from_interferograms(f, s, background=b))

        ours_s = median_s(ours)
        peer = harness.peer(
            "interferograms.transform", frames=frames, background=background, step_cm=STEP_CM,
            bins=settings.bins, zero_path=settings.zero_path, zero_filling=ZERO_FILLING,
        )  # fmt: skip
        error = np.abs(ours().reshape(SIDE * SIDE, -1) - peer["absorbance"]).max()
        harness.compare(
            f"{SIDE} × {SIDE} interferograms of {points:,} points, and their background → "
            f"{settings.bins.size:,} bands; peer: Quasar in blocks of {peer['block']}",
            ours_s, peer["seconds"], 15, error < AGREEMENT, f"absorbance within {error:.1e}",
        )  # fmt: skip
        alone_s = peer["one_thread_seconds"]
        print(
            f"  Quasar as it ships, on one thread: {1e3 * alone_s:.0f} ms, {alone_s / ours_s:.1f}×"
        )


def _tile(settings: Transform) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Five bands of random heights under a glowing source, with dispersion, gains and noise."""
    generator, axis = np.random.default_rng(0), np.arange(1.0, 3949.0)
    bands = np.exp(-(((axis[:, None] - (1080, 1240, 1545, 1655, 2920)) / 30) ** 2))
    path_cm = (np.arange(settings.points) - settings.points // 2 - 0.3) * STEP_CM
    waves = np.cos(2 * np.pi * np.outer(path_cm, axis) + 0.5 * (axis / 2000) ** 2)
    waves = (waves * np.exp(-(((axis - 2000) / 1500) ** 2))).astype(np.float32)
    light = (10 ** -(bands @ generator.uniform(0, 0.8, (5, SIDE * SIDE)))).astype(np.float32)
    gain = generator.uniform(0.8, 1.2, SIDE * SIDE).astype(np.float32)

    def detected(signal: NDArray) -> NDArray[np.float32]:
        noise = 0.05 * generator.standard_normal((settings.points, gain.size), np.float32)
        return (8000 + gain * signal + noise).reshape(-1, SIDE, SIDE)

    return detected(waves @ light), detected(waves.sum(axis=1, keepdims=True))
