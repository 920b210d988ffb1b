"""Examples in which detail and noise are easily confused. The second stage dwells on them."""

import noise
import numpy as np
import pictures
from numpy.random import Generator
from pictures import SIDE, Fonts, Mask, log_uniform, smooth_field
from PIL import Image
from scipy import ndimage


def _dithered_scene(rng: Generator, fonts: Fonts) -> Mask:
    """Objects with soft edges and texture, many of them nearly white or nearly black."""
    tones = np.full((SIDE, SIDE), log_uniform(rng, 0.004, 0.4) * (rng.random() < 0.75))
    for _ in range(rng.integers(1, 6)):
        makers = [pictures.silhouette, pictures.figures, pictures.handwriting, pictures.drawing]
        shape = pictures.text(rng, fonts) if rng.random() < 0.15 else rng.choice(makers)(rng)
        cover = ndimage.gaussian_filter(1.0 * shape, log_uniform(rng, 0.3, 5))
        tone = log_uniform(rng, 0.004, 0.6) * np.exp(
            0.6 * smooth_field(rng, log_uniform(rng, 1, 30))
        )
        tones += cover * ((tone if rng.random() < 0.6 else 1 - tone).clip(0, 1) - tones)
    tones += rng.normal(0, log_uniform(rng, 1e-4, 0.02), tones.shape) * (tones > 0.01)
    return np.asarray(Image.fromarray(np.uint8(255 * tones.clip(0, 1))).convert("1"))


def _chequers(rng: Generator) -> Mask:
    rows, columns = (np.cumsum(rng.random(SIDE) < 1 / rng.uniform(10, 60)) for _ in range(2))
    if rng.random() < 0.6:
        rows = columns = np.arange(SIDE) // rng.integers(8, 60)
    return (rows[:, None] + columns) % 2 == 0


def hard_page(rng: Generator, fonts: Fonts) -> tuple[Mask, str]:
    """Return a picture, and the kind of noise that it is to get."""
    kind = rng.random()
    if kind < 0.36:
        return _dithered_scene(rng, fonts) ^ (rng.random() < 0.3), "none"
    if kind < 0.6:
        return pictures.text(rng, fonts, largest=14), rng.choice(
            ["light", "light", "light", "none"]
        )
    if kind < 0.82:
        ink = pictures.text(rng, fonts) if rng.random() < 0.7 else pictures.handwriting(rng)
        return ink & (np.arange(SIDE) > rng.integers(SIDE))[:, None], "specks"
    return _chequers(rng) if kind < 0.93 else np.zeros((SIDE, SIDE), bool), "any"


def spoiled(rng: Generator, ink: Mask, kind: str) -> Mask:
    if kind == "none":
        return ink
    if kind == "light":
        return ink ^ (rng.random(ink.shape) < log_uniform(rng, 0.002, 0.04))
    return {"specks": noise.lone_specks, "any": noise.two_level}[kind](rng, ink)
