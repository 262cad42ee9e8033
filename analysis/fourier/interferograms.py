"""From interferograms to single-beam spectra, block by block."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.compute.blocks import Array, Scratch
from kayser.analysis.compute.threads import in_shares
from kayser.analysis.fourier import kernels as fourier_kernels
from kayser.analysis.fourier.apodization import phase_weights, sweep_weights
from kayser.analysis.fourier.kernels import LANES
from kayser.transform import Transform

_WIDTH = 15 * LANES  # an odd number of cache lines, so that a column spreads over the whole cache


class Plan(NamedTuple):
    """What the kernel needs to transform one sweep."""

    zero_path: int
    weights: NDArray[np.float32]
    phase_weights: NDArray[np.float32]
    turns: NDArray[np.complex64]  # exp(−2πi k / fft_length)
    places: NDArray[np.intp]  # where the FFT leaves each wanted band
    mirrored: NDArray[np.intp]  # and where its negative frequency


def sweeps_of(records: Array, transform: Transform) -> list[Array]:
    """Views of each sweep's points × pixels, all running the same way along the path."""
    forward, backward = records[: transform.points], records[transform.points :]
    return [forward, backward[::-1]] if transform.forward_backward else [forward]


def single_beams(
    records: Array, transform: Transform, zero_paths: Sequence[int], full_scale: float, bands: slice
) -> NDArray[np.float32]:
    """bands × pixels. A pixel that reaches `full_scale` is +∞, and one with a NaN is NaN."""
    low, high, _ = bands.indices(transform.bins.size)
    plans = [_plan(transform, zero_path, low, high) for zero_path in zero_paths]
    spectra = np.empty((high - low, records.shape[1]), np.float32)
    limits = np.float32(transform.nonlinearity), np.float32(full_scale)
    share = np.float32(1 / len(plans))

    def work(starts: Sequence[int]) -> None:
        scratch = Scratch(_WIDTH, np.float32)
        sweep, total = scratch.scratch("in", transform.points), scratch.scratch("out", high - low)
        mean, clipped = scratch.line("mean"), scratch.line("clipped")
        z = Scratch(LANES, np.float32).scratch("z", 2 * transform.fft_length).ravel()
        for start in starts:
            target = spectra[:, start : start + _WIDTH]
            count = target.shape[1]
            total[:] = clipped[:] = 0
            for frames, plan in zip(sweeps_of(records, transform), plans, strict=True):
                sweep[:, :count] = frames[:, start : start + count]
                fourier_kernels.centre(sweep, *limits, mean, clipped)
                fourier_kernels.add_spectra(sweep, mean, count, plan, z, share, total)
            total[:, clipped > 0] = np.inf
            target[:] = total[:, :count]

    in_shares(work, range(0, records.shape[1], _WIDTH))
    return spectra


@lru_cache(maxsize=8)
def _plan(transform: Transform, zero_path: int, low: int, high: int) -> Plan:
    length, bins = transform.fft_length, transform.bins[low:high]
    weights = sweep_weights(transform, zero_path)
    # The magnitude is what is left when a spectrum is corrected by its own phase.
    for_phase = weights if transform.phase == "power" else phase_weights(transform, zero_path)
    bit_reversed = np.arange(length).reshape([2] * (int(length).bit_length() - 1)).T.ravel()
    return Plan(
        int(zero_path),
        weights.astype(np.float32),
        for_phase.astype(np.float32),
        np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64),
        bit_reversed[bins],
        bit_reversed[-bins],
    )
