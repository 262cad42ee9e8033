"""A seeded fuzzer for Kayser's own parsers: ``python tests/fuzz.py --cases 20000 --seed 1``.

It damages small files everywhere but in their values, and opens them under a memory cap. A finding
is any error but a FormatError, a warning, a case that takes too long, or a silent misread.
"""

import argparse
import faulthandler
import re
import struct
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from support import envi_files, fsm_bytes, mosaic_files, write_files
from vendor_files import opus_map, opus_series, opus_spectrum, sp_bytes, spero_bytes, spero_files

import kayser
from kayser.errors import FormatError
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

MEMORY_CAP_BYTES = 1 << 30
SLOW_CPU_S, HANG_S = 2, 60

AXIS = np.arange(1000.0, 1012.0, 2.0)
CUBE = np.random.default_rng(0).uniform(0.1, 1, (4, 6, AXIS.size)).astype(np.float32)
LIST, SQUARE = CUBE.reshape(-1, AXIS.size), CUBE[:, :4]
NUMBERED = {f"a.{n}": opus_spectrum(values, AXIS) for n, values in enumerate(LIST[:4])}
GAPPED = {"announced": 24, "runs": [(0, 3), (8, 13)], "NPX": 6, "NPY": 4}
TABLE = np.vstack([AXIS, LIST[:4]]).round(3)


def text_of(rows, separator):
    return "\n".join(separator.join(map(str, row)) for row in rows.tolist()).encode()


# The files of each kind, and how they are opened: by their folder unless a name is given.
SEEDS = {
    "fsm": ({"a.fsm": fsm_bytes(CUBE, AXIS)}, {}),
    "sp": ({"a.sp": sp_bytes(LIST[0], AXIS)}, {}),
    "envi-bip": (envi_files(CUBE, AXIS, pixel_size="{5e-6, 5e-6}"), {}),
    "envi-bsq": (envi_files(CUBE, AXIS, interleave="bsq", dtype=">f8", header_offset=0), {}),
    "agilent-tile": ({"a.dat": tile_bytes(SQUARE), "a.bsp": metadata_bytes(AXIS)}, {}),
    "agilent-mosaic": (mosaic_files(CUBE, 2, axis=AXIS), {}),
    "opus": ({"a.0": opus_spectrum(LIST[0], AXIS)}, {}),
    "opus-series": ({"a.0": opus_series(LIST[:5], AXIS)}, {}),
    "opus-map": ({"a.0": opus_map(CUBE[:2, :3], AXIS)}, {}),
    "opus-gaps": ({"a.0": opus_series(LIST[:10], AXIS, **GAPPED)}, {}),
    "numbered": (NUMBERED, {"grid": (2, 2)}),
    "spero": ({"a.mat": spero_bytes(SQUARE, AXIS, layout="cube")}, {"name": "a.mat"}),
    "spero-packed": ({"a.mat": spero_bytes(SQUARE, AXIS, compressed=True)}, {"name": "a.mat"}),
    "spero-mosaic": (spero_files(SQUARE, 2, AXIS), {}),
    "table-rows": ({"a.csv": text_of(TABLE, ",")}, {"signal": "absorbance"}),
    "table-columns": ({"a.dpt": b"cm-1\tA\n" + text_of(TABLE[:2].T, "\t")}, {}),
}
INTEGERS = [0, 1, 2, 3, -1, -4, 127, 255, 9999, 30000, 65535, 1 << 20, 1 << 28, (1 << 31) - 1]
FLOATS = [0.0, -1.0, 1e-300, 1e300, 1e9, np.inf, np.nan]
WORDS = [b"0", b"-1", b"1", b"9999", b"99999999999999999999", b"1e999", b"nan", b"", b"{", b"2.5"]


def read(folder, name="", **options):
    """The shape, whether anything was said about it, and each scanned pixel's stored values."""
    image = kayser.open(folder / name, **options)
    assert np.isfinite(image.wavenumber).all()
    assert (np.diff(image.wavenumber) > 0).all()
    spectra = {}
    for piece in image.pieces:
        at, values = piece.window, piece.load(slice(None)).values
        assert values.shape == (image.shape[2], at.pixels)
        assert 0 <= at.top < at.bottom <= image.shape[0]
        assert 0 <= at.left < at.right <= image.shape[1]
        for (row, column), spectrum in zip(np.ndindex(at.shape), values.T, strict=True):
            assert (at.top + row, at.left + column) not in spectra
            spectra[at.top + row, at.left + column] = spectrum
    return image, spectra


