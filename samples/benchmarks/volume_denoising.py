"""Count the wrong voxels that denoising leaves, a slice at a time and as a volume.

The brain is $LATTICEMRF_DATA/mni.npz.
"""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import latticemrf as lm

SHAPE = (48, 48, 48)


def shapes(rng):
    places = np.moveaxis(np.indices(SHAPE), 0, -1)
    balls, tubes = np.zeros((2, *SHAPE), bool)
    for _ in range(14):
        offsets, along = places - rng.uniform(4, 44, 3), rng.normal(size=3)
        balls |= np.linalg.norm(offsets, axis=-1) < rng.uniform(3, 11)
        distance = np.linalg.norm(np.cross(offsets, along / np.linalg.norm(along)), axis=-1)
        tubes |= distance < rng.uniform(0.9, 2)
    sheets = abs(gaussian_filter(rng.normal(size=SHAPE), 5)) < 0.002
    return {"Balls": balls, "Thin tubes": tubes, "Thin sheets": sheets}


def compare(name, truth, noisy, clean):
    slices = np.stack([clean(each) for each in noisy])
    start = time.perf_counter()
    volume = clean(noisy)
    seconds = time.perf_counter() - start
    errors = " | ".join(f"{np.mean(each != truth):.2%}" for each in (noisy, slices, volume))
    print(f"| {name} | {errors} | {seconds:.2f} s |", flush=True)


def main():
    rng, denoise = np.random.default_rng(0), partial(lm.denoise, channel_axis=None)
    print("| Volume | Noisy | By slices | As a volume | Its time |\n|---|---|---|---|---|")
    denoise(rng.random((16, 16, 16)) < 0.1)  # compiles
    for name, truth in shapes(rng).items():
        for rate in (0.05, 0.15):
            compare(name, truth, truth ^ (rng.random(SHAPE) < rate), denoise)
    with np.load(Path(os.environ["LATTICEMRF_DATA"]) / "mni.npz") as brain:
        truth = brain["truth"]
    lm.denoise_labels(rng.integers(0, 4, (16, 16, 16)) * (rng.random((16, 16, 16)) < 0.2))
    for rate in (0.1, 0.3):
        guesses = rng.integers(0, 4, truth.shape, truth.dtype)
        noisy = np.where(rng.random(truth.shape) < rate, guesses, truth)
        compare("The brain's four labels", truth, noisy, lm.denoise_labels)


if __name__ == "__main__":
    main()
