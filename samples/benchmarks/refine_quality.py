"""Count the errors that `lm.refine` leaves, as a share of those that it was given.

    python samples/benchmarks/refine_quality.py $LATTICEMRF_DATA [--large]

The defaults are compared with the settings of pydensecrf's example. They were fitted to the other
half of the GrabCut photos, and of the predictions here only to the coarse, noisy one.
--large adds photos that are enlarged to 12 megapixels, which takes a few minutes.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, special
from skimage import color, draw, measure, segmentation, transform
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier

import latticemrf as lm

PUBLISHED = {"spatial_sigma": 3, "spatial_weight": 3, "bilateral_sigma": 80, "bilateral_weight": 10}
SIDE = 200  # the stand-in predictions are made at this size, and resized as a network's would be
HARD = ("Polygon, hard", "Superpixels, hard")


def resized(array: np.ndarray, side: float, smooth: bool) -> np.ndarray:
    """Resize to a geometric mean of `side` pixels."""
    scale = side / np.sqrt(array.shape[0] * array.shape[1])
    return fitted(array, (round(scale * array.shape[0]), round(scale * array.shape[1])), smooth)


def fitted(array: np.ndarray, shape: tuple[int, ...], smooth: bool) -> np.ndarray:
    method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    return np.asarray(Image.fromarray(array).resize(shape[1::-1], method))


def predictions(photo: np.ndarray, truth: np.ndarray, strokes: np.ndarray) -> dict[str, np.ndarray]:
    """Make an object's probability in six ways."""
    rng, shape = np.random.default_rng(0), truth.shape
    cells = resized(np.float32(truth), 14, True)
    coarse = special.expit(
        fitted(np.float32(4 * cells - 2 + rng.normal(size=cells.shape)), shape, True)
    )
    patches = resized(np.float32(truth), 20, True)
    patches = special.expit(10 * patches - 5 + rng.normal(size=patches.shape))
    grown = ndimage.gaussian_filter(np.float32(ndimage.binary_dilation(truth, iterations=3)), 4)

    polygon = np.zeros(shape, bool)
    for outline in measure.find_contours(np.pad(truth, 1)):
        polygon ^= draw.polygon2mask(shape, measure.approximate_polygon(outline - 1, 6))
    regions = segmentation.slic(photo, 150, compactness=30, start_label=0)
    votes = ndimage.mean(truth, regions, np.arange(regions.max() + 1)) > 0.5

    features = np.dstack([color.rgb2lab(photo), *np.indices(shape)])
    forest = RandomForestClassifier(20, min_samples_leaf=5, random_state=0)
    forest.fit(features[strokes > 0], strokes[strokes > 0] == 1)
    return {
        "Coarse and noisy": coarse,
        "Square patches": fitted(np.float32(patches), shape, False),
        "Too large, and blurred": grown,
        "Random forest, from strokes": forest.predict_proba(features.reshape(-1, 5))[:, 1].reshape(
            shape
        ),
        HARD[0]: polygon,
        HARD[1]: votes[regions],
    }


def score(cases: Iterable[tuple]) -> str:
    """Pool the errors of cases (probabilities, image, truth, scored pixels, options)."""
    counts = []
    for given, image, truth, scored, options in cases:
        labels = [given > 0.5 if given.shape == truth.shape else given.argmax(axis=-1)]
        labels += [lm.refine(given, image, **options, **own).labels for own in ({}, PUBLISHED)]
        counts.append([((each != truth) & scored).sum() for each in labels])
    before, ours, published = np.transpose(counts)
    shares = f"{ours.sum() / before.sum():.2f} ({published.sum() / before.sum():.2f})"
    return f"{shares}, {(ours > before).sum()}/{len(before)}"


def photos(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
    for path in sorted((folder / "images").iterdir())[1::2]:
        photo = np.asarray(Image.open(path).convert("RGB"))
        truth = np.asarray(Image.open(next(folder.glob(f"truth/{path.stem}.*"))).convert("L"))
        strokes = np.asarray(Image.open(folder / "dense_strokes" / f"{path.stem}.png"))
        small = (resized(each, SIDE, each is photo) for each in (photo, truth > 200, strokes))
        yield photo, truth, predictions(*small)


def at_size(examples: list[tuple], kind: str, side: float) -> Iterator[tuple]:
    for photo, truth, made in examples:
        photo, truth = resized(photo, side, True), resized(truth, side, False)
        given = fitted(np.float32(made[kind]), truth.shape, kind not in HARD)
        yield given, photo, truth > 200, (truth > 200) | (truth < 50), {}


def horses(path: Path) -> Iterator[tuple]:
    """A small network on each pixel's colours at three scales, and on its place."""
    images, masks = (np.load(path)[name] for name in ("images", "masks"))
    lab, places = color.rgb2lab(images) / 30, np.indices(masks.shape)[1:] / 16 - 2
    blurs = [ndimage.gaussian_filter(lab, (0, width, width, 0)) for width in (0, 2, 8)]
    features = np.concatenate([*blurs, np.moveaxis(places, 0, -1)], axis=-1)
    network = MLPClassifier(32, random_state=0, early_stopping=True, n_iter_no_change=3)
    network.fit(features[:200].reshape(-1, 11)[::23], masks[:200].ravel()[::23] > 0)
    for own, image, mask in zip(features[200:], images[200:], masks[200:], strict=True):
        given = network.predict_proba(own.reshape(-1, 11))[:, 1].reshape(mask.shape)
        yield given, image, mask > 0, True, {}


def brain(path: Path) -> Iterator[tuple[str, tuple]]:
    """Three tissues in a scan with noise."""
    clean, truth = np.load(path)["t1"], np.load(path)["truth"].astype(int) - 1
    scan, inside = clean + np.random.default_rng(0).normal(0, 10, clean.shape), truth >= 0
    tissues = [scan[truth == k] for k in range(3)]
    logs = [np.log(len(t) / t.std()) - ((scan - t.mean()) / t.std()) ** 2 / 2 for t in tissues]
    one_hot = (truth[..., None] == np.arange(3)) + 1e-3
    cells = transform.rescale(one_hot, 1 / 3, channel_axis=-1)
    coarse = transform.resize(cells, one_hot.shape)
    scored = inside & (np.indices(truth.shape)[1] < 58)  # the other half helped to set the widths
    options = {"mask": inside, "channel_axis": None, "data_range": 255}
    for kind, given in {
        "each voxel alone": special.softmax(np.stack(logs, axis=-1), axis=-1),
        "a third of the resolution": coarse / coarse.sum(axis=-1, keepdims=True),
        "a third of the resolution, hard": np.eye(3)[coarse.argmax(axis=-1)],
    }.items():
        yield kind, (given, scan, truth, scored, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    sides = {"64×48": 55, "128×96": 111, "500×375": 433}
    sides |= {"4000×3000": 3464} if options.large else {}
    examples = list(photos(options.data / "grabcut"))
    print("Errors left by the defaults (by pydensecrf's settings), and images made worse\n")
    print("| Prediction |", " | ".join(sides), "|\n|---|" + "---|" * len(sides))
    for kind in examples[0][2]:
        cells = (
            score(at_size(examples[:: 4 if side > 1000 else 1], kind, side))
            for side in sides.values()
        )
        print(f"| {kind} |", " | ".join(cells), "|", flush=True)
    print("\nHorses, 64×64:", score(horses(options.data / "horses.npz")))
    for kind, case in brain(options.data / "mni.npz"):
        print(f"Brain, {kind}:", score([case]))


if __name__ == "__main__":
    main()
