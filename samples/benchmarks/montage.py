"""Measure photomontage: PSNR on stacks made from known photos, then time and memory at 12 MP.

Name ``quality``, ``alignment`` or ``size`` to run just that table.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from scipy import ndimage
from skimage import data, draw, transform

import latticemrf as lm

PHOTOS = ("astronaut", "coffee", "chelsea", "camera", "rocket", "brick")
# These set no constant.
UNSEEN_PHOTOS = ("coins", "gravel", "cell", "text")
LARGE = (3000, 4000)
Maker = Callable[[np.ndarray, np.random.Generator], list[np.ndarray]]


def depth_map(shape: tuple[int, ...], layout: str, rng: np.random.Generator) -> np.ndarray:
    """Return depths from 0 to below 1."""
    y, x = np.meshgrid(*(np.arange(side) / side for side in shape[:2]), indexing="ij")
    if layout == "blobs":
        field = ndimage.gaussian_filter(rng.normal(size=shape[:2]), min(shape[:2]) / 10)
        return np.asarray(field.argsort(axis=None).argsort().reshape(shape[:2]) / field.size)
    return np.asarray(x if layout == "bands" else (x + 2 * y) / 3)


def focus_stack(count: int, layout: str, sigma: float) -> Maker:
    """Each photo is sharp in one layer. On a slope, blur grows by `sigma` with each layer."""

    def make(truth: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        layers = (depth_map(truth.shape, layout, rng) * count).astype(int)
        most = count - 1 if layout == "slope" else 1
        blurs = [
            ndimage.gaussian_filter(truth.astype(np.float32), sigma * steps, axes=(0, 1))
            for steps in range(most + 1)
        ]
        y, x = np.indices(layers.shape, sparse=True)
        return [np.stack(blurs)[np.minimum(abs(layers - k), most), y, x] for k in range(count)]

    return make


def crowded_stack(count: int, n_people: int) -> Maker:
    """Each photo has textured ellipses at random places, which may overlap those of others."""

    def make(truth: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        size, photos = np.array(truth.shape[:2]), []
        for _ in range(count):
            photo = truth.copy()
            for _ in range(n_people):
                person = draw.ellipse(*rng.random(2) * size, *size / (8, 24), shape=tuple(size))
                photo[person] = rng.uniform(0, 160, truth.shape[2:]) + truth[::-1][person] / 3
            photos.append(photo)
        return photos

    return make


STACKS: dict[str, tuple[str, Maker]] = {
    "2 bands, blur 3": ("sharpest", focus_stack(2, "bands", 3)),
    "3 bands, blur 1": ("sharpest", focus_stack(3, "bands", 1)),
    "5 bands, blur 6": ("sharpest", focus_stack(5, "bands", 6)),
    "3 blobs, blur 3": ("sharpest", focus_stack(3, "blobs", 3)),
    "8 on a slope, blur 0.8": ("sharpest", focus_stack(8, "slope", 0.8)),
    "3 photos, 2 people each": ("median", crowded_stack(3, 2)),
    "4 photos, 3 people each": ("median", crowded_stack(4, 3)),
    "7 photos, 8 people each": ("median", crowded_stack(7, 8)),
}


def with_noise(photo: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    noisy = photo + sigma * rng.standard_normal(photo.shape, np.float32)
    return np.asarray(np.clip(np.rint(noisy), 0, 255), np.uint8)


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    """Return decibels, capped at 99 for an exact copy."""
    error = np.mean(np.square(image.astype(np.float32) - truth), dtype=float)
    return float(min(10 * np.log10(255**2 / max(error, 1e-9)), 99))


def scores(objective: str, make: Maker, noise: float) -> Iterator[float]:
    for seed, name in enumerate(PHOTOS):
        truth, rng = getattr(data, name)(), np.random.default_rng(seed)
        photos = [with_noise(photo, noise, rng) for photo in make(truth, rng)]
        yield psnr(lm.photomontage(photos, objective=objective).image, truth)


def print_quality() -> None:
    print("PSNR in dB. Noise of 1.5 grey levels alone gives 44.5.")
    print(f"{'stack':24} noise", *(f"{name:>9}" for name in PHOTOS))
    for title, (objective, make) in STACKS.items():
        for noise in 0, 1.5:
            row = (f"{score:9.1f}" for score in scores(objective, make, noise))
            print(f"{title:24} {noise:5}", *row, flush=True)


def breathing(photo: np.ndarray, zoom: float, degrees: float) -> np.ndarray:
    """Zoom and turn a photo about a point off its centre."""
    centre = np.array(photo.shape[1::-1]) * (0.4, 0.55)
    turn = transform.SimilarityTransform(scale=1 / zoom, rotation=np.radians(degrees))
    warp = transform.SimilarityTransform(translation=-centre) + turn
    warp += transform.SimilarityTransform(translation=centre)
    return np.asarray(transform.warp(photo, warp, order=5, mode="reflect", preserve_range=True))


def print_alignment() -> None:
    print("PSNR in dB of five noisy photos on a slope, with align=True, without a margin of 10%.")
    print(f"{'zoom':>5} {'degrees':>7}", *(f"{name:>9}" for name in UNSEEN_PHOTOS))
    for zoom, degrees in (1, 0), (1.03, 0), (1.1, 3), (0.9, -3):
        row = []
        for seed, name in enumerate(UNSEEN_PHOTOS):
            truth, rng = getattr(data, name)()[:400, :500], np.random.default_rng(seed)
            photos = [
                with_noise(breathing(view, zoom ** (k / 4), degrees * k / 4), 1.5, rng)
                for k, view in enumerate(focus_stack(5, "slope", 1.5)(truth, rng))
            ]
            image = lm.photomontage(photos, objective="sharpest", align=True).image
            inner = tuple(slice(side // 10, -side // 10) for side in truth.shape[:2])
            row.append(f"{psnr(image[inner], truth[inner]):9.1f}")
        print(f"{zoom:5} {degrees:7}", *row, flush=True)


def large_job(job: str) -> tuple[list[np.ndarray], dict[str, Any], np.ndarray]:
    """Return five photos, the options to combine them with, and the scene."""
    rng, tile = np.random.default_rng(0), data.coffee()
    margins = [(0, side - have) for side, have in zip(LARGE, tile.shape, strict=False)]
    truth = np.pad(tile, [*margins, (0, 0)], mode="symmetric")
    fifth = np.broadcast_to(np.arange(LARGE[1]) * 5 / LARGE[1], LARGE)
    options: dict[str, Any] = {"objective": job}
    if job == "sharpest":
        blurred = ndimage.gaussian_filter(truth, 4, axes=(0, 1))
        photos = [np.where(fifth[..., None] // 1 == k, truth, blurred) for k in range(5)]
    else:
        photos = crowded_stack(5, 3)(truth, rng)
    if job == "strokes":
        options["strokes"] = np.zeros(LARGE, np.uint8)
        options["strokes"][1000:2000, 400::800] = np.arange(1, 6)
    elif job == "panorama":
        masks = np.stack([abs(fifth - k - 0.5) < 0.9 for k in range(5)])
        for k, mask in enumerate(masks):
            mask[: 40 * k] = False
        options = {"masks": masks}
    return [with_noise(photo, 1.5, rng) for photo in photos], options, truth


def measure_large(job: str) -> str:
    photos, options, truth = large_job(job)
    lm.photomontage([photo[:64, :64] for photo in photos], objective="brightest")  # compiles
    start, start_cpu = time.perf_counter(), time.process_time()
    result = lm.photomontage(photos, blend=True, **options)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    quality = f"{psnr(result.image, truth):.1f}" if job in ("sharpest", "median") else ""
    return f"{job:10} {seconds:8.1f} {cpu_seconds:8.1f} {peak:8.2f} {quality:>8}"


def print_size() -> None:
    print("Five noisy 12-megapixel photos, with blending. The peak includes making them.")
    print(f"{'job':10} {'seconds':>8} {'CPU s':>8} {'peak GB':>8} {'PSNR':>8}")
    for job in "sharpest", "median", "brightest", "strokes", "panorama":
        # A new process for each, so that the peak is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure_large, job).result(), flush=True)


if __name__ == "__main__":
    tables = {"quality": print_quality, "alignment": print_alignment, "size": print_size}
    for table in sys.argv[1:] or tables:
        tables[table]()
