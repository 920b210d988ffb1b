"""Spoil a clean square picture. True and 1 are ink."""

import io

import numpy as np
from numpy.random import Generator
from pictures import Field, Mask, log_uniform, smooth_field
from PIL import Image
from scipy import ndimage


def strength(rng: Generator, side: int) -> Field:
    """Return how much of the noise each pixel gets, from 0 to 1."""
    kind = rng.random()
    if kind < 0.68:
        return np.ones((side, side))
    angle = rng.choice([rng.uniform(0, 2 * np.pi), rng.integers(4) * np.pi / 2])
    rows, columns = np.mgrid[:side, :side] - rng.uniform(0, side, (2, 1, 1))
    distance = rows * np.cos(angle) + columns * np.sin(angle)
    if kind < 0.86:
        return np.clip(0.7 + distance / log_uniform(rng, 60, 400), 0, 1) ** rng.uniform(1, 4)
    if kind < 0.92:
        return np.where(distance > 0, 1, rng.choice([0, rng.uniform(0, 0.3)]))
    return np.clip(0.5 + 0.4 * smooth_field(rng, rng.uniform(12, 40), side), 0, 1) ** 2


def flips(rng: Generator, ink: Mask) -> Mask:
    """Flip pixels independently, at a rate that may differ between ink and paper."""
    rates = np.full(
        2, log_uniform(rng, 1e-3, 0.12) if rng.random() < 0.58 else rng.uniform(0.05, 0.36)
    )
    if rng.random() < 0.22:
        rates[rng.integers(2)] *= rng.choice([0, rng.random()])
    return ink ^ (rng.random(ink.shape) < np.where(ink, *rates) * strength(rng, len(ink)))


def _grain(rng: Generator, side: int) -> Field:
    field = smooth_field(rng, log_uniform(rng, 0.45, 1.3 if rng.random() < 0.7 else 2.2), side)
    if rng.random() < 0.25:
        field = field + rng.uniform(0.2, 0.8) * smooth_field(rng, log_uniform(rng, 0.3, 5), side)
    if rng.random() < 0.15:
        field = ndimage.uniform_filter1d(field, rng.integers(2, 5), rng.integers(2))
    return field / field.std()


def _blurred(rng: Generator, ink: Mask) -> Field:
    """Blur as a scanner does, unless that would lose the picture."""
    soft = ndimage.gaussian_filter(ink.astype(np.float32), rng.uniform(0.3, 0.9))
    return soft if ((soft > 0.5) != ink).sum() <= 0.03 * ink.sum() else ink.astype(np.float32)


def clumps(rng: Generator, ink: Mask) -> Mask:
    """Threshold a grainy scan."""
    shades = _blurred(rng, ink) if rng.random() < 0.3 else ink
    grain = _grain(rng, len(ink)) * rng.uniform(0.17, 0.48) * strength(rng, len(ink)) ** 0.4
    return shades + grain > (0.5 if rng.random() < 0.55 else rng.uniform(0.25, 0.65))


def paper(rng: Generator, ink: Mask) -> Mask:
    """Threshold rough paper: its texture has many scales and fibres, and the ink stays solid."""
    side, slope = len(ink), rng.uniform(0, 1.1)
    field = sum(smooth_field(rng, width, side) * width**-slope for width in (0.45, 0.9, 1.8, 4))
    for axis in np.flatnonzero(rng.random(2) < 0.45):
        fibres = ndimage.gaussian_filter1d(smooth_field(rng, 0.6, side), rng.uniform(1, 5), axis)
        field += rng.uniform(0.2, 0.9) * field.std() * fibres / fibres.std()
    field = field / field.std() * strength(rng, side) ** 0.4
    halo = ndimage.gaussian_filter(ink.astype(np.float32), 0.8) * rng.choice([0, 0, 2])
    return (ink & (field > rng.uniform(-4.5, -2))) | (field + halo > rng.uniform(0.7, 2.6))


