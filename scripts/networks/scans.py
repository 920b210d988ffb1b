"""Put ink on paper, spoil it, and scan it."""

import io
from collections.abc import Callable

import numpy as np
import paper
from ink import SIDE, Ink, field, handwriting
from numpy.random import Generator
from pictures import Field, Mask, log_uniform
from PIL import Image
from scipy import ndimage

# A panel that lets less light through than this is itself ink.
_SOLID = 0.29


def _blurred(image: Field, sigma: float) -> Field:
    return ndimage.gaussian_filter(image, sigma, truncate=3)


def _outlined(cover: Field, blur: float, outline: float) -> Mask:
    seen = _blurred(cover, min(blur, 1.3))
    return seen > np.maximum(outline * ndimage.maximum_filter(seen, 3 + 2 * (blur > 0.5)), 0.07)


def _unevenness(rng: Generator) -> Field:
    """Return how ink thins out within strokes, and from word to word."""
    density = np.ones((SIDE, SIDE), np.float32)
    for widths, most, chance in (
        ((0.6, 1.5), 0.25, 0.6),
        ((1.5, 6), 0.3, 0.6),
        ((8, 50), 0.45, 0.5),
    ):
        if rng.random() < chance:
            spread = rng.uniform(0, most)
            density *= np.exp(spread * (field(rng, log_uniform(rng, *widths)).clip(-2, 1) - 0.5))
    if rng.random() < 0.16:  # another pen
        density *= 1 - rng.uniform(0.3, 0.75) * paper.side_of_a_line(rng)
    return density


def _show_through(rng: Generator, back: Ink, blur: float) -> Field:
    """Return the darkness of the other side's writing, as a share of this side's."""
    spread = log_uniform(rng, 0.8, 3.2) * max(blur, 1) ** 0.7
    darkness = _blurred((back.cover * back.density)[:, ::-1], spread)
    darkness = darkness.T if rng.random() < 0.15 else darkness
    darkness = darkness / max(float(np.quantile(darkness[::3, ::3], 0.99)), 0.15)
    blotches = rng.uniform(0.05, 0.4) * field(rng, log_uniform(rng, 2, 9))
    blotches += rng.uniform(0.03, 0.3) * field(rng, log_uniform(rng, 0.6, 1.4))
    strength = rng.uniform(0.06, 0.3) if rng.random() < 0.35 else rng.uniform(0.25, 0.66)
    return np.minimum(strength * darkness * np.exp(blotches.clip(-1, 0.45)), 0.8)


def _scanned(rng: Generator, light: Field, blur: float, depth: float) -> Field:
    """Blur, add the sensor's noise, sharpen, clip and compress. Paper stays near 1."""
    seen = _blurred(light, blur)
    if rng.random() < 0.9:
        noise = min(log_uniform(rng, 0.002, 0.07), depth / 7)
        seen += noise * rng.standard_normal(seen.shape, np.float32)
    if rng.random() < 0.22:
        seen += rng.uniform(0.3, 1.3) * (seen - _blurred(seen, rng.uniform(0.8, 2.5)))
    white = rng.uniform(120, 250) if rng.random() < 0.85 else 255 + rng.uniform(0, 40) * depth
    picture = Image.fromarray(np.rint(seen * white).clip(0, 255).astype(np.uint8))
    if rng.random() < 0.3:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(35, 95)))
        picture = Image.open(file)
    return np.asarray(picture, np.float32) / min(white, 255) * rng.uniform(0.95, 1.02)


def scan(rng: Generator, any_ink: Callable[[], Ink]) -> tuple[Field, Mask]:
    """Return a grey scan with typical paper near 1, and its true ink."""
    kind = rng.random()
    blur = (
        rng.triangular(0.4, 0.7, 1.5) if kind < 0.77 else rng.uniform(0, 0.45) if kind < 0.88 else 0
    )
    depth = rng.uniform(0.5, 1.1) if rng.random() < 0.8 else log_uniform(rng, 0.08, 0.5)
    cover, density, outline = any_ink()
    if kind >= 0.88:
        # Blur is only ever so wide beside the strokes, or nothing could be read.
        width = 2 * cover.sum() / (abs(np.diff(cover)).sum() * 2 + 1)
        blur, depth = min(rng.uniform(1.4, 3.2), 0.8 + 0.5 * float(width)), rng.uniform(0.4, 0.95)
    is_clean = rng.random() < (0.5 if blur < 0.4 else 0.12)
    if is_clean:
        density = 1 - rng.uniform(0.3, 0.8) * paper.side_of_a_line(rng) * (rng.random() < 0.4)
    else:
        density = density * _unevenness(rng)
    if rng.random() < 0.4:  # a margin, or the end of the writing
        cover = cover * paper.side_of_a_line(rng, 0.3)
    is_blank = rng.random() < 0.07
    if is_blank:
        cover, depth = 0 * cover, rng.uniform(0.15, 0.45)
    darkness = cover * np.clip(depth * density, max(0.12 * depth, 0.06), 0.98)
    truth = _outlined(cover, blur, outline)
    if not is_blank and blur < 1.1 and depth > 0.4 and rng.random() < 0.14:
        hairlines = handwriting(rng, rng.uniform(1.1, 2.2))
        pallor = (hairlines.density * log_uniform(rng, 0.16, 0.6)).clip(0.13)
        darkness = np.maximum(darkness, hairlines.cover * pallor)
        truth |= _outlined(hairlines.cover, blur, hairlines.outline)

    light = np.ones((SIDE, SIDE), np.float32)
    if not is_clean:
        light *= paper.stains(rng, depth)
        roughness = min(log_uniform(rng, 0.003, 0.08), depth / (3 if is_blank else 9))
        light *= 1 + roughness * paper.grain(rng).clip(-5, 5)
        if rng.random() < 0.6:
            light *= 1 - min(depth, 1) * _show_through(rng, any_ink(), blur)
        if rng.random() < 0.35:  # ink creeps into the paper
            light *= 1 - rng.uniform(0.1, 0.6) * _blurred(darkness, rng.uniform(1.5, 5))
    if rng.random() < 0.18:
        light, truth = _with_panel(rng, light, cover, darkness, truth, blur)
    else:
        light *= (1 - darkness) * paper.lighting(rng)
    return _scanned(rng, light.astype(np.float32), blur, depth), truth


def _with_panel(
    rng: Generator, light: Field, cover: Field, darkness: Field, truth: Mask, blur: float
) -> tuple[Field, Mask]:
    """Lay a flat tone on the page. It is ink if it is solid or bears light writing."""
    inside, kind = paper.panel(rng), rng.random()
    written = light * (1 - darkness)
    if kind < 0.17:  # a border that is whiter than the paper, and has no grain
        return np.where(inside, rng.uniform(1, 1.6), written), truth & ~inside
    if kind < 0.52:  # a highlighter
        return written * np.where(inside, rng.uniform(0.24, 0.9), 1), truth
    level = rng.uniform(0, _SOLID) if kind < 0.86 else rng.uniform(_SOLID, 0.7)
    has_writing = level > _SOLID or rng.random() < 0.45
    letters = cover * ndimage.minimum_filter(inside, 5) * has_writing
    tone = light * (level + letters * rng.uniform(0.8, 1.1) * (1 - level))
    on_panel = _blurred(letters, min(blur, 1)) < 0.45
    return np.where(inside, tone, written), np.where(inside, on_panel, truth)
