"""All that may be asked of a daemon with the watching right, or told it with the control right."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kayser.errors import KayserError
from kayser.protocol import night, questions, teaching
from kayser.protocol.discovery import DaemonsRequest
from kayser.protocol.messages import OverviewRequest, SnapshotRequest
from kayser.protocol.service import (
    Answer,
    Refusal,
    ServiceStatus,
    StatusRequest,
    Steer,
    Submit,
    require_within_limit,
)

Question = questions.Question | teaching.Question | night.Question | StatusRequest
Command = teaching.Command | night.Command | Submit | Steer
AnyReply = questions.Replies | teaching.Replies | night.Replies | ServiceStatus | Answer | Refusal

_QUERIES = Question | Command | SnapshotRequest | OverviewRequest | DaemonsRequest
_DECODERS: dict[bool, msgspec.msgpack.Decoder[Any]] = {
    False: msgspec.msgpack.Decoder(_QUERIES),
    True: msgspec.msgpack.Decoder(Command),
}


def request_in(frames: Sequence[memoryview], commanding: bool) -> Any:
    """What has come to the control socket, or else to the one for queries."""
    require_within_limit(sum(map(len, frames)), commanding)
    try:
        if len(frames) == 1:
            return _DECODERS[commanding].decode(frames[0])
        cause = f"it has {len(frames)} frames, where a DEALER should send one"
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = str(error)[:200]
    raise KayserError(
        f"That is not a {'command' if commanding else 'question'}: {cause}. Nothing was done. "
        "Correct it, or use the same release of Kayser for both."
    )
