"""The Potts model of a volume, and the choice of its smoothness.

The network is 2-D. A tube crosses every plane as a dot, which the network takes for dust, so its
log odds along three axes do worse than six neighbours do, on all but thin sheets.
"""

import math
from collections.abc import Sequence

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.grid.belief_propagation.solver import sum_product
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import SIX_NEIGHBOURS
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.denoising.methods import VOLUME_METHOD

# From the weight at which a volume of two labels orders, to one that suits flat faces.
_WEIGHTS = (0.5, 0.65, 0.85, 1.1, 1.5, 2.2)
# A clump predicts itself, so hidden voxels cannot show the weight that removes it.
CLUMP_WEIGHT = 1.7
_HIDDEN_SHARE = 1 / 8
# Not a seed that people type, or simulated noise would fall on just the hidden voxels.
_SEED = 0x9E3779B97F4A7C15


def volume_model(
    unary: Array, smoothness: float, spacing: tuple[float, ...], table: Array | None = None
) -> GridMRF:
    """Join six neighbours, each by `smoothness` over its distance, and times any `table`."""
    weights, grid = None, SIX_NEIGHBOURS
    if max(spacing) > 1:
        weights = [
            np.broadcast_to(
                np.float32(1 / grid.edge_length(kind, spacing)),
                grid.edge_shape(kind, unary.shape[:-1]),
            )
            for kind in grid.kinds
        ]
    pairwise = Potts(smoothness) if table is None else smoothness * table
    return GridMRF(unary, pairwise, weights=weights, connectivity=grid.n_directions)


def predictive_smoothness(
    unaries: Sequence[Array], spacing: tuple[float, ...], progress: bool, backend: str
) -> float:
    """Return the weight under which some hidden voxels' values are likeliest, given the rest.

    `unaries` are arrays ``(..., d, h, w, L)`` of negative log likelihoods.
    """
    rng = np.random.default_rng(_SEED)
    hidden = [arrays.beside(rng.random(each.shape[:-1]) < _HIDDEN_SHARE, each) for each in unaries]

    def log_likelihood(weight: float, unary: Array, is_hidden: Array) -> float:
        mrf = volume_model(unary * ~is_hidden[..., None], weight, spacing)
        found = sum_product(mrf, **VOLUME_METHOD.options, backend=backend)
        chances = found.probabilities[is_hidden] * np.exp(-unary[is_hidden])
        return float(np.log(reduce_last_axis(chances.astype(np.float64), "sum")).sum())

    best, best_score = _WEIGHTS[0], -math.inf
    with progress_bar("smoothness", len(_WEIGHTS), progress) as advance:
        for weight in _WEIGHTS:
            score = sum(map(log_likelihood, [weight] * len(hidden), unaries, hidden))
            if score < best_score:  # it has one peak
                break
            best, best_score = weight, score
            advance()
    return best
