"""The updates of coupled units, which `reference.coupling_steps` defines."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.numba.compiling import entry_point
from latticemrf.backends.numba.threads import for_each_band


def descend(
    weights: Array, margins: Array, spins: Array, fields: Array, free: Array, n_moves: int
) -> Array:
    counts = np.zeros(len(spins), np.int32)

    def run_band(first: int, stop: int) -> None:
        _descend(weights, margins, spins, fields, free, n_moves, counts, first, stop)

    for_each_band(run_band, len(spins), min(n_moves, len(weights)) * len(weights))
    return counts


@entry_point
def _descend(
    weights: Array,
    margins: Array,
    spins: Array,
    fields: Array,
    free: Array,
    n_moves: int,
    counts: Array,
    first: int,
    stop: int,
) -> None:
    for item in range(first, stop):
        for _ in range(n_moves):
            best, chosen = -1.0, -1
            for unit in range(len(margins)):
                spin, field = spins[item, unit], fields[item, unit]
                gain = abs(field) - spin * field
                if (gain > best) & free[item, unit] & ((gain > margins[unit]) | (abs(spin) < 1)):
                    best, chosen = gain, unit
            if chosen < 0:
                break
            target = 1.0 if fields[item, chosen] > 0 else -1.0
            change = target - spins[item, chosen]
            for unit in range(len(margins)):
                fields[item, unit] += change * weights[chosen, unit]
            spins[item, chosen] = target
            counts[item] += 1
