"""Philox4x32-10 (Salmon et al. 2011), the random stream that all backends share."""

from typing import TypeAlias

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.lattice import Lattice
from latticemrf.backends.reference.sites import Subgrid

Key: TypeAlias = tuple[int, int]
# A key, then the first two words of the counter at a lattice's corner.
SiteKey: TypeAlias = tuple[int, int, int, int]
# A corner's row and column are multiples of these: it keeps its colour, and starts a counter.
CORNER_STEPS = (2, 8)

MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
ROUNDS = 10
WORD = 0xFFFFFFFF


def philox(counter: list[Array], key: Key) -> list[Array]:
    """Map four 32-bit words, held in uint64 arrays that broadcast, to four random ones."""
    a, b, c, d = counter
    for index in range(ROUNDS):
        key0, key1 = ((k + index * step) & WORD for k, step in zip(key, KEY_STEPS, strict=True))
        first, second = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (
            (second >> 32) ^ b ^ key0,
            second & WORD,
            (first >> 32) ^ d ^ key1,
            first & WORD,
        )
    return [a, b, c, d]


def draw_key(rng: np.random.Generator) -> Key:
    first, second = rng.integers(1 << 32, size=2).tolist()
    return first, second


def site_key(lattice: Lattice, key: Key) -> SiteKey:
    """Place a key at the lattice's corner, so that a tile draws the numbers of its image."""
    row, column = lattice.corner
    return (*key, column >> 3, 2 * row)


def uniforms_of(counter: list[Array], key: Key) -> Array:
    """Return four float32 numbers in (0, 1) for each counter, side by side on the last axis.

    Each keeps a word's top 23 bits, so that adding a half is exact.
    """
    words = [(word >> 9).astype(np.float32) for word in philox(counter, key)]
    stacked = namespace(words[0]).stack(words, axis=-1)
    return (stacked.reshape(*stacked.shape[:-2], 4 * stacked.shape[-2]) + 0.5) * 2.0**-23


def uniforms(sites: Subgrid, key: Key, sweep: int) -> Array:
    """Return a number in (0, 1) for each site.

    Site i of a half row takes word i % 4 of the counter (i // 4, half row, sweep, item).
    """
    xp, lattice = sites.xp, sites.lattice
    quad, half_row = site_key(lattice, key)[2:]
    counter = [
        xp.arange(quad, quad + (sites.count + 3) // 4, dtype=np.uint64),
        (2 * sites.y + (half_row + sites.parity)).astype(np.uint64),
        xp.full(1, sweep, np.uint64),
        xp.arange(lattice.batch, dtype=np.uint64).reshape(-1, 1, 1, 1),
    ]
    return uniforms_of(counter, key)[..., : sites.count]
