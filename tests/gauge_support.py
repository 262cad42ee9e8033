"""Each kind of detector on the simulated bench, with a stage and a clock that a test sets."""

from functools import cached_property

import numpy as np

from kayser.analysis.gauges.beams import GAUGE_LINES_CM1, Look
from kayser.analysis.gauges.tiles import gauge_tile
from kayser.drivers.config import FpaSettings
from kayser.drivers.laser.chips import chip_for
from kayser.simulators.laser.model import CHIPS_CM1
from kayser.simulators.optics import Artefacts, Bench, Geometry

BARE_UM = (-3000.0, -3000.0)
PURGED_S = 1800.0
SWEEP_CM1 = np.arange(1800.0, 949, -2)
KINDS = ("qcl", "fpa", "line", "point")
GEOMETRIES = {
    "qcl": Geometry(64, 64, 4.25),
    "fpa": Geometry(32, 32, 5.5),
    "line": Geometry(16, 1, 6.25),
    "point": Geometry(1, 1, 20.0, aperture_um=20.0),
}


class Rig:
    def __init__(
        self, kind, slide, lines=GAUGE_LINES_CM1[::-1], resolution_cm1=16, seed=0, **faults
    ):
        self.kind, self.lines, self.resolution_cm1 = kind, np.array(lines), resolution_cm1
        self.time_s, self.position = 0.0, (0.0, 0.0, 0.0)
        self.geometry, faults = GEOMETRIES[kind], {"dead_fraction": 0.004} | faults
        self.bench = Bench(
            slide, lambda: self.position, self.geometry, Artefacts(**faults), lambda: self.time_s,
            seed,
        )  # fmt: skip
        self.time_s = PURGED_S

    def look(self, at_um=BARE_UM, height_um=0.0):
        self.position, bench = (*at_um, height_um), self.bench
        if self.kind == "qcl":
            dark = np.mean([bench.bolometer_frame(None) for _ in range(8)], axis=0)
            frames = [bench.bolometer_frame((w, chip_for(w, CHIPS_CM1))) for w in self.lines]
            return Look((frames - dark).astype(np.float32), self.lines)
        if self.kind == "point":
            axis, beam = bench.single_beam(self.resolution_cm1, 16)
            return Look(beam.reshape(-1, 1, 1), axis)
        points = int(2 * 0.9 * 7899 / self.resolution_cm1)
        transform = FpaSettings(pixel_size_um=1, points=points).transform
        sweeps = [bench.interferogram_sweep(transform.step_cm, points, points // 2) for _ in "1234"]
        return Look(np.mean(sweeps, axis=0, dtype=np.float32), transform.wavenumber, transform)

    @cached_property
    def background(self):
        return self.look()

    def tile(self, at_um, height_um=0.0, steps=32):
        """A camera's field, or the strip of a line or a point."""
        blank, pitch_um = self.background, self.geometry.pixel_size_um
        steps = steps if self.geometry.columns == 1 else 1
        offsets_um = (np.arange(steps) - (steps - 1) / 2) * pitch_um
        frames = np.dstack(
            [self.look((at_um[0] + x, at_um[1]), height_um).frames for x in offsets_um]
        )
        return Look(frames, blank.wavenumber, blank.transform).against(blank, pitch_um)

    def gauges(self, *arguments, **options):
        return gauges_of(self.tile(*arguments, **options))


def gauges_of(image):
    (piece,) = image.pieces
    return gauge_tile(piece, image.region)
