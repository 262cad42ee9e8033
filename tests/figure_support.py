"""A maps.h5 with every optional part, made without Kayser's analysis."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from kayser.analysis.results.maps_file import new_maps
from kayser.palette import cluster_colour

GAPPED = np.r_[950:1340:10, 1500:1801:10].astype(float)


def layered_cube(rows=18, columns=24):
    """Three layers with different bands, inside a blank border."""
    depth = np.arange(rows)[:, None, None] * 3 // rows
    peaks = np.exp(-(((GAPPED - np.array([1030, 1240, 1550])[depth]) / 30) ** 2))
    cube = np.exp(-(((GAPPED - 1650) / 25) ** 2)) + 0.5 * peaks * np.ones((1, columns, 1))
    cube += np.random.default_rng(0).normal(0, 0.02, cube.shape)
    cube[:, :2] = np.nan
    return cube.astype(np.float32)


def write_results(folder, cube=None, axis=GAPPED, clusters=3, names=("section",), without=()):
    cube = layered_cube() if cube is None else cube
    kept = np.isfinite(cube).all(axis=2)
    spectra = cube[kept]
    features = spectra / np.linalg.norm(spectra, axis=1, keepdims=True)
    tree = linkage(features, "ward")
    found = fcluster(tree, clusters, "maxclust") - 1
    centres = np.array([features[found == k].mean(0) for k in range(clusters)])
    closeness = (np.linalg.norm(features - centres[:, None], axis=2) + 1e-6) ** -2
    shares = closeness / closeness.sum(0)

    def image(values, fill, dtype):
        whole = np.full((*values.shape[:-1], *kept.shape), fill, dtype)
        whole[..., kept] = values
        return whole

    parts = {
        "labels": image(found, -1, np.int16),
        "wavenumber": axis,
        "mean_spectra": [spectra[found == k].mean(0) for k in range(clusters)],
        "spread_spectra": [spectra[found == k].std(0) for k in range(clusters)],
        "centre_wavenumber": axis,
        "centres": centres,
        "centre_spread": [features[found == k].std(0) for k in range(clusters)],
        "bands/amide_i": image(spectra[:, np.abs(axis - 1650).argmin()], np.nan, np.float32),
        "bands/glycogen": image(spectra[:, np.abs(axis - 1030).argmin()], np.nan, np.float32),
        "memberships": image(shares, np.nan, np.float32),
        "membership_correlation": np.corrcoef(shares),
        "search/thresholds": [0.5, 0.7, 0.9],
        "search/ms": [1.4, 1.5, 1.6, 1.7],
        "search/curves": [[7, 4, 3, 3], [9, 3, 3, 3], [20, 12, 8, 5]],
        "search/threshold_clusters": [3, 3, 0],
        "search/threshold_ms": [1.6, 1.5, np.nan],
        "linkage": tree,
        "leaf_labels": found,
        "leaf_pixels": np.ones(len(found), int),
        "leaves": image(np.arange(len(found)), -1, np.int16),
        "pbm/clusters": [2, 3, 4],
        "pbm/index": [0.5, 2.25, 1.0],
    }
    folder.mkdir(parents=True)
    with new_maps(folder / "maps.h5", 1 << 20) as file:
        for name in names:
            group = file.create_group(name)
            group.update(parts)
            group.attrs["pixel_size_um"] = 6.25, 6.25
            group["labels"].attrs["colours"] = [cluster_colour(k) for k in range(clusters)]
            for band in group["bands"].values():
                band.attrs["unit"] = "absorbance"
            group["memberships"].attrs["m"] = 2.0
            group["search"].attrs.update(clusters=3, m=1.55, settled=True)
            group["linkage"].attrs.update(method="ward", metric="euclidean", exact=True)
            for key in without:
                del group[key]
    return parts
