"""A grid split into chains, with one family per kind of edge, for tree-reweighted messages.

A pixel lies on one chain of each of K kinds. For kind k it holds the message from the next
pixel of that chain, and S_k, the sum of the messages from both sides. The chain's share of the
pixel's cost is ``(cost + sum_j S_j) / K - S_k``. Whatever the messages are, the shares add up
to the cost, so the minima of all the chains add up to a lower bound.

A diagonal that leaves the grid at one side comes back at the other, across an edge of weight 0.
All chains of a kind then have the same length.

The chains of kind 0 are the rows. All others cross the rows, and those that cross the same rows
form a sheet. An image is one sheet, and a volume has one for each slice or for each y.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.packed.lattice import Form, Lattice

# The relative error of one rounding.
FLOAT32_ERROR = 2.0**-24
# The most roundings that a cost of the model goes through before it is part of a sent value, with
# four kinds. Each further kind adds one, and so does a share that is no power of two, so three
# kinds have as many as four.
_ROUNDINGS = 12


class Blend(NamedTuple):
    """The coefficients of a pass along a chain. The kernel has the same struct.

    A pixel sends ``incoming * message + others * (cost + the other kinds' S) - held * h``, minus
    its smallest value, where h is the message that it holds. An edge of weight w costs ``max(w * (V
    - anchor), 0)``, with `high_anchor` if w is negative and `low_anchor` otherwise.
    """

    incoming: float
    others: float
    held: float
    low_anchor: float
    high_anchor: float


def chain_kinds(lattice: Lattice) -> tuple[int, ...]:
    """Return the kinds of edge that the grid has. A lone pixel counts as a row."""
    if min(lattice.sides) > 1:  # the usual case, which every pass asks about
        return tuple(lattice.neighbourhood.kinds)
    edge_shape, kinds = lattice.neighbourhood.edge_shape, lattice.neighbourhood.kinds
    return tuple(kind for kind in kinds if math.prod(edge_shape(kind, lattice.sides))) or (0,)


def count_steps(lattice: Lattice, kind: int) -> int:
    """Count the pixels on one chain of a kind."""
    dz, dy, _ = lattice.offsets[2 * kind]
    return lattice.depth if dz else lattice.height if dy else lattice.width


def count_chains(lattice: Lattice, kind: int) -> int:
    """Count one item's chains of a kind."""
    return lattice.rows * lattice.width // count_steps(lattice, kind)


def crossed_rows(lattice: Lattice, kind: int, sheet: Array, step: Array | int) -> Array:
    """Return the row that a sheet of chains crosses at a step. The two arguments broadcast."""
    (dz, dy, _), height = lattice.offsets[2 * kind], lattice.height
    return step * height + (sheet + dy * step) % height if dz else sheet * height + step


def sweeping_blend(lattice: Lattice) -> Blend:
    """Send a chain's share of the belief, minus the held message, which came from the receiver."""
    share = 1 / len(chain_kinds(lattice))
    return Blend(share, share, 1 - share, 0.0, lattice.cap)


def bounding_blend(lattice: Lattice) -> Blend:
    """Minimise over a chain's shares, with S_k as the held value, erring only downwards.

    Costs and messages are at least 0, so each rounding error is a small fraction of its own term.
    Shrinking what is added and growing what is subtracted outweighs them all, and a huge cost
    loosens the bound only if it is paid. Where V itself comes from a subtraction, its error is a
    fraction of `cap` instead, so the anchor moves by that much.
    """
    n_kinds = len(chain_kinds(lattice))
    roundings = _ROUNDINGS if n_kinds <= 4 else _ROUNDINGS + n_kinds - 3
    share, margin = 1 / n_kinds, roundings * FLOAT32_ERROR
    # A distance transform rounds once for each label that it passes.
    carried = margin + (lattice.window * FLOAT32_ERROR if lattice.form is Form.LINEAR else 0)
    slack = (_ROUNDINGS + lattice.channels) * FLOAT32_ERROR * lattice.cap
    return Blend(
        1 - carried,
        share * (1 - margin),
        (1 - share) * (1 + margin),
        slack if lattice.form is Form.SEAM else 0.0,
        lattice.cap - slack,
    )


def underflow_allowance(lattice: Lattice) -> float:
    """Return the most that numbers too small for float32 can add to an item's bound."""
    return 2.0**-116 * (1 + lattice.cap + lattice.strength) * lattice.rows * lattice.width


def with_label_planes(lattice: Lattice) -> Lattice:
    """Return the same model with a plane of costs for each label, even if it is binary."""
    if not lattice.binary:
        return lattice
    xp, costs = lattice.xp, lattice.zeros(2)
    difference = np.float32(lattice.field) if lattice.costs is None else lattice.costs
    costs[:, :, :, :1] -= difference
    costs[:, :, :, 1:] += difference
    return replace(lattice, form=Form.POTTS, costs=xp.maximum(costs, 0, out=costs))
