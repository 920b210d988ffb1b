"""Heat-bath sweeps of spins, in array operations on the host."""

import itertools

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array
from latticemrf.backends.philox import Key, uniforms_of
from latticemrf.grid.marginals.spins.model import N_LANES, SPINS_PER_PART, Couplings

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
    """Sweep float32 `spins`, ``(groups, n, lanes)``, at `betas`, ``(groups, 1, lanes)``.

    `chances` gets the sum over the sweeps of each spin's chance of +1 when it was drawn. `parts`,
    ``(groups, 2, parts, lanes)``, gets partial sums of the last energy: of fields, and of pairs.
    Lane l of spin i takes word l % 4 of the counter (4 i + l // 4, 0, sweep, group).
    """
    (n_groups, n, _), fields = spins.shape, couplings.fields[:, None]
    matrix = sparse.csr_array((couplings.values, couplings.neighbours, couplings.starts), (n, n))
    colours = [slice(*ends) for ends in itertools.pairwise(couplings.colour_starts)]
    rows = [matrix[colour] for colour in colours]

    def pulls(links: sparse.csr_array) -> Array:
        return np.stack([links @ group for group in spins])

    chances[...] = 0
    for sweep in sweeps:
        counter = [np.arange(n * N_LANES // 4), [0], [sweep], np.arange(n_groups)[:, None]]
        uniforms = uniforms_of([np.array(each, np.uint64) for each in counter], key)
        for colour, links in zip(colours, rows, strict=True):
            chance = 1 / (1 + np.exp(2 * betas * (fields[colour] + pulls(links))))
            spins[:, colour] = np.where(uniforms.reshape(spins.shape)[:, colour] < chance, 1, -1)
            chances[:, colour] += chance
    for index, terms in enumerate((spins * fields, spins * pulls(matrix) / 2)):
        parts[:, index] = np.add.reduceat(terms, np.arange(0, n, SPINS_PER_PART), axis=1)
