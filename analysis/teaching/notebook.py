"""The folder that holds what was taught about one image. Its files are only ever added to."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock
import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from kayser.analysis.shapes import Shape
from kayser.analysis.teaching.state import State
from kayser.analysis.teaching.steps import Entry, FileName
from kayser.analysis.views import view_folder
from kayser.files.durable import make_folder, write_atomically
from kayser.files.formats import Format
from kayser.files.runs.folder import TEACHING_FOLDER
from kayser.files.runs.ledger import Ledger
from kayser.files.runs.records import is_run
from kayser.image import Image
from kayser.protocol.teaching import Outline

NO_CLUSTER = 255
_FORMAT = Format("teaching", 1)

Clusters = NDArray[np.uint8]  # rows × columns


class Notebook:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ledger: Ledger[Entry] = Ledger(folder / "steps.jsonl", Entry, _FORMAT)  # type: ignore[arg-type]

    @classmethod
    def of(cls, home: Path, image: Image) -> "Notebook":
        """In a run folder, or in a folder of results.

        Results may be made again from another file, or from the same one turned over. So there the
        notebook is named after the image's own values, and no other image finds it.
        """
        if is_run(home):
            return cls(home / TEACHING_FOLDER)
        return cls(home / TEACHING_FOLDER / view_folder(image).name)

    @property
    def is_empty(self) -> bool:
        return not self._ledger.path.exists()

    @property
    def stamp(self) -> tuple[int, int]:
        """Another after every change."""
        if self.is_empty:
            return 0, 0
        facts = self._ledger.path.stat()
        return facts.st_size, facts.st_mtime_ns

    def state(self) -> State:
        return State(self._ledger.entries())

    def add(self, command_id: str, decide: Callable[[State], Entry]) -> int:
        """Add what `decide` makes of the present state, once. Returns the new revision."""
        make_folder(self.folder)
        with filelock.FileLock(self.folder / ".lock"):
            if command_id in (state := self.state()).ids:
                return state.revision
            self._ledger.add(msgspec.structs.replace(decide(state), id=command_id))
            return state.revision + 1

    def require_whole(self) -> None:
        """Check every line, and every file that one names."""
        for entry in self._ledger.entries():
            for field in msgspec.structs.fields(entry):
                if field.type == FileName:
                    self.read(getattr(entry, field.name))

    def keep(self, content: bytes, suffix: str) -> str:
        """Returns the file's name, which is its checksum."""
        write_atomically(self.folder / (name := file_name(content, suffix)), content)
        return name

    def read(self, name: str) -> bytes:
        path = self.folder / name
        content = path.read_bytes() if path.exists() else b""
        if file_name(content, path.suffix) != name:
            raise _FORMAT.damaged(path, "it is missing, or does not match its checksum")
        return content

    def keep_clusters(self, clusters: Clusters) -> str:
        np.savez_compressed(memory := io.BytesIO(), clusters=clusters)
        return self.keep(memory.getvalue(), ".npz")

    def clusters(self, name: str) -> Clusters:
        with np.load(io.BytesIO(self.read(name)), allow_pickle=False) as stored:
            return np.asarray(stored["clusters"])

    def shapes(self, name: str) -> list[Shape]:
        outlines = msgspec.json.decode(self.read(name), type=list[Outline])
        return [Shape(each.name, [np.array(ring) for ring in each.rings]) for each in outlines]


def notebooks_in(home: Path) -> list[Notebook]:
    return [Notebook(path.parent) for path in (home / TEACHING_FOLDER).rglob("steps.jsonl")]


def file_name(content: bytes, suffix: str) -> str:
    return xxh3_128_hexdigest(content) + suffix


def shapes_json(shapes: Sequence[Shape]) -> bytes:
    """Only classes and outlines: QuPath's names, notes and measurements may tell of a patient."""
    return msgspec.json.encode(
        [Outline(shape.name, [ring.tolist() for ring in shape.rings]) for shape in shapes]
    )
