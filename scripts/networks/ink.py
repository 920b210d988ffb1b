"""Generate what a pen or a press puts on a page, with soft edges."""

from typing import NamedTuple

import numba
import numpy as np
import pictures
from numpy.random import Generator
from pictures import Field, Fonts, log_uniform, smooth_field
from PIL import Image, ImageDraw
from scipy import interpolate, ndimage

SIDE = 224
_SCALE = 2  # print is drawn this many times larger, and then shrunk


class Ink(NamedTuple):
    """The share of each pixel that is covered, and how dark the ink is there, both from 0 to 1.

    A pixel counts as ink if it is `outline` times as dark as the middle of its stroke. People who
    label scans count the pixel on an edge as ink, so this is usually below a half.
    """

    cover: Field
    density: Field
    outline: float = 0.42


def field(rng: Generator, width: float) -> Field:
    return smooth_field(rng, width, SIDE)


@numba.njit
def _stamp(points: Field, cover: Field, darkness: Field) -> None:
    """Draw a disc for each row (x, y, radius, density)."""
    for x, y, radius, density in points:
        for row in range(max(int(y - radius - 1), 0), min(int(y + radius + 2), len(cover))):
            for column in range(max(int(x - radius - 1), 0), min(int(x + radius + 2), len(cover))):
                share = min(radius + 0.5 - np.hypot(column - x, row - y), 1.0, 2 * radius)
                cover[row, column] = max(cover[row, column], share)
                darkness[row, column] = max(darkness[row, column], share * density)


def _word_knots(rng: Generator, height: float) -> Field:
    """Return points (along, up) through which a pen writes some joined letters."""
    knots, left = [(-0.3, rng.uniform(0, 0.6))], 0.0
    for _ in range(rng.integers(1, 7)):
        tall = rng.choice([1, 1, 1, 1, 2.4, -1.6]) * rng.uniform(0.8, 1.25)
        shapes = (
            [(0.3, 0.5 * tall), (0.4, tall), (0.38, 0.2), (0.6, 0.03)],  # up and down again
            [(0.55, 0.6 * tall), (0.45, tall), (0.2, 0.6 * tall), (0.45, 0.02)],  # a loop
            [(0.7, 1), (0.25, 0.8), (0.2, 0.05), (0.7, 0.6), (0.75, tall), (0.8, 0.05)],  # a bowl
            [(0.2, 0.7), (0.5, tall), (0.5, 0.05)],  # an arch
            rng.uniform(0, 1, (4, 2)) * (1.2, tall),
        )
        letter = np.array(shapes[rng.integers(len(shapes))], float)
        letter += rng.normal((left, 0), 0.07, letter.shape)
        knots += letter.tolist()
        left = letter[:, 0].max() + rng.uniform(0, 0.4)
    return height * np.array([*knots, (left + rng.uniform(0.1, 1), rng.uniform(0, 1))])


def handwriting(rng: Generator, width: float) -> Ink:
    """Joined letters. Downstrokes are wide and dark, and hairlines thin and pale."""
    height = rng.uniform(2.8, 8) * (width + 1.4)
    if rng.random() < (0.4 if width < 2.2 else 0.12):  # flourishes
        height = rng.uniform(35, 110)
    slant, nib, fade = rng.uniform(-0.2, 1.1), rng.uniform(0, 0.9), rng.uniform(0, 0.9)
    pressure, flow, angle = rng.uniform(0.05, 0.3), rng.uniform(0, 0.45), rng.uniform(1.4, 2.6)
    cover, darkness = np.zeros((2, SIDE, SIDE), np.float32)
    pitch = min(height * rng.uniform(2, 5), rng.uniform(110, 220))
    for base in np.arange(rng.uniform(0, min(pitch, SIDE)), SIDE + 2 * height, pitch):
        left = rng.uniform(-60, 20)
        while left < SIDE:
            along, up = _word_knots(rng, height).T
            wobble = rng.normal(0, 1, (2, len(up))) * [[pressure], [flow]]
            knots = np.stack([left + along + slant * up, base - up, *wobble], axis=1)
            length = np.hypot(*np.diff(knots[:, :2], axis=0).T).sum()
            curve = interpolate.CubicSpline(range(len(knots)), knots)
            x, y, swell, wetness = curve(np.linspace(0, len(knots) - 1, int(4 * length) + 8)).T
            heading = np.arctan2(np.gradient(y), np.gradient(x))
            weight = ndimage.gaussian_filter1d(np.cos(heading - angle).clip(0) ** 0.7, 2 * width)
            radius = width / 2 * (1 - nib * (1 - weight)) * np.exp(swell)
            density = (1 - fade * (1 - weight)) * np.exp(wetness + rng.normal(-0.1, flow / 2))
            points = np.stack([x, y, radius.clip(0.4), density.clip(0.14, 1.15)], axis=1)
            dots = knots[rng.integers(len(knots), size=rng.integers(3))] - (0, 1.2 * height, 0, 0)
            dots[:, 2:] = width * rng.uniform(0.5, 0.9) + 0.3, rng.uniform(0.6, 1)
            _stamp(np.concatenate([points, dots]), cover, darkness)
            left += along.max() + height * rng.uniform(0.3, 3)
    return Ink(cover, np.where(cover > 0, darkness / cover.clip(1e-6), 1))


