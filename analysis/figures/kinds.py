"""The kinds of figure, and the one function that makes any of them from stored results."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import matplotlib.style

from kayser.analysis.figures.choice import correlations, pbm_curve, search_curves
from kayser.analysis.figures.clusters import cluster_maps
from kayser.analysis.figures.dendrogram import dendrogram
from kayser.analysis.figures.files import PICTURE_SUFFIXES, write_drawing
from kayser.analysis.figures.maps import band_maps, membership_maps, relief
from kayser.analysis.figures.parts import STYLE, Choices, Drawing
from kayser.analysis.figures.spectra import spectra
from kayser.analysis.results.stored import StoredRegion, open_regions
from kayser.errors import KayserError

_Path = str | os.PathLike[str]
_Draw = Callable[[Sequence[StoredRegion], Choices], Drawing]


@dataclass(frozen=True)
class SavedFigure:
    picture: Path
    table: Path
    notes: tuple[str, ...]


def _of_one_region(draw: Callable[[StoredRegion, Choices], Drawing]) -> _Draw:
    def checked(regions: Sequence[StoredRegion], choices: Choices) -> Drawing:
        if len({region.group.file.filename for region in regions}) > 1:
            raise KayserError("Only `clusters` shows several results. Name one.")
        if len(names := dict.fromkeys(region.name for region in regions)) > 1:
            raise KayserError(f"This figure shows one region. Give --region: {', '.join(names)}.")
        return draw(regions[0], choices)

    return checked


# How each kind is drawn, and the options that it heeds.
KINDS: dict[str, tuple[_Draw, tuple[str, ...]]] = {
    "clusters": (cluster_maps, ("clusters", "crop")),
    "bands": (_of_one_region(band_maps), ("band", "crop")),
    "memberships": (_of_one_region(membership_maps), ("cluster", "crop")),
    "spectra": (_of_one_region(spectra), ("cluster", "corrected")),
    "dendrogram": (_of_one_region(dendrogram), ()),
    "search": (_of_one_region(search_curves), ()),
    "correlations": (_of_one_region(correlations), ()),
    "relief": (_of_one_region(relief), ("cluster", "crop")),
    "pbm": (_of_one_region(pbm_curve), ()),
}


def save_figure(
    kind: str,
    results: _Path | Sequence[_Path],
    out: _Path,
    *,
    region: str | None = None,
    cluster: int | None = None,
    clusters: Sequence[int] = (),
    band: str | None = None,
    corrected: bool = False,
    crop: tuple[int, int, int, int] | None = None,
    overwrite: bool = False,
) -> SavedFigure:
    """Draw stored results as a PNG or SVG, and write the numbers beside it as CSV.

    `results` are results folders, their ``maps.h5``, or run folders. `cluster` and `band` choose
    one of each; `clusters` are cuts of a hierarchy; `corrected` shows spectra as they were
    clustered; `crop` is top, left, rows and columns, in pixels. Without `overwrite`, only an
    earlier figure is replaced.
    """
    if kind not in KINDS:
        raise KayserError(f"There is no figure {kind}. The kinds are {', '.join(KINDS)}.")
    draw, options = KINDS[kind]
    choices = Choices(cluster, tuple(clusters) or None, band, corrected, crop)
    for option, value in asdict(choices).items():
        if value is not None and value is not False and option not in options:
            users = ", ".join(name for name, (_, heeded) in KINDS.items() if option in heeded)
            raise KayserError(f"--{option} does not apply to {kind}, only to {users}.")
    if Path(out).suffix.lower() not in PICTURE_SUFFIXES:
        raise KayserError(f"The name {out} must end in {' or '.join(PICTURE_SUFFIXES)}.")
    paths = [results] if isinstance(results, str | os.PathLike) else results
    if not paths:
        raise KayserError("Name at least one result to draw.")

    with (
        open_regions([Path(path) for path in paths], region) as regions,
        matplotlib.style.context(["default", STYLE]),
    ):
        drawing = draw(regions, choices)
        return SavedFigure(*write_drawing(drawing, Path(out), overwrite), drawing.notes)
