"""Bringing a run up to date with a vendor's files. A file that goes away never changes a run."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from msgspec.structs import replace
from numpy.typing import NDArray

from kayser.errors import FormatError
from kayser.files.fileset import FileImage
from kayser.files.pieces import DecodedPiece
from kayser.files.raw import RawCube, Stamp, checksum_at
from kayser.files.runs.folder import RunFolder
from kayser.files.runs.records import Closed, now
from kayser.files.runs.tile_file import Copied, Frames, Role, TileHeader, VendorRows
from kayser.files.runs.writer import RunWriter
from kayser.files.unfilled import has_blank_stretch
from kayser.files.vendor_image import VendorImage
from kayser.image import Piece, Region
from kayser.tile import Window

# One mosaic can be read from several kinds of file. The reader takes the best that is there.
_STITCHED = (".dms", ".dat")
_RANKS = {".dmd": 2, **dict.fromkeys(_STITCHED, 1), ".drd": 0, ".seq": 0}


def is_another_slide(run: RunFolder, image: VendorImage, was_emptied: bool) -> bool:
    """Whether these files have only taken over the name of the run's, which are gone."""
    if not isinstance(image, FileImage):
        begun_ns = min(s.changed_ns for piece in image.pieces for s in piece.stamps.values())
        # One file that is written again in place supersedes itself.
        has_ended = was_emptied or (run.closed and len(image.files) > 1)
        if not (run.samples and has_ended and begun_ns > _ended_ns(run)):
            return False
        copies = {header.copied.values for header in run.samples.values() if header.copied}
        as_held = image.turned(next(iter(run.samples.values())).turn)
        return not any(_copy_of(as_held, piece)[1] in copies for piece in as_held.pieces)
    recorded = _cubes(run)
    if not recorded or any(map(_is_intact, recorded)):
        return False
    if was_emptied:
        return True
    first = min((piece.cube for piece in image.pieces), key=lambda cube: cube.stamp.changed_ns)
    if _rank(first) < _rank(recorded[0]):  # they may be what is left of this very slide
        return _suffix(first) not in _STITCHED and first.stamp.changed_ns > _ended_ns(run)
    paths = {cube.path for cube in recorded}
    # One file that is written again in place supersedes itself.
    return any(_stamp(Path(path)) is None for path in paths) or bool(run.closed and len(paths) > 1)


def can_be_made_whole(run: RunFolder, closed: Closed, was_away: bool) -> bool:
    """Whether its final pass may have lacked the vendor's files, and all of them are there now."""
    missed = any(header and header.vendor for header in map(run.headers.get, closed.unread))
    lacked = missed or (was_away and closed.analysis_error is not None)
    return lacked and all(map(_is_intact, _cubes(run)))


def _ended_ns(run: RunFolder) -> float:
    return 1e9 * max((header.started.timestamp() for header in run.samples.values()), default=0)


def _is_intact(cube: RawCube) -> bool:
    if (stamp := _stamp(Path(cube.path))) is None or stamp.size != cube.stamp.size:
        return False
    return stamp == cube.stamp or checksum_at(Path(cube.path), stamp) == cube.checksum


def take_in(
    run: RunWriter, image: VendorImage, idle: bool, on_commit: Callable[[], None]
) -> list[str]:
    """Commit the tiles that are new or rewritten, and return the files that have to wait."""
    first = next(iter(run.samples.values()), None)
    if first and run.region and first.turn != image.turn:
        # What was drawn or identified on the run holds only in the orientation that it began with.
        image = image.turned(first.turn).described(notes=run.region.notes)
    last_tile, waiting = run.last_tile, []

    def commit(window: Window, frames: Frames | None = None, **origin: Any) -> None:
        if run.closed and run.samples_meeting(window) and not run.rewritten_tiles():
            run.shelve_results()  # what they were made from is being overwritten
            run.shelve_teaching()
        run.declare(_region(run.region, image.region, tiles_changed=True))
        run.commit(_header(image, window, **origin), frames)
        on_commit()

    if _is_being_moved_away(run, image):
        return []
    if isinstance(image, FileImage):
        waiting = _point_to(run, image, idle, commit)
    else:
        _copy(run, image, idle, commit)
    # Metadata alone may be the next slide's, so it can only settle what a finished run had assumed.
    held = run.region
    settled = run.closed and held and held.wavenumber and (image.region.assumed or not held.assumed)
    if run.last_tile == last_tile and not settled:
        run.declare(_region(run.region, image.region, tiles_changed=False))
    return waiting


def _is_being_moved_away(run: RunFolder, image: VendorImage) -> bool:
    """What is left would then replace better files, or shift or shrink the image."""
    if not isinstance(image, FileImage):
        held = sum(header.window.pixels for header in run.samples.values())
        return len(image.files) > 1 and sum(p.window.pixels for p in image.pieces) < held
    cubes = _cubes(run)
    if _rank(image.pieces[0].cube) < max(map(_rank, cubes), default=0):
        return True
    hangs_on_others = image.turn or _suffix(image.pieces[0].cube) == ".mat"
    if not hangs_on_others or image.region.planned_tiles or image.complete:
        return False
    paths = {cube.path for cube in cubes}
    gone = next((path for path in paths if not Path(path).exists()), None)
    if gone and not paths.issuperset(piece.cube.path for piece in image.pieces):
        raise FormatError(f"{gone} has gone, so later tiles cannot be placed. Put it back.")
    return gone is not None


