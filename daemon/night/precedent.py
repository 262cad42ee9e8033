"""The earlier job whose cores a job measures again. Its places and identities are handed on."""

from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kayser.analysis.arrays.identities import Statement, record
from kayser.errors import ConfigError
from kayser.files.journal import CoresLocated

FILE_NAME = "precedent.json"  # among a plan's files


class Precedent(msgspec.Struct, frozen=True):
    located: CoresLocated
    statement: Statement | None  # None without a sheet
    version: int = 1

    def hand_on(self, folder: Path, time: datetime) -> CoresLocated:
        """To a run whose own survey, at `time`, has shown the same cores in the same places."""
        if statement := self.statement:
            record(folder, replace(statement, located=statement.located and time, request=""))
        return replace(self.located, left_out=(), time=time)


def precedent_in(plan_folder: Path) -> Precedent | None:
    if not (path := plan_folder / FILE_NAME).exists():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=Precedent)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is damaged ({error}). Ask for the cores again.") from None
