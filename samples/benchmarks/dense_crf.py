"""Race `lm.refine` against pydensecrf2, set-up included, and count the labels that agree.

    python samples/benchmarks/dense_crf.py [--backend numba] [--repeats 7]

Krähenbühl and Koltun's example is added if LATTICEMRF_DATA holds a folder `densecrf`. The peer
is given its costs ready, in its own layout, and its argmax is not timed.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydensecrf import densecrf
from scipy import ndimage, special
from skimage import data, transform

import latticemrf as lm
from latticemrf.io import read_image

SETTINGS = {"spatial_sigma": 3, "spatial_weight": 3, "bilateral_sigma": 80, "bilateral_weight": 10}


def network_output(height: int, width: int, n_labels: int) -> np.ndarray:
    """Make smooth, unsure probabilities, as a network that works at a low resolution does."""
    coarse = np.random.default_rng(0).normal(size=(height // 16, width // 16, n_labels))
    scores = transform.resize(ndimage.gaussian_filter(coarse, (2, 2, 0)), (height, width))
    return special.softmax(2 * scores / scores.std(), axis=-1).astype(np.float32)


def annotated_example(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Give a marked label probability 0.7. Black marks nothing."""
    colours = read_image(folder / "anno1.png")[..., :3] @ [1, 1 << 8, 1 << 16]
    marked = colours[..., None] == np.unique(colours[colours > 0])
    n_labels = marked.shape[-1]
    probabilities = np.where(marked, 0.7, 0.3 / (n_labels - 1))
    probabilities[colours == 0] = 1 / n_labels
    return probabilities.astype(np.float32), read_image(folder / "im1.png")


def cases() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    folder = Path(os.environ.get("LATTICEMRF_DATA", ""), "densecrf")
    if folder.is_dir():
        yield "annotated", *annotated_example(folder)
    yield "coffee", network_output(375, 500, 21), data.coffee()[:375, :500].copy()
    yield "astronaut", network_output(512, 512, 2), data.astronaut()
    noise = np.random.default_rng(0).integers(256, size=(375, 500, 3), dtype=np.uint8)
    yield "noise", network_output(375, 500, 21), noise
    large = transform.resize(data.coffee(), (1024, 2048), preserve_range=True).astype(np.uint8)
    yield "large coffee", network_output(1024, 2048, 19), large


def peer(costs: np.ndarray, image: np.ndarray) -> Any:
    crf = densecrf.DenseCRF2D(image.shape[1], image.shape[0], len(costs))
    crf.setUnaryEnergy(costs)
    crf.addPairwiseGaussian(sxy=3, compat=3)
    crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
    return crf.inference(5)


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="numba")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    print("| Image | H×W×L | pydensecrf2, ms | latticemrf, ms | Ratio | Equal labels |")
    print("|---|---|---|---|---|---|")
    for name, probabilities, image in cases():
        planes = probabilities.reshape(-1, probabilities.shape[-1]).T
        theirs = partial(peer, np.ascontiguousarray(-np.log(planes.clip(1e-5))), image)
        ours = partial(lm.refine, probabilities, image, backend=options.backend, **SETTINGS)
        equal = np.mean(np.argmax(theirs(), axis=0) == ours().labels.ravel())
        times = [(seconds(theirs), seconds(ours)) for _ in range(options.repeats)]
        slow, fast = 1000 * np.median(times, axis=0)
        size = "×".join(map(str, probabilities.shape))
        print(f"| {name} | {size} | {slow:.0f} | {fast:.1f} | {slow / fast:.1f} | {equal:.3%} |")


if __name__ == "__main__":
    main()
