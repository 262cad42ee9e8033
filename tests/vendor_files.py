"""Small files of the formats of which no public sample may be kept."""

import io
import struct

import numpy as np
from scipy.io import savemat

ABSORBANCE, TRANSMITTANCE, SINGLE_BEAM = 0x100F, 0x140F, 0x407
_SERIES, _DESCRIPTION = 2 << 19, 0x10


def sp_bytes(values, axis, unit="A"):
    def text(words):
        return struct.pack("<2sh", b"#u", len(words)) + words.encode()

    stored = np.asarray(values, "<f8")[::-1].tobytes()
    blocks = {
        35709: text("C:\\spectra\\one.sp"),
        35698: struct.pack("<2s2d", b"\x1du", axis[-1], axis[0]),
        35700: struct.pack("<2sd", b"\x1bu", axis[0] - axis[1]),
        35701: struct.pack("<2si", b"+u", len(axis)),
        35703: text("cm-1"),
        35704: text(unit),
        35708: struct.pack("<2si", b"\x16u", len(stored)) + stored,
    }
    body = b"".join(struct.pack("<Hi", key, len(block)) + block for key, block in blocks.items())
    signature = b"PEPE2D constant interval DataSet file".ljust(44, b"\0")
    return signature + struct.pack("<Hi", 120, len(body)) + body


def opus_spectrum(values, axis, kind=ABSORBANCE, **description):
    stored = np.asarray(values, "<f4")[::-1]
    return _opus({kind: stored.tobytes(), kind + _DESCRIPTION: _described(axis, description)})


def opus_series(spectra, axis, announced=None, runs=(), kind=ABSORBANCE, scale=1.0, **description):
    """Each spectrum is padded by one value, and followed by a trailer of 152 bytes."""
    points = len(axis)
    trailer = struct.pack("<12xi56x2d16xd", points, axis[-1], axis[0], scale).ljust(152, b"\0")
    head = struct.pack("<6i", 0, announced or len(spectra), 64, 4 * points + 4, 152, len(runs))
    block = (head + np.array(runs, "<i4").tobytes()).ljust(64, b"\0")
    block += b"".join(s[::-1].astype("<f4").tobytes() + bytes(4) + trailer for s in spectra)
    kind |= _SERIES
    return _opus({kind: block, kind + _DESCRIPTION: _described(axis, description)})


def opus_map(cube, axis, **options):
    """With 20 µm rows and 10 µm columns."""
    rows, columns, bands = cube.shape
    geometry = {"NPX": columns, "NPY": rows, "DDX": 10.0, "DDY": 20.0}
    return opus_series(cube.reshape(-1, bands), axis, **geometry | options)


def spero_bytes(cube, axis, stage_um=(0.0, 0.0), layout="list", compressed=False):
    """A square field, whose first pixel index is horizontal."""
    across_first = cube.transpose(1, 0, 2)
    shape = {"list": (-1, len(axis)), "cube": across_first.shape, "flat": (-1, 1)}[layout]
    variables = {"note": "text", "wn": np.asarray(axis)[:, None], "r": across_first.reshape(shape)}
    variables |= dict(zip(("stage_X_um", "stage_Y_um"), stage_um, strict=False))
    savemat(file := io.BytesIO(), variables, do_compression=compressed)
    return b"MATLAB 5.0 MAT-file".ljust(116) + file.getvalue()[116:]  # without today's date


def spero_files(cube, side, axis, width_um=2025, **options):
    """Stage y rises towards the top, and the stage is a few µm off."""
    files, rng = {}, np.random.default_rng(0)
    for row, column in np.ndindex(cube.shape[0] // side, cube.shape[1] // side):
        stage_um = np.array([7000 + column * width_um, -row * width_um]) + rng.uniform(-3, 3, 2)
        field = cube[row * side :, column * side :][:side, :side]
        files[f"field{len(files)}.mat"] = spero_bytes(field, axis, stage_um, **options)
    return files


def _described(axis, more):
    values = {"DPF": 1, "NPT": len(axis), "FXV": float(axis[-1]), "LXV": float(axis[0]), "CSF": 1.0}
    block = b""
    for name, value in (values | {"DXU": "WN"} | more).items():
        kind, code = {int: (0, "<i"), float: (1, "<d"), str: (3, "4s")}[type(value)]
        packed = struct.pack(code, value.encode() if kind == 3 else value)
        block += struct.pack("<4s2H", name.encode(), kind, len(packed) // 2) + packed
    return block + b"END".ljust(8, b"\0")


def _opus(blocks):
    directory, offset = struct.pack("<3I", 0x3400, 12, 24), 24 + 48
    for kind, block in blocks.items():
        directory += struct.pack("<3I", kind, len(block) // 4, offset)
        offset += len(block)
    header = struct.pack("<4sd3i", b"\n\n\xfe\xfe", 920622, 24, 4, len(blocks) + 1)
    return b"".join([header, directory.ljust(48, b"\0"), *blocks.values()])
