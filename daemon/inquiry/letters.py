"""What the daemon and its inquiry process say to each other."""

import msgspec

from kayser.protocol.messages import MapUpdate


class Letter(msgspec.Struct, frozen=True):
    """A request, and how its run has changed since the last one about it."""

    number: int
    lane: str  # requests of one lane are answered in turn, and lanes side by side
    request: msgspec.Raw
    change: MapUpdate
    method: bytes | None  # None if it is as before; empty if there is none
    forget: tuple[str, ...]  # runs


class Returned(msgspec.Struct, frozen=True):
    number: int  # 0 says only that the process is ready
    reply: bytes = b""