def _copy(run: RunWriter, image: VendorImage, idle: bool, commit: Callable[..., None]) -> None:
    recorded = {header.window: header.copied for header in run.samples.values()}
    identity = image.region.spectral_identity
    read_alike = run.closed or (run.region and run.region.spectral_identity == identity)
    for piece in image.pieces:
        old = recorded.get(piece.window)
        stamps = xxhash.xxh3_64_hexdigest(repr(sorted(piece.stamps.items())).encode())
        if old and old.stamps == stamps and read_alike:
            continue
        if isinstance(piece, DecodedPiece) and piece.growing and not idle:
            continue
        values, digest = _copy_of(image, piece)
        if not old or old.values != digest:  # not merely touched
            frames = Frames(values.reshape(-1, *piece.window.shape), values.dtype, image.wavenumber)
            commit(piece.window, frames, copied=Copied(stamps, digest))


def _copy_of(image: VendorImage, piece: Piece) -> tuple[NDArray[Any], str]:
    """Its values, and a digest of them and their meaning."""
    values = np.ascontiguousarray(piece.load(slice(None)).values)
    digest = xxhash.xxh3_128(repr(image.region.spectral_identity).encode())
    digest.update(values.data)
    return values, digest.hexdigest()


def _point_to(
    run: RunWriter, image: FileImage, idle: bool, commit: Callable[..., None]
) -> list[str]:
    recorded = {h.window: h.vendor for h in run.samples.values() if h.vendor}
    # A mosaic that grows upwards or to the left moves the tiles that it has.
    numbers = {_rows(h.vendor): n for n, h in run.samples.items() if h.vendor}
    checked, waiting = cache(partial(_with_checksum, idle=idle)), []
    for piece in image.pieces:
        old = recorded.get(piece.window)
        blank = piece.background.cube if piece.background else None
        # Only the background's path counts: a file that is written again under that name
        # belongs to a later slide.
        keeps_background = image.region.assumed and run.region and not run.region.assumed
        if old and _path(old.background) != _path(blank) and not keeps_background:
            old = None
        if old and _is_only_touched(old.cube, piece.cube):
            continue
        cube, background = checked(piece.cube), checked(blank) if blank else None
        if cube is None or (blank and background is None):
            waiting.append(Path(piece.cube.path).name)
        else:
            rows = VendorRows(cube, piece.first_row, background, piece.turn)
            earlier = (numbers[_rows(rows)],) if _rows(rows) in numbers else ()
            if any(run.headers[tile].window != piece.window for tile in earlier):
                run.shelve_teaching()  # what was drawn would now lie on other pixels
            commit(piece.window, vendor=rows, supersedes=earlier)
    return waiting


def _is_only_touched(held: RawCube, found: RawCube) -> bool:
    """If at all. A folder that is restored from a copy has new times throughout."""
    return replace(held, stamp=found.stamp, checksum=None) == found and (
        held.stamp == found.stamp or checksum_at(Path(found.path), found.stamp) == held.checksum
    )


def _rows(vendor: VendorRows) -> tuple[str, int, int]:
    return vendor.cube.path, vendor.cube.offset, vendor.first_row


def _region(held: Region | None, found: Region, tiles_changed: bool) -> Region:
    """A guess gives way to the metadata, and the metadata never to a guess that fits inside it."""
    if held is None or not found.assumed:
        return found
    fits = found.rows <= held.rows and found.columns <= held.columns
    alike = found.signal is held.signal and len(found.wavenumber) in (0, len(held.wavenumber))
    if not held.assumed and (not tiles_changed or (fits and alike)):
        return held
    known = held if held.wavenumber and not found.wavenumber else found
    return replace(known, rows=max(held.rows, found.rows), columns=max(held.columns, found.columns))


def _cubes(run: RunFolder) -> list[RawCube]:
    return [vendor.cube for tile in run.usable_tiles() if (vendor := run.headers[tile].vendor)]


def _suffix(cube: RawCube) -> str:
    return Path(cube.path).suffix.lower()


def _rank(cube: RawCube) -> int:
    return _RANKS.get(_suffix(cube), 1)


def _stamp(path: Path) -> Stamp | None:
    try:
        return Stamp.of(path.stat())
    except FileNotFoundError:
        return None


def _with_checksum(cube: RawCube, idle: bool) -> RawCube | None:
    """None for a file that has to wait."""
    # Zeros may be a part that is still to be filled in; only time can tell.
    if not idle and has_blank_stretch(cube):
        return None
    checksum = checksum_at(path := Path(cube.path), cube.stamp)
    # If it changed meanwhile, the next scan will see that.
    return replace(cube, checksum=checksum) if _stamp(path) == cube.stamp else None


def _path(cube: RawCube | None) -> str | None:
    return cube.path if cube else None


def _header(image: VendorImage, window: Window, **origin: Any) -> TileHeader:
    return TileHeader(
        role=Role.SAMPLE,
        signal=image.region.signal,
        region=image.name,
        window=window,
        started=now(),
        pixel_size_um=image.pixel_size_um,
        transform=image.region.transform,
        turn=image.turn,
        **origin,
    )
