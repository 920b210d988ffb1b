"""Estimate the share of a two-valued image's pixels that were flipped."""

import math
from typing import NamedTuple

from latticemrf.backends.arrays import Array
from latticemrf.imaging.tiles import around_each_pixel, window_sums

MAX_RATE = 0.4
# The dot of an i is a lone pixel too, but it has ink within one of these distances.
_WIDE_RADII = (2, 3, 5)
# Lone pixels sparser than this are taken for noise even if they never touch.
_LEAST_DITHER_DENSITY = 0.08
_ENOUGH_LONE_PIXELS = 15
# Lone pixels denser than this are not punctuation, however clean a margin may be.
_DENSEST_PUNCTUATION = 0.025


class FlipRates(NamedTuple):
    """The probabilities that a dark pixel shows bright, and that a bright one shows dark."""

    dark: float
    bright: float


class _Count(NamedTuple):
    """`flat` pixels have a uniform surround of one level, and `lone` of them differ from it."""

    lone: int
    flat: int


def estimate_flip_rates(bright: Array) -> FlipRates | None:
    """Return the rates for boolean tiles, or None if none below `MAX_RATE` explain them.

    Fine detail can only raise an estimate, so a lower one wins if chance cannot explain it.
    """
    near = _count_lone_pixels(bright, 1)
    n_lone, n_flat = sum(count.lone for count in near), sum(count.flat for count in near)
    if n_flat and not n_lone:
        return FlipRates(0.0, 0.0)
    if n_lone > _LEAST_DITHER_DENSITY * n_flat and _dots_avoid_each_other(bright):
        return None
    shared = min(_rate_from_correlations(bright), MAX_RATE)
    if _too_few(n_lone, shared * n_flat):
        shared = n_lone / n_flat
    if shared >= MAX_RATE:
        return None

    wide = [_count_lone_pixels(bright, radius) for radius in _WIDE_RADII]
    if sum(count.lone for count in wide[-1]) < _ENOUGH_LONE_PIXELS:  # all may be punctuation
        wide += [_count_lone_pixels_by_line(bright, axis) for axis in (1, 2)]
    rates = [_own_rate(shared, *counts) for counts in zip(near, *wide, strict=True)]
    # Thin strokes have no flat pixels to judge by, so they take the rate of the paper.
    if near[0].flat * shared < _ENOUGH_LONE_PIXELS and near[0].flat < near[1].flat:
        rates[0] = rates[1]
    elif near[1].flat * shared < _ENOUGH_LONE_PIXELS:
        rates[1] = rates[0]
    return FlipRates(*(min(rate, MAX_RATE) for rate in rates))


def explains_lone_pixels(bright: Array, rates: FlipRates) -> bool:
    """Tell whether flips at these rates, and not dots of the picture, are most lone pixels."""
    counts = _count_lone_pixels(bright, 1)
    flipped = sum(rate * count.flat for rate, count in zip(rates, counts, strict=True))
    return flipped > max(0.7 * sum(count.lone for count in counts), _ENOUGH_LONE_PIXELS)


def _own_rate(shared: float, near: _Count, *wide: _Count) -> float:
    """Return one level's rate, which differs from the `shared` one only on strong evidence."""
    rate = shared
    if _too_few(1.5 * shared * near.flat, near.lone):
        rate = near.lone / near.flat
    may_be_punctuation = near.lone < _DENSEST_PUNCTUATION * near.flat
    for count in (near, *wide) if may_be_punctuation else (near,):
        if _too_few(count.lone, 0.7 * rate * count.flat):
            rate = count.lone / count.flat
    return rate


def _too_few(count: float, expected: float) -> bool:
    """Tell whether a Poisson count is about three standard deviations below its mean."""
    return 2 * (math.sqrt(expected) - math.sqrt(count + 1)) > 3


def _rate_from_correlations(bright: Array) -> float:
    """Use that flips scale the correlation of distinct pixels by (1 - 2 rate)².

    A clean image's correlation falls about linearly from 1, so two lags give that factor.
    """
    factor = 2 * _correlation(bright, 1) - _correlation(bright, 2)
    return (1 - math.sqrt(min(max(factor, 0), 1))) / 2


def _correlation(bright: Array, lag: int) -> float:
    """Return the mean product of pixels, as -1 and 1, that are `lag` apart."""
    changes = (bright[:, lag:] != bright[:, :-lag], bright[:, :, lag:] != bright[:, :, :-lag])
    n_pairs = sum(change.size for change in changes)
    return float(1 - 2 * sum(int(change.sum()) for change in changes) / max(n_pairs, 1))


def _lone_and_flat(bright: Array, radius: int) -> list[tuple[Array, Array]]:
    """Return both masks for dark surrounds, then for bright ones."""
    centres, sums, n_around = around_each_pixel(bright, radius)
    flats = (sums == 0, sums == n_around) if n_around else (sums < 0, sums < 0)
    return [(flat & (centres != level), flat) for level, flat in enumerate(flats)]


def _count_lone_pixels(bright: Array, radius: int) -> list[_Count]:
    masks = _lone_and_flat(bright, radius)
    return [_Count(int(lone.sum()), int(flat.sum())) for lone, flat in masks]


def _count_lone_pixels_by_line(bright: Array, axis: int) -> list[_Count]:
    """Count only pixels whose line along `axis` has no other lone pixel.

    Flips do not care, but the dots of dense text share a few lines and so drop out.
    """
    counts = []
    for lone, flat in _lone_and_flat(bright, 1):
        n_in_line = lone.sum(axis=axis)
        n_lone = int((n_in_line == 1).sum())
        n_flat = n_lone + int((flat.sum(axis=axis) * (n_in_line == 0)).sum())
        # A few lines may be free of flips by chance, and prove nothing.
        counts.append(_Count(n_lone, n_flat) if 4 * n_flat > int(flat.sum()) else _Count(0, 0))
    return counts


def _dots_avoid_each_other(bright: Array) -> bool:
    """Tell dither from noise: independent flips land side by side as often as chance says."""
    pairs = window_sums(bright[:, 1:-1, 1:-1], 1, 2)
    surround = window_sums(bright, 3, 4) - pairs
    none, one, both = (
        int(((surround == 0) & (pairs == n)).sum() + ((surround == 10) & (pairs == 2 - n)).sum())
        for n in range(3)
    )
    return _too_few(both, (one / 2) ** 2 / max(none, 1) / 3)
