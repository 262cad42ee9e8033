"""Where Kayser keeps its own state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from kayser.errors import UnwritableError, explain, is_unwritable
from kayser.files.durable import make_folder, writing


def state_folder(name: str) -> Path:
    """A folder under ``KAYSER_HOME``, or else under the user's data folder. It is not created."""
    home = os.environ.get("KAYSER_HOME") or platformdirs.user_data_dir("kayser", appauthor=False)
    return Path(home).expanduser().absolute() / name


def private_folder(name: str) -> Path:
    """A state folder that exists, and that only its owner can enter."""
    folder = state_folder(name)
    make_folder(folder, 0o700)
    return folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For the writing of nameless files that hold what is too large for memory."""
    try:
        with writing(state_folder("scratch")):
            yield private_folder("scratch")
    except OSError as error:
        if not is_unwritable(error):
            raise
        raise UnwritableError(f"{explain(error)} Or set KAYSER_HOME to another disk.") from None
