"""The labels that are not clusters, and the colours of all labels."""

import colorsys
from collections.abc import Sequence

REJECTED = -1
NOT_SCANNED = -2
UNKNOWN = -3  # only in a map of classes: unlike the training data
MAX_CLUSTERS = 64

REJECTED_COLOUR = "#f2f0eb"
NOT_SCANNED_COLOUR = "#3a3f47"
UNKNOWN_COLOUR = "#000000"

# Okabe and Ito's set, then colours from Paul Tol's; both were made for colour-blind readers.
_DISTINCT = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#f0e442", "#332288", "#882255", "#999933", "#99ddcc", "#663300",
)  # fmt: skip
# The viewer can show others in their place, which were made for the same readers.
CLUSTER_PALETTES = {
    "Okabe-Ito": _DISTINCT,
    "Petroff": (
        "#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6",
        "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd",
    ),
}  # fmt: skip
# Evenly spaced stops of viridis and magma, by van der Walt and Smith, and of cividis, by Nuñez,
# Anderton and Renslow.
RAMP = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725")
RAMPS = {
    "Viridis": RAMP,
    "Cividis": (
        "#00224e", "#1a386f", "#434e6c", "#61656f", "#7d7c78",
        "#9b9476", "#bcae6c", "#dec958", "#fee838",
    ),
    "Magma": (
        "#000004", "#1d1147", "#51127c", "#832681", "#b73779",
        "#e75263", "#fc8961", "#fec488", "#fcfdbf",
    ),
}  # fmt: skip
_GOLDEN_TURN = 0.381966


def cluster_colour(index: int) -> str:
    """The colour of a cluster, as ``#rrggbb``."""
    if index < len(_DISTINCT):
        return _DISTINCT[index]
    rgb = colorsys.hls_to_rgb(index * _GOLDEN_TURN % 1, 0.35 + 0.17 * (index % 3), 0.65)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


def cluster_colours(palette: str) -> list[str]:
    """`MAX_CLUSTERS` colours: those of one of `CLUSTER_PALETTES`, and then the usual ones."""
    own = CLUSTER_PALETTES[palette]
    return [*own, *map(cluster_colour, range(len(own), MAX_CLUSTERS))]


def class_colours(count: int) -> tuple[str, ...]:
    """Of two classes the second, such as tumour, is vermilion."""
    return tuple(map(cluster_colour, (0, 5) if count == 2 else range(count)))


def ramp_palette() -> bytes:
    """RGB triples for a map of numbers: `RAMP` over the values 0 to 254, and 255 for "none"."""
    stops, colours = [bytes.fromhex(stop[1:]) for stop in RAMP], bytearray()
    for level in range(255):
        stop, along = divmod(level / 254.001 * (len(stops) - 1), 1)
        colours += bytes(
            round(a + along * (b - a)) for a, b in zip(*stops[int(stop) :][:2], strict=True)
        )
    return bytes(colours) + bytes.fromhex(REJECTED_COLOUR[1:])


def indexed_palette(colours: Sequence[str]) -> bytes:
    """RGB triples for a picture whose pixel values are ``labels - NOT_SCANNED``."""
    return bytes.fromhex("".join(c[1:] for c in (NOT_SCANNED_COLOUR, REJECTED_COLOUR, *colours)))


def class_palette(colours: Sequence[str]) -> bytes:
    """RGB triples for a picture whose pixel values are ``classes - UNKNOWN``."""
    return bytes.fromhex(UNKNOWN_COLOUR[1:]) + indexed_palette(colours)
