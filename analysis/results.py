"""What an analysis found."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.model import LabelMap, Model, SpectrumSums
from kayser.analysis.program import Reasons
from kayser.analysis.reasons import Reason
from kayser.axis import Axis
from kayser.errors import KayserError
from kayser.image import Region
from kayser.palette import cluster_colour


@dataclass(frozen=True, eq=False)
class RegionMaps:
    """The maps of one image, rows × columns with row 0 at the top."""

    region: Region
    labels: LabelMap  # 0 … K − 1, −1 rejected, −2 not scanned
    reasons: Reasons  # a `Reason` for each rejected pixel, else 0
    sums: SpectrumSums
    notes: tuple[str, ...]

    @property
    def rejections(self) -> dict[str, int]:
        counts = {r.key: int(np.count_nonzero(self.reasons == int(r))) for r in Reason if r}
        return {reason: count for reason, count in counts.items() if count}


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    model: Model
    regions: Sequence[RegionMaps]

    @property
    def labels(self) -> LabelMap:
        """int16, rows × columns: 0 … K − 1 by falling size, −1 rejected, −2 not scanned."""
        return self._only_region.labels

    @property
    def reasons(self) -> Reasons:
        """A `Reason` for each rejected pixel, else 0."""
        return self._only_region.reasons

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

    def save(
        self, folder: str | os.PathLike[str], colours: Sequence[str] = ()
    ) -> dict[str, object]:
        """Write ``maps.h5``, a PNG for each map and ``summary.json``, and return the summary."""
        from kayser.analysis.result_files import save_result  # h5py and Pillow are slow to import

        usual = [cluster_colour(label) for label in range(len(self.model.centres))]
        return save_result(self, Path(folder), colours or usual)

    @property
    def _only_region(self) -> RegionMaps:
        if len(self.regions) != 1:
            raise KayserError(f"This result has {len(self.regions)} images; use result.regions[i].")
        return self.regions[0]

    def __repr__(self) -> str:
        names = ", ".join(maps.region.name for maps in self.regions)
        return f"<Result: {len(self.model.centres)} clusters in {names}>"
