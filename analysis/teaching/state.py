"""What a ledger of teaching comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from kayser.analysis.teaching import steps
from kayser.files.tables.sheet import folded
from kayser.protocol.teaching import Crop, LabelledRegion, Landmark


@dataclass
class Naming:
    map: str  # the file of the clusters as they were seen
    names: dict[int, str]


@dataclass
class Imported:
    """QuPath's annotations."""

    number: int
    outlines: str
    names: dict[str, str]  # here, for each class of the file
    crop: Crop | None = None


@dataclass
class Overlay:
    number: int
    jpeg: str
    size: tuple[int, int]  # width and height
    landmarks: list[Landmark] = field(default_factory=list)
    annotations: Imported | None = None


class State:
    def __init__(self, entries: Sequence[steps.Entry]) -> None:
        self.revision = len(entries)
        self.ids = {entry.id for entry in entries}
        self.namings: list[Naming] = []  # a later one paints over an earlier one
        self.regions: dict[int, LabelledRegion] = {}
        self.photograph: Overlay | None = None
        standing: list[tuple[int, steps.Step]] = []
        undone: list[tuple[int, steps.Step]] = []
        for number, entry in enumerate(entries, 1):
            if isinstance(entry, steps.Undone | steps.Redone):
                source, target = standing, undone
                if isinstance(entry, steps.Redone):
                    source, target = target, source
                target += source[-1:]
                del source[-1:]
            else:
                standing.append((number, entry))
                undone.clear()
        for number, step in standing:
            self._take(number, step)
        self.undo, self.redo = (steps.in_words(s[-1][1]) if s else "" for s in (standing, undone))

    @property
    def annotations(self) -> Imported | None:
        return self.photograph.annotations if self.photograph else None

    @property
    def classes(self) -> tuple[str, ...]:
        names = [name for naming in self.namings for name in naming.names.values()]
        names += self.annotations.names.values() if self.annotations else ()
        names += (region.name for region in self.regions.values())
        return tuple(dict.fromkeys(filter(None, names)))

    def spelled(self, name: str) -> str:
        """As the class is spelled already, if there is one that differs only in case or spacing."""
        return next((known for known in self.classes if folded(known) == folded(name)), name)

    def _take(self, number: int, step: steps.Step) -> None:
        match step:
            case steps.ClustersNamed():
                if not self.namings or self.namings[-1].map != step.map:
                    self.namings.append(Naming(step.map, {}))
                self.namings[-1].names |= step.names
            case steps.RegionLabelled():
                self.regions[number] = LabelledRegion(number, step.name, step.polygon)
            case steps.RegionRelabelled() if step.region in self.regions:
                self.regions[step.region] = replace(self.regions[step.region], name=step.name)
            case steps.ClassRenamed():
                self._rename(step.old, step.name)
            case steps.PhotographAdded():
                self.photograph = Overlay(number, step.jpeg, (step.width, step.height))
            case steps.LandmarksPlaced() if self.photograph:
                self.photograph.landmarks = step.landmarks
            case steps.AnnotationsAdded() if self.photograph:
                self.photograph.annotations = None
                first = {folded(name): name for name in reversed(step.classes)}
                names = {name: self.spelled(first[folded(name)]) for name in step.classes}
                self.photograph.annotations = Imported(number, step.outlines, names)
            case steps.AnnotationsScaled() if self.annotations:
                self.annotations.crop = step.crop
            case steps.Removed():
                self._remove(step.number)

    def _rename(self, old: str, new: str) -> None:
        for naming in self.namings:
            naming.names = {k: new if name == old else name for k, name in naming.names.items()}
        if imported := self.annotations:
            imported.names = {k: new if name == old else name for k, name in imported.names.items()}
        self.regions = {
            number: replace(region, name=new) if region.name == old else region
            for number, region in self.regions.items()
            if new or region.name != old
        }

    def _remove(self, number: int) -> None:
        self.regions.pop(number, None)
        if self.photograph and self.annotations and self.annotations.number == number:
            self.photograph.annotations = None
        if self.photograph and self.photograph.number == number:
            self.photograph = None
