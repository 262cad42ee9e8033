"""Small inputs, float64 references, and a subscriber that tests can wait on."""

import itertools
import struct
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import h5py
import numpy as np
from scipy.signal import savgol_filter

import kayser
from kayser.analysis import load_recipe
from kayser.daemon.live.pipeline import Pipeline
from kayser.daemon.scan.engine import Engine
from kayser.drivers.config import QclSettings
from kayser.drivers.instrument import open_instrument
from kayser.drivers.planning.geometry import Rectangle
from kayser.drivers.planning.plan import Plan
from kayser.files.runs.writer import RunWriter
from kayser.simulators.instruments import virtual_instrument
from kayser.simulators.optics import IDEAL
from kayser.simulators.slides import BowelWall
from kayser.simulators.vendor.agilent_files import metadata_bytes, tile_bytes

AXIS = np.arange(950.0, 1801.0, 2.0)
SMALL_QCL = QclSettings(pixel_size_um=25, step_cm1=10, dark_frames=2)


def simulated_section(rows=48, columns=64, seed=0, waxed=True, noise=0.001):
    """Absorbance on `AXIS`, and the true tissue of each pixel."""
    slide = BowelWall(columns * 40, rows * 40, seed, waxed)
    x_um, y_um = 40 * (np.arange(columns) + 0.5), 40 * (np.arange(rows) + 0.5)
    cube = np.stack(list(slide.absorbance(x_um, y_um, AXIS)), axis=2)
    cube += noise * np.random.default_rng(seed).standard_normal(cube.shape, np.float32)
    return cube, slide.truth(x_um, y_um)


@contextmanager
def small_scan(tile_rows=2, tile_columns=3, *, name="small", background_age_s=1200, **options):
    """An engine on a simulated QCL microscope of 32 × 40 pixels, and its stand-ins."""
    size_um = tile_columns * 40 * 25, tile_rows * 32 * 25
    options.setdefault("artefacts", IDEAL)
    plan = Plan(name, Rectangle((0, 0), size_um), (-2000, -2000), background_age_s)
    with (
        virtual_instrument(SMALL_QCL, BowelWall(*size_um), (32, 40), **options) as virtual,
        open_instrument(virtual.config) as instrument,
    ):
        yield Engine(instrument, plan, arm=True, clock=lambda: virtual.exposures.elapsed_s), virtual


def before_sweeps(engine, **calls):
    """Have a call come before some sweeps: `s0` before the background's, `s1` before the next."""
    microscope, count = engine.instrument.microscope, itertools.count()
    sweep = microscope.sweep

    def hooked(background):
        calls.get(f"s{next(count)}", lambda: None)()
        return sweep(background)

    microscope.sweep = hooked


@contextmanager
def running(engine, folder, **recipe):
    """A run and its pipeline with a subscriber; `.scan()` takes the engine through its plan."""
    with (
        RunWriter(folder, engine.source) as run,
        followed(pipeline := Pipeline(load_recipe(**recipe))) as follower,
    ):
        yield SimpleNamespace(
            run=run, pipeline=pipeline, follower=follower, scan=lambda: engine.run(run, pipeline)
        )


def scan_unanalysed(engine, folder):
    """Measure and store a plan, for a test that has no use for an analysis process."""
    with RunWriter(folder, engine.source) as run:
        return engine.run(run, Mock())


def reference_features(cube, axis=AXIS):
    """The default recipe in scipy and float64: the mask, and the kept pixels' features."""
    cube = cube.astype(np.float64)

    def mean(low, high):
        return cube[..., (axis >= low) & (axis <= high)].mean(axis=-1)

    kept, cut = mean(1630, 1670) - mean(1760, 1800) > 0.05, (axis >= 950) & (axis <= 1800)
    features = savgol_filter(cube[kept][:, cut], 9, 2, deriv=1, delta=2)
    features = features[:, (axis[cut] < 1340) | (axis[cut] > 1500)]
    return kept, features / np.linalg.norm(features, axis=1, keepdims=True)


