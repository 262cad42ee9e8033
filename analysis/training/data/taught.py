"""Finding what was taught in the viewer, from what a user names on the command line."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import kayser
from kayser.analysis.results.folder import find_maps, image_names
from kayser.analysis.results.maps_file import open_maps
from kayser.analysis.results.stored import source_image
from kayser.analysis.shapes import Shape
from kayser.analysis.teaching.notebook import Notebook, file_name, shapes_json
from kayser.analysis.teaching.painting import Labels, Painting
from kayser.analysis.teaching.state import State
from kayser.analysis.views import view_folder
from kayser.errors import KayserError, TrainingError
from kayser.files.runs.folder import TEACHING_FOLDER
from kayser.files.runs.records import is_run
from kayser.image import Image


@dataclass(frozen=True, eq=False)
class TaughtImage:
    source: Path  # as it was named
    image: Image
    notebook: Notebook

    @cached_property
    def state(self) -> State:
        """As it was at first, whatever is taught while training goes on."""
        return self.notebook.state()

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """Refuses what cannot be trained on."""
        if refusal := self._painting().refusal:
            raise TrainingError(f"{self.source}: {refusal} {self._where}")
        if not self.state.classes:
            raise TrainingError(f"Nothing in {self.source} has a class yet. {self._where}")
        return self.state.classes

    def labels(self, only_annotations: bool) -> Labels:
        """Made anew each time, so that a cohort's are never all in memory."""
        return self._painting().annotated() if only_annotations else self._painting().labels

    def require_added(self, drawn: Sequence[Shape], path: Path) -> None:
        """GeoJSON does not name its picture, and beside a photograph there are two."""
        added = self.state.annotations
        if not added or added.outlines != file_name(shapes_json(drawn), ".json"):
            raise TrainingError(
                f"{self.source} has a photograph, and {path} is not registered with it. If the "
                "shapes were drawn on the photograph, add them to it; if on the image's own "
                f"pixels, remove the photograph. {self._where}"
            )

    def _painting(self) -> Painting:
        return Painting(self.notebook, self.state, self.image.shape[:2], self.image.pixel_size_um)

    @property
    def _where(self) -> str:
        return f"See the tab Teach in `kayser view {self.source}`."


def taught_images(path: Path) -> list[TaughtImage]:
    """Of a run folder, a file, or a folder of results, which may hold several images."""
    if is_run(path):
        homes = [(path, kayser.open(path))] if (path / TEACHING_FOLDER).exists() else []
    elif maps := find_maps(path):
        with open_maps(maps) as file:
            names = image_names(file) if (maps.parent / TEACHING_FOLDER).exists() else []
        homes = [(maps.parent, source_image(maps, name)) for name in names]
    else:
        try:
            image = kayser.open(path)
        except KayserError:
            return []  # it is said with more context where the image is needed
        homes = [(view_folder(image), image)]
    found = (TaughtImage(path, image, Notebook.of(home, image)) for home, image in homes)
    return [each for each in found if not each.notebook.is_empty]
