"""Score and time `binarize` beside Otsu's and Sauvola's thresholds, and beside an older release.

    python samples/benchmarks/binarization.py [CHECKOUT]

The DIBCO scans are read from the folder that LATTICEMRF_DATA names. CHECKOUT holds another version
of this library, which is run in a process of its own.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image
from skimage.filters import threshold_otsu, threshold_sauvola

import latticemrf as lm

METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "binarize": lm.binarize,
    "Sauvola": lambda grey: grey > threshold_sauvola(grey, window_size=25),
    "Otsu": lambda grey: grey > threshold_otsu(grey),
}


def read_grey(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("L"))


def f_measure(ink: np.ndarray, truth: np.ndarray) -> float:
    return float(200 * (ink & truth).sum() / (ink.sum() + truth.sum()))


def measure(method: Callable[[np.ndarray], np.ndarray]) -> list[float]:
    """Return the mean F-measure of three sets of scans, then the seconds for two large pages."""
    folder = Path(os.environ["LATTICEMRF_DATA"])
    whole, crops = (
        sorted(folder.glob(f"{name}/*_source.png")) for name in ("dibco2009", "dibco_crops")
    )
    figures = []
    for sources in (whole, crops[::2], crops[1::2]):
        truths = (
            read_grey(path.with_name(path.name.replace("source", "target"))) for path in sources
        )
        pairs = zip(sources, truths, strict=True)
        figures.append(
            np.mean([f_measure(~method(read_grey(path)), truth < 128) for path, truth in pairs])
        )
    page = np.tile(read_grey(whole[0]), (7, 1))[:2667]
    for scan in (page, np.pad(page[50:-50, 50:-50], 50, constant_values=255)):
        start = perf_counter()
        method(scan)
        figures.append(perf_counter() - start)
    return [float(figure) for figure in figures]


def main() -> None:
    if sys.argv[1:] == ["--json"]:
        print(json.dumps(measure(lm.binarize)))
        return
    rows = {name: measure(method) for name, method in METHODS.items()}
    for checkout in sys.argv[1:]:
        environment = os.environ | {"PYTHONPATH": checkout}
        output = subprocess.check_output([sys.executable, __file__, "--json"], env=environment)
        rows[f"binarize in {checkout}"] = json.loads(output)
    print(
        "| Method | 2009 | Crops | Held-out crops | Seconds, 5.4 megapixels | With a white border |"
    )
    for name, figures in rows.items():
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in figures))


if __name__ == "__main__":
    main()
