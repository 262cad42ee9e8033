"""Where Kayser keeps its own state."""

import os
from pathlib import Path

import platformdirs


def state_folder(name: str) -> Path:
    """A folder under ``KAYSER_HOME``, or else under the user's data folder. It is not created."""
    home = os.environ.get("KAYSER_HOME") or platformdirs.user_data_dir("kayser", appauthor=False)
    return Path(home).expanduser().absolute() / name


def private_folder(name: str) -> Path:
    """A state folder that exists, and that only its owner can enter."""
    folder = state_folder(name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
