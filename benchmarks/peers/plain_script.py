"""What a scientist would write in place of `kayser analyze`. It runs among the peers."""

import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.signal import savgol_filter
from sklearn.cluster import KMeans

source, out = map(Path, sys.argv[1:])
if source.suffix == ".fsm":
    content = source.read_bytes()
    numbers = 52 + struct.unpack_from("<h", content, 50)[0]
    _, _, _, first, last, *_, columns, rows, bands = struct.unpack_from("<10d3i", content, numbers)
    records = np.frombuffer(content[-rows * columns * (6 + 4 * bands) :], f"V6,({bands},)<f4")
    axis, percent = np.linspace(last, first, bands), records["f1"][:, ::-1]
    cut = (axis >= 950) & (axis <= 1800)
    axis, spectra = axis[cut], -np.log10(percent[:, cut] / 100)
else:
    header = dict(line.split(" = ") for line in source.read_text().splitlines()[1:])
    rows, columns = int(header["lines"]), int(header["samples"])
    axis = np.array(header["wavelength"].strip("{}").split(","), float)
    spectra = np.fromfile(source.with_suffix(".img"), np.float32).reshape(-1, axis.size)

amide, base = (
    spectra[:, (axis >= low) & (axis <= high)].mean(axis=1)
    for low, high in ((1630, 1670), (1760, 1800))
)
clear = np.abs(spectra).max(axis=1, where=(axis < 1348) | (axis > 1492), initial=0) <= 3
kept = (amide - base > 0.05) & clear
features = savgol_filter(spectra[kept], 9, 2, deriv=1, delta=2)[:, (axis < 1340) | (axis > 1500)]
features /= np.linalg.norm(features, axis=1, keepdims=True)
kmeans = KMeans(8, n_init=10, random_state=0).fit(features)

labels = np.full(len(spectra), -1, np.int16)
labels[kept] = kmeans.labels_
means = [spectra[labels == label].mean(axis=0) for label in range(8)]
np.savez(out, labels=labels, mean_spectra=means, centres=kmeans.cluster_centers_)
picture = Image.fromarray((labels + 1).astype(np.uint8).reshape(rows, columns))
picture.putpalette(np.random.default_rng(0).bytes(27))
picture.save(out.with_suffix(".png"))
