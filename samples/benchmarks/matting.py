"""Race matte against PyMatting on composites whose alpha is known, and scale it up.

The objects are those of $LATTICEMRF_DATA/grabcut, with generated edges, over other photos.
It needs `pip install pymatting`.
The library's constants were set on `--tuning`, which shares no photo with the default set.
"""

import argparse
import os
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pymatting
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

import latticemrf as lm

EDGES = ("crisp", "blur", "fur", "hair")
# Strands per pixel of outline, and their greatest length in pixels.
STRANDS = {"fur": (2.0, 12), "hair": (0.8, 40)}
SUPERSAMPLING = 4


class Composite(NamedTuple):
    edge: str
    photo: np.ndarray
    alpha: np.ndarray
    foreground: np.ndarray


def draw_alpha(shape: np.ndarray, edge: str, rng: np.random.Generator) -> np.ndarray:
    smooth = ndimage.gaussian_filter(shape.astype(np.float32), 1.5)
    size = smooth.shape[::-1]
    large = Image.fromarray(smooth).resize(np.multiply(size, SUPERSAMPLING).tolist(), Image.BICUBIC)
    canvas = Image.fromarray(np.uint8(255) * (np.asarray(large) > 0.5))
    if edge in STRANDS:
        density, longest = STRANDS[edge]
        roots = np.argwhere(ndimage.binary_erosion(shape, border_value=1) ^ shape)
        down, right = np.gradient(-ndimage.gaussian_filter(smooth, 4))
        lean, tuft = (ndimage.gaussian_filter(rng.normal(size=shape.shape), 20) for _ in range(2))
        for y, x in rng.choice(roots, int(density * len(roots))):
            angle = np.arctan2(down[y, x], right[y, x]) + 0.6 * lean[y, x] / lean.std()
            length = (
                longest * rng.uniform(0.2, 1) * np.clip(0.6 + tuft[y, x] / tuft.std() / 3, 0, 1)
            )
            turns = angle + rng.normal(0, 0.25) + rng.normal(0, 0.08) * np.arange(8)
            path = np.cumsum([complex(x, y), *(length / 8 * np.exp(1j * turns))]) * SUPERSAMPLING
            points = list(zip(path.real, path.imag, strict=True))
            ImageDraw.Draw(canvas).line(points, 255, int(rng.integers(1, 5)))
    alpha = np.asarray(canvas.resize(size, Image.BOX)) / 255
    blur = rng.uniform(2, 6) if edge == "blur" else 0.6
    return np.round(255 * ndimage.gaussian_filter(alpha, blur)) / 255


def composites(tuning: bool) -> Iterator[Composite]:
    folder = Path(os.environ["LATTICEMRF_DATA"]) / "grabcut"
    paths = sorted((folder / "images").iterdir())[0 if tuning else 1 :: 2]
    photos = [Image.open(path).convert("RGB") for path in paths]
    others = [data.coffee(), data.chelsea(), data.astronaut(), data.rocket()] if tuning else []
    backdrops = photos + [Image.fromarray(photo) for photo in others]
    rng = np.random.default_rng(int(tuning))
    for index, (path, photo) in enumerate(zip(paths, photos, strict=True)):
        shape = np.asarray(Image.open(folder / "truth" / f"{path.stem}.png").convert("L")) > 200
        # The object's colours are mirrored outwards, so that the edge keeps their texture.
        core = ndimage.binary_erosion(shape, iterations=2)
        nearest = ndimage.distance_transform_edt(~core, return_indices=True)[1]
        mirrored = 2 * nearest - np.indices(shape.shape)
        mirrored = mirrored.clip(0, np.reshape(shape.shape, (2, 1, 1)) - 1)
        foreground = np.asarray(photo)[tuple(np.where(core[tuple(mirrored)], mirrored, nearest))]
        for edge in EDGES:
            other = (index + rng.integers(1, len(backdrops))) % len(backdrops)
            background = np.asarray(backdrops[other].resize(photo.size, Image.BICUBIC))
            alpha = draw_alpha(shape, edge, rng)
            mixed = alpha[..., None] * foreground + (1 - alpha[..., None]) * background
            noisy = np.rint(mixed + rng.normal(0, 1, mixed.shape)).clip(0, 255)
            yield Composite(edge, noisy.astype(np.uint8), alpha, foreground)


