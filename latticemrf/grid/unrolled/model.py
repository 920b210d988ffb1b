"""What unrolled sweeps read, and the gradients that their backward pass writes."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.unrolled.layout import Layout

# Sum-product clips pair costs to this size, so that float32 holds every message as a probability.
MAX_PAIR_COST = 30.0
# A stronger repulsion would magnify the rounding in 1 - cavity, on which Potts messages rest.
MIN_POTTS_WEIGHT = -10.0


@dataclass(frozen=True)
class Model:
    """Labels y have probability proportional to ``exp(sum_p scores[y_p] - sum_(p,q) V_pq)``.

    An edge of kind k has G weights, which lie at the site that it leaves, and::

        V_pq(a, b) = weights[k] * (a != b)                         without tables
        V_pq(a, b) = sum_g weights[k * G + g] * tables[k, g, a, b]   with them

    Mean-field takes one symmetric table for all kinds, of shape ``(1, 1, L, L)``. An edge that
    leaves the grid must have weights of 0, and their gradient means nothing.
    """

    layout: Layout
    scores: Array  # (B, subgrids, L, pitch)
    weights: Array  # (B, subgrids, kinds * G, pitch)
    tables: Array | None  # (kinds, G, L, L)

    @property
    def xp(self) -> Any:
        return arrays.namespace(self.scores)

    @property
    def batch(self) -> int:
        return len(self.scores)

    @property
    def n_labels(self) -> int:
        return int(self.scores.shape[2])

    @property
    def n_features(self) -> int:
        """G, the number of weights per edge."""
        return int(self.weights.shape[2]) // self.layout.neighbourhood.n_kinds

    @functools.cached_property
    def links(self) -> Array:
        """The layout's `links`, on the device."""
        return arrays.beside(self.layout.links, self.scores)

    @functools.cached_property
    def potts_factors(self) -> Array:
        """``exp(-weights)``, for sum-product without tables."""
        return self.xp.exp(-self.weights.clip(MIN_POTTS_WEIGHT, MAX_PAIR_COST))

    def zeros(self, n_planes: int) -> Array:
        return self.layout.zeros(self.xp, self.batch, n_planes, self.scores.dtype)


class Gradients(NamedTuple):
    """A loss's gradient with respect to each array of a `Model`."""

    scores: Array
    weights: Array
    # While the steps add to it, it is in parts, as their `table_sums` gives it.
    tables: Array | None
