"""Race `Cutout` against OpenCV's grabCut on $LATTICEMRF_DATA/grabcut, and on a large photo.

Each starts from the box. Five times, a dab of radius 8 is put at the deepest point of its error.
"""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import cv2
import numpy as np
from PIL import Image

import latticemrf as lm

N_DABS, IGNORED = 5, 128
# Takes a dab and its label, and returns the new mask.
Correct = Callable[[np.ndarray, int], np.ndarray]


def ours(photo: np.ndarray, box: list[int]) -> tuple[np.ndarray, Correct]:
    cutout = lm.Cutout(photo, box=box)
    return cutout.mask, lambda dab, label: cutout.correct(
        **{("background", "foreground")[label]: dab}
    )


def opencv(photo: np.ndarray, box: list[int]) -> tuple[np.ndarray, Correct]:
    top, left, bottom, right = box
    states, models = np.zeros(photo.shape[:2], np.uint8), np.zeros((2, 1, 65))
    cv2.setRNGSeed(0)
    cv2.grabCut(
        photo, states, (left, top, right - left, bottom - top), *models, 5, cv2.GC_INIT_WITH_RECT
    )

    def correct(dab: np.ndarray, label: int) -> np.ndarray:
        states[dab] = cv2.GC_FGD if label else cv2.GC_BGD
        cv2.grabCut(photo, states, None, *models, 1, cv2.GC_EVAL)
        return states % 2 == 1

    return states % 2 == 1, correct


def next_dab(mask: np.ndarray, truth: np.ndarray, radius: float) -> tuple[np.ndarray, int]:
    errors = (truth == 0) & mask, (truth == 255) & ~mask
    depths = np.array(
        [cv2.distanceTransform(error.view(np.uint8), cv2.DIST_L2, 5) for error in errors]
    )
    label, row, column = np.unravel_index(depths.argmax(), depths.shape)
    y, x = np.ogrid[: len(mask), : mask.shape[1]]
    return ((y - row) ** 2 + (x - column) ** 2 <= radius**2) & (truth == 255 * label), int(label)


def play(
    method: Callable[..., tuple[np.ndarray, Correct]],
    folder: Path,
    row: list[str],
    pixels: float = 0,
) -> tuple[list[float], list[float]]:
    """Return the IoU before each dab and after the last, and each correction's seconds."""
    photo, truth = (
        Image.open(next((folder / kind).glob(f"{row[0]}.*"))) for kind in ("images", "truth")
    )
    zoom = (pixels / (photo.width * photo.height)) ** 0.5 or 1
    size = round(zoom * photo.width), round(zoom * photo.height)
    truth = np.asarray(truth.convert("L").resize(size, Image.Resampling.NEAREST))
    box = [round(zoom * int(side)) for side in row[1:]]
    mask, correct = method(np.array(photo.convert("RGB").resize(size)), box)
    masks, seconds = [mask], []
    for _ in range(N_DABS):
        dab, label = next_dab(masks[-1], truth, 8 * zoom)
        start = perf_counter()
        masks.append(correct(dab, label))
        seconds.append(perf_counter() - start)
    found, wanted = np.array(masks) & (truth != IGNORED), truth == 255
    return list((found & wanted).sum(axis=(1, 2)) / (found | wanted).sum(axis=(1, 2))), seconds


def main() -> None:
    folder = Path(os.environ["LATTICEMRF_DATA"]) / "grabcut"
    rows = list(csv.reader((folder / "boxes.csv").read_text().splitlines()))[1:]
    play(ours, folder, rows[0])  # compiles
    print("| Method | Box | Five dabs | Dabs that cost over 0.005 | Worst drop | Median, mean ms |")
    runs = (
        ("Cutout", ours, rows, 0),
        ("grabCut", opencv, rows, 0),
        ("Cutout, 12 MP", ours, rows[::5], 12e6),
    )
    for title, method, chosen, pixels in runs:
        scores, seconds = zip(*(play(method, folder, row, pixels) for row in chosen), strict=True)
        means, drops = np.mean(scores, axis=0), -np.diff(scores)
        print(
            f"| {title} | {means[0]:.3f} | {means[-1]:.3f} |",
            f"{(drops > 0.005).sum()} of {drops.size} | {drops.max():.3f} |",
            f"{1000 * np.median(seconds):.0f}, {1000 * np.mean(seconds):.0f} |",
        )


if __name__ == "__main__":
    main()
