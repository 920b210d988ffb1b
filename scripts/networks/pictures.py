"""Generate clean two-level pictures. True is ink."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numba
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage

Mask = NDArray[np.bool_]
Field = NDArray[np.floating]
# The font files, by family.
Fonts = Sequence[Sequence[Path]]

SIDE = 160
_ROWS, _COLUMNS = np.mgrid[:SIDE, :SIDE]
_LETTERS = "eeeeeeetttttaaaaaooooiiiiiinnnnsssshhhrrrrdddlllccuummwffggyyppbvkjjxqzäéö"
# Where Floyd and Steinberg, Jarvis, Atkinson and Sierra send a pixel's error.
_DIFFUSIONS = (
    np.array([[0, 0, 0, 7, 0], [0, 3, 5, 1, 0], [0, 0, 0, 0, 0]]) / 16,
    np.array([[0, 0, 0, 7, 5], [3, 5, 7, 5, 3], [1, 3, 5, 3, 1]]) / 48,
    np.array([[0, 0, 0, 1, 1], [0, 1, 1, 1, 0], [0, 0, 1, 0, 0]]) / 8,
    np.array([[0, 0, 0, 2, 0], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0]]) / 4,
)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_field(rng: Generator, width: float, side: int = SIDE) -> Field:
    """Return Gaussian noise of variance 1 that is blurred over `width` pixels."""
    step = max(1, int(width / 2.5))
    field = rng.standard_normal((side // step + 12,) * 2, np.float32)
    field = ndimage.gaussian_filter(field, width / step, mode="wrap", truncate=3)
    field /= np.sqrt((field**2).mean())
    if step > 1:
        size = (len(field) * step,) * 2
        field = np.asarray(Image.fromarray(field).resize(size, Image.Resampling.BICUBIC))
    return field[:side, :side]


def _canvas(scale: int = 1) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    page = Image.new("L", (SIDE * scale,) * 2)
    return page, ImageDraw.Draw(page)


def word(rng: Generator) -> str:
    letters = "".join(rng.choice(list(_LETTERS), rng.integers(1, 9)))
    kind = rng.random()
    if kind < 0.12:
        letters = f"{rng.integers(300)}{rng.choice(list('.,:-/'))}{rng.integers(99)}"
    elif kind < 0.3:
        letters = letters.upper() if kind < 0.17 else letters.title()
    marks = [*"....,,,,;;::!?)'\"%*-=", "...", ".e.", " (", " &"]
    return letters + (rng.choice(marks) if rng.random() < 0.3 else "")


@functools.lru_cache(256)
def font_of(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def text(rng: Generator, fonts: Fonts, largest: int = 90) -> Mask:
    """Print, hinted or cut from soft edges, which may have leaders, rules and a tilt."""
    size = round(log_uniform(rng, 8, 22) if rng.random() < 0.55 else log_uniform(rng, 16, 90))
    size = size if size <= largest else int(rng.integers(8, largest + 1))
    shares = np.sqrt([len(family) for family in fonts])
    family = fonts[rng.choice(len(fonts), p=shares / shares.sum())]
    font, (page, pen) = font_of(family[rng.integers(len(family))], size), _canvas()
    is_hinted, has_leaders, has_rules = rng.random(3) < (0.45, 0.2, 0.12)
    pen.fontmode = "1" if is_hinted else "L"
    pitch = size * rng.uniform(1.05, 1.5 if rng.random() < 0.6 else 3) + 1
    dot, gap = rng.choice([0, 1, 1, 2, 3]), rng.integers(2, 18)
    is_chinese = "wqy" in str(font.path)
    for base in np.arange(rng.uniform(0, min(pitch, SIDE)), SIDE + size, pitch).astype(int):
        words = [word(rng) for _ in range(1 if has_leaders else 2 + 70 // size)]
        if is_chinese:
            words = ["".join(chr(0x4E00 + code) for code in rng.integers(9000, size=5))] * len(
                words
            )
        line, left = " ".join(words), int(rng.integers(-2 * size, 10))
        if has_leaders and not dot:
            line += rng.choice([".", " .", "  ."]) * 50
        pen.text((left, base), line, 255, font, "ls")
        if has_leaders and dot:
            for x in range(left + int(font.getlength(line)) + 4, SIDE, dot + gap):
                pen.rectangle((x, base - dot, x + dot - 1, base - 1), 255)
        if has_rules:
            pen.line((0, base + size // 4, SIDE, base + size // 4), 255, 1 + size // 30)
    if size > 13 and rng.random() < 0.25:
        page = page.rotate(rng.normal(0, rng.choice([2, 25])), Image.Resampling.BICUBIC)
    ink = np.asarray(page) > (127 if rng.random() < 0.6 else rng.uniform(60, 160))
    return _roughened(rng, ink) if size > 24 and rng.random() < 0.5 else ink


def _roughened(rng: Generator, ink: Mask) -> Mask:
    """Move the outline about, as a pen, a press or a traced photo does."""
    soft = ndimage.gaussian_filter(ink.astype(np.float32), rng.uniform(0.7, 1.3))
    wobble = smooth_field(rng, log_uniform(rng, 0.6, 3)) * rng.uniform(0.03, 0.16)
    return soft + np.clip(wobble, -0.3, 0.3) > rng.uniform(0.35, 0.55)


def handwriting(rng: Generator) -> Mask:
    """Looping strokes of a pen whose width varies."""
    width = log_uniform(rng, 1, 9)
    scale = 1 if width < 1.3 else 3
    (page, pen), height = _canvas(scale), rng.uniform(3, 8) * (width + 1)
    slant, pressure = rng.uniform(-0.2, 0.9), rng.uniform(0, 0.5)
    for base in np.arange(rng.uniform(0, height), SIDE + height, height * rng.uniform(1.5, 4)):
        left = rng.uniform(-40, 20)
        while left < SIDE:
            n_points = rng.integers(4, 22)
            up = height * rng.normal(0, 0.4, n_points) * rng.choice([1, 1, 1, 2.5], n_points)
            along = left + height * rng.normal(0.22, 0.3, n_points).cumsum()
            knots = np.stack([along + slant * up, base - up, rng.normal(0, pressure, n_points)], 1)
            curve = interpolate.CubicSpline(range(n_points), knots)
            points = curve(np.linspace(0, n_points - 1, 8 * n_points))
            for start, end in itertools.pairwise(points):
                radius = scale * width * np.exp(start[2].clip(-0.7, 0.5)) / 2
                ends = scale * np.array([start[:2], end[:2]])
                pen.line(ends.ravel().tolist(), 255, 1 if scale == 1 else max(3, round(2 * radius)))
                if radius > 2:
                    pen.ellipse([*(ends[0] - radius + 0.5), *(ends[0] + radius - 0.5)], 255)
            left = along.max() + height * rng.uniform(0.2, 2)
    ink = np.asarray(page.reduce(scale)) > 110
    return _roughened(rng, ink) if width > 2.3 and rng.random() < 0.75 else ink


def _box(rng: Generator) -> list[float]:
    centre, reach = rng.uniform(0, SIDE, 2), log_uniform(rng, 5, 130) * rng.uniform(0.3, 1, 2)
    return [*(centre - reach), *(centre + reach)]


def drawing(rng: Generator) -> Mask:
    """Lines, arcs, frames and dotted lines, most of them one pixel wide."""
    (page, pen), widest = _canvas(), rng.choice([1, 1, 1, 2, 4])
    kinds = rng.dirichlet([1.5, 0.5, 0.4, 0.3, 0.3, 0.3])
    for kind in rng.choice(6, round(log_uniform(rng, 2, 24)), p=kinds):
        width, ends = int(rng.integers(1, widest + 1)), rng.integers(-40, SIDE + 40, (2, 2))
        if kind in (3, 4) and rng.random() < 0.7:
            ends[1] = ends[0] + rng.integers(-1, 2, 2) * rng.integers(30, 200)
        if kind in (0, 3):
            pen.line(ends.ravel().tolist(), 255, width)
        elif kind == 1:
            pen.arc(_box(rng), 0, rng.choice([360, rng.uniform(60, 360)]), 255, width)
        elif kind == 2:
            pen.rectangle(_box(rng), outline=255, width=width)
        elif kind == 4:
            dash, length = rng.choice([0, 0, 2, 5]), max(abs(ends[1] - ends[0]).max(), 1)
            step = (ends[1] - ends[0]) / length
            for place in range(0, length, dash + width + rng.integers(1, 12)):
                x, y = np.rint(ends[0] + place * step)
                if dash:
                    pen.line([x, y, *np.rint((x, y) + dash * step)], 255, width)
                else:
                    pen.rectangle((x, y, x + width - 1, y + width - 1), 255)
        else:
            x = np.arange(-5, SIDE + 5, rng.integers(1, 12))
            y = ends[0, 1] + rng.uniform(3, 40) * np.sin(x / rng.uniform(5, 40) + ends[0, 0])
            pen.line(np.stack([x, y], 1).ravel().tolist(), 255, width)
    return np.asarray(page) > 0


def silhouette(rng: Generator) -> Mask:
    """Large regions with smooth or rough outlines."""
    width = log_uniform(rng, 3, 35)
    field = smooth_field(rng, width)
    if width > 8 and rng.random() < 0.6:
        field = field + rng.uniform(0.05, 0.3) * smooth_field(rng, width / 3.5)
    ink = (
        field > rng.uniform(-0.2, 0.9) if rng.random() < 0.8 else abs(field) < rng.uniform(0.2, 0.5)
    )
    return _roughened(rng, ink) if rng.random() < 0.35 else ink


def figures(rng: Generator) -> Mask:
    """Filled rectangles, ellipses and polygons."""
    page, pen = _canvas()
    for kind in rng.choice(3, rng.integers(2, 14), p=rng.dirichlet([0.7, 0.3, 0.3])):
        shade = 255 * int(rng.random() < 0.7)
        if kind == 2:
            pen.polygon(rng.integers(-30, SIDE + 30, 2 * rng.integers(3, 6)).tolist(), shade)
        else:
            (pen.rectangle, pen.ellipse)[kind](_box(rng), shade)
    return np.asarray(page) > 0


def pattern(rng: Generator) -> Mask:
    """Stripes, grids, chequers, rings and arrays of dots."""
    period = log_uniform(rng, 2, 16) if rng.random() < 0.55 else rng.uniform(16, 90)
    periods = np.rint(period * rng.choice([1, 1, 1, 1.4], 2))
    angle = rng.uniform(0, np.pi)
    axes = [(1, 0), (1, 0), (1, 0), (1, 1), (np.cos(angle), np.sin(angle))][rng.integers(5)]
    u, v = axes[0] * _ROWS + axes[1] * _COLUMNS, axes[0] * _COLUMNS - axes[1] * _ROWS
    if periods[0] > 5 and rng.random() < 0.25:
        bent = u + rng.uniform(2, 12) * smooth_field(rng, 25)
        u = bent if rng.random() < 0.5 else np.hypot(u - 70, v - rng.uniform(0, SIDE))
    widths = periods // 2 if rng.random() < 0.5 else np.minimum(rng.integers(1, 4), periods - 1)
    first, second = u % periods[0] < widths[0], v % periods[1] < widths[1]
    combined = [first, first | second, first ^ second, first & second]
    return combined[rng.integers(4 if isinstance(axes[0], int) else 3)]


def code(rng: Generator) -> Mask:
    """A matrix code, or a bar code."""
    module = rng.choice([1, 1, 1, 2, 2, 3, 4, 5, 7, rng.uniform(2, 10), rng.integers(8, 40)])
    cells = rng.random((SIDE, SIDE)) < rng.uniform(0.47, 0.53)
    rings = np.abs(np.mgrid[-4:5, -4:5]).max(axis=0)
    for y, x in rng.integers(0, max(SIDE // module - 9, 1), (rng.integers(4), 2)):
        cells[y : y + 9, x : x + 9] = np.isin(rings, (0, 1, 3))
    index = (np.arange(SIDE) / module).astype(int)
    return cells[index * (rng.random() < 0.85)][:, index]


@numba.njit
def _diffused(tones: Field, shares: Field) -> Mask:
    errors, ink = np.zeros((len(tones) + 2, len(tones) + 4)), np.zeros(tones.shape, np.bool_)
    for y, x in np.ndindex(tones.shape):
        tone = tones[y, x] + errors[y, x + 2]
        ink[y, x] = tone > 0.5
        for i, j in np.ndindex(shares.shape):
            errors[y + i, x + j] += (tone - ink[y, x]) * shares[i, j]
    return ink


def halftone(rng: Generator) -> Mask:
    """A made-up photo, by error diffusion, ordered dither or a screen of dots."""
    detail = rng.uniform(0, 1.2)
    field = sum(smooth_field(rng, width) * (width / 40) ** (1.6 - detail) for width in (40, 10, 2))
    field += rng.normal(0, 2.5) * rng.choice([silhouette, figures, handwriting])(rng)
    field = field * log_uniform(rng, 0.1, 1.8) + rng.normal(-0.4, 2.1)
    tones = np.clip(rng.uniform(1, 1.05) * (1 / (1 + np.exp(-field)) - 0.5) + 0.5, 0, 1)
    kind = rng.random()
    if kind < 0.68:
        shares = _DIFFUSIONS[rng.choice(4, p=[0.73, 0.09, 0.09, 0.09])]
        lead = rng.choice([0, 64])  # the first rows differ from the later ones
        return _diffused(np.pad(tones, (lead, 0), "reflect"), shares)[lead:, lead:]
    if kind < 0.84:
        order = np.zeros((1, 1))
        for _ in range(rng.choice([1, 2, 2, 3, 3, 4])):
            order = np.block([[4 * order, 4 * order + 2], [4 * order + 3, 4 * order + 1]])
        return tones > (order[_ROWS % len(order), _COLUMNS % len(order)] + 0.5) / order.size
    angle = rng.choice([0, np.pi / 4, rng.uniform(0, np.pi)])
    period = rng.choice([4, 6, 8, rng.uniform(3, 12)])
    phases = (_ROWS + 1j * _COLUMNS + rng.random()) * np.exp(1j * angle) * 2 * np.pi / period
    return tones > 0.5 + (np.cos(phases.real) + np.cos(phases.imag)) / 4


def page(rng: Generator, fonts: Fonts) -> tuple[Mask, bool]:
    """Return a picture, and whether it has a texture that resembles noise."""
    shares: dict[Callable[[Generator], Mask], float] = {
        functools.partial(text, fonts=fonts): 30,
        handwriting: 13,
        drawing: 13,
        silhouette: 14,
        figures: 9,
        pattern: 5,
        code: 5,
        halftone: 13,
    }
    makers = rng.choice(list(shares), 2, p=np.array([*shares.values()]) / sum(shares.values()))
    ink, layout = makers[0](rng), rng.random()
    top, left = rng.integers(-60, 90, 2)
    bottom, right = np.maximum((top, left), 30) + rng.integers(25, 150, 2)
    inside = (top <= _ROWS) & (bottom > _ROWS) & (left <= _COLUMNS) & (right > _COLUMNS)
    if layout < 0.17:
        ink = np.where(inside, ink, makers[1](rng))
    elif layout < 0.37:
        ink = ink & inside
    elif layout < 0.41:
        ink = ink | drawing(rng)
    if rng.random() < 0.15:
        ink = np.rot90(ink, rng.integers(1, 4))
    return ink, bool({code, halftone} & set(makers[: 1 + (layout < 0.17)]))
