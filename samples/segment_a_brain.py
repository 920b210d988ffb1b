"""Find a brain's three tissues with no seeds, and show three orthogonal views.

It takes a T1 scan as NIfTI or TIFF, with 0 outside the brain. With no file, it makes a phantom.
"""

import argparse

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy import ndimage

import latticemrf as lm
from latticemrf.io import Volume, read_volume

PICTURE = "segment_a_brain.png"
TISSUES = ("fluid", "grey matter", "white matter")


def phantom() -> tuple[Volume, np.ndarray]:
    """Return a folded ball of three tissues, under noise and a coil's bias, and its labels."""
    rng, shape = np.random.default_rng(0), (48, 96, 80)
    z, y, x = np.ix_(*(np.linspace(-1.05, 1.05, side) for side in shape))
    radius = np.sqrt(z * z + y * y + x * x)
    folds = ndimage.gaussian_filter(rng.normal(size=shape), (2, 3, 3))
    folded = radius + 0.22 * radius * np.exp(-np.square(2 * folds / folds.std()))
    ventricles = np.sqrt((z / 0.2) ** 2 + (y / 0.4) ** 2 + ((abs(x) - 0.15) / 0.1) ** 2) < 1
    truth = np.select([radius > 1, ventricles | (folded > 1), folded > 0.75], [0, 1, 2], 3)
    signal = np.array([0, 60, 130, 190])[truth] * (1 + 0.25 * y - 0.1 * z * x)
    return Volume((truth > 0) * rng.normal(signal, 25), spacing=(3, 2, 2)), truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", nargs="?")
    path = parser.parse_args().scan
    scan, truth = (read_volume(path), None) if path else phantom()
    found = lm.segment_classes(
        scan.voxels, 3, mask=scan.voxels != 0, spacing=scan.spacing, bias_field=True
    )
    for label, (tissue, mean) in enumerate(zip(TISSUES, found.means, strict=True), 1):
        print(f"{tissue}: {(found.labels == label).sum():,} voxels of mean {mean:.0f}")
    if truth is not None:
        print(f"{(found.labels == truth)[truth > 0].mean():.1%} of the brain's voxels are right")

    colours = ListedColormap(["black", "royalblue", "darkorange", "ivory"])
    rows = {
        "scan": (scan.voxels, {"cmap": "gray"}),
        "bias field": (found.bias_field, {"cmap": "coolwarm", "vmin": 0.7, "vmax": 1.3}),
        "tissues": (found.labels, {"cmap": colours, "vmin": 0, "vmax": 3}),
    }
    figure = Figure(figsize=(9, 9), layout="constrained")
    for row, (title, (volume, style)) in zip(figure.subplots(3, 3), rows.items(), strict=True):
        for axis, axes in enumerate(row):
            height, width = np.delete(scan.spacing or (1, 1, 1), axis)
            view = volume.take(volume.shape[axis] // 2, axis)
            axes.imshow(view, aspect=height / width, interpolation="nearest", **style)
            axes.set(title=f"{title}, across axis {axis}", xticks=[], yticks=[])
    figure.savefig(PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
