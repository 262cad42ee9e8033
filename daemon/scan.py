"""Driving a microscope through a plan, committing each field as its frames arrive."""

import shutil
import time
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from kayser.analysis.compiler import compile_recipe
from kayser.analysis.recipe import Recipe
from kayser.axis import ascending
from kayser.daemon.pipeline import Pipeline
from kayser.drivers.microscope import Position, Scan
from kayser.errors import KayserError, RunFolderError
from kayser.files.records import now
from kayser.files.run_writer import RunWriter
from kayser.files.tile_file import Frames, Role, TileHeader
from kayser.image import Region
from kayser.tile import Signal, Window


def demo_scan(instrument: str, tiles: int, sample: Path | None, fast: bool) -> Scan:
    demos = entry_points(group="kayser.demos")
    if instrument not in demos.names:
        raise KayserError(
            f"There is no demo of {instrument!r}. Choose from: {', '.join(sorted(demos.names))}."
        )
    scan: Scan = demos[instrument].load()(tiles, sample, fast)
    return scan


def planned_region(scan: Scan) -> Region:
    optics, plan = scan.microscope.optics, scan.plan
    return Region(
        plan.name,
        plan.tile_rows * optics.rows,
        plan.tile_columns * optics.columns,
        Signal.COUNTS,
        tuple(ascending(optics.wavenumber)[0].tolist()),
        (optics.pixel_size_um, optics.pixel_size_um),
        plan.tile_rows * plan.tile_columns,
        scan.notes,
    )


def check_recipe(scan: Scan, recipe: Recipe) -> None:
    """Refuse, before anything is measured, a recipe that does not suit the instrument's bands."""
    compile_recipe(recipe, planned_region(scan).wavenumber)


def run_scan(scan: Scan, run: RunWriter, pipeline: Pipeline) -> None:
    """Measure the fields that the run lacks, and return after its final pass."""
    optics, plan = scan.microscope.optics, scan.plan
    measured = {run.headers[tile].window for tile in run.usable_tiles()}
    fields = [field for field in plan.fields(optics) if field[0] not in measured]
    _require_space(
        run.path,
        (len(fields) + 1) * 2 * optics.rows * optics.columns * optics.wavenumber.size
        if fields
        else 0,
    )
    run.declare(planned_region(scan))
    background, background_due_s = None, 0.0
    for number, (window, position_um) in enumerate(fields, len(measured) + 1):
        if background is None or time.monotonic() >= background_due_s:
            pipeline.announce(run, "Measuring the background")
            whole_field = Window(0, 0, optics.rows, optics.columns)
            background = _measure(scan, run, whole_field, plan.background_um, None)
            background_due_s = time.monotonic() + plan.background_age_s
        pipeline.announce(run, f"Measuring tile {number} of {len(measured) + len(fields)}")
        _measure(scan, run, window, position_um, background)
    pipeline.announce(run, "", ending="complete")
    pipeline.wait()


def _measure(
    scan: Scan, run: RunWriter, window: Window, position_um: Position, background: int | None
) -> int:
    """Commit a dark frame and a sweep: a sample if it has a `background`, else a background."""
    microscope, optics = scan.microscope, scan.microscope.optics
    microscope.move_to(position_um)
    header = TileHeader(
        role=Role.DARK,
        signal=Signal.COUNTS,
        region=scan.plan.name,
        window=window,
        started=now(),
        stage_um=position_um,
        pixel_size_um=(optics.pixel_size_um, optics.pixel_size_um),
        full_scale=optics.full_scale,
    )
    dark = run.commit(header, Frames([microscope.dark_frame()], np.float32))
    role = Role.BACKGROUND if background is None else Role.SAMPLE
    header = replace(header, role=role, started=now(), dark=dark, background=background)
    return run.commit(header, Frames(microscope.sweep(), np.uint16, optics.wavenumber))


def _require_space(folder: Path, needed_bytes: int) -> None:
    if (free_bytes := shutil.disk_usage(folder).free) < needed_bytes:
        raise RunFolderError(
            f"The scan needs {needed_bytes / 1e9:.1f} GB, and the disk of {folder} has "
            f"{free_bytes / 1e9:.1f} GB free. Make room, or choose another folder."
        )
