"""Label pixels by a cut whose boundary prefers the image's edges."""

from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.grid.contrast import edges_within, squared_differences, weights_of
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.segmentation.colours import ByteImage

# For 4 and 8 neighbours, so that an outline costs about the same with either.
_POTTS_WEIGHTS = {4: 12.0, 8: 8.0}
# What a boundary costs even on the strongest edge, so that texture cannot make it ragged.
_MIN_WEIGHT = 0.1
_EXPANSION_PASSES = 3


def outline_weights(
    colours: Array, image: ByteImage, connectivity: int, tile_width: int | None = None
) -> list[Array]:
    """Return ``(exp(-d² / (2 mean d²)) + floor) / length`` for the edges of ``(C, H, W)``.

    In a row of tiles, the edges from one tile to the next get 0, and add nothing to the mean.
    Nor do edges at the `image`'s left-out pixels, which get 0 too, or at its outliers.
    """
    neighbourhood = Neighbourhood.of(connectivity)
    squares = squared_differences(colours, neighbourhood)
    between_tiles = np.s_[:, tile_width - 1 :: tile_width] if tile_width else np.s_[:0]
    sideways = [kind for kind in neighbourhood.kinds if neighbourhood.edge_offset(kind)[1]]
    for kind in sideways:
        squares[kind][between_tiles] = 0
    usual = edges_within(image.usual, neighbourhood)
    kept = squares if usual is None else list(map(np.extract, usual, squares))
    total = sum(float(square.sum(dtype=np.float64)) for square in kept)
    scale = max(2 * total / max(sum(square.size for square in kept), 1), 1e-3)
    with np.errstate(under="ignore"):
        weights = weights_of(squares, scale, neighbourhood, _MIN_WEIGHT)
    for kind in sideways:
        weights[kind][between_tiles] = 0
    if (counted := edges_within(image.counted, neighbourhood)) is not None:
        return list(map(np.multiply, weights, counted))
    return weights


@dataclass(frozen=True)
class Cutter:
    """The user's choices, which every cut of a call shares."""

    smoothness: float
    backend: str | None

    def cut(
        self,
        costs: Array,
        weights: list[Array],
        potts_factor: float = 1.0,
        init: Array | None = None,
    ) -> Array:
        """Return labels ``(..., H, W)`` for `costs` ``(L, ..., H, W)``."""
        connectivity = 2 * len(weights)
        potts = Potts(_POTTS_WEIGHTS[connectivity] * potts_factor * self.smoothness)
        mrf = GridMRF(np.moveaxis(costs, 0, -1), potts, weights=weights, connectivity=connectivity)
        init = init if len(costs) > 2 else None
        return graph_cut(mrf, init=init, max_iter=_EXPANSION_PASSES, backend=self.backend).labels
