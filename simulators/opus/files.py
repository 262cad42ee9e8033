"""Files in Bruker's OPUS format, holding single channels and the parameters of their scan."""

import struct
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from kayser.axis import Axis

Spectrum = tuple[Axis, NDArray[np.floating]]

_SAMPLE, _REFERENCE = 0x407, 0x40B  # a single channel's amplitude
_DESCRIPTION, _ACQUISITION, _DIRECTORY = 0x10, 0x30, 0x3400
_HEADER_BYTES, _ENTRY_BYTES, _ENTRIES = 24, 12, 40


def opus_bytes(
    sample: Spectrum | None,
    reference: Spectrum | None,
    parameters: Mapping[str, int | float | str],
) -> bytes:
    blocks = {_ACQUISITION: _parameter_block(parameters)}
    for kind, spectrum in ((_SAMPLE, sample), (_REFERENCE, reference)):
        if spectrum is not None:
            blocks[kind], blocks[kind + _DESCRIPTION] = _spectrum_blocks(*spectrum)
    directory_bytes = _ENTRIES * _ENTRY_BYTES
    directory = struct.pack("<3I", _DIRECTORY, directory_bytes // 4, _HEADER_BYTES)
    offset = _HEADER_BYTES + directory_bytes
    for kind, block in blocks.items():
        directory += struct.pack("<3I", kind, len(block) // 4, offset)
        offset += len(block)
    header = struct.pack(
        "<4sd3i", b"\n\n\xfe\xfe", 920622, _HEADER_BYTES, _ENTRIES, len(blocks) + 1
    )
    return b"".join([header, directory.ljust(directory_bytes, b"\0"), *blocks.values()])


def _spectrum_blocks(wavenumber: Axis, values: NDArray[np.floating]) -> tuple[bytes, bytes]:
    if np.ptp(np.diff(wavenumber)) > 1e-6:
        raise ValueError("An OPUS file can hold only evenly spaced wavenumbers.")
    stored = np.asarray(values, "<f4")[:: -1 if wavenumber[0] < wavenumber[-1] else 1]
    description: dict[str, int | float | str] = {
        "DPF": 1,
        "NPT": stored.size,
        "FXV": float(wavenumber.max()),
        "LXV": float(wavenumber.min()),
        "CSF": 1.0,
        "MXY": float(stored.max()),
        "MNY": float(stored.min()),
        "DXU": "WN",
    }
    return stored.tobytes(), _parameter_block(description)


def _parameter_block(parameters: Mapping[str, int | float | str]) -> bytes:
    block = b""
    for name, value in parameters.items():
        if isinstance(value, str):
            text = value.encode("cp1252")
            kind, packed = 2, text + bytes(4 - len(text) % 4)
        elif isinstance(value, int):
            kind, packed = 0, struct.pack("<i", value)
        else:
            kind, packed = 1, struct.pack("<d", value)
        block += struct.pack("<4s2H", name.encode(), kind, len(packed) // 2) + packed
    return block + b"END".ljust(8, b"\0")
