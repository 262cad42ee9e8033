"""One HDF5 file that needs no other: a group for each image or core."""

import io
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from kayser.analysis.exports.layers import Layer, row_spans
from kayser.analysis.exports.part import SIGNATURE, Part
from kayser.files.durable import reserve
from kayser.files.own_export import EXPORT_FORMAT, EXPORT_VERSION, seal

_METADATA_BYTES = 1 << 15  # for each dataset, and far more than it needs


def add_to_hdf5(part: Part, output: Path) -> None:
    provenance = part.provenance_json()
    model = np.fromfile(part.model, np.uint8) if part.model else None
    sizes = [part.window.pixels * layer.dtype.itemsize for layer in part.layers]
    sizes += [table.nbytes for table in part.tables.values()]
    sizes += [8 * part.window.rows, 8 * part.window.columns, 2 * len(provenance)]
    sizes += [part.cube.size_bytes, part.cube.wavenumber.nbytes] if part.cube else []
    sizes += [0 if model is None else model.nbytes, 1 << 20]
    if not output.exists():
        output.write_bytes(_empty_file())
    with output.open("r+b") as raw:
        # HDF5 does not survive a full disk. It gives back what it leaves unused.
        reserve(raw, raw.seek(0, 2) + sum(sizes) + _METADATA_BYTES * len(sizes))
        with h5py.File(raw, "r+") as file:
            group = file.create_group(part.name, track_order=True)
            group["provenance"] = provenance
            _add_arrays(group, part)
            if model is not None:
                _add_model(group, model)
            groups = len(file)
            start = group[part.cube.kind].id.get_offset() if part.cube else 0
        seal(raw, groups, start, part.cube.size_bytes if part.cube else 0)


def _empty_file() -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w", libver="earliest", track_order=True) as file:
        file.attrs.update(format=EXPORT_FORMAT, version=EXPORT_VERSION, credit=SIGNATURE)
    return content.getvalue()


def _add_arrays(group: Any, part: Part) -> None:
    group.attrs["origin"] = part.window.top, part.window.left
    if part.pixel_size_um:
        group.attrs["pixel_size_um"] = part.pixel_size_um
    unit = "um" if part.pixel_size_um else "pixel"
    axes = [_axis(group, name, at, unit) for name, at in zip("yx", part.positions(), strict=True)]
    if part.cube:
        spectra = group.create_dataset(part.cube.kind, part.cube.shape, "<f4", fill_time="never")
        for window, values in part.cube.blocks():
            spectra[window.slices] = values
        _attach(spectra, [*axes, _axis(group, "wavenumber", part.cube.wavenumber, "1/cm")])
    for layer in part.layers:
        _attach(_add_layer(group, layer, part.window.shape), axes)
    for name, table in part.tables.items():
        group[f"clustering/{name}"] = table[()]


def _add_layer(group: Any, layer: Layer, shape: tuple[int, int]) -> Any:
    dataset = group.create_dataset(f"maps/{layer.name}", shape, layer.dtype, fill_time="never")
    for span in row_spans(shape[0], 4 * shape[1]):
        dataset[span] = layer.read(span, slice(None))
    if layer.unit:
        dataset.attrs["unit"] = layer.unit
    for field in ("value", "name", "colour") if layer.legend else ():
        dataset.attrs[f"{field}s"] = [getattr(category, field) for category in layer.legend]
    return dataset


def _add_model(group: Any, model: Any) -> None:
    """Cores share their model, which is stored once."""
    earlier = next(iter(group.parent.values())).get("model")
    is_same = earlier is not None and np.array_equal(earlier, model)
    group["model"] = earlier if is_same else model


def _axis(group: Any, name: str, values: Any, unit: str) -> Any:
    axis = group.create_dataset(name, data=values)
    axis.attrs["unit"] = unit
    axis.make_scale(name)
    return axis


def _attach(dataset: Any, axes: list[Any]) -> None:
    for dimension, axis in zip(dataset.dims, axes, strict=True):
        dimension.attach_scale(axis)