def rough_masks(alpha: np.ndarray, pixels: int) -> dict[str, np.ndarray]:
    mask = alpha >= 0.5
    return {
        "exact": mask,
        "shifted": ndimage.shift(mask, (pixels - 1, 2), order=0, mode="nearest"),
        "dilated": ndimage.distance_transform_edt(~mask) <= pixels,
        "eroded": ndimage.distance_transform_edt(mask) > pixels,
    }


def true_trimap(alpha: np.ndarray, margin: int) -> np.ndarray:
    """Mark as unknown all that lies within `margin` pixels of a partly transparent pixel."""
    return np.where(ndimage.distance_transform_edt(alpha % 1 == 0) <= margin, 0.5, alpha)


def timed(call: Callable[[], np.ndarray]) -> tuple[np.ndarray, float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    return call(), time.perf_counter() - wall, time.process_time() - cpu


def race(tuning: bool) -> None:
    scores, fringes = defaultdict(list), []
    for index, (edge, photo, alpha, foreground) in enumerate(composites(tuning)):
        calls = {}
        for name, mask in rough_masks(alpha, 2 + index // len(EDGES) % 2).items():
            kind = "exact mask" if name == "exact" else "mask 2 or 3 pixels off"
            calls[f"Hard, {kind}", name] = partial(mask.astype, float)
            calls[f"matte, {kind}", name] = partial(lm.matte, photo, mask)
        for margin in (3, 10):
            trimap, kind = true_trimap(alpha, margin), f"true trimap + {margin} pixels"
            calls[f"matte, {kind}", ""] = partial(lm.matte, photo, trimap=trimap)
            peer = partial(pymatting.estimate_alpha_cf, photo / 255, trimap)
            calls[f"PyMatting, {kind}", ""] = peer
        for (method, _), call in calls.items():
            if index == 0:
                call()  # compiles
            found, *seconds = timed(call)
            errors = np.abs(found - alpha).sum(), 1e3 * np.mean((found - alpha) ** 2)
            scores[method, edge].append([*errors, *seconds])
        colours = lm.matte(photo, alpha >= 0.5, return_foreground=True)[1]
        soft = alpha[..., None] * (alpha[..., None] < 1)
        misses = (soft * np.abs(each - foreground.astype(float)) for each in (photo, colours))
        fringes.append([miss.sum() / (3 * soft.sum()) for miss in misses])

    print(f"SAD / 1000 MSE on {len(fringes)} composites\n")
    print(f"| Method | {' | '.join(EDGES)} | All | Seconds | CPU seconds |\n{'|---' * 8}|")
    for method in dict.fromkeys(method for method, _ in scores):
        means = [np.mean(scores[method, edge], axis=0) for edge in EDGES]
        means.append(np.mean(means, axis=0))
        cells = " | ".join(f"{sad:.0f} / {mse:.2f}" for sad, mse, *_ in means)
        print(f"| {method} | {cells} | {means[-1][2]:.3f} | {means[-1][3]:.3f} |")
    before, after = np.mean(fringes, axis=0)
    print(f"\nError of the edge's colours: {before:.1f} levels in the photo, {after:.1f} after\n")


def scaling() -> None:
    print("| Megapixels | SAD against the mask's | Seconds | CPU seconds | Peak arrays, MB |")
    print("|---" * 5 + "|")
    for width, height in ((1000, 750), (2000, 1500), (4000, 3000)):
        y, x = np.ogrid[:height, :width]
        shape = np.hypot(y - height / 2, x - width / 2) < 0.4 * height
        alpha = draw_alpha(shape, "hair", np.random.default_rng(0))
        front, back = (
            np.asarray(Image.fromarray(photo).resize((width, height), Image.BICUBIC))
            for photo in (data.chelsea(), data.rocket())
        )
        photo = np.uint8(np.rint(back + alpha[..., None] * (front - back.astype(np.float32))))
        call = partial(lm.matte, photo, alpha >= 0.5)
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        found, wall, cpu = timed(call)
        share = np.abs(found - alpha).sum() / np.abs((alpha >= 0.5) - alpha).sum()
        cells = f"{share:.2f} | {wall:.2f} | {cpu:.2f} | {peak / 1e6:.0f}"
        print(f"| {width * height / 1e6:.1f} | {cells} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the set that set the constants")
    race(parser.parse_args().tuning)
    scaling()
