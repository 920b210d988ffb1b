"""Label pixels by a cut whose boundary prefers the image's edges."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.edges import edge_ends
from latticemrf.grid.graph_cut import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Potts

_POTTS_WEIGHT = 8.0
# What a boundary costs even on the strongest edge, so that texture cannot make it ragged.
_FLOOR = 0.1
_EXPANSION_PASSES = 3


def edge_weights(colours: Array) -> list[Array]:
    """Return ``(exp(-d² / mean d²) + floor) / length`` for eight neighbours of ``(C, ..., H, W)``.

    Unlike in `contrast_weights`, a batch shares its mean: its items are tiles of one image.
    """
    squares = [np.square(np.subtract(*edge_ends(colours, kind, False))).sum(0) for kind in range(4)]
    total = sum(float(square.sum(dtype=np.float64)) for square in squares)
    scale = max(total / max(sum(square.size for square in squares), 1), 1e-3)
    weights = [np.exp(np.maximum(square / -scale, -30)) + _FLOOR for square in squares]
    return [*weights[:2], *(diagonal * 0.5**0.5 for diagonal in weights[2:])]


@dataclass(frozen=True)
class Cutter:
    """The user's choices, which every cut of a call shares."""

    smoothness: float
    backend: str | None

    def cut(
        self, costs: Array, weights: list[Array], stiffness: float = 1.0, init: Array | None = None
    ) -> Array:
        """Return labels ``(..., H, W)`` for `costs` ``(L, ..., H, W)``."""
        potts = Potts(_POTTS_WEIGHT * stiffness * self.smoothness)
        mrf = GridMRF(np.moveaxis(costs, 0, -1), potts, weights=weights, connectivity=8)
        init = init if len(costs) > 2 else None
        return graph_cut(mrf, init=init, max_iter=_EXPANSION_PASSES, backend=self.backend).labels
