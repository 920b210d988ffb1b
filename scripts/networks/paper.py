"""Generate blank paper: its grain, its stains and the light on it."""

import numpy as np
from ink import SIDE, field
from numpy.random import Generator
from pictures import Field, Mask, log_uniform
from PIL import Image, ImageDraw
from scipy import ndimage, special

_ROWS, _COLUMNS = np.mgrid[:SIDE, :SIDE].astype(np.float32)


def _across(rng: Generator) -> Field:
    """Return the signed distance from a line, which is often level or upright."""
    angle = rng.uniform(0, 7) if rng.random() < 0.4 else rng.integers(4) * np.pi / 2
    angle, (row, column) = angle + rng.normal(0, 0.015), rng.uniform(10, SIDE - 10, 2).tolist()
    return (_ROWS - row) * float(np.sin(angle)) + (_COLUMNS - column) * float(np.cos(angle))


def _ragged(rng: Generator, width: float) -> Field:
    roughness = rng.uniform(0.05, 0.4)
    return field(rng, width) + roughness * (field(rng, width / 4) + 0.4 * field(rng, width / 12))


def side_of_a_line(rng: Generator, softness: float = 0.5) -> Field:
    return special.expit(_across(rng) / softness)


def grain(rng: Generator) -> Field:
    """Return the paper's own texture, with a spread of about 1."""
    texture = sum(
        rng.uniform(0, share) * field(rng, log_uniform(rng, *widths))
        for share, widths in ((1.3, (0.4, 0.9)), (0.8, (0.9, 2.5)), (0.7, (2.5, 12)))
    )
    if rng.random() < 0.3:  # fibres, or the lines of a mould
        widths = rng.permutation([rng.uniform(0.5, 1.6), log_uniform(rng, 2, 14)])
        streaks = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE), np.float32), widths)
        texture += rng.uniform(0.3, 1) * streaks / streaks.std()
    return texture - rng.uniform(0, 0.4) * texture.clip(None, 0) ** 2 * (rng.random() < 0.4)


def stains(rng: Generator, depth: float) -> Field:
    """Return the share of light that stains let through, beside writing of this depth."""
    light = np.ones((SIDE, SIDE), np.float32)
    if rng.random() < 0.35:  # clouds
        clouds = special.expit(rng.uniform(1, 5) * (_ragged(rng, log_uniform(rng, 6, 40)) - 1))
        light *= 1 - rng.uniform(0.05, 0.75) * depth * clouds
    if rng.random() < 0.22:  # water, which leaves a dark rim
        inside = _ragged(rng, rng.uniform(20, 50)) - rng.uniform(0, 1)
        rim = 1 - rng.uniform(0, 0.8) * (1 - np.exp(-inside.clip(0) * log_uniform(rng, 0.7, 8)))
        edge = special.expit(inside * log_uniform(rng, 6, 50))
        light *= 1 - rng.uniform(0.1, 0.7) * depth * rim * edge
    if rng.random() < 0.25:  # foxing
        spots = _ragged(rng, log_uniform(rng, 3, 12)) - rng.uniform(1.7, 2.8)
        light *= 1 - rng.uniform(0.15, 0.7) * depth * special.expit(spots * rng.uniform(3, 9))
    if rng.random() < 0.14:  # a fold, or the edge of a pasted slip
        across = _across(rng) + rng.uniform(0, 2) * field(rng, 12)
        line = np.exp(-0.5 * (across / log_uniform(rng, 1.1, 5)) ** 2) * (1 + 0.3 * field(rng, 5))
        light *= 1 - depth * (rng.uniform(-0.15, 0.3) * line + rng.uniform(0, 0.2) * (across > 0))
    if rng.random() < 0.05:  # faint ruling
        pitch = rng.uniform(25, 90)
        distance = (_across(rng) % pitch - pitch / 2) / rng.uniform(1, 2)
        light *= 1 - rng.uniform(0.03, 0.12) * depth * np.exp(-0.5 * distance**2)
    if rng.random() < 0.12:  # grime, which settles in the grain
        patches = special.expit(2 * field(rng, log_uniform(rng, 10, 50)) + rng.uniform(-2, 1))
        pores = special.expit(rng.uniform(1, 3) * (field(rng, rng.uniform(0.6, 1.6)) - 0.7))
        light *= 1 - rng.uniform(0.2, 0.7) * depth * patches * (0.3 + 0.7 * pores)
    if rng.random() < 0.4:  # specks, fibres and pinholes
        light *= 1 - depth * _specks(rng)
    return light


def _specks(rng: Generator) -> Field:
    page = Image.new("F", (SIDE, SIDE))
    pen, strongest = ImageDraw.Draw(page), rng.uniform(0.15, 0.9)
    for _ in range(round(log_uniform(rng, 2, 150))):
        centre, strength = rng.uniform(0, SIDE, 2), strongest * rng.uniform(0.2, 1)
        strength *= -0.5 if rng.random() < 0.2 else 1
        if rng.random() < 0.15:
            pen.line((centre + rng.normal(0, 3, (4, 2)).cumsum(0)).ravel().tolist(), strength / 3)
        else:
            radius = rng.exponential(0.6, 2)
            pen.ellipse([*(centre - radius), *(centre + radius)], strength / max(radius.min(), 1))
    return ndimage.gaussian_filter(np.asarray(page), 0.5)


def lighting(rng: Generator) -> Field:
    """Return how much light falls on each pixel. A page may lie wholly in a shadow."""
    if rng.random() < 0.65:
        return 1 + rng.uniform(0, 0.03) * field(rng, 40)
    shadow = side_of_a_line(rng, log_uniform(rng, 1.5, 70)) if rng.random() < 0.7 else 1
    return (1 - rng.uniform(0.05, 0.68) * shadow) * (1 + 0.02 * field(rng, 40))


def panel(rng: Generator) -> Mask:
    """Return a bar, a box or a margin, all too wide for a stroke."""
    kind = rng.random()
    if kind < 0.3:
        return _across(rng) > 0
    if kind < 0.4:
        return np.ones((SIDE, SIDE), bool)
    top, height = rng.uniform(-10, SIDE - 50), log_uniform(rng, 34, 160)
    left, right = rng.uniform(-200, 70), rng.uniform(150, 450)
    rows = _ROWS + (rng.random() < 0.25) * rng.uniform(0.5, 2) * field(rng, 10)
    bar = (rows > top) & (rows < top + height) & (left < _COLUMNS) & (right > _COLUMNS)
    return bar.T if rng.random() < 0.1 else bar
