"""The tissues of bowel and bladder, and what each is made of."""

from enum import IntEnum

import numpy as np


class Tissue(IntEnum):
    NONE = -1
    EPITHELIUM = 0
    MUCUS = 1
    LAMINA_PROPRIA = 2
    SUBMUCOSA = 3
    MUSCLE = 4
    LYMPHOID = 5
    TUMOUR = 6
    FAT = 7


# How much of each biochemical component, in the order of `BIOCHEMICALS`.
MAKE_UP = np.array(
    [
        [0.56, 0.08, 0.00, 0.07, 0.09, 0.02, 0.01],
        [0.24, 0.03, 0.00, 0.01, 0.00, 0.24, 0.00],
        [0.30, 0.06, 0.20, 0.04, 0.00, 0.01, 0.00],
        [0.03, 0.02, 0.50, 0.00, 0.00, 0.00, 0.00],
        [0.72, 0.02, 0.04, 0.01, 0.01, 0.00, 0.00],
        [0.52, 0.08, 0.00, 0.22, 0.00, 0.00, 0.00],
        [0.40, 0.30, 0.00, 0.12, 0.00, 0.00, 0.02],
        [0.20, 0.02, 0.06, 0.00, 0.00, 0.00, 0.11],
        [0.00, 0.00, 0.00, 0.00, 0.00, 0.00, 0.00],  # at index −1: no tissue
    ],
    np.float32,
)
