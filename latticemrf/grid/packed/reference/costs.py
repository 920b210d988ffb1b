"""Bring unary costs into the packed layout."""

import numpy as np

from latticemrf.backends.arrays import Array, namespace, sum_items
from latticemrf.backends.pieces import pieces
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.lattice import FORBIDDEN


def pack_costs(unary: Array, scale: float, binary: bool) -> tuple[Array, Array]:
    """Pack ``scale * (unary - smallest)``, and sum each item's smallest costs in float64.

    `unary` has shape ``(batch, rows, width, labels)``.
    """
    xp = namespace(unary)
    batch, rows, width, n_labels = unary.shape
    costs = xp.zeros((batch, rows, 2, 1 if binary else n_labels, layout.pitch_for(width)), "f4")
    floor = xp.zeros(batch, np.float64)
    for piece in pieces(unary, (batch, rows), width * n_labels):
        for parity in range(min(2, width)):
            half = unary[piece][:, :, parity::2].swapaxes(2, 3).astype(np.float64, order="C")
            smallest, floors = half.min(axis=2, keepdims=True), floor[piece[0]]
            floors += sum_items(smallest)
            half -= smallest
            half *= scale
            xp.minimum(half, FORBIDDEN, out=half)
            costs[piece][:, :, parity, :, : half.shape[3]] = (
                half[:, :, 1:] - half[:, :, :1] if binary else half
            )
    return costs, floor
