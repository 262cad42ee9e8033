"""The outlines of a mask along its pixels' edges, as polygons that are valid by the OGC's rules."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from kayser.analysis.compute.jit import kernel

Ring = NDArray[np.int32]  # corners × (x, y), with the first one again at the end


def polygons(mask: NDArray[np.bool_]) -> Iterator[list[Ring]]:
    """For each patch of pixels that share sides, its outline and then its holes.

    An outline has a positive area in x and y, and a hole a negative one.
    """
    patches = ndimage.label(np.pad(mask, 1))[0].astype(np.int32)
    edges = sum(int(np.count_nonzero(np.diff(patches != 0, axis=axis))) for axis in (0, 1))
    corners = np.empty((edges + edges // 4, 2), np.int32)
    rings = np.empty((edges // 4, 3), np.int32)
    rings = rings[: _trace(patches, np.zeros(patches.shape, np.bool_), corners, rings)]
    # The first ring met of each patch runs along its top, and so is its outline.
    rings = rings[np.argsort(rings[:, 0], kind="stable")]
    for _, own in groupby(rings, key=lambda ring: ring[0]):
        yield [corners[start:stop] for _, start, stop in own]


@kernel
def _trace(
    patches: NDArray[np.int32], passed: NDArray[np.bool_], corners: Ring, rings: NDArray[np.int32]
) -> int:
    """Walk with the patch on the right. Each ring is its patch, and its span of `corners`."""
    found = used = 0
    for top in range(1, patches.shape[0]):
        for left in range(patches.shape[1]):
            patch = patches[top, left]
            if patch == 0 or patches[top - 1, left] == patch or passed[top, left]:
                continue
            start, row, column, down, across = used, top, left, 0, 1
            while not (across == 1 and passed[row, column]):
                passed[row, column] |= across == 1
                # The corner that this edge ends at, less the padding.
                corners[used, 0] = column - 1 + (across + down > 0)
                corners[used, 1] = row - 1 + (down - across > 0)
                # Turning left first joins a patch to itself across a corner, so that a hole
                # there touches the outline, and no ring touches itself.
                if patches[row + down - across, column + across + down] == patch:
                    row, column = row + down - across, column + across + down
                    down, across, used = -across, down, used + 1
                elif patches[row + down, column + across] == patch:
                    row, column = row + down, column + across
                else:
                    down, across, used = across, -down, used + 1
            corners[used, 0], corners[used, 1] = corners[start, 0], corners[start, 1]
            used += 1
            rings[found, 0], rings[found, 1], rings[found, 2] = patch, start, used
            found += 1
    return found
