"""A few small slides as files, and a folder of results as plain values."""

import csv
import json

import h5py
from support import AXIS, envi_files, simulated_section, write_files

from kayser.analysis.archive import Archive


def write_slide(folder, seed, axis=AXIS, name=None):
    """Slides differ in size, and in how thick they were cut."""
    cube = simulated_section(16 + 2 * (seed % 5), 32, seed)[0] * (1 + seed % 5 / 10)
    name = name or f"slide-{seed}"
    write_files(folder, envi_files(cube, axis, name, pixel_size="{5e-6, 4e-6}"))
    return folder / f"{name}.hdr"


def table_in(results):
    return list(csv.DictReader((results / "results.csv").read_text("utf-8-sig").splitlines()))


def maps_in(results):
    """Every dataset and attribute, by path."""
    found = {}

    def take(path, item):
        found.update({f"{path}@{key}": repr(value) for key, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset):
            found[path] = item.dtype, item.shape, item[()].tobytes()
        else:
            for name, child in item.items():
                take(f"{path}/{name}", child)

    with h5py.File(results / "maps.h5") as file:
        take("", file)
    return found


def everything_in(results):
    summary = json.loads((results / "summary.json").read_text("utf-8"))
    files = {name: (results / name).read_bytes() for name in summary["files"]}
    models = {name: Archive.of(files[name]).members for name in files if name.endswith(".kayser")}
    stored = sorted(entry.name for entry in (results / ".cohort").iterdir())
    return files | models | {"maps.h5": maps_in(results), "summary.json": summary, "work": stored}
