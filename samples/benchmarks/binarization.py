"""Score `binarize` beside Otsu's and Sauvola's thresholds on the DIBCO 2009 scans.

They are read from the folder that LATTICEMRF_DATA names.
"""

import os
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
from skimage.color import rgb2gray
from skimage.filters import threshold_otsu, threshold_sauvola
from skimage.util import img_as_float

import latticemrf as lm
from latticemrf.io import read_image

METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "binarize": lm.binarize,
    "Otsu": lambda grey: grey > threshold_otsu(grey),
    "Sauvola": lambda grey: grey > threshold_sauvola(grey, window_size=25, r=0.5),
}


def read_grey(path: Path) -> np.ndarray:
    image = img_as_float(read_image(path))
    return rgb2gray(image) if image.ndim == 3 else image


def f_measure(ink: np.ndarray, truth: np.ndarray) -> float:
    return float(200 * (ink & truth).sum() / (ink.sum() + truth.sum()))


def main() -> None:
    sources = sorted((Path(os.environ["LATTICEMRF_DATA"]) / "dibco2009").glob("*_source.png"))
    lm.binarize(read_grey(sources[0]))  # compiles the cut
    print(f"{'F-measure, seconds':20}", *(f"{name:>14}" for name in METHODS))
    table = []
    for source in sources:
        grey, row = read_grey(source), []
        truth = read_grey(source.with_name(source.name.replace("source", "target"))) < 0.5
        for method in METHODS.values():
            start = perf_counter()
            paper = method(grey)
            row.append((perf_counter() - start, f_measure(~paper, truth)))
        table.append(row)
        print(f"{source.stem[:-7]:20}", *(f"{score:8.1f}{seconds:6.2f}" for seconds, score in row))
    print(f"{'mean':20}", *(f"{f:8.1f}{seconds:6.2f}" for seconds, f in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
