"""Heat-bath sweeps of spins, one group of replicas to a thread."""

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.compiling import entry_point, inlined
from latticemrf.backends.cpu.functions import decay
from latticemrf.backends.cpu.lanes import N_LANES, Lanes, absolute, get, load, put, spread, where
from latticemrf.backends.cpu.philox import BLOCK, fill_block
from latticemrf.backends.cpu.threads import for_each_band
from latticemrf.backends.philox import Key
from latticemrf.grid.marginals.spins.model import SPINS_PER_PART, Couplings

__all__ = ["draw_spins"]


def draw_spins(
    couplings: Couplings,
    spins: Array,
    betas: Array,
    key: Key,
    sweeps: range,
    chances: Array,
    parts: Array,
) -> None:
    def run(first: int, stop: int) -> None:
        chances[first:stop], parts[first:stop] = 0, 0
        state = couplings, spins, betas, key, sweeps.start, sweeps.stop, chances, parts
        _draw(*state, first, stop, np.zeros(BLOCK, np.float32))

    work = len(sweeps) * (spins[0].size + N_LANES // 4 * len(couplings.values))
    for_each_band(run, len(spins), work)


@entry_point
def _draw(
    couplings: Couplings,
    all_spins: Array,
    betas: Array,
    key: Key,
    first_sweep: int,
    stop_sweep: int,
    all_chances: Array,
    parts: Array,
    first: int,
    stop: int,
    uniforms: Array,
) -> None:
    for group in range(first, stop):
        spins, chances, beta = all_spins[group], all_chances[group], get(betas[group], 0)
        for sweep in range(first_sweep, stop_sweep):
            for turn in range(len(spins)):
                place = turn * N_LANES % BLOCK
                if place == 0:
                    fill_block(uniforms, 0, (turn * N_LANES // 4, 0, sweep, group), key)
                field = _pull(couplings, spins, turn) + spread(couplings.fields[turn])
                odds = decay(absolute(field) * beta * 2.0)
                chance = where(field > 0.0, odds, 1.0) / (1.0 + odds)
                put(spins, turn, where(load(uniforms, (place,), 0, N_LANES) < chance, 1.0, -1.0))
                put(chances, turn, get(chances, turn) + chance)
        of_fields, of_pairs = parts[group, 0], parts[group, 1]
        for turn in range(len(spins)):
            spin, part = get(spins, turn), turn // SPINS_PER_PART
            put(of_fields, part, get(of_fields, part) + spin * spread(couplings.fields[turn]))
            put(of_pairs, part, get(of_pairs, part) + spin * _pull(couplings, spins, turn) * 0.5)


@inlined
def _pull(couplings: Couplings, spins: Array, turn: int) -> Lanes:
    total = spread(0.0)
    for link in range(couplings.starts[turn], couplings.starts[turn + 1]):
        total += get(spins, couplings.neighbours[link]) * spread(couplings.values[link])
    return total
