"""Telling a file that has its full length from one that a vendor's program has yet to fill."""

from kayser.errors import FormatError
from kayser.files.raw import RawCube


def has_blank_stretch(cube: RawCube) -> bool:
    """Whether a whole frame's or row's worth of zeros, or the cube's end, may be still to fill."""
    try:
        if cube.deflated:  # its own checksum tells
            cube.read_bytes(0, 1)
            return False
        if cube.pixel_suffix_bytes:  # zeros between its spectra mean nothing
            parts = cube.strips()
            return not all(cube.read(p.top, p.rows, slice(None)).any(axis=0).all() for p in parts)
    except FormatError:
        return True
    length = cube.end - cube.offset
    stretch = min(length // max(cube.bands, cube.rows), 1 << 12) // 2 or 1
    # Any run of zeros that is twice this long covers one of the aligned stretches.
    step = stretch * max(1, (1 << 22) // stretch)
    for start in range(0, length - stretch + 1, step):
        chunk = cube.read_bytes(start, min(step, (length - start) // stretch * stretch))
        if not chunk.reshape(-1, stretch).any(axis=1).all():
            return True
    return not cube.read_bytes(length - min(length, 16), min(length, 16)).any()


def require_written(cube: RawCube) -> None:
    """Refuse a file that has its full length but whose last frames are still zero.

    A baseline correction can zero the very last band of a finished file, but not the last two.
    """
    if cube.deflated:
        return
    cube.require_length()
    length = cube.end - cube.offset
    tail = length // cube.bands * min(2, cube.bands) if cube.interleave == "bsq" else length
    chunk = 1 << 20
    for end in range(length, length - tail, -chunk):
        start = max(end - chunk, length - tail)
        if cube.read_bytes(start, end - start).any():
            return
    raise FormatError(
        f"{cube.path} has its full length but ends in zeros, so it has not been filled yet. "
        "Wait until it is written, or copy it again."
    )
