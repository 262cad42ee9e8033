"""The lines of a ledger of teaching. Large things lie beside it, in files that a line names."""

from typing import Annotated

from msgspec import Meta

from kayser.files.runs.journal import Stamped
from kayser.protocol.teaching import Crop, Landmark, Ring

FileName = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\.[a-z]+\Z")]


class Line(Stamped, frozen=True, kw_only=True):
    """It is known by its number in the ledger, from 1."""

    id: str = ""  # of the command that wrote it


class ClustersNamed(Line, frozen=True, kw_only=True, tag="clusters"):
    """Names go with the pixels of the map as it was seen, and never with a cluster's number."""

    map: FileName
    names: dict[int, str]  # an empty one takes names away


class RegionLabelled(Line, frozen=True, kw_only=True, tag="region"):
    name: str
    polygon: Ring  # rows and columns


class RegionRelabelled(Line, frozen=True, kw_only=True, tag="relabelled"):
    region: int
    name: str


class ClassRenamed(Line, frozen=True, kw_only=True, tag="renamed"):
    old: str
    name: str  # an empty one forgets the class


class PhotographAdded(Line, frozen=True, kw_only=True, tag="photograph"):
    jpeg: FileName
    width: int  # of the original, in whose pixels landmarks are given
    height: int


class LandmarksPlaced(Line, frozen=True, kw_only=True, tag="landmarks"):
    landmarks: list[Landmark]


class AnnotationsAdded(Line, frozen=True, kw_only=True, tag="annotations"):
    outlines: FileName
    classes: list[str]


class AnnotationsScaled(Line, frozen=True, kw_only=True, tag="scaled"):
    crop: Crop


class Removed(Line, frozen=True, kw_only=True, tag="removed"):
    number: int


class Undone(Line, frozen=True, kw_only=True, tag="undone"):
    pass


class Redone(Line, frozen=True, kw_only=True, tag="redone"):
    pass


Step = (
    ClustersNamed
    | RegionLabelled
    | RegionRelabelled
    | ClassRenamed
    | PhotographAdded
    | LandmarksPlaced
    | AnnotationsAdded
    | AnnotationsScaled
    | Removed
)
Entry = Step | Undone | Redone


def in_words(step: Step) -> str:
    """To follow "Undo" or "Redo"."""
    match step:
        case ClustersNamed():
            names = ", ".join(dict.fromkeys(filter(None, step.names.values())))
            return f"naming {names}" if names else "taking a name away"
        case RegionLabelled():
            return f"drawing a region of {step.name}"
        case RegionRelabelled():
            return f"labelling a region {step.name}"
        case ClassRenamed():
            return f"{'renaming' if step.name else 'forgetting'} {step.old}"
        case PhotographAdded():
            return "adding the photograph"
        case LandmarksPlaced():
            return "changing the landmarks"
        case AnnotationsAdded():
            return "adding the annotations"
        case AnnotationsScaled():
            return "scaling the annotations"
        case Removed():
            return "the removal"
