"""Following a vendor's folder: which acquisitions it holds, and which of their tiles are ready.

Nothing here writes to the folder.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from kayser.drivers.folder_changes import FolderChanges, SeenSet
from kayser.errors import FormatError, UnwritableError, explain
from kayser.files.fileset import FileSet, Kind, group_files
from kayser.files.overrides import Overrides
from kayser.files.raw import RawCube, Stamp
from kayser.files.reading import SetReader
from kayser.files.saved_overrides import read_with
from kayser.files.signals import DoubtError
from kayser.files.vendor_image import NoImageError, VendorImage
from kayser.files.vendors.agilent import AssumedAxis, background_axis, is_agilent_data
from kayser.files.vendors.agilent_interferograms import matching_backgrounds
from kayser.files.vendors.agilent_metadata import read_metadata
from kayser.files.vendors.numbered import count_spectra, gather
from kayser.files.vendors.opus_blocks import is_opus

Key = tuple[Path, str]  # an acquisition's folder, and its name in one spelling


@dataclass(frozen=True)
class WatchSettings:
    settle_s: float = 1.0  # a file is read once it has not changed for this long
    idle_s: float = 15 * 60  # an unfinished acquisition ends when nothing has changed for this long
    axis_cm1: tuple[float, float] | None = None  # first and last band, until a .dmt says otherwise
    overrides: Overrides = field(default_factory=Overrides)


@dataclass(frozen=True)
class Acquisition:
    """What is ready of one acquisition."""

    key: Key
    image: VendorImage | None
    problems: tuple[str, ...]
    complete: bool
    idle: bool


@dataclass
class FolderWatcher:
    changes: FolderChanges
    settings: WatchSettings
    quiet_s: float = math.inf  # since any acquisition changed or went, as of the last poll
    next_look_s: float = math.inf  # when time alone will change the answer
    present: set[Key] = field(default_factory=set)  # as of the last poll
    found_at_start: set[Key] | None = None  # when the folder was first there
    _reported: dict[Key, object] = field(default_factory=dict)  # in brief, as files are many
    _passed_over: set[Key] = field(default_factory=set)  # such as a log, which never goes quiet
    _went_s: float = -math.inf

    def poll(self) -> Iterator[Acquisition]:
        """The acquisitions that have changed, settled or gone idle since they were last yielded.

        The most recently written comes first, so that a backlog does not hold up a live scan.
        """
        seen = self.changes.scan(partial(gather, overrides=self.settings.overrides))
        ages_s = [age_s for one in seen for age_s in one.steady_s.values()]
        limits_s = (self.settings.settle_s, self.settings.idle_s)
        wanted = (one for one in seen if _key(one) not in self._passed_over)
        if self.present - self._passed_over - set(map(_key, seen)):
            self._went_s = time.monotonic()
        self.quiet_s = min(
            [time.monotonic() - self._went_s, *(min(one.steady_s.values()) for one in wanted)]
        )
        waits_s = (limit - age for age in ages_s for limit in limits_s if age < limit)
        self.next_look_s = min(waits_s, default=math.inf)

        backgrounds: dict[Path, dict[Path, Stamp]] = {}
        for one in seen:
            for path in filter(None, map(one.files.members.get, (".bsp", ".seq"))):
                if one.steady_s[path] >= limits_s[0]:
                    backgrounds.setdefault(one.files.folder, {})[path] = one.stamps[path]
        self.present = set(map(_key, seen))
        if self.found_at_start is None and not self.changes.outage:
            self.found_at_start = self.present
        self._passed_over &= self.present
        self._reported = {key: self._reported[key] for key in self.present & self._reported.keys()}
        for one in sorted(seen, key=lambda s: -max(t.modified_ns for t in s.stamps.values())):
            ready = {p: t for p, t in one.stamps.items() if one.steady_s[p] >= limits_s[0]}
            idle = min(one.steady_s.values()) >= max(limits_s)
            folders = (one.files.folder, *one.files.folder.parents)
            lacks_axis = one.files.is_mosaic and one.files.members.get(".dmt") not in ready
            needs_others = lacks_axis or one.files.has_only_interferograms
            nearby = [backgrounds[f] for f in folders if f in backgrounds] if needs_others else []
            state = (hash(frozenset(ready.items())), len(one.stamps), idle, nearby)
            if ready and self._reported.get(_key(one)) != state:
                if acquisition := self._read(one, ready, idle, nearby):
                    yield acquisition
                self._reported[_key(one)] = state

    def forget(self, key: Key) -> None:
        """Have the next poll yield an acquisition again, changed or not."""
        self._reported.pop(key, None)

    def _read(
        self, one: SeenSet, ready: dict[Path, Stamp], idle: bool, nearby: list[dict[Path, Stamp]]
    ) -> Acquisition | None:
        """None for files that are no image, and for an Agilent background."""
        files, settled = one.files, len(ready) == len(one.stamps)
        if not (settled or files.grows):
            return None
        begun_ns = min(stamp.modified_ns for stamp in one.stamps.values())
        read = SetReader(
            files,
            ready,
            partial(self._assume, nearby),
            partial(_latest_background, nearby, begun_ns),
        )
        try:
            _require_image(files, self.settings.overrides)
            _require_text(files.paths[0])
            image, _ = read_with(read, self.settings.overrides)
        except NoImageError:
            if files.kind is Kind.TABLE:
                self._passed_over.add(_key(one))
            return None
        except (FormatError, UnwritableError, OSError) as error:
            problems = (explain(error),) if settled and (idle or not files.is_mosaic) else ()
            return Acquisition(_key(one), None, problems, False, idle)
        self._passed_over.discard(_key(one))
        if not all(piece.stamps.items() <= ready.items() for piece in image.pieces):
            return None  # it changed while being read, and the next scan will see that
        complete = image.complete and settled and bool(image.region.wavenumber)
        return Acquisition(_key(one), image, image.problems, complete, idle)

    def _assume(self, nearby: list[dict[Path, Stamp]], bands: int) -> AssumedAxis | None:
        if ends_cm1 := self.settings.axis_cm1:
            return AssumedAxis(
                np.linspace(min(ends_cm1), max(ends_cm1), bands), "the --axis setting"
            )
        metadata = ([p for p in folder if p.suffix.lower() == ".bsp"] for folder in nearby)
        return next(filter(None, (background_axis(paths, bands) for paths in metadata)), None)


def _latest_background(
    nearby: list[dict[Path, Stamp]], begun_ns: int, sample: RawCube
) -> Path | None:
    """In the nearest folder with any that fit, the last from before the mosaic, else the first."""
    for stamps in nearby:
        sets = group_files(next(iter(stamps)).parent, (path.name for path in stamps))
        found = sorted((stamps[p].modified_ns, p) for p in matching_backgrounds(sets, sample))
        if found:
            return max((each for each in found if each[0] <= begun_ns), default=found[0])[1]
    return None


def _require_text(path: Path) -> None:
    if (shown := str(path).encode(errors="replace").decode()) != str(path):
        raise FormatError(
            f"The name {shown} is not valid UTF-8, so no run can record it. Rename it."
        )


def _key(one: SeenSet) -> Key:
    return one.files.folder, one.files.key


def _require_image(files: FileSet, overrides: Overrides) -> None:
    """A lone spectrum makes no map, and Kayser's own export has had one."""
    path = files.paths[0]
    if files.kind is Kind.SET:
        is_described = files.members.keys() & {".hdr", ".bsp"}
        is_image = files.is_mosaic or (is_described and not _is_agilent_background(files))
    elif files.grows or files.kind is Kind.FSM:
        is_image = True
    elif files.kind is Kind.HDF5 or (files.kind is Kind.OPUS and not is_opus(path)):
        is_image = False
    else:
        try:
            is_image = count_spectra(path, overrides) > 1
        except DoubtError:  # a saved unit may settle it, and the count is the same in any
            is_image = count_spectra(path, replace(overrides, axis_unit="cm-1")) > 1
    if not is_image:
        raise NoImageError(f"{path} is no image.")


def _is_agilent_background(files: FileSet) -> bool:
    """Only the .bsp tells an Agilent sample from a background; its ENVI header does not."""
    if ".bsp" in files.members:
        return read_metadata(files.members[".bsp"]).is_background
    if (data := files.envi_data or files.members.get(".seq")) and is_agilent_data(data):
        raise FormatError(f"{data} has no .bsp or .dmt file to say whether it is a sample.")
    return False
