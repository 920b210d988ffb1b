"""Update binary units that are coupled to each other, and so cannot all change at once."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array


def descend(
    weights: Array, margins: Array, spins: Array, fields: Array, free: Array, n_moves: int
) -> Array:
    """Move, `n_moves` times, the spin of each item whose move lowers the energy most.

    `weights` is ``(units, units)`` float32, and the other reals are float64. `spins` and their
    `fields`, ``(items, units)``, change in place. A spin that is `free` moves to the sign of its
    field. One at +1 or -1 moves only to gain more than its margin, ``(units,)``; one between
    them always does. The first of equals moves. Return how many moves each item made.
    """
    xp = arrays.namespace(spins)
    counts, items = xp.zeros(len(spins), np.int32), xp.arange(len(spins))
    for _ in range(n_moves):
        own, felt = spins[items], fields[items]
        gains = abs(felt) - own * felt
        gains = xp.where(free[items] & ((gains > margins) | (abs(own) < 1)), gains, -1.0)
        moving = gains.max(axis=1) >= 0
        items, units = items[moving], gains.argmax(axis=1)[moving]
        if not len(items):
            break
        targets = xp.where(fields[items, units] > 0, 1.0, -1.0)
        fields[items] += (targets - spins[items, units])[:, None] * weights[units]
        spins[items, units] = targets
        counts[items] += 1
    return counts
