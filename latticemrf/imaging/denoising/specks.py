"""Measure a volume's noise by the specks that it leaves in flat regions.

Where the voxels around one agree, they almost surely show its true label. So the share of such
voxels that differ is the noise rate, and no thin sheet or tube counts towards it.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.grid.neighbourhood import SIX_NEIGHBOURS, TWENTY_SIX_NEIGHBOURS, Offset
from latticemrf.imaging.denoising.potts import MAX_RATE, FlipRates

# Below this rate, enough voxels have 26 neighbours that agree.
_LOW_RATE = 0.02
# Fewer specks than this may be fine detail, so they are no sign of clumps.
_LEAST_CLUMPED_RATE, _LEAST_PAIRS = 3e-4, 20
_ENOUGH_VOXELS = 200
# One level's rate is inflated by its thin parts, so only a wide gap shows one-sided noise.
_ONE_SIDED_RATIO = 3


class Noise(NamedTuple):
    """The share of wrong voxels, and whether they come in clumps."""

    rate: float
    is_clumped: bool


def measure_noise(labels: Array, usual: Array) -> Noise:
    """Measure tiles ``(n, d, h, w)`` of labels, of which the `usual` voxels count."""
    rate = _share(_specks(labels, usual)[1])
    # A diagonal line has no neighbours across its faces, but is no speck.
    lone = rate
    if rate < _LOW_RATE:
        lone = _share(_specks(labels, usual, TWENTY_SIX_NEIGHBOURS.offsets)[1])
    steps = map(SIX_NEIGHBOURS.edge_offset, SIX_NEIGHBOURS.kinds)
    pairs = np.concatenate([_specks(labels, usual, partner=step)[1] for step in steps])
    # Independent flips hit both of a pair at the square of their rate.
    paired = math.sqrt(_share(pairs))
    if lone > _LEAST_CLUMPED_RATE and int(pairs.sum()) >= _LEAST_PAIRS and paired > 2 * rate:
        return Noise(min(2 * paired, MAX_RATE), True)
    return Noise(min(rate, lone, MAX_RATE), False)


def rates_by_level(bright: Array, usual: Array, noise: Noise) -> FlipRates:
    """Give both levels the rate of the `noise`, unless it clearly spares one of them."""
    around, differs = _specks(bright, usual)
    groups = differs[~around], differs[around]
    rates = [min(_share(group), MAX_RATE) for group in groups]
    is_one_sided = max(rates) > _ONE_SIDED_RATIO * min(rates)
    is_measured = min(map(len, groups)) >= _ENOUGH_VOXELS and not noise.is_clumped
    if noise.rate and is_measured and is_one_sided:
        return FlipRates(*rates)
    return FlipRates(noise.rate, noise.rate)


def _share(marks: Array) -> float:
    return int(marks.sum()) / max(len(marks), 1)


def _specks(
    labels: Array,
    usual: Array,
    offsets: tuple[Offset, ...] = SIX_NEIGHBOURS.offsets,
    partner: Offset = (0, 0, 0),
) -> tuple[Array, Array]:
    """Find the voxels, each with its `partner`, whose neighbours all have one label.

    Return that label, and whether both differ from it. An axis that is too short is not looked
    along.
    """
    sides, core = labels.shape[1:], {(0, 0, 0), partner}
    rims = [int(side > 2 + step) for side, step in zip(sides, partner, strict=True)]
    steps = [step for step in offsets if all(map(int.__ge__, rims, map(abs, step)))]
    ring = {tuple(np.add(*pair).tolist()) for pair in itertools.product(core, steps)} - core
    if not ring:
        return namespace(labels).zeros(0, labels.dtype), namespace(labels).zeros(0, bool)

    def moved(tiles: Array, offset: Offset) -> Array:
        spans = zip(sides, rims, partner, offset, strict=True)
        return tiles[:, *(slice(rim + at, side - rim - far + at) for side, rim, far, at in spans)]

    around, is_flat = moved(labels, min(ring)), moved(usual, (0, 0, 0)) & moved(usual, partner)
    for offset in ring:
        is_flat &= moved(usual, offset) & (moved(labels, offset) == around)
    differs = (moved(labels, (0, 0, 0)) != around) & (moved(labels, partner) != around)
    return around[is_flat], differs[is_flat]
