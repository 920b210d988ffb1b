"""Score `GridCRF` beside per-pixel logistic regression, on the same features of held-out images.

The images are read from the folder that LATTICEMRF_DATA names. The horses keep their usual split.
The others are dealt in name order into two halves, and each half is scored by models that were
fitted to the other, or to `--few` of its images at a time. All settings are the defaults.
"""

import argparse
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from binarization import read_grey
from PIL import Image
from scipy.ndimage import distance_transform_edt, gaussian_filter
from skimage.color import rgb2lab
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from latticemrf.grid.learning import GridCRF, contrast_features

UNKNOWN = 128


class Example(NamedTuple):
    pixels: np.ndarray
    edges: tuple[np.ndarray, ...] | None
    labels: np.ndarray  # 1, 0 or UNKNOWN

    @property
    def features(self) -> object:
        return self.pixels if self.edges is None else (self.pixels, self.edges)


Predict = Callable[[Example], np.ndarray]
Split = tuple[list[Example], list[Example]]  # to fit, and to score


def photos(folder: Path) -> Iterator[tuple[Example, Example]]:
    """Yield the GrabCut photos at half size, with features from their sparse strokes."""
    for path in sorted((folder / "grabcut/images").iterdir()):
        photo = np.asarray(Image.open(path).convert("RGB"))
        name = f"{path.stem}.*"
        strokes = np.asarray(Image.open(next((folder / "grabcut/sparse_strokes").glob(name))))
        truth = np.asarray(Image.open(next((folder / "grabcut/truth").glob(name))).convert("L"))
        inside, outside = (likeness(photo, strokes == side) for side in (1, 2))
        labels = np.where(truth == UNKNOWN, UNKNOWN, truth > UNKNOWN)[::2, ::2]
        example = Example((inside - outside)[::2, ::2], contrast_features(photo[::2, ::2]), labels)
        yield example, example


def likeness(photo: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Return the log share of each pixel's colour among the marked ones, and its log distance."""
    counts, _ = np.histogramdd(photo[marked], bins=32, range=[(0, 256)] * 3)
    shares = gaussian_filter(counts / counts.sum(), 1) + 1e-6
    colour = shares[tuple(np.moveaxis(photo // 8, -1, 0))]
    return np.log(np.dstack([colour, 1 + distance_transform_edt(~marked)]))


def scans(folder: Path, noise: float = 0.0) -> Iterator[tuple[Example, Example]]:
    """Yield the middle 256×512 pixels of each DIBCO 2009 scan to train on, and all to score."""
    rng = np.random.default_rng(0)
    for path in sorted((folder / "dibco2009").glob("*_source.png")):
        grey = read_grey(path) / 255
        grey = grey + rng.normal(0, noise, grey.shape)
        relative = grey - gaussian_filter(grey, 20)
        pixels = np.dstack([grey, (grey - grey.mean()) / grey.std(), relative / relative.std()])
        ink = read_grey(path.with_name(path.name.replace("source", "target"))) < 128
        top, left = max(0, len(grey) // 2 - 128), max(0, grey.shape[1] // 2 - 256)
        middle = np.s_[top : top + 256, left : left + 512]
        yield (
            Example(pixels[middle], contrast_features(grey[middle]), ink[middle].astype(int)),
            Example(pixels, contrast_features(grey), ink.astype(int)),
        )


def horses(folder: Path) -> list[Split]:
    """Return the Weizmann horses, with their colours, blurred colours and positions."""
    with np.load(folder / "horses.npz") as file:
        colours, masks = rgb2lab(file["images"]), file["masks"] > 0
    v, u = np.meshgrid(*(np.linspace(-1, 1, side) for side in masks.shape[1:]), indexing="ij")
    pixels = (
        np.dstack([own, gaussian_filter(own, (2, 2, 0)), u, v, u * u, v * v, u * v])
        for own in colours
    )
    examples = [
        Example(own, None, mask.astype(int)) for own, mask in zip(pixels, masks, strict=True)
    ]
    return [(examples[:200], examples[200:])]


def halves(pairs: Iterator[tuple[Example, Example]]) -> list[Split]:
    seen, scored = map(list, zip(*pairs, strict=True))
    return [(seen[half::2], scored[1 - half :: 2]) for half in (0, 1)]


def fit_logistic(examples: list[Example]) -> Predict:
    rows = np.vstack([own.pixels[own.labels != UNKNOWN] for own in examples])
    labels = np.hstack([own.labels[own.labels != UNKNOWN] for own in examples])
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, labels)
    return lambda own: model.predict(np.vstack(own.pixels)).reshape(own.labels.shape)


def fit_crf(examples: list[Example], **options: object) -> Predict:
    crf = GridCRF(ignore_label=UNKNOWN, **options)
    crf.fit([own.features for own in examples], [own.labels for own in examples])
    return lambda own: crf.predict([own.features])[0]


def race(splits: list[Split]) -> None:
    fit_crf(splits[0][0][:1], max_iter=1, tol=0)  # compiles
    print("| Model | Pixels wrong, % | IoU | Fits with fewer errors | Seconds per fit |")
    print("|---|---|---|---|---|")
    rival = None
    for name, fit in {"logistic regression": fit_logistic, "GridCRF": fit_crf}.items():
        counts, seconds = np.zeros((len(splits), 4)), 0.0  # by 2 * truth + guess
        for row, (seen, scored) in zip(counts, splits, strict=True):
            start = perf_counter()
            predict = fit(seen)
            seconds += (perf_counter() - start) / len(splits)
            for own in scored:
                row += np.bincount(
                    (2 * own.labels + predict(own))[own.labels != UNKNOWN], minlength=4
                )
        errors = counts[:, 1:3].sum(axis=1)
        wrong, iou = errors.sum() / counts.sum(), counts[:, 3].sum() / counts[:, 1:].sum()
        better = "" if rival is None else f"{(errors < rival).sum()} of {len(splits)}"
        rival = errors if rival is None else rival
        print(f"| {name} | {100 * wrong:.2f} | {100 * iou:.1f} | {better} | {seconds:.1f} |")


def main() -> None:
    readers = {
        "horses": horses,
        "photos": lambda folder: halves(photos(folder)),
        "scans": lambda folder: halves(scans(folder)),
        "noisy-scans": lambda folder: halves(scans(folder, noise=0.1)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", choices=readers)
    parser.add_argument("--few", type=int, help="fit to so many images, up to 12 times per split")
    options = parser.parse_args()
    splits = readers[options.images](Path(os.environ["LATTICEMRF_DATA"]))
    if few := options.few:
        splits = [
            (seen[first : first + few], scored)
            for seen, scored in splits
            for first in range(0, len(seen) - few + 1, few)[:12]
        ]
    race(splits)


if __name__ == "__main__":
    main()
