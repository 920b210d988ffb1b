"""Estimate the Potts weight, by how well each pixel's neighbours predict its value.

This is the mean-field likelihood of Celeux, Forbes and Peyrard (2003), with one change. A
neighbour's probabilities were pulled towards the pixel's own, which would make the estimate grow
from one round to the next, so that pull is divided out first.
"""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.neighbourhood import Neighbourhood

# For the sum over a pixel's edges. Clean regions would take the estimate to infinity.
_FIRST_TOTAL, _LARGEST_TOTAL = 5.0, 15.0
_N_STEPS, _LONGEST_STEP = 3, 0.3


class PottsEstimate:
    """The `weight` that fits the pixels at the flat `index`, each of which stands for `counts`."""

    def __init__(
        self,
        index: Array,
        counts: Array,
        counted: Array,
        neighbourhood: Neighbourhood,
        spacing: tuple[float, ...] | None,
    ) -> None:
        shape, offsets = counted.shape, np.array(neighbourhood.offsets)
        centres = np.stack(np.unravel_index(index, shape))[:, None]
        places = centres + arrays.beside(offsets.T[..., None], index)
        neighbours = arrays.namespace(index).ravel_multi_index(tuple(places), shape, mode="clip")
        sides = arrays.beside(np.reshape(shape, (-1, 1, 1)), index)
        exists = ((places >= 0) & (places < sides)).all(axis=0) & counted.take(neighbours)
        lengths = np.repeat([neighbourhood.edge_length(k, spacing) for k in neighbourhood.kinds], 2)
        self._edges = (exists / arrays.beside(lengths[:, None], index)).astype(np.float32)
        self._index, self._counts = np.vstack([index, neighbours]), counts
        total = float((1 / lengths).sum())
        self.weight, self._largest = _FIRST_TOTAL / total, _LARGEST_TOTAL / total

    def update(self, probabilities: Array, applied: float, costs: Array) -> None:
        """Take Newton steps, given `probabilities` that were found with the weight `applied`.

        `costs` ``(L, N)`` are those of the sample's values.
        """
        q = probabilities_at(probabilities, self._index)
        cavities = q[:, 1:] * np.exp(-np.minimum(applied * self._edges * q[:, :1], 30))
        votes = (cavities * (self._edges / cavities.sum(axis=0))).sum(axis=1)
        for _ in range(_N_STEPS):
            prior, posterior = _softmax(self.weight * votes), _softmax(self.weight * votes - costs)
            expected = (prior * votes).sum(axis=0)
            slope = self._counts @ ((posterior * votes).sum(axis=0) - expected)
            curvature = self._counts @ (prior * np.square(votes - expected)).sum(axis=0)
            newton = float(slope / np.maximum(curvature, 1e-9))
            step = np.clip(newton, -_LONGEST_STEP, _LONGEST_STEP)
            self.weight = float(np.clip(self.weight + step, 0, self._largest))


def probabilities_at(probabilities: Array, index: Array) -> Array:
    """Return ``(L, *index.shape)``, from ``(..., L)``."""
    picked = probabilities.reshape(-1, probabilities.shape[-1]).take(index, axis=0)
    return arrays.namespace(picked).ascontiguousarray(np.moveaxis(picked, -1, 0))


def _softmax(scores: Array) -> Array:
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -60))  # denormals are slow
    return odds / odds.sum(axis=0)
