"""What an analysis found."""

import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.labelling import LabelMap, SpectrumSums
from kayser.analysis.model import Model
from kayser.analysis.preprocessing.program import Reasons
from kayser.analysis.reasons import Reason
from kayser.axis import Axis
from kayser.errors import KayserError
from kayser.files.durable import reserve
from kayser.files.home import scratch_folder
from kayser.image import Region

if TYPE_CHECKING:
    from kayser.analysis.arrays.filing import FiledCore
    from kayser.analysis.classifying.class_maps import ClassMaps
    from kayser.analysis.results.fingerprint import RecordedSource

Layer = NDArray[np.float32]

_LARGEST_LAYER_IN_MEMORY_BYTES = 1 << 24


def new_layer(shape: tuple[int, ...]) -> Layer:
    """An array of NaN. A large one lives in a file that goes when it does, and not in memory."""
    if (size := 4 * math.prod(shape)) <= _LARGEST_LAYER_IN_MEMORY_BYTES:
        return np.full(shape, np.nan, np.float32)
    with scratch_folder() as folder, tempfile.TemporaryFile(dir=folder) as file:
        reserve(file, size)
        layer: Layer = np.memmap(file, np.float32, "r+", shape=shape)
    layer.fill(np.nan)
    return layer


def count_rejections(reasons: Reasons) -> dict[str, int]:
    counts = {r.key: int(np.count_nonzero(reasons == int(r))) for r in Reason if r}
    return {reason: count for reason, count in counts.items() if count}


@dataclass(frozen=True, eq=False)
class RegionMaps:
    """The maps of one image, rows × columns with row 0 at the top."""

    region: Region
    model: Model
    labels: LabelMap  # 0 … K − 1, −1 rejected, −2 not scanned
    reasons: Reasons  # a `Reason` for each rejected pixel, else 0
    sums: SpectrumSums
    notes: tuple[str, ...]
    leaves: LabelMap | None  # of a hierarchy
    memberships: Layer | None  # K × rows × columns; NaN outside the tissue, as in `bands`
    bands: Mapping[str, Layer]
    band_units: Mapping[str, str]
    classified: "ClassMaps | None" = None
    cores: "tuple[FiledCore, ...]" = ()  # of an array whose cores were located
    source: "RecordedSource | None" = None  # of an image that was opened from a path

    @property
    def rejections(self) -> dict[str, int]:
        return count_rejections(self.reasons)

    @property
    def layers(self) -> dict[str, Layer]:
        """Every map of numbers, by name."""
        shares = () if self.memberships is None else self.memberships
        return {
            **{f"membership-{label}": share for label, share in enumerate(shares)},
            **self.bands,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    regions: Sequence[RegionMaps]

    @property
    def model(self) -> Model:
        if any(maps.model is not self.regions[0].model for maps in self.regions):
            raise KayserError("Each image has a model of its own; use result.regions[i].model.")
        return self.regions[0].model

    @property
    def labels(self) -> LabelMap:
        """int16, rows × columns: 0 … K − 1 by falling size, −1 rejected, −2 not scanned."""
        return self._only_region.labels

    @property
    def reasons(self) -> Reasons:
        """A `Reason` for each rejected pixel, else 0."""
        return self._only_region.reasons

    @property
    def memberships(self) -> Layer | None:
        """For fuzzy c-means, K × rows × columns, with NaN outside the tissue."""
        return self._only_region.memberships

    @property
    def bands(self) -> Mapping[str, Layer]:
        """The recipe's chemical maps, by name."""
        return self._only_region.bands

    @property
    def classified(self) -> "ClassMaps | None":
        """With a classifier, its maps and the result of each core."""
        return self._only_region.classified

    @property
    def wavenumber(self) -> Axis:
        """The axis of `mean_spectra`: the run of bands that the recipe reads."""
        return self.model.program.wavenumber

    @property
    def mean_spectra(self) -> NDArray[np.float32]:
        """Each cluster's mean uncorrected absorbance, clusters × bands."""
        total = SpectrumSums.zeros(len(self.model.centres), self.wavenumber.size)
        for maps in self.regions:
            total.add(maps.sums)
        return total.means()

    @property
    def notes(self) -> list[str]:
        """What was assumed, or left out."""
        return [note for maps in self.regions for note in maps.notes]

    def save(self, folder: str | os.PathLike[str]) -> dict[str, object]:
        """Write ``maps.h5``, the model, a PNG for each map and the summary, which is returned."""
        from kayser.analysis.results.folder import save_result  # h5py and Pillow are slow to import

        return save_result(self, Path(folder))

    @property
    def _only_region(self) -> RegionMaps:
        if len(self.regions) != 1:
            raise KayserError(f"This result has {len(self.regions)} images; use result.regions[i].")
        return self.regions[0]

    def __repr__(self) -> str:
        return f"<Result of {', '.join(maps.region.name for maps in self.regions)}>"
