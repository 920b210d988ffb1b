"""Label pixels by a cut whose boundary prefers the image's edges."""

from dataclasses import dataclass, replace

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend, failure
from latticemrf.grid.contrast import edges_within, squared_differences, weights_of
from latticemrf.grid.graph_cut.incremental import IncrementalCut
from latticemrf.grid.graph_cut.solver import graph_cut
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood, with_edge_kinds
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.segmentation.colours import ByteImage

# By connectivity, so that an outline costs about the same with 4 and 8 neighbours. A surface bends
# two ways and has more of an object near it, so it needs less.
_POTTS_WEIGHTS = {4: 12.0, 8: 8.0, 6: 3.0}
# What a boundary costs even on the strongest edge, so that texture cannot make it ragged.
_MIN_WEIGHT = 0.1
_EXPANSION_PASSES = 3


def outline_weights(
    colours: Array, image: ByteImage, connectivity: int, tile_width: int | None = None
) -> list[Array]:
    """Return ``(exp(-d² / (2 mean d²)) + floor) / length`` for the edges of ``(C, ...)``.

    In a row of tiles, the edges from one tile to the next get 0, and add nothing to the mean.
    Nor do edges at the `image`'s left-out pixels, which get 0 too, or at its outliers.
    """
    neighbourhood = Neighbourhood.of(connectivity)
    squares = squared_differences(colours, neighbourhood)
    between_tiles = np.s_[..., tile_width - 1 :: tile_width] if tile_width else np.s_[:0]
    sideways = [kind for kind in neighbourhood.kinds if neighbourhood.edge_offset(kind)[-1]]
    for kind in sideways:
        squares[kind][between_tiles] = 0
    usual = edges_within(image.usual, neighbourhood)
    kept = squares if usual is None else [each[at] for each, at in zip(squares, usual, strict=True)]
    total = float(sum(square.sum(dtype=np.float64) for square in kept))
    scale = max(2 * total / max(sum(square.size for square in kept), 1), 1e-3)
    with np.errstate(under="ignore"):
        weights = weights_of(squares, scale, neighbourhood, _MIN_WEIGHT, image.spacing)
    for kind in sideways:
        weights[kind][between_tiles] = 0
    if (counted := edges_within(image.counted, neighbourhood)) is not None:
        return list(map(np.multiply, weights, counted))
    return weights


@dataclass(frozen=True)
class Cutter:
    """The user's choices, which every cut of a call shares."""

    smoothness: float
    backend: Backend

    @property
    def on_host(self) -> "Cutter":
        """The cutter for thumbnails, which are too small to keep a GPU busy."""
        if self.backend.name != "cuda":
            return self
        return replace(self, backend=Backend("numpy" if failure("numba") else "numba"))

    def potts_weight(self, connectivity: int, potts_factor: float) -> float:
        return _POTTS_WEIGHTS[connectivity] * potts_factor * self.smoothness

    def model(self, costs: Array, weights: list[Array], potts_factor: float) -> GridMRF:
        """Return the model of `costs` ``(L, ...)``."""
        connectivity = 2 * len(weights)
        potts = Potts(self.potts_weight(connectivity, potts_factor))
        return GridMRF(np.moveaxis(costs, 0, -1), potts, weights=weights, connectivity=connectivity)

    def cut(
        self,
        costs: Array,
        weights: list[Array],
        potts_factor: float = 1.0,
        init: Array | None = None,
    ) -> Array:
        """Return labels ``(...)`` for `costs` ``(L, ...)``."""
        mrf, init = self.model(costs, weights, potts_factor), init if len(costs) > 2 else None
        backend = self.backend.name
        return graph_cut(mrf, init=init, max_iter=_EXPANSION_PASSES, backend=backend).labels


class RepeatedCut:
    """Cuts between two labels that all have the same edges, each starting from the last flow."""

    def __init__(self, cutter: Cutter, weights: list[Array], potts_factor: float = 1.0) -> None:
        shape = (2, *weights[0].shape[:-1], weights[1].shape[-1])
        mrf = cutter.model(np.zeros(shape, np.float32), weights, potts_factor)
        self._cut = IncrementalCut(mrf, backend=cutter.backend.name)
        self._weights, self._potts = weights, cutter.potts_weight(2 * len(weights), potts_factor)

    def outline_costs(self, region: Array) -> Array:
        """Return what each pixel pays for its edges to a `region`, if their labels differ."""
        costs, faces = np.zeros(region.shape, np.float32), with_edge_kinds(len(self._weights))
        for kind, weights in enumerate(self._weights):
            ends, others = (faces.edge_ends(each, kind) for each in (costs, region))
            for end, other in zip(ends, others[::-1], strict=True):
                end += weights * other
        return self._potts * costs

    def solve(self, gains: Array) -> Array:
        """Return True for label 1, which costs `gains` less than label 0. They may be infinite."""
        gains = gains.astype(np.float32, copy=False)
        self._cut.update(..., np.stack([np.maximum(gains, 0), np.maximum(-gains, 0)], axis=-1))
        return self._cut.solve().labels == 1
