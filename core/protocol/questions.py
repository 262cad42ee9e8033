"""Questions about a run's spectra, and their answers. Asking changes nothing.

A place is a row and a column of the map, where pixel (0, 0) spans 0…1 in both. NaN is "no value".
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from kayser.protocol.messages import Layer

MAX_CORNERS = 2000
MAX_LEAVES = 250
MAX_TILES_ASKED = 64

Polygon = Annotated[list[tuple[float, float]], Meta(min_length=3, max_length=MAX_CORNERS)]


class OfRun(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="request"
):
    run: str  # only a run whose map the daemon holds


class Reply(msgspec.Struct, frozen=True, kw_only=True, tag_field="reply"):
    pass


class AskPixel(OfRun, frozen=True, kw_only=True, tag="pixel"):
    row: int
    column: int


class AskRegion(OfRun, frozen=True, kw_only=True, tag="region"):
    polygon: Polygon


class AskClusters(OfRun, frozen=True, kw_only=True, tag="clusters"):
    pass


class AskTree(OfRun, frozen=True, kw_only=True, tag="tree"):
    pass


class AskLayer(OfRun, frozen=True, kw_only=True, tag="layer"):
    """`band` is the mean absorbance over `band_cm1`; with `over_cm1`, its ratio to that range's.

    A band has a value in rejected pixels too. A ratio has none there, nor where it would divide by
    zero or less.
    """

    kind: Literal["leaves", "reasons", "band"]
    tiles: Annotated[list[int], Meta(min_length=1, max_length=MAX_TILES_ASKED)]
    tree: str = ""  # for leaves: the tree's version
    band_cm1: tuple[float, float] | None = None
    over_cm1: tuple[float, float] | None = None


class Curve(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One pixel's spectrum, or the mean of several with their standard deviation."""

    pixels: int
    raw: list[float]  # absorbance
    corrected: list[float] = []  # none for a rejected pixel
    raw_spread: list[float] = []
    corrected_spread: list[float] = []
    place: tuple[int, int] | None = None  # of a single pixel


class Spectra(Reply, frozen=True, kw_only=True, tag="spectra"):
    """Of a pixel; of a region, its mean and then some of its pixels; or of each label in turn."""

    wavenumber: list[float]
    corrected_wavenumber: list[float]
    curves: list[Curve]
    provisional: bool  # the correction is not the final pass's
    rejection: str = ""  # of a pixel: why, in a sentence
    note: str = ""


class Tree(Reply, frozen=True, kw_only=True, tag="tree"):
    """A hierarchy whose leaves divide the tissue finely. Leaving out the last K − 1 merges gives K.

    Each leaf lies within one of the run's own clusters, and their number gives those very clusters.
    """

    version: str  # another whenever the leaves change
    merges: list[tuple[int, int, float]]  # two nodes and their height; merge i makes leaves + i
    pixels: list[int]  # of each leaf
    labels: list[int]  # the run's own cluster that holds each leaf
    means: Spectra  # of each leaf
    method: str  # in a few words
    provisional: bool
    estimated: bool = False  # `pixels` are from a sample until each tile's leaves were asked for


class Layers(Reply, frozen=True, kw_only=True, tag="layers"):
    """As many of the tiles as a moment allowed, and at least one. Ask again for the others.

    For leaves and reasons each byte is a leaf or a reason, and 255 is "none".
    """

    tiles: dict[int, Layer]
    names: dict[int, str] = {}  # of each reason


Question = AskPixel | AskRegion | AskClusters | AskTree | AskLayer
Replies = Spectra | Tree | Layers
