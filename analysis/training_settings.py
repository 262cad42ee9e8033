"""The `[training]` table of a recipe."""

from typing import Annotated, Literal

from msgspec import Meta

from kayser.analysis.preprocessing.step_base import Limit, Settings

MethodName = Literal[
    "auto", "lda", "svm", "forest", "plsda", "pls", "cnn", "cnn1d", "cnn-spatial"
]  # fmt: skip
_Share = Annotated[float, Meta(ge=0, le=1)]
_Width = Annotated[int, Meta(ge=1, le=512)]


class Training(Settings, frozen=True, kw_only=True):
    method: MethodName = "auto"
    samples: Annotated[int, Meta(ge=100, le=1_000_000)] = 20_000  # spectra, over the whole cohort
    folds: Annotated[int, Meta(ge=2, le=100)] = 5
    seed: Annotated[int, Meta(ge=0, lt=1 << 31)] = 0
    unknown_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.02  # of held-out ordinary pixels
    components: Annotated[int, Meta(ge=0, le=100)] = 0  # 0 leaves it to the method

    line_s: Limit = 0.3  # to tune to a selected line and take its frame
    sweep_band_s: Limit = 0.105  # for each band of a full sweep: 426 in 45 s

    svm_c: Limit = 1.0
    trees: Annotated[int, Meta(ge=1, le=1000)] = 100

    epochs: Annotated[int, Meta(ge=0, le=1000)] = 0  # 0 leaves it to the method
    image_side: Annotated[int, Meta(ge=8, le=128)] = 28  # this and the next three are for `cnn`
    filters: tuple[_Width, _Width] = (32, 64)
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.5
    dense: _Width = 128

    targets: tuple[float, float] = (1.0, 9.0)  # this and the rest are for `pls`
    keep_share: _Share = 0.95  # each core's largest clusters are kept until they cover this,
    keep_clusters: Annotated[int, Meta(ge=0, le=100)] = 0  # or so many are kept,
    smallest_cluster: _Share = 0.01  # but none with less than this share of the core

    def __post_init__(self) -> None:
        if not 0 <= self.targets[0] < self.targets[1] <= 10:
            raise ValueError("`targets` must rise, within the scale of 0 to 10")
