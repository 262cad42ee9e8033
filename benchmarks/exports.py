"""Exports, as the programs that they are meant for read them. Nothing is timed."""

import numpy as np

import kayser
from benchmarks.harness import Harness
from kayser.analysis import analyze
from kayser.simulators.slides import BowelWall

ROWS, COLUMNS, PITCH_UM = 270, 410, (5.0, 4.0)
AXIS = np.arange(950.0, 1801.0, 10.0)


def read_back(harness: Harness) -> None:
    (folder := harness.scratch / "exports").mkdir()
    y_um, x_um = PITCH_UM[0] * np.arange(ROWS), PITCH_UM[1] * np.arange(COLUMNS)
    cube = np.stack(list(BowelWall(x_um[-1], y_um[-1]).absorbance(x_um, y_um, AXIS)), axis=2)
    cube += 0.002 * np.random.default_rng(0).standard_normal(cube.shape, np.float32)
    cube[3:9, 40:70] = np.nan
    image = kayser.Image.from_array(cube, AXIS, pixel_size_um=PITCH_UM, name="Schnitt <ä> & Co")
    (result := analyze(image, clusters=6)).save(folder)
    for name in ("a.hdr", "a.mat", "a.ome.tif", "a.geojson"):
        kayser.export(image, folder / name, results=folder)
    kayser.export(folder, folder / "map.hdr")
    read = harness.peer("exports.read_back", folder=str(folder), shape=cube.shape[:2])

    (row, column), labels = np.indices(cube.shape[:2]).reshape(2, -1), result.labels.ravel()
    spectra = {"values": cube[row, column], "axis": AXIS}
    expected = {
        "Quasar, ENVI": {**spectra, "x": column, "y": row},
        "Quasar, ENVI of a map": {"values": labels[:, None], "x": column, "y": row},
        "Quasar, MATLAB": {**spectra, "x": x_um[column], "y": y_um[row], "clusters": labels},
        "OCTAVVS, MATLAB": spectra,
        "OME's schema, OME-TIFF": {"valid": True, "size": (ROWS, COLUMNS), "pitch": PITCH_UM},
        "GEOS, GeoJSON": {"valid": True, "winding": True, "clusters": labels.clip(-1)},
    }
    print(f"\nExports of {ROWS} × {COLUMNS} pixels of {PITCH_UM[0]:g} × {PITCH_UM[1]:g} µm")
    for reader, facts in expected.items():
        same = {k: np.array_equal(read[f"{reader}: {k}"], v, True) for k, v in facts.items()}
        harness.all_agree &= all(same.values())
        said = ", ".join(f"{key} {'ok' if ok else 'DISAGREES'}" for key, ok in same.items())
        print(f"  {reader}: {said}", flush=True)
