"""Prove which labels of a two-label cut are globally optimal, from one tile alone.

The smallest optimum of a submodular model can only rise when the labels around it rise. So the
image's optimum lies between the tile's optimum with its rim held at 0 and that with its rim held at
1. Ties must be broken alike in every tile, so all tiles round their costs at one scale. If the
whole image might be cut at a finer scale, the two cuts are also biased towards 0 and 1, by more
than rounding could move them.
"""

import math
from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.binary_cut import binary_cut, check_couplings, edge_couplings
from latticemrf.grid.graph_cut.move_model import FINAL_FLOW, Cut, max_arc
from latticemrf.grid.graph_cut.moves import Moves
from latticemrf.grid.terms import Terms
from latticemrf.imaging.windows import Window
from latticemrf.tiled.lazy import warn
from latticemrf.tiled.models import cropped
from latticemrf.tiled.tiling import Tile

# At the largest coupling's scale, a cost this many times smaller keeps only about six bits.
_WIDEST_RANGE = 2.0**20
_SAMPLE = 1 << 14
# The side of a trial patch, whose flow is usually enough to show that no finer scale is used.
_PROBES = {2: 64, 3: 16}  # by the number of spatial axes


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
    terms: Terms, tile: Tile, core: Window, largest: float, backend: Backend
) -> tuple[Array, Array] | None:
    """Return a tile's labels and where they are proved, or None if nothing can be.

    `largest` is the largest coupling in the whole image.
    """
    too_coarse = largest > _WIDEST_RANGE * _usual_cost(terms, backend) > 0
    if too_coarse or largest_coupling(terms, backend) > largest * (1 + 1e-4):
        warn(
            "the costs span too wide a range for all tiles to round them at one scale, so in some "
            "tiles no label is certain. Lower the largest weights"
        )
        return None
    xp = backend.xp
    unary = xp.broadcast_to(backend.asarray(terms.unary), (*terms.shape, 2))
    rim = ~tile.far_from_seams(1, xp)
    slack = _slack(terms, largest, backend)
    if slack:  # exact differences, so that a large cost does not swallow the slack
        unary = unary.astype(np.float64) - unary.min(axis=-1, keepdims=True)

    def holding(at_0: Array, at_1: Array, extra: tuple[float, float] = (0, 0)) -> Terms:
        held = unary + xp.asarray(extra) if slack else unary.copy()
        # A pixel that may not take a label is already held at the other.
        for label, where in ((1, at_0), (0, at_1)):
            xp.copyto(held[..., label], math.inf, where=where & (unary[..., 1 - label] < math.inf))
        return replace(terms, unary=held)

    nowhere = xp.zeros_like(rim)
    lowest = _cut(holding(rim, nowhere, (0, slack)), largest, backend).switched[0]
    highest = _cut(holding(nowhere, rim, (slack, 0)), largest, backend).switched[0]
    labels, certain = lowest, lowest == highest
    if not bool(certain[core].all()):
        # The best guess for the rest leaves the rim free. It lies between the two, so it is quick.
        rest = holding(~highest, lowest)
        found = (
            binary_cut(Moves(rest, backend), ())[0]
            if slack
            else _cut(rest, largest, backend).switched
        )
        labels = found[0]
    return labels.astype(np.int32), certain


def _cut(terms: Terms, largest: float, backend: Backend) -> Cut:
    return Moves(terms, backend).cut_at_one_scale(np.array([largest]))


def _slack(terms: Terms, largest: float, backend: Backend) -> float:
    """Return how far a pixel's rounded costs can differ between this tile and the whole image.

    That is 0 unless the whole image's cut is redone at a finer scale, which happens only if its
    flow is small. That flow is at least the flow of any part of the image.
    """
    side = _PROBES[len(terms.shape)]
    probe = tuple(slice(max(n - side, 0) // 2, min(n + side, 2 * n) // 2) for n in terms.shape)
    if _cut(cropped(terms, probe), largest, backend).value[0] >= FINAL_FLOW:
        return 0.0
    free = _cut(terms, largest, backend)
    if free.value[0] >= FINAL_FLOW or not free.rounding[0]:
        return 0.0
    # The rounding step is at most 2 * largest / max_arc, and each arc is within half a step.
    return 4 * (terms.neighbourhood.n_directions + 1) * largest / max_arc(terms.neighbourhood)
