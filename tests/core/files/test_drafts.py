import subprocess
import sys

from kayser.files.drafts import draft_folder, sweep
from kayser.files.durable import write_atomically

DIES_WRITING = """
import os, sys
from pathlib import Path
from kayser.files.drafts import draft_folder
from kayser.files.durable import atomic_file

folder = Path(sys.argv[1])
with atomic_file(folder / "map"), draft_folder(folder) as draft:
    (draft / "sheet.csv").touch()
    os._exit(0)
"""


def test_the_next_writer_clears_away_what_a_dead_one_left(tmp_path):
    subprocess.run([sys.executable, "-c", DIES_WRITING, tmp_path], check=True)
    dead, _ = tmp_path.iterdir()
    foreign = dead.with_name(f".elsewhere-{dead.name.partition('-')[2]}")
    foreign.touch()
    write_atomically(tmp_path / "other", b"")
    assert set(tmp_path.iterdir()) == {foreign, tmp_path / "other"}


def test_the_drafts_of_a_living_process_stay(tmp_path):
    with draft_folder(tmp_path) as draft:
        sweep(tmp_path)
        assert draft.is_dir()
    assert not draft.exists()