def _specks(rng: Generator, side: int, cover: float) -> Mask:
    """Scatter specks of one shape or several over about the share `cover` of a square."""
    found, n_shapes = np.zeros((side, side), bool), rng.choice([1, 1, 2, 4])
    local = strength(rng, side)
    for _ in range(n_shapes):
        size = rng.choice([1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6])
        offsets = np.mgrid[:size, :size] - (size - 1) / 2
        shape = [
            np.ones((size, size), bool),
            np.hypot(*offsets) <= size / 2 - 0.2,
            np.ones(rng.integers(1, min(size, 4) + 1, 2), bool),
            np.hypot(*offsets) <= rng.uniform(0.2, 0.7, (size, size)) * size + 0.3,
        ][rng.choice(4, p=[0.5 if size < 5 else 0.1, 0.2 if size < 5 else 0.6, 0.15, 0.15])]
        seeds = rng.random(found.shape) < local * cover / n_shapes / max(shape.sum(), 1)
        found |= ndimage.binary_dilation(seeds, shape)
    return found


def dust(rng: Generator, ink: Mask) -> Mask:
    """Add specks of ink, of paper or of both."""
    cover, kind = log_uniform(rng, 1.5e-3, 0.14), rng.random()
    specks = _specks(rng, len(ink), cover)
    if kind < 0.55:
        return ink | specks
    if kind < 0.7:
        return ink & ~specks
    return ink ^ specks if kind < 0.87 else (ink | specks) & ~_specks(rng, len(ink), cover)


def lone_specks(rng: Generator, ink: Mask) -> Mask:
    """Add a handful of specks."""
    specks, size = np.zeros_like(ink), rng.choice([1, 1, 1, 1, 2, 2, 2, 3])
    for y, x in rng.integers(0, len(ink), (rng.integers(1, 10), 2)):
        specks[y : y + size, x : x + size] = True
    return ink | specks if rng.random() < 0.6 else ink ^ specks


def two_level(rng: Generator, ink: Mask) -> Mask:
    """Apply one kind of noise, or two."""
    shares = {flips: 0.43, clumps: 0.19, paper: 0.1, dust: 0.19, lone_specks: 0.09}
    kinds = rng.choice(list(shares), 2, p=list(shares.values()))
    for kind in kinds[: 1 + (rng.random() < 0.1)]:
        ink = kind(rng, ink)
    return ink


def grey(rng: Generator, ink: Mask) -> Field:
    """Return shades around 0 and 1, which are as far off as estimated levels may be."""
    is_speckled = rng.random() < 0.3
    ink = two_level(rng, ink) if is_speckled else ink
    shades = _blurred(rng, ink) if rng.random() < 0.3 else ink
    is_white = rng.random() < 0.55
    field = rng.standard_normal(ink.shape) if is_white else _grain(rng, len(ink))
    largest = 0.3 if is_speckled else 1.1 if is_white else 0.5
    sigma = largest * (rng.uniform(0.2, 1) if rng.random() < 0.75 else log_uniform(rng, 0.01, 0.2))
    sigmas = sigma * np.where(ink, rng.choice([1, 1, log_uniform(rng, 0.5, 2)]), 1)
    shades = shades + field * sigmas * strength(rng, len(ink)) ** 0.5
    room = rng.choice([0, rng.uniform(0, 0.7), 1.5, 1.5])
    if rng.random() < 0.08:
        is_hit = rng.random(ink.shape) < log_uniform(rng, 0.005, 0.2)
        shades = np.where(is_hit, rng.choice([-room, 1 + room], ink.shape), shades)
    shades = np.clip(shades, -room, 1 + room)
    if rng.random() < 0.15:
        file, span = io.BytesIO(), 1 + 2 * room
        image = Image.fromarray(np.rint((shades + room) / span * 255).astype(np.uint8))
        image.save(file, "JPEG", quality=int(rng.integers(10 + 30 * room, 90)))
        shades = np.asarray(Image.open(file)) / 255 * span - room
    return (shades - 0.5) * np.exp(rng.normal(0, 0.1)) + rng.normal(0.5, 0.02 + 0.06 * sigma)
