"""Bringing a run up to date with a vendor's files. A file that goes away never changes a run."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from kayser.files.fileset import FileImage
from kayser.files.raw import FilePiece, RawCube, Stamp, checksum_at, has_blank_stretch
from kayser.files.records import now
from kayser.files.run_folder import RunFolder
from kayser.files.run_writer import RunWriter
from kayser.files.tile_file import Role, TileHeader, VendorRows
from kayser.image import Region

# One mosaic can be read from several kinds of file. The reader takes the best that is there.
_STITCHED = (".dms", ".dat")
_RANKS = {".dmd": 2, **dict.fromkeys(_STITCHED, 1), ".drd": 0, ".seq": 0}


def is_another_slide(run: RunFolder, image: FileImage, was_emptied: bool) -> bool:
    """Whether these files have only taken over the name of the run's, which are gone."""
    recorded = _cubes(run)
    if not recorded or any(map(_is_intact, recorded)):
        return False
    if was_emptied:
        return True
    first = min((piece.cube for piece in image.pieces), key=lambda cube: cube.stamp.changed_ns)
    if _rank(first) < _rank(recorded[0]):  # they may be what is left of this very slide
        ended_ns = 1e9 * max(header.started.timestamp() for header in run.samples.values())
        return _suffix(first) not in _STITCHED and first.stamp.changed_ns > ended_ns
    paths = {cube.path for cube in recorded}
    # One file that is written again in place supersedes itself.
    return any(_stamp(Path(path)) is None for path in paths) or bool(run.closed and len(paths) > 1)


def _is_intact(cube: RawCube) -> bool:
    if (stamp := _stamp(Path(cube.path))) is None or stamp.size != cube.stamp.size:
        return False
    return stamp == cube.stamp or checksum_at(Path(cube.path), stamp) == cube.checksum


def take_in(
    run: RunWriter, image: FileImage, idle: bool, on_commit: Callable[[], None]
) -> list[str]:
    """Commit the tiles that are new or rewritten, and return the files that have to wait."""
    if _rank(image.pieces[0].cube) < max(map(_rank, _cubes(run)), default=0):
        return []  # the better files are being moved away
    recorded = {h.window: h.vendor for h in run.samples.values() if h.vendor}
    checked, waiting, changed = cache(partial(_with_checksum, idle=idle)), [], False
    for piece in image.pieces:
        old = recorded.get(piece.window)
        blank = piece.background.cube if piece.background else None
        # Only the background's path counts: a file that is written again under that name
        # belongs to a later slide.
        keeps_background = image.region.assumed and run.region and not run.region.assumed
        if old and _path(old.background) != _path(blank) and not keeps_background:
            old = None
        if old and replace(old.cube, checksum=None) == piece.cube:
            continue
        cube, background = checked(piece.cube), checked(blank) if blank else None
        if cube is None or (blank and background is None):
            waiting.append(Path(piece.cube.path).name)
        elif not old or replace(old.cube, stamp=cube.stamp) != cube:  # not merely touched
            covers = any(piece.window.overlaps(window) for window in recorded)
            if run.closed and covers and not run.rewritten_tiles():
                run.shelve_results()  # what they were made from is being overwritten
            run.declare(_region(run.region, image.region, tiles_changed=True))
            run.commit(_header(image, piece, VendorRows(cube, piece.first_row, background)))
            on_commit()
            changed = True
    # Metadata alone may be the next slide's, so it can only settle what a finished run had assumed.
    held = run.region
    settled = run.closed and held and held.wavenumber and (image.region.assumed or not held.assumed)
    if not changed and not settled:
        run.declare(_region(run.region, image.region, tiles_changed=False))
    return waiting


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


def _header(image: FileImage, piece: FilePiece, rows: VendorRows) -> TileHeader:
    return TileHeader(
        role=Role.SAMPLE,
        signal=piece.signal,
        region=image.name,
        window=piece.window,
        started=now(),
        pixel_size_um=image.pixel_size_um,
        transform=image.region.transform,
        vendor=rows,
    )
