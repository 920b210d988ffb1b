"""Race segment_classes against dipy's hidden MRF and a Gaussian mixture, by mean Dice.

The brain is $LATTICEMRF_DATA/mni.npz. It needs `pip install dipy`.
"""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dipy.segment.tissue import TissueClassifierHMRF
from scipy import ndimage
from sklearn.mixture import GaussianMixture

import latticemrf as lm

# A name, the image, its labels with 0 where it is left out, and the options that it needs.
Case = tuple[str, np.ndarray, np.ndarray, dict[str, Any]]


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(2024)
    with np.load(Path(os.environ["LATTICEMRF_DATA"]) / "mni.npz") as brain:
        t1, truth = brain["t1"], brain["truth"]
    for noise in (19.18, 6, 32):
        yield f"Brain, noise {noise}", rng.normal(t1, noise), truth, {}
    z, y, x = np.ix_(*(np.linspace(-1, 1, side) for side in t1.shape))
    biased = rng.normal(t1 * np.exp(0.25 * y - 0.2 * z * z + 0.1 * x), 19.18)
    yield "Brain, noise 19.18, bias field", biased, truth, {"bias_field": True}

    def regions(shape: tuple[int, ...], n_classes: int, width: Any) -> np.ndarray:
        fields = [ndimage.gaussian_filter(rng.normal(size=shape), width) for _ in range(n_classes)]
        return 1 + np.argmax(fields, axis=0)

    truth = regions((512, 512), 4, 7)
    yield "Image, 4 classes a noise apart", rng.normal(truth, 1), truth, {}
    colours = np.array([[150, 90, 90], [100, 120, 100], [110, 125, 160], [170, 150, 100]])
    yield "Colour image, 4 classes", rng.normal(colours[truth - 1], 40), truth, {}
    truth = regions((20, 128, 128), 3, (1, 4, 4))
    noisy = rng.normal(10 + truth, np.array([0.3, 0.6, 0.9])[truth - 1])
    yield "Thick slices, unequal noise", noisy, truth, {"spacing": (4, 1, 1)}


def ours(image: np.ndarray, mask: np.ndarray, n_classes: int, **options: Any) -> np.ndarray:
    return lm.segment_classes(image, n_classes, mask=mask, **options).labels


def dipy(image: np.ndarray, mask: np.ndarray, n_classes: int) -> np.ndarray:
    return TissueClassifierHMRF(verbose=False).classify(image * mask, n_classes, 0.1)[1]


def mixture(image: np.ndarray, mask: np.ndarray, n_classes: int) -> np.ndarray:
    values = image[mask].reshape(mask.sum(), -1)
    model = GaussianMixture(n_classes, random_state=0).fit(values[::7])
    brightness = model.means_ @ ([0.21, 0.72, 0.07] if values.shape[1] == 3 else [1])
    labels = np.zeros(mask.shape, int)
    labels[mask] = 1 + brightness.argsort().argsort()[model.predict(values)]
    return labels


def mean_dice(labels: np.ndarray, truth: np.ndarray) -> float:
    pairs = [((labels == k) & (truth > 0), truth == k) for k in range(1, truth.max() + 1)]
    return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])


def main() -> None:
    print("| Mean Dice, seconds and CPU seconds | segment_classes | dipy | A mixture |")
    print("|---" * 4 + "|")
    for index, (name, image, truth, options) in enumerate(cases()):
        if index == 0:
            ours(image[::3, ::3, ::3], truth[::3, ::3, ::3], 3)  # compiles
        cells = []
        for method in (partial(ours, **options), dipy, mixture):
            if method is dipy and not name.startswith("Brain"):
                cells.append("")
                continue
            wall, cpu = time.perf_counter(), time.process_time()
            labels = method(image, truth > 0, int(truth.max()))
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            cells.append(f"{mean_dice(labels, truth):.3f}, {wall:.2f}, {cpu:.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
