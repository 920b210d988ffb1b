"""Prove labels of a two-label cut from one tile.

The smallest optimum of a submodular model can only rise when the labels around it rise. So the
image's optimum lies between a tile's optimum with its rim held at 0 and that with its rim held at
1. Ties must fall alike in every tile, so all of them round their costs at one scale.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.binary_cut import check_couplings, edge_couplings
from latticemrf.grid.moves import Moves
from latticemrf.grid.terms import Terms
from latticemrf.tiled.tiling import Tile

# Rounding at the largest coupling's scale leaves a cost this much smaller about six bits.
_WIDEST_RANGE = 2.0**20
_SAMPLE = 1 << 14


def largest_coupling(terms: Terms, backend: Backend) -> float:
    """Return the cost that sets the scale of rounding, or raise if the model has no exact cut."""
    return float(check_couplings(Moves(terms, backend), ())[0][0])


def _usual_cost(terms: Terms, backend: Backend) -> float:
    moves = Moves(terms, backend)
    unary = terms.unary.reshape(-1, 2)[:: 1 + terms.unary.size // _SAMPLE]
    costs = [unary[:, 0] - unary[:, 1], *(edge_couplings(moves, k)[0] for k in terms.kinds)]
    return max(map(_median_size, costs))


def _median_size(costs: Array) -> float:
    sizes = abs(arrays.to_host(costs.ravel()[:: 1 + costs.size // _SAMPLE]))
    sizes = sizes[(sizes > 0) & (sizes < math.inf)]
    return float(np.median(sizes)) if sizes.size else 0.0


def certified_cut(
    terms: Terms, tile: Tile, core: tuple[slice, slice], largest: float, backend: Backend
) -> tuple[Array, Array] | None:
    """Return a tile's labels and where they are proved, or None if nothing can be.

    `largest` is the largest coupling in the whole image.
    """
    too_coarse = largest > _WIDEST_RANGE * _usual_cost(terms, backend) > 0
    if too_coarse or largest_coupling(terms, backend) > largest * (1 + 1e-4):
        warnings.warn(
            "the costs span too wide a range for all tiles to round them at one scale, so in some "
            "tiles no label is certain. Lower the largest weights",
            stacklevel=1,
        )
        return None
    xp = backend.xp
    unary = xp.broadcast_to(backend.asarray(terms.unary), (*terms.shape, 2))
    rim = ~tile.far_from_cuts(1, xp)

    def cut(held_at_0: Array, held_at_1: Array) -> Array:
        held = unary.copy()
        # A pixel that may not take a label is already held at the other.
        for label, where in ((1, held_at_0), (0, held_at_1)):
            xp.copyto(held[..., label], math.inf, where=where & (unary[..., 1 - label] < math.inf))
        moves = Moves(replace(terms, unary=held), backend)
        return moves.cut_at_one_scale(np.array([largest]))[0]

    nowhere = xp.zeros_like(rim)
    lowest, highest = cut(rim, nowhere), cut(nowhere, rim)
    certain = lowest == highest
    # The best guess for the rest leaves the rim free. It lies between the two, so it is quick.
    labels = lowest if bool(certain[core].all()) else cut(~highest, lowest)
    return labels.astype(np.int32), certain