def reference_emsc(spectra, axis, target, order, interferents=(), weights=1.0):
    scaled = 2 * (axis - axis.min()) / np.ptp(axis) - 1
    model = np.column_stack([target, np.vander(scaled, order + 1), *interferents])
    fit = np.linalg.lstsq((model.T * weights).T, (spectra * weights).T, rcond=None)[0]
    return (spectra - fit[1:].T @ model[:, 1:].T) / fit[0][:, None]


def inertia(features, labels):
    groups = (features[labels == label] for label in np.unique(labels))
    return sum(len(group) * group.var(axis=0).sum() for group in groups)


def mosaic_files(cube, size, name="Scan", axis=AXIS):
    """A cube, padded with NaN, as the files of an Agilent mosaic: its tiles and then its .dmt."""
    padded = np.pad(
        cube, [(0, -n % size) for n in cube.shape[:2]] + [(0, 0)], constant_values=np.nan
    )
    grid = padded.shape[0] // size, padded.shape[1] // size
    files = {
        f"{name}_{x:04}_{y:04}.dmd": tile_bytes(padded[y * size :, x * size :][:size, :size])
        for y, x in np.ndindex(grid)
    }
    return {**files, f"{name.lower()}.dmt": metadata_bytes(axis, grid)}


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def fsm_bytes(percent, axis, unit="%T"):
    """A PerkinElmer image with 5 µm rows and 4 µm columns, its axis stored descending."""
    rows, columns, bands = percent.shape
    step = (axis[0] - axis[-1]) / max(1, bands - 1)
    geometry = struct.pack(
        "<h10d3i", 0, 4, 5, step, axis[-1], axis[0], 0, 0, 0, 0, axis[-1], columns, rows, bands
    )
    geometry += b"".join(struct.pack("<h", len(t)) + t.encode() for t in ("Y", "X", "cm-1", unit))
    blocks = [(5100, geometry), (5104, b"settings")]
    blocks += [(5105, s[::-1].astype("<f4").tobytes()) for s in percent.reshape(-1, bands)]
    signature = b"PEPEDataSet - 4DConst3DInterval".ljust(44, b"\0")
    return signature + b"".join(struct.pack("<Hi", i, len(block)) + block for i, block in blocks)


def envi_files(cube, axis, name="cube", interleave="bip", dtype="<f4", **fields):
    order = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    header = {
        "samples": cube.shape[1],
        "lines": cube.shape[0],
        "bands": cube.shape[2],
        "data type": {"i2": 2, "f4": 4, "f8": 5, "u2": 12}[dtype[1:]],
        "interleave": interleave,
        "byte order": int(dtype[0] == ">"),
        "z plot titles": "{Wavenumber, Absorbance}",
        "wavelength": "{" + ",\n".join(map(str, axis)) + "}",
    } | {key.replace("_", " "): value for key, value in fields.items()}
    text = "ENVI\n" + "".join(f"{k} = {v}\n" for k, v in header.items() if v is not None)
    return {
        f"{name}.img": cube.transpose(order).astype(dtype).tobytes(),
        f"{name}.hdr": text.encode(),
    }


def stored_labels(results):
    with h5py.File(results / "maps.h5") as file:
        (group,) = file.values()
        return group["labels"][:]


class Follower:
    """Every map that a subscriber has been given."""

    def __init__(self):
        self.seen = []
        self._arrived = threading.Condition()

    def follow(self, client):
        with client:
            for live in client.subscribe():
                with self._arrived:
                    self.seen.append(live)
                    self._arrived.notify_all()

    def wait_for(self, wanted, after=0):
        """The first map, from position `after` on, that satisfies `wanted`."""
        with self._arrived:
            found = self._arrived.wait_for(
                lambda: next(filter(wanted, self.seen[after:]), None), 60
            )
        assert found, f"no such map; the last status was {self.seen and self.seen[-1].status}"
        return found


@contextmanager
def followed(pipeline):
    """Run a pipeline with a subscriber, which has seen everything by the time this exits."""
    follower = Follower()
    thread = threading.Thread(target=follower.follow, args=[kayser.Client(timeout_s=60)])
    try:
        with pipeline:
            thread.start()
            yield follower
    finally:
        thread.join()
