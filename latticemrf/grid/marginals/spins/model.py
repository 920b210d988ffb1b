"""A two-label pairwise model as fields and couplings of spins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latticemrf.backends.arrays import Array
from latticemrf.backends.colouring import greedy_colours
from latticemrf.grid.marginals.factors.blocks import Factors

N_LANES = 16
# Energies are summed in float32 over this many spins, and then in float64.
SPINS_PER_PART = 32
# Larger pair costs would round the small ones away in float32.
_MOST_COST = 1000.0
# A field that outweighs a spin's couplings by this much leaves its other label e**-100.
_PINNING = 50.0


class Couplings(NamedTuple):
    """The energy ``sum_i fields_i s_i + sum_(i<j) J_ij s_i s_j``, with the spins by colour."""

    fields: Array  # (n,) float32
    starts: Array  # (n + 1,) int64: this and the next two are the rows of the symmetric J
    neighbours: Array  # int64
    values: Array  # float32
    colour_starts: Array  # int64, and then n


@dataclass(frozen=True)
class SpinModel:
    """A pinned spin has been folded into its neighbours' fields, and is left with no costs."""

    couplings: Couplings
    turns: Array  # each variable's place among the spins
    pins: Array  # by variable: its spin if it is pinned, and else 0


@np.errstate(invalid="ignore")
def spin_model(sizes: Array, blocks: Sequence[Factors]) -> SpinModel | None:
    """Return the model in spins, or None if it has no such form in float32."""
    if (sizes != 2).any() or any(block.scopes.shape[1] > 2 for block in blocks):
        return None
    n = len(sizes)
    fields, matrix = np.zeros(n), sparse.csr_array((n, n))
    for block in blocks:
        costs = np.broadcast_to(block.costs(), (len(block.scopes), *block.tables.shape[1:]))
        if costs.ndim == 2:
            fields += np.bincount(block.scopes[:, 0], (costs[:, 1] - costs[:, 0]) / 2, n)
            continue
        (neither, second), (first, both) = (costs - costs[:, :1, :1]).transpose(1, 2, 0)
        if not (abs(np.array([first, second, both])) <= _MOST_COST).all():
            return None
        fields += np.bincount(block.scopes[:, 0], (both - second + first) / 4, n)
        fields += np.bincount(block.scopes[:, 1], (both - first + second) / 4, n)
        values = (both + neither - first - second) / 4
        matrix = matrix + sparse.csr_array((values, tuple(block.scopes.T)), (n, n))
    if np.isnan(fields).any():  # both of a variable's labels are forbidden
        return None
    matrix = matrix + matrix.T
    pins = -np.sign(fields) * (abs(fields) > abs(matrix) @ np.ones(n) + _PINNING)
    fields = np.where(pins, 0, fields + matrix @ pins)
    is_free = sparse.diags_array((pins == 0).astype(np.float64))
    matrix = sparse.csr_array(is_free @ matrix @ is_free)
    colours = greedy_colours(matrix)
    order = np.argsort(colours, kind="stable")
    matrix = matrix[order][:, order]
    couplings = Couplings(
        fields[order].astype(np.float32),
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int64),
        matrix.data.astype(np.float32),
        np.append(0, np.bincount(colours).cumsum()).astype(np.int64),
    )
    return SpinModel(couplings, np.argsort(order), pins)
