"""A live run for a lab's own acquisition code: push frames in, and watch the map grow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from kayser.analysis.final_pass import choose_method
from kayser.analysis.model import Model, require_suited
from kayser.analysis.recipe import Recipe
from kayser.axis import Axis, ascending
from kayser.daemon.live.pipeline import Pipeline
from kayser.errors import FormatError, KayserError, RunFolderError
from kayser.files.runs.records import now
from kayser.files.runs.tile_file import Frames, Role, TileHeader
from kayser.files.runs.writer import RunWriter
from kayser.image import MAX_PIECE_PIXELS, Region, pitch_um, ratio_signal
from kayser.tile import Signal, Window, serving_pixels
from kayser.transform import Transform

if TYPE_CHECKING:
    from kayser.analysis.classifying.classifier import Classifier


class LiveRun:
    """Frames are bands × rows × columns, or points × rows × columns. Each call returns once they
    are safely on disk, and does not wait for their analysis.
    """

    def __init__(
        self,
        run: RunWriter,
        pipeline: Pipeline,
        region: Region,
        axis: Axis | None,
        full_scale: float | None,
    ) -> None:
        self.results_path = run.results_path
        self._run, self._pipeline, self._region = run, pipeline, region
        self._axis, self._full_scale = axis, full_scale
        self._background: int | None = None
        self._needs_background = region.signal in (Signal.COUNTS, Signal.INTERFEROGRAM)

    def wait_until_ready(self) -> None:
        """Until the analysis has warmed up. Tiles may come earlier, and are then mapped later."""
        self._pipeline.wait_until_ready()

    def push_background(self, frames: ArrayLike, *, dark: ArrayLike | None = None) -> None:
        """The background of every tile from now on. Each side is the tiles' own, or 1."""
        if not self._needs_background:
            raise FormatError(f"A run of {self._region.signal} takes no background.")
        values = self._checked(frames)
        self._background = self._commit(
            Role.BACKGROUND, Window(0, 0, *values.shape[1:]), values, dark
        )

    def push(
        self, frames: ArrayLike, *, top: int, left: int, dark: ArrayLike | None = None
    ) -> None:
        """A tile with its top left pixel here. It supersedes one in the very same place."""
        values, region = self._checked(frames), self._region
        window = Window(int(top), int(left), *values.shape[1:])
        if min(top, left) < 0 or window.bottom > region.rows or window.right > region.columns:
            raise FormatError(
                f"{window} does not lie inside the run's {region.rows} × {region.columns} pixels."
            )
        if self._background is not None:
            background = self._run.headers[self._background]
            serving_pixels(background.window.shape, window.shape)
            if (background.dark is None) != (dark is None):
                raise FormatError(
                    "Give a dark frame with both tile and background, or with neither."
                )
        elif self._needs_background:
            raise FormatError("Push a background before the first tile.")
        for earlier in (header.window for header in self._run.samples_meeting(window).values()):
            if earlier != window:
                raise FormatError(
                    f"{window} overlaps {earlier}. Trim it, so that they meet edge to edge."
                )
        self._commit(Role.SAMPLE, window, values, dark)
        self._pipeline.announce(self._run)

    def _checked(self, frames: ArrayLike) -> NDArray[Any]:
        values, transform = np.asarray(frames), self._region.transform
        count = transform.record_points if transform else len(self._region.wavenumber)
        if (
            values.ndim != 3
            or len(values) != count
            or not values.size
            or values.dtype.kind not in "fiu"
        ):
            raise FormatError(
                f"Frames must be {count} × rows × columns of real numbers; got {values.shape}."
            )
        if values[0].size > MAX_PIECE_PIXELS:
            raise FormatError(
                f"A tile has at most {MAX_PIECE_PIXELS:,} pixels. Push this one in parts."
            )
        return values

    def _commit(
        self, role: Role, window: Window, values: NDArray[Any], dark: ArrayLike | None
    ) -> int:
        region = self._region
        header = TileHeader(
            role=Role.DARK,
            signal=region.signal,
            region=region.name,
            window=window,
            started=now(),
            pixel_size_um=region.pixel_size_um,
            full_scale=self._full_scale,
            transform=region.transform,
        )
        dark_tile = None
        if dark is not None:
            if region.signal is not Signal.COUNTS or np.shape(dark) not in ((), window.shape):
                raise FormatError(
                    "Only counts take a dark frame, which is one number or one frame."
                )
            frame = np.broadcast_to(dark, window.shape).astype(np.float32)
            dark_tile = self._run.commit(header, Frames([frame], np.float32))
        background = self._background if role is Role.SAMPLE else None
        header = replace(header, role=role, dark=dark_tile, background=background)
        return self._run.commit(header, Frames(values, values.dtype, self._axis, len(values)))


@contextmanager
def live_run(
    folder: str | os.PathLike[str],
    rows: int,
    columns: int,
    axis: ArrayLike | Transform,
    *,
    signal: str = "counts",
    full_scale: float | None = None,
    pixel_size_um: float | None = None,
    recipe: str | os.PathLike[str] | Recipe | None = None,
    clusters: int | str | None = None,
    model: "str | os.PathLike[str] | Model | Classifier | None" = None,
) -> Iterator[LiveRun]:
    """Run a daemon on a new run folder of rows × columns pixels. Leaving makes the final pass.

    `axis` is the frames' wavenumbers in their order, or a `Transform` if they are interferograms.
    `signal` is "counts", "absorbance", "transmittance" or "percent".
    """
    path, chosen = Path(folder), choose_method(recipe, None, clusters, model)
    if isinstance(axis, Transform):
        kind, transform, given, wavenumber = Signal.INTERFEROGRAM, axis, None, axis.wavenumber
    else:
        kind = Signal.COUNTS if signal == "counts" else ratio_signal(signal)
        transform, wavenumber, given = None, ascending(axis)[0], np.asarray(axis, np.float64)
    region = Region(
        path.absolute().name,
        int(rows),
        int(columns),
        kind,
        tuple(wavenumber.tolist()),
        pitch_um(pixel_size_um),
        transform=transform,
    )
    require_suited(chosen, region)
    with RunWriter(path, "pushed frames") as run:
        if run.last_tile:  # nothing tells whether new frames would be of the same slide
            raise RunFolderError(
                f"{path} already holds tiles, and is left as it is. Choose a new folder."
            )
        run.declare(region)
        with Pipeline(chosen) as pipeline:
            pipeline.announce(run, "Waiting for tiles")
            yield LiveRun(run, pipeline, region, given, full_scale and float(full_scale))
            pipeline.announce(run, "", "complete")
            pipeline.wait()
        if cause := run.closed.analysis_error if run.closed else pipeline.unstored[run.path]:
            raise KayserError(f"The tiles are kept in {path}, but have no map. {cause}")
