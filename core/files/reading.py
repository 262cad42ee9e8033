"""From the files of one acquisition to its image as stored, for `kayser.open` and the watcher."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from kayser.errors import FormatError
from kayser.files.fileset import ENVI_DATA_SUFFIXES, FileSet, Kind
from kayser.files.overrides import Overrides
from kayser.files.own_export import EXPORT_FORMAT
from kayser.files.vendor_image import VendorImage
from kayser.files.vendors import agilent, spero
from kayser.files.vendors.agilent_interferograms import BackgroundSource, read_interferograms
from kayser.files.vendors.envi import EnviHeader, read_envi
from kayser.files.vendors.grids import on_grid
from kayser.files.vendors.numbered import read_numbered
from kayser.files.vendors.opus_blocks import is_opus, read_blocks
from kayser.files.vendors.opus_interferograms import (
    has_only_interferograms,
    read_opus_interferograms,
)
from kayser.files.vendors.single_files import read_file, require_fitting_name


@dataclass(frozen=True)
class SetReader:
    """Reads a set's headers with the reader that its members call for."""

    files: FileSet
    ready: Collection[Path]  # a set that grows is read from these alone
    assume_axis: agilent.AxisSource
    assume_background: BackgroundSource
    from_interferograms: bool = False
    background: Path | None = None

    @property
    def maker(self) -> str:
        """As `FileSet.maker`, which has only names to go by."""
        files = self.files
        if files.kind is Kind.MAT and not any(map(spero.is_field, files.paths)):
            return ""
        data = None if files.maker else files.envi_data
        return "Agilent" if data and agilent.is_agilent_data(data) else files.maker

    @property
    def is_export(self) -> bool:
        """Whether Kayser wrote it."""
        files = self.files
        if not files.maker and (header := files.members.get(".hdr")):
            return bool(EnviHeader(header).text("kayser.format"))
        if files.kind is Kind.TABLE and (beside := Path(f"{files.paths[0]}.json")).is_file():
            return EXPORT_FORMAT.encode() in beside.read_bytes()
        return files.kind is Kind.HDF5

    def __call__(self, overrides: Overrides) -> VendorImage:
        image = self._image(overrides)
        grid = overrides.stated_grid
        # The readers of numbered files and of series lay the grid themselves.
        laid = self.files.numbered or self.files.kind is Kind.OPUS
        if grid and (
            image.shape[:2] != (grid.rows, grid.columns) or (grid.serpentine and not laid)
        ):
            if image.region.columns > 1 or image.region.transform:
                raise FormatError(
                    f"{image.name} has a grid of its own, {image.shape[0]} × {image.shape[1]}. "
                    "Omit --grid."
                )
            image = on_grid(image, grid)
        return dataclasses.replace(image, files=tuple(self.files.paths))

    def _image(self, overrides: Overrides) -> VendorImage:
        files, path = self.files, self.files.paths[0]
        if files.kind is Kind.SET:
            return self._agilent_or_envi(overrides)
        if files.kind is Kind.OPUS and not files.numbered:
            if not is_opus(path):
                require_fitting_name(path)
            opus = read_blocks(path)
            if self.from_interferograms or has_only_interferograms(opus):
                return read_opus_interferograms(opus, self.background)
        if self.from_interferograms:
            raise FormatError(f"Kayser reads no interferograms from {path}.")
        if files.numbered and (grid := overrides.stated_grid):
            return read_numbered(files, grid, overrides, self.ready)
        if files.fields:
            ready = [field for field in files.fields if field in self.ready]
            return spero.read_mosaic(files.folder, ready, overrides)
        return read_file(path, overrides)

    def _agilent_or_envi(self, overrides: Overrides) -> VendorImage:
        files, signal = self.files, overrides.stated_signal
        if files.maker and overrides.axis_unit not in (None, "cm-1"):
            raise FormatError(f"{files.name} is Agilent data, in cm-1. Omit --axis-unit.")
        if self.from_interferograms or files.has_only_interferograms:
            return read_interferograms(files, self.background, self.assume_background, self.ready)
        if files.is_mosaic:
            return agilent.read_mosaic(files, self.assume_axis, signal, self.ready)
        if ".bsp" in files.members:
            return agilent.read_single_tile(files, signal)
        header, data = files.members.get(".hdr"), files.envi_data
        rivals = [files.members[s].name for s in ENVI_DATA_SUFFIXES if s in files.members]
        if len(rivals) > 1:
            raise FormatError(
                f"{files.folder / files.name} has several data files, {' and '.join(rivals)}, "
                "for one header. Move all but one away."
            )
        for path in files.paths:
            require_fitting_name(path)
        if header and data:
            return read_envi(header, data, overrides, bottom_up=agilent.is_agilent_data(data))
        missing = "data file" if header else ".hdr header or .bsp file"
        raise FormatError(f"{files.paths[0]} has no {missing} of the same name beside it.")
