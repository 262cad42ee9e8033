"""Teaching: names for clusters, labelled regions, and a photograph with its QuPath annotations.

A place on the map is a row and a column, and one on a photograph is x and y in the pixels of the
file that was sent. Every command is answered with `Taught`.
"""

from typing import Annotated

import msgspec
from msgspec import Meta

from kayser.protocol.questions import MAX_LEAVES, OfRun, Polygon, Reply

MAX_FILE_BYTES = 64 << 20
MAX_LANDMARKS = 50
MAX_NAME_LENGTH = 60

Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
Cluster = Annotated[int, Meta(ge=0, lt=MAX_LEAVES)]
Coordinate = Annotated[float, Meta(gt=-1e9, lt=1e9)]
File = Annotated[bytes, Meta(max_length=MAX_FILE_BYTES)]
Ring = list[tuple[float, float]]


class Cut(msgspec.Struct, frozen=True, kw_only=True):
    """A viewer's own K."""

    tree: str  # its version
    labels: Annotated[list[Cluster], Meta(min_length=1, max_length=MAX_LEAVES)]  # of each leaf


class Landmark(msgspec.Struct, frozen=True, kw_only=True):
    """One feature, on the photograph and on the map."""

    x: Coordinate
    y: Coordinate
    row: Coordinate
    column: Coordinate


class Crop(msgspec.Struct, frozen=True, kw_only=True):
    """What the photograph shows of the picture that was annotated, in that picture's pixels."""

    width: Annotated[float, Meta(ge=1, lt=1e9)]
    left: Coordinate = 0
    top: Coordinate = 0


class AskTeaching(OfRun, frozen=True, kw_only=True, tag="teaching"):
    cut: Cut | None = None
    unless: str = ""  # a stamp: while it holds, the answer is `Unchanged`


class AskPhotograph(OfRun, frozen=True, kw_only=True, tag="photograph"):
    pass


class AskOutlines(OfRun, frozen=True, kw_only=True, tag="outlines"):
    pass


class AskLabels(OfRun, frozen=True, kw_only=True, tag="labels"):
    """A picture of the pixels that would be trained on."""

    colours: dict[str, Annotated[str, Meta(pattern=r"^#[0-9a-f]{6}\Z")]]  # by class


class TeachingCommand(OfRun, frozen=True, kw_only=True):
    id: Annotated[str, Meta(min_length=1, max_length=64)]  # a repeat has no second effect


class NameClusters(TeachingCommand, frozen=True, kw_only=True, tag="name-clusters"):
    """Name the pixels that these clusters hold now. One name merges, and an empty one unnames."""

    names: Annotated[list[tuple[Cluster, Name]], Meta(min_length=1, max_length=MAX_LEAVES)]
    # Of the run's own clusters, as seen: another map is refused.
    pixels: Annotated[tuple[int, ...], Meta(max_length=MAX_LEAVES)] = ()
    cut: Cut | None = None


class LabelRegion(TeachingCommand, frozen=True, kw_only=True, tag="label-region"):
    name: Name
    polygon: Polygon


class RelabelRegion(TeachingCommand, frozen=True, kw_only=True, tag="relabel-region"):
    region: int
    name: Name


class RenameClass(TeachingCommand, frozen=True, kw_only=True, tag="rename-class"):
    old: Name
    name: Name  # an empty one forgets the class


class AddPhotograph(TeachingCommand, frozen=True, kw_only=True, tag="add-photograph"):
    """It replaces an earlier one, with that one's landmarks and annotations."""

    file: File


class PlaceLandmarks(TeachingCommand, frozen=True, kw_only=True, tag="place-landmarks"):
    photograph: int
    landmarks: Annotated[list[Landmark], Meta(max_length=MAX_LANDMARKS)]  # all of them


class AddAnnotations(TeachingCommand, frozen=True, kw_only=True, tag="add-annotations"):
    """QuPath's GeoJSON, which replaces earlier annotations. It does not say its picture's size."""

    photograph: int
    file: File


class ScaleAnnotations(TeachingCommand, frozen=True, kw_only=True, tag="scale-annotations"):
    annotations: int
    crop: Crop


class Remove(TeachingCommand, frozen=True, kw_only=True, tag="remove-taught"):
    number: int  # of a region, the photograph or the annotations


class Undo(TeachingCommand, frozen=True, kw_only=True, tag="undo"):
    revision: int  # as seen, so that nobody undoes a step that another has just taken
    redo: bool = False


class ClusterName(msgspec.Struct, frozen=True):
    """The name that most of a cluster's named pixels have. Only they are trained on."""

    name: str = ""
    share: float = 0  # of the cluster's pixels
    confirmed: bool = True  # all of them have it, or none has any


class TaughtClass(msgspec.Struct, frozen=True):
    name: str
    pixels: int  # of tissue


class LabelledRegion(msgspec.Struct, frozen=True):
    number: int
    name: str
    polygon: Ring


class Fit(msgspec.Struct, frozen=True, kw_only=True):
    """How the photograph lies on the map. Distances are in `unit`."""

    matrix: list[list[float]]  # 2 × 3: from (x, y, 1) to the map's column and row
    affine: bool  # stretched and sheared, and not only turned and scaled
    mirrored: bool
    turn_degrees: float  # clockwise, after any mirroring of left and right
    residuals: list[float]  # of each landmark
    residual: float  # their root mean square
    unit: str  # µm, or pixels of the map


class Photograph(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    width: int
    height: int
    landmarks: list[Landmark]
    fit: Fit | None
    problem: str  # why it does not count as registered


class Annotations(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    shapes: int
    bounds: tuple[float, float, float, float]  # left, top, right and bottom, in their own pixels
    crop: Crop | None
    problem: str  # why they cannot be laid on the map


class Teaching(Reply, frozen=True, kw_only=True, tag="teaching"):
    stamp: str
    revision: int
    clusters: list[ClusterName]  # the run's own, or the cut's; none before any is named
    pixels: list[int]  # of the run's own clusters, to tell which map this describes
    classes: list[TaughtClass]
    regions: list[LabelledRegion]
    photograph: Photograph | None
    annotations: Annotations | None
    undo: str  # the step that would be undone, in words
    redo: str
    data: str  # what to give `kayser train`
    problem: str  # why it would refuse


class Unchanged(Reply, frozen=True, kw_only=True, tag="unchanged"):
    pass


class Taught(Reply, frozen=True, kw_only=True, tag="taught"):
    revision: int


class Picture(Reply, frozen=True, kw_only=True, tag="picture"):
    photograph: int
    jpeg: bytes  # reduced, if it was large


class Labels(Reply, frozen=True, kw_only=True, tag="labels"):
    png: bytes  # clear where a pixel has no class
    step: int  # it shows every so many rows and columns


class Outline(msgspec.Struct, frozen=True):
    name: str
    rings: list[Ring]  # the outline and then its holes, as x and y in the annotations' own pixels


class Outlines(Reply, frozen=True, kw_only=True, tag="outlines"):
    """Thinned for drawing."""

    annotations: int
    outlines: list[Outline]


Question = AskTeaching | AskPhotograph | AskOutlines | AskLabels
Command = (
    NameClusters
    | LabelRegion
    | RelabelRegion
    | RenameClass
    | AddPhotograph
    | PlaceLandmarks
    | AddAnnotations
    | ScaleAnnotations
    | Remove
    | Undo
)
Replies = Teaching | Unchanged | Taught | Picture | Outlines | Labels