def require_no_misread(found, clean):
    """No file has a checksum, so a header can validly be made to give another axis, scale or place.

    But every spectrum must be one that was written, and none may go missing in silence.
    """
    (image, spectra), (original, written) = found, clean
    shapes = np.array([_shape_of(each) for each in written.values()])
    for place, spectrum in spectra.items():
        assert len(spectrum) == AXIS.size or _is_start_of(spectrum, written), f"bands at {place}"
        if len(spectrum) == AXIS.size:
            errors = np.abs(shapes - _shape_of(spectrum)).max(axis=1)
            assert errors.min() < 1e-5, f"the values at {place} were never written"
    if len(spectra) < len(written):
        assert image.region.notes != original.region.notes, "pixels were dropped in silence"


def _shape_of(spectrum):
    with np.errstate(all="ignore"):
        sizes = np.sort(np.abs(spectrum.astype(np.float64)))
        return sizes / sizes[-1]


def _is_start_of(part, written):
    """An OPUS block may hold more values than its description keeps."""
    return any(set(part.tolist()) <= set(each.tolist()) for each in written.values())


def structure_of(content):
    """The positions of the bytes that are not values, leaving out the middle of long padding."""
    free = np.ones(len(content), bool)
    for dtype in ("<f4", "<f8", ">f8"):
        for value in CUBE.astype(dtype).ravel():
            for found in re.finditer(re.escape(np.array(value, dtype).tobytes()), content):
                free[found.start() : found.end()] = False
    for padding in re.finditer(rb"\0{64,}|\xff{64,}", content):
        free[padding.start() + 28 : padding.end() - 8] = False
    return np.flatnonzero(free)


def damaged(content, structure, rng):
    """One change. Bytes that it puts in place never reach into a value."""
    how, at = rng.integers(9), int(rng.choice(structure)) if len(structure) else None
    if how == 0 or at is None:
        return content[: rng.integers(len(content) + 1)]
    if how == 1 and content.isascii() and re.search(rb"\d", content):
        numbers = list(re.finditer(rb"[\d.e-]*\d", content))
        number = numbers[rng.integers(len(numbers))]
        word = WORDS[rng.integers(len(WORDS))]
        return content[: number.start()] + word + content[number.end() :]
    if how <= 2:
        new = rng.bytes(1)
    elif how <= 4:
        new = bytes([(content[at] if at < len(content) else 0) ^ 1 << rng.integers(8)])
    elif how <= 7:
        at -= at % 2 * rng.integers(2)
        new = struct.pack("<i", rng.choice(INTEGERS))[: rng.choice([2, 4])]
    else:
        at -= at % 4 * rng.integers(2)
        new = struct.pack("<d", rng.choice(FLOATS))
    changed = bytearray(content)
    for position in np.intersect1d(np.arange(at, min(at + len(new), len(content))), structure):
        changed[position] = new[position - at]
    return bytes(changed)


def outcome(folder, options, clean):
    started_s = time.process_time()
    try:
        found = read(folder, **options)
        if not folder.name.startswith("table"):  # there any changed digit is a valid value
            require_no_misread(found, clean)
        result = "read"
    except FormatError as error:
        assert str(error).endswith("."), "a message is a sentence"  # noqa: PT017
        result = "refused"
    assert time.process_time() - started_s < SLOW_CPU_S, "too slow"
    return result


def fuzz(root, kind, seed, cases):
    """Yield each case's outcome. A finding's is the text that tells how to repeat it."""
    files, options = SEEDS[kind]
    folder = write_files(root / kind, files)
    clean, names = read(folder, **options), sorted(files)
    structures = {name: structure_of(content) for name, content in files.items()}
    for case in cases:
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        rng = np.random.default_rng([seed, case, *kind.encode()])
        content = files[name := names[rng.integers(len(names))]]
        for _ in range(rng.choice([1, 1, 2, 4])):
            content = damaged(content, structures[name], rng)
        (folder / name).write_bytes(content)
        try:
            yield outcome(folder, options, clean)
        except Exception:
            cause = traceback.format_exc(-2)
            yield f"--kind {kind} --seed {seed} --first {case} --cases 1 ({name})\n{cause}"
        (folder / name).write_bytes(files[name])
    faulthandler.cancel_dump_traceback_later()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="of each kind")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kind", choices=SEEDS, action="append")
    given = parser.parse_args()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    warnings.simplefilter("error")
    cases, findings = range(given.first, given.first + given.cases), []
    with tempfile.TemporaryDirectory() as root:
        for kind in given.kind or SEEDS:
            counts = Counter(fuzz(Path(root), kind, given.seed, cases))
            print(f"{kind:16}{counts.pop('read', 0):7} read{counts.pop('refused', 0):7} refused")
            findings += counts
    print(*findings, f"{len(findings)} findings", sep="\n")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
