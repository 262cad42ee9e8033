"""A cohort's images, each held as no more than a way to open it and to know it again."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

import kayser
from kayser.analysis.arrays.sources import cores_of
from kayser.analysis.compute.blocks import require_sample
from kayser.analysis.model import Method, require_suited
from kayser.analysis.results.fingerprint import digest, files_behind, fingerprint
from kayser.analysis.results.folder import distinct_names
from kayser.errors import FormatError, KayserError, explain, is_unwritable
from kayser.files.raw import Stamp
from kayser.files.vendor_image import VendorImage
from kayser.image import Image, Region, Source


@dataclass(frozen=True)
class Member:
    name: str  # of its group and files
    source: Source
    region: Region
    scanned_pixels: int
    places: tuple[str, ...]  # of the cores that its run has located
    state: str  # a digest of everything that its results depend on

    def open(self) -> Image:
        image = kayser.open(self.source.path, **self.source.reading)
        self.require_unchanged(image)
        return replace(image, region=self.region)  # with its note of any saved overrides

    def require_unchanged(self, image: Image) -> None:
        if _state(image) != self.state:
            raise FormatError(
                f"{self.source.path} has changed since the analysis began. Run the command again."
            )


@dataclass
class Roll:
    """Who takes part, in the order given; and why each of the other inputs does not."""

    tell: Callable[[str], None]
    members: list[Member] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # by path

    def leave_out(self, path: str, cause: str) -> None:
        self.members = [member for member in self.members if member.source.path != path]
        self.left_out[path] = cause
        self.tell(f"Left out: {cause}" if path in cause else f"Left out {path}: {cause}")

    def require_members(self) -> None:
        if not self.members:
            cause = next(iter(self.left_out.values()))
            raise KayserError(f"No input could be analysed. For example: {cause}")

    def commonest_axis(self) -> tuple[float, ...]:
        """Or the shortest of several, which the others may hold. The order plays no part."""
        uses = Counter(member.region.wavenumber for member in self.members)
        return min(uses, key=lambda axis: (-uses[axis], len(axis), axis))

    def largest_first(self) -> list[Member]:
        """So that no worker is left alone with a large one at the end."""
        return sorted(self.members, key=lambda member: -member.scanned_pixels)


def enrol(
    inputs: Sequence[Path],
    reading: Mapping[str, Any],
    method: Method,
    tell: Callable[[str], None],
    progress: Callable[[float], None],
) -> Roll:
    """Read each input's headers. Files of one set, as a wildcard gives them, count once."""
    roll, waiting = Roll(tell), set(map(Path.resolve, inputs))
    axes: dict[tuple[float, ...], tuple[float, ...]] = {}  # those that suit, each held once
    for done, path in enumerate(inputs):
        progress(done / len(inputs))
        if path.resolve() not in waiting:
            continue
        waiting.remove(path.resolve())
        try:
            image = kayser.open(path, **reading)
            if isinstance(image, VendorImage):
                waiting -= set(map(Path.resolve, image.files))
            require_sample(image.region.signal)
            if image.region.wavenumber not in axes:
                require_suited(method, image.region)
            roll.members.append(_member(image, axes))
        except Exception as error:
            roll.leave_out(str(path.absolute()), cause_of(error))
    roll.members = _named(_without_repeats(roll.members))
    roll.require_members()
    return roll


def cause_of(error: Exception) -> str:
    """Whatever goes wrong with one input, foreseen or not, must not stop a thousand others."""
    if is_unwritable(error):  # which is no fault of the input
        raise error
    return explain(error) if isinstance(error, KayserError | OSError) else f"Unexpected {error!r}."


def stamps(paths: Iterable[Path]) -> list[Stamp | None]:
    """They tell even of a file that was replaced by one of the same size and date."""

    def stamp(path: Path) -> Stamp | None:
        with suppress(FileNotFoundError):
            return Stamp.of(path.stat())
        return None

    return list(map(stamp, paths))


def _member(image: Image, axes: dict[tuple[float, ...], tuple[float, ...]]) -> Member:
    assert image.source is not None
    axis, located = image.region.wavenumber, cores_of(image)
    return Member(
        image.name,
        image.source,
        msgspec.structs.replace(image.region, wavenumber=axes.setdefault(axis, axis)),
        sum(piece.window.pixels for piece in image.pieces),
        tuple(core.name for core in located.cores) if located else (),
        _state(image),
    )


def _state(image: Image) -> str:
    assert image.source is not None
    files, located = files_behind(image), cores_of(image)
    content = fingerprint(image), [str(file.resolve()) for file in files], stamps(files)
    region = msgspec.structs.replace(image.region, notes=())  # those differ when it is opened again
    return digest([image.source.reading, region, content, located and located.cores])


def _without_repeats(members: Iterable[Member]) -> list[Member]:
    """As when both a folder and a file in it are named."""
    first: dict[str, Member] = {}
    for member in members:
        first.setdefault(member.state, member)
    return list(first.values())


def _named(members: Sequence[Member]) -> list[Member]:
    places = {place for member in members for place in member.places}
    names = distinct_names([member.name for member in members], places)
    return [replace(member, name=name) for member, name in zip(members, names, strict=True)]
