"""Choose the Potts weight under which each pixel is best predicted from the others."""

import math

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.progress import progress_bar
from latticemrf.grid.belief_propagation import sum_product
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Potts
from latticemrf.imaging.tiles import Tiles

# From the weight at which the grid starts to order, to one that suits straight edges.
_WEIGHTS = (0.7, 0.85, 1.0, 1.2, 1.4, 1.7, 2.0, 2.4, 3.0, 4.0, 5.5)
_N_SWEEPS = 20


def estimate_smoothness(
    tiles: Tiles, costs: Array, least: float, progress: bool, backend: str
) -> float:
    """Raise the weight from `least` until the leave-one-out score worsens.

    `costs` has a row a shade. Maximising the likelihood by EM instead fails, because the
    model then explains noise as detail.
    """
    xp = arrays.namespace(costs)
    unary = costs.take(tiles.shades, axis=0)
    inverse_likelihoods = xp.exp(unary)
    weights = sorted({max(weight, least) for weight in _WEIGHTS})
    best_weight, best_score = weights[0], -math.inf
    with progress_bar("smoothness", len(weights), progress) as advance:
        for weight in weights:
            mrf = GridMRF(unary, Potts(weight))
            beliefs = sum_product(mrf, max_iter=_N_SWEEPS, tol=0, backend=backend).probabilities
            # P(pixel | the others) = 1 / sum_a belief(a) / P(pixel | a)
            terms = beliefs * inverse_likelihoods
            surprise = xp.log(terms[..., 0] + terms[..., 1]).mean(axis=(1, 2), dtype=np.float64)
            score = -float(arrays.to_host(surprise) @ tiles.shares)
            advance()
            if score <= best_score:
                break
            best_weight, best_score = weight, score
    return best_weight