def lettering(rng: Generator, fonts: Fonts) -> Ink:
    """Print or script, which may be clean, or fat, thin and rough as from an old press."""
    sizes = ((11, 24), (22, 75), (70, 150), (150, 300))[rng.choice(4, p=(0.17, 0.51, 0.13, 0.19))]
    size = round(_SCALE * log_uniform(rng, *sizes))
    family, side = fonts[rng.integers(len(fonts))], _SCALE * SIDE
    font, page = (
        pictures.font_of(family[rng.integers(len(family))], size),
        Image.new("L", (side,) * 2),
    )
    pen, pitch, has_rules = ImageDraw.Draw(page), size * rng.uniform(0.95, 1.9), rng.random() < 0.1
    boldness = round(size * rng.uniform(0, 0.035)) * (size > 100 * _SCALE)
    for base in np.arange(rng.uniform(0.2, 1) * min(pitch, side), side + size / 2, pitch):
        line = " ".join(pictures.word(rng) for _ in range(1 + 300 // size))
        pen.text((rng.integers(-size // 2, 10), base), line, 255, font, "ls", stroke_width=boldness)
        if has_rules:
            pen.line((0, base + size // 4, side, base + size // 4), 255, 2 + size // 30)
    if rng.random() < 0.4:
        shear, tilt = rng.uniform(0, 0.6) * (rng.random() < 0.5), rng.normal(0, 0.04)
        matrix = (1, shear, -shear * side / 2, tilt, 1, 0)
        page = page.transform(page.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    cover = np.asarray(page.reduce(_SCALE), np.float32) / 255
    density = np.ones_like(cover)
    if size > 20 * _SCALE and rng.random() < 0.7:
        soft = ndimage.gaussian_filter(cover, rng.uniform(0.6, 1.2))
        wobble = field(rng, log_uniform(rng, 0.7, 4)) * rng.uniform(0.02, 0.13)
        level = rng.uniform(0.25, 0.5)
        cover = np.clip((soft + wobble.clip(-0.2, 0.15) - level) * 3.5 + 0.5, 0, 1) * (soft > 0.06)
        # Thin parts take less ink.
        density = 1 - rng.uniform(0, 0.8) * (1 - 1.3 * ndimage.gaussian_filter(cover, 1.5)).clip(0)
    return Ink(cover, density) if size > 22 * _SCALE else Ink(cover, density, 0.55)  # or it clogs


def drawing(rng: Generator) -> Ink:
    """Lines, frames, arcs, codes and patterns."""
    maker = rng.choice([pictures.drawing] * 5 + [pictures.code, pictures.pattern])
    zoom = rng.uniform(1.4, 2.4)
    page = Image.fromarray(maker(rng) * np.uint8(255))
    page = page.resize((SIDE,) * 2, Image.Resampling.BILINEAR, (0, 0, SIDE / zoom, SIDE / zoom))
    cover = np.clip(np.asarray(page, np.float32) / 255 * 2 - 0.4, 0, 1)
    return Ink(cover, np.ones_like(cover))


def any_ink(rng: Generator, fonts: Fonts) -> Ink:
    kind = rng.random()
    if kind < 0.46:
        return handwriting(rng, log_uniform(rng, 1.3, 6.5) if kind < 0.41 else rng.uniform(6, 13))
    return lettering(rng, fonts) if kind < 0.96 else drawing(rng)
