"""Walking through a tile in blocks of absorbance that fit a core's cache."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kayser.analysis.compute import block_kernels
from kayser.analysis.compute.threads import in_shares, thread_count
from kayser.analysis.compute.transpose import copy_values
from kayser.errors import FormatError
from kayser.tile import Calibration, Signal, Tile

Array = NDArray[Any]

_BLOCK_VALUES = 210_000
# BLAS and the vector units treat every pixel alike only when no partial register is left over.
# Even then, OpenBLAS's AVX2 kernel rounds the last bit differently at a product's edges.
_WIDTH_STEP = 96
_LONGEST_RUN = 16  # blocks
_MAX_WIDTH = 1920
_SMALL_PRODUCT = 1_000_000  # multiplications up to which OpenBLAS has a direct kernel
_ALIGNMENT_BYTES = 64

_Outcome = TypeVar("_Outcome")


class Scratch:
    """One thread's working memory, for `width` pixels at a time."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self.width = width
        self.dtype = np.dtype(dtype)
        self._arrays: dict[Hashable, Array] = {}

    def scratch(self, owner: Hashable, rows: int) -> Array:
        """An array of rows × width that stays its owner's from block to block."""
        if (array := self._arrays.get((owner, rows))) is None:
            size = rows * self.width * self.dtype.itemsize
            memory = np.zeros(size + _ALIGNMENT_BYTES, np.uint8)
            aligned = memory[-memory.ctypes.data % _ALIGNMENT_BYTES :][:size]
            array = self._arrays[owner, rows] = aligned.view(self.dtype).reshape(rows, self.width)
        return array

    def line(self, owner: Hashable) -> Array:
        """Scratch space with one value for each pixel."""
        line: Array = self.scratch(owner, 1)[0]
        return line


class Block(Scratch):
    """Absorbance that moves along a tile.

    Arrays always have the full width. Only the first `count` columns belong to `pixels`; the
    rest are marked as rejected.
    """

    def __init__(self, bands: int, dtype: DTypeLike, most_pixels: int) -> None:
        needed = max(1, -(-most_pixels // _WIDTH_STEP)) * _WIDTH_STEP
        super().__init__(min(block_width(bands), needed), dtype)
        self.pixels = slice(0, 0)
        self.count = 0
        self.reasons = np.zeros(self.width, np.uint8)
        self.absorbance = self.scratch("absorbance", bands)

    def product(self, matrix: Array, values: Array, owner: Hashable) -> Array:
        """matrix @ values, in slabs so narrow that BLAS does not stop to repack them."""
        out = self.scratch(owner, len(matrix))
        slab = _WIDTH_STEP if matrix.size * _WIDTH_STEP <= _SMALL_PRODUCT else _WIDTH_STEP // 2
        if matrix.size * slab > _SMALL_PRODUCT:
            slab = self.width
        slabs = [array.reshape(len(array), -1, slab).swapaxes(0, 1) for array in (values, out)]
        np.matmul(matrix, slabs[0], out=slabs[1])
        return out

    def by_pixel(self, values: Array) -> Array:
        """A copy as pixels × bands, which lasts until the next of that size."""
        spectra = self.scratch("by pixel", len(values)).reshape(values.shape[::-1])
        copy_values(values, spectra.T)
        return spectra

    def load(self, tile: Tile, start: int, stop: int) -> None:
        self.count = stop - start
        self.reasons[: self.count] = 0
        self.reasons[self.count :] = 255
        if tile.calibration is not None:
            _load_counts(tile.values, tile.calibration, start, stop, self.absorbance)
            return
        values = tile.values[:, start:stop]
        # Spectra that lie by pixel are slow to convert while they are being transposed.
        if abs(values.strides[0]) == values.itemsize:
            values = values.astype(self.dtype, copy=False)
        copy_values(values, self.absorbance[:, : self.count])
        if tile.signal is not Signal.ABSORBANCE:
            scale = np.float32(0.01 if tile.signal is Signal.PERCENT else 1)
            block_kernels.ratio_to_absorbance(self.absorbance, scale)


def block_width(bands: int) -> int:
    return min(_MAX_WIDTH, max(1, _BLOCK_VALUES // bands // _WIDTH_STEP) * _WIDTH_STEP)


def over_blocks(
    work: Callable[[Iterator[Block]], _Outcome],
    tile: Tile,
    chosen: NDArray[np.intp] | None = None,
    dtype: DTypeLike = np.float32,
) -> list[_Outcome]:
    """Give each thread its share of a tile's blocks, and return what `work` made of each share.

    With `chosen`, only those pixels are read, and `Block.pixels` counts along `chosen`.
    """
    require_sample(tile.signal, has_background=tile.calibration is not None)
    bands, total = len(tile.values), tile.pixels if chosen is None else len(chosen)

    starts = range(0, total, block_width(bands))
    # Threads that took turns block by block would wait on each other for the same fresh pages.
    length = min(_LONGEST_RUN, max(1, len(starts) // (4 * thread_count())))
    runs = [starts[first : first + length] for first in range(0, len(starts), length)]

    def blocks(share: Sequence[range]) -> Iterator[Block]:
        block = Block(bands, dtype, total)
        for start in chain.from_iterable(share):
            stop = min(start + block.width, total)
            block.pixels = slice(start, stop)
            if chosen is None:
                block.load(tile, start, stop)
            else:
                block.load(tile.take(chosen[start:stop]), 0, stop - start)
            yield block

    return in_shares(lambda share: work(blocks(share)), runs)


def map_spectra(
    run: Callable[[Block], Array], spectra: Array, out: Array, blank_rejected: bool = False
) -> NDArray[np.uint8]:
    """Fill `out` with what `run` makes of spectra × bands, in its precision. Returns reasons."""
    reasons = np.empty(len(spectra), np.uint8)

    def work(blocks: Iterator[Block]) -> None:
        for block in blocks:
            copy_values(run(block)[:, : block.count], out[block.pixels].T)
            reasons[block.pixels] = found = block.reasons[: block.count]
            if blank_rejected:  # now, while they are in the cache
                out[block.pixels][found.nonzero()] = np.nan

    over_blocks(work, Tile(spectra.T), dtype=out.dtype)
    return reasons


def require_sample(signal: Signal, has_background: bool = True) -> None:
    if signal is Signal.SINGLE_BEAM or (signal is Signal.COUNTS and not has_background):
        raise FormatError(
            "This is a background or single-beam measurement, so it has no absorbance. "
            "Open the sample's file."
        )


def _load_counts(counts: Array, held: Calibration, start: int, stop: int, out: Array) -> None:
    background = held.background
    if counts.strides[0] < 0 and background.strides[0] < 0:
        counts, background, descending = counts[::-1], background[::-1], True
    else:
        descending = False
    if not all(
        frames.flags.c_contiguous and frames.dtype in (np.uint16, np.float32)
        for frames in (counts, background)
    ):
        counts, background = (
            f[:, start:stop].astype(np.float32, "C") for f in (counts, background)
        )
        dark, background_dark = held.dark[start:stop], held.background_dark[start:stop]
        start, stop = 0, stop - start
    else:
        dark, background_dark = held.dark, held.background_dark
    block_kernels.counts_to_absorbance(
        _read_only(counts), dark, _read_only(background), background_dark,
        np.float32(held.full_scale), descending, start, stop, out,
    )  # fmt: skip


def _read_only(frames: Array) -> Array:
    """numba would compile anew for each mix of writable and read-only arguments."""
    view = frames.view()
    view.flags.writeable = False
    return view
