"""What Kayser stores carries a version and a checksum, and is believed only after both."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import xxhash

from kayser.errors import DamageError, NewerVersionError

RESTORE = "Nothing was changed. Restore it from a copy, or see 'Mending by hand' in the manual."

_Stored = TypeVar("_Stored")
_CHECKSUM_KEY = b',"checksum":"'
_VOUCHED = b'none"}'  # a person has checked the text, and put this in place of its checksum
_SEAL_MARK = b"\nKayser xxh3-128 "
_SEAL_BYTES = len(_SEAL_MARK) + 32
_CHUNK_BYTES = 1 << 20
_HDF5_LENGTH_AT = 40  # the "end of file address" in a superblock of version 0


@dataclass(frozen=True)
class Format:
    """As JSON it is an object that begins with ``version`` and ends with ``checksum``."""

    name: str  # completes "This is …"
    version: int
    remedy: str = RESTORE  # for damage

    def require(self, where: object, version: object) -> None:
        if isinstance(version, int) and version > self.version:
            raise NewerVersionError(
                f"{where} is {self.name} of version {version}, and this Kayser reads up to version "
                f"{self.version}. It is left as it is. Upgrade Kayser to open it."
            )

    def require_json(self, where: object, content: bytes) -> None:
        """It looks at the version alone, since a later one may have changed all else."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self.require(where, msgspec.json.decode(content, type=_Versioned).version)

    def damaged(self, where: object, cause: str = "it does not match its checksum") -> DamageError:
        return DamageError(f"{where} is damaged: {cause}. {self.remedy}")

    def require_files(self, folder: Path, checksums: Mapping[str, str]) -> None:
        for name, checksum in checksums.items():
            if not (path := folder / name).is_file():
                raise self.damaged(folder, f"{name} is missing")
            if xxhash.xxh3_128_hexdigest(path.read_bytes()) != checksum:
                raise self.damaged(path)

    def encode(self, value: object) -> bytes:
        """On one line. It may be indented afterwards, which the checksum does not count."""
        body = msgspec.json.encode({"version": self.version} | msgspec.to_builtins(value))[:-1]
        return body + _CHECKSUM_KEY + _ending(body)

    def decode(self, where: object, content: bytes, kind: type[_Stored]) -> _Stored:
        try:
            if not content.startswith(b'{"version":%d,' % self.version):
                self.require_json(where, content)
            if not is_sound(content):
                content = msgspec.json.format(content, indent=-1)
                if not is_sound(content):
                    raise self.damaged(where)
            return msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise self.damaged(where, "it cannot be read") from None


class _Versioned(msgspec.Struct):
    version: Any = None


def is_sound(content: bytes) -> bool:
    """Whether JSON is as `Format.encode` gave it, or is vouched for."""
    body, _, ending = content.rpartition(_CHECKSUM_KEY)
    return ending in (_ending(body), _VOUCHED)


def _ending(body: bytes) -> bytes:
    return xxhash.xxh3_64_hexdigest(body).encode() + b'"}'


def seal(file: IO[bytes]) -> None:
    """End a file with a checksum of it all. HDF5 and pickle ignore what follows their data."""
    file.write(_seal_of(file, file.seek(0, os.SEEK_END)))


def lengthen_hdf5(file: IO[bytes], seal_bytes: int = _SEAL_BYTES) -> None:
    """Have a file that was written with ``libver="earliest"`` count its coming seal as its own.

    Otherwise a program that opens it for writing cuts the seal off, even if it changes nothing.
    """
    length = file.seek(0, os.SEEK_END) + seal_bytes
    file.seek(_HDF5_LENGTH_AT)
    file.write(length.to_bytes(8, "little"))


def is_sealed(file: IO[bytes]) -> bool:
    end = file.seek(0, os.SEEK_END) - _SEAL_BYTES
    return _seal_of(file, end) == file.read()


def has_seal(file: IO[bytes]) -> bool:
    """Whether it ends in one, be that right or wrong."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _SEAL_BYTES))
    return file.read().startswith(_SEAL_MARK)


def _seal_of(file: IO[bytes], end: int) -> bytes:
    digest = xxhash.xxh3_128()
    for start in range(file.seek(0), end, _CHUNK_BYTES):
        digest.update(file.read(min(_CHUNK_BYTES, end - start)))
    return _SEAL_MARK + digest.hexdigest().encode()
