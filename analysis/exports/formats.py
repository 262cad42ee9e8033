"""The formats, by extension, and what each can hold."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kayser.analysis.exports import envi, geojson, hdf5, matlab, ome_tiff, png, table
from kayser.analysis.exports.part import Part
from kayser.errors import KayserError

_AMIDE_I_CM1 = 1650.0
# Phosphate, amide III, CH₂ and wax, amide II, amide I and ester.
_TISSUE_BANDS_CM1 = (1080.0, 1236.0, 1462.0, 1545.0, _AMIDE_I_CM1, 1740.0)


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    write: Callable[[Part, Path], None]
    files: Callable[[Path], list[Path]] = lambda output: [output]  # the one that readers open last
    holds_spectra: bool = True
    holds_both: bool = True  # spectra and maps in one file
    takes_both: bool = False  # unless told otherwise
    one_plane: bool = False
    holds_parts: bool = False  # several images or cores in one file
    usual_bands_cm1: tuple[float, ...] = ()  # in place of whole spectra

    def suffix_of(self, output: Path) -> str:
        """As it was typed."""
        name = output.name
        return next((name[-len(s) :] for s in self.suffixes if name.lower().endswith(s)), "")


ENVI = Format("ENVI", (".hdr", ".img", ".dat"), envi.write_envi, envi.envi_files, holds_both=False)
CSV = Format("CSV", (".csv",), table.write_csv, table.csv_files)
FORMATS = (
    ENVI,
    Format("MATLAB", (".mat",), matlab.write_matlab),
    Format("HDF5", (".h5", ".hdf5"), hdf5.add_to_hdf5, takes_both=True, holds_parts=True),
    Format(
        "OME-TIFF",
        (".ome.tif", ".ome.tiff", ".tif", ".tiff"),
        ome_tiff.write_ome_tiff,
        takes_both=True,
        usual_bands_cm1=_TISSUE_BANDS_CM1,
    ),
    Format(
        "GeoJSON",
        (".geojson",),
        geojson.write_geojson,
        holds_spectra=False,
        holds_both=False,
        one_plane=True,
    ),
    Format(
        "PNG",
        (".png",),
        png.write_png,
        holds_both=False,
        one_plane=True,
        usual_bands_cm1=(_AMIDE_I_CM1,),
    ),
    CSV,
)


def format_of(output: Path) -> Format:
    for each in FORMATS:
        if (suffix := each.suffix_of(output)) and output.name.removesuffix(suffix).strip("."):
            return each
    choices = ", ".join(f"{each.suffixes[0]} ({each.name})" for each in FORMATS)
    raise KayserError(f"The output must be a name that ends in {choices}; got {output.name!r}.")
