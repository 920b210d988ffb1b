"""Time `IncrementalCut` after an edit, beside a fresh `graph_cut` of the same model.

The fresh cut's model is built before its clock starts. The edit is on the other's clock.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from skimage import data, transform

import latticemrf as lm

SIDE, REPEATS = 1024, 9
RNG = np.random.default_rng(0)
PHOTO = transform.resize(data.camera(), (SIDE, SIDE))
WEIGHTS = lm.contrast_weights(PHOTO)


def costs_of(image: np.ndarray) -> np.ndarray:
    return 8 * (image[..., None] - np.array([0.2, 0.7])) ** 2


def noisy(image: np.ndarray) -> np.ndarray:
    return costs_of(image + RNG.normal(0, 0.25, image.shape))


def dab(unary: np.ndarray) -> tuple[Any, np.ndarray]:
    top, left = RNG.integers(SIDE - 16, size=2)
    index = np.s_[top : top + 16, left : left + 16]
    return index, 5 * unary[index][..., ::-1]


EDITS: dict[str, Callable[[np.ndarray], tuple[Any, np.ndarray]]] = {
    "a 16×16 block": dab,
    "every cost, a little": lambda unary: (..., unary + RNG.normal(0, 0.1, unary.shape)),
    "every cost, by new noise": lambda unary: (..., noisy(PHOTO)),
    "every cost, by a new picture": lambda unary: (..., noisy(np.rot90(PHOTO, RNG.integers(4)))),
}


def main() -> None:
    print(f"{'Edit':30}{'fresh':>10}{'incremental':>14}{'times faster':>14}")
    for name, edit in EDITS.items():
        unary = noisy(PHOTO)
        cut, seconds = lm.IncrementalCut(lm.GridMRF(unary, lm.Potts(2), weights=WEIGHTS)), []
        cut.solve()
        for _ in range(REPEATS):
            index, values = edit(unary)
            unary[index] = values
            mrf, start = lm.GridMRF(unary, lm.Potts(2), weights=WEIGHTS), perf_counter()
            expected, middle = lm.graph_cut(mrf), perf_counter()
            cut.update(index, values)
            found = cut.solve()
            seconds.append((middle - start, perf_counter() - middle))
            if not np.array_equal(found.labels, expected.labels):
                raise AssertionError("the labels differ")
        fresh, incremental = 1000 * np.median(seconds, axis=0)
        print(f"{name:30}{fresh:7.1f} ms{incremental:11.1f} ms{fresh / incremental:14.1f}")


if __name__ == "__main__":
    main()
