"""What a classifier remembers of its training data: instruments, and patients as salted hashes."""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta

_PIXEL_SIZE_TOLERANCE = 0.2


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    instruments: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    pixel_size_um: Annotated[float, Meta(gt=0)] | None = None  # only where neighbours matter
    knows_patients: bool = False  # whether the training data named them
    salt: bytes = b""
    patients: tuple[bytes, ...] = ()  # a set's order, and so a file's bytes, would vary by process

    def with_patients(self, names: Iterable[str]) -> "Provenance":
        salt = secrets.token_bytes(16)
        hashes = tuple(sorted(_hashed(name, salt) for name in set(names)))
        return msgspec.structs.replace(self, salt=salt, patients=hashes)

    def has_seen(self, patient: str) -> bool:
        return bool(self.patients) and _hashed(patient, self.salt) in self.patients

    def marks(
        self, instrument: str, mode: str, pixel_size_um: tuple[float, float] | None = None
    ) -> tuple[str, ...]:
        """A sentence for each way in which some data may differ from the training data."""
        marks = []
        for what, own, given in (
            ("instrument", self.instruments, instrument),
            ("optical mode", self.modes, mode),
        ):
            trained = f"the model was trained on {', '.join(own) or 'one that is not stated'}"
            if given and given.casefold() not in map(str.casefold, own):
                start = "Another" if own else "Perhaps another"
                marks.append(f"{start} {what}: this is {given}, and {trained}.")
            elif own and not given:
                marks.append(f"Perhaps another {what}: this data states none, and {trained}.")
        if self.pixel_size_um and pixel_size_um:
            furthest_um = max(pixel_size_um, key=lambda size: abs(size - (self.pixel_size_um or 0)))
            if abs(furthest_um / self.pixel_size_um - 1) > _PIXEL_SIZE_TOLERANCE:
                marks.append(
                    f"Another pixel size: this is {furthest_um:.3g} µm, and the model learned "
                    f"shapes at {self.pixel_size_um:.3g} µm."
                )
        return tuple(marks)


def _hashed(name: str, salt: bytes) -> bytes:
    """Slow on purpose, since names such as P017 are few enough to try one by one."""
    return hashlib.scrypt(name.encode(), salt=salt, n=1 << 9, r=8, p=1, dklen=16)
