"""The earlier job on whose map a job was asked for: a drawn region, or some of its cores again."""

from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kayser.analysis.arrays.identities import located_in, share_identities
from kayser.files.formats import Format
from kayser.files.runs.journal import CoresLocated

FILE_NAME = "precedent.json"  # among a plan's files; only the daemon puts it there
_FORMAT = Format("a precedent", 1, "The runs are kept. Ask for the job again.")


class _Precedent(msgspec.Struct, frozen=True):
    run: str


def naming(run: Path) -> dict[str, bytes]:
    return {FILE_NAME: _FORMAT.encode(_Precedent(str(run)))}


def precedent_of(run: Path) -> Path | None:
    if not (path := run / "plan" / FILE_NAME).exists():
        return None
    return Path(_FORMAT.decode(path, path.read_bytes(), _Precedent).run)


def hand_on(earlier: Path, run: Path, time: datetime) -> CoresLocated:
    """Places and identities, to a run whose own survey, at `time`, has shown the same cores."""
    share_identities(earlier, run, time)
    return replace(located_in(earlier), left_out=(), time=time)
