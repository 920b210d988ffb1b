"""Learn which classes of a volume touch, so that an unusual border costs more than a usual one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.grid.neighbourhood import SIX_NEIGHBOURS

# A table's messages take time in the square of the classes.
_MOST_CLASSES = 16
_LEAST_COST, _MOST_COST = 0.5, 2.5


@dataclass(frozen=True)
class Contacts:
    """The `costs` between sorted `classes`, on the host. Their mean over all borders is about 1."""

    classes: Array
    costs: Array

    @classmethod
    def of(cls, parts: Sequence[tuple[Array, Array]]) -> "Contacts | None":
        """Count neighbours in volumes of labels, each with a mask. None stands for Potts.

        The cost is ``-log(n_ab / sqrt(n_aa n_bb))``, which gives these counts on a tree.
        """
        classes = np.unique(np.concatenate([labels[mask] for labels, mask in parts]))
        n = len(classes)
        if not 2 < n <= _MOST_CLASSES:
            return None
        counts: Array = 1
        for labels, mask in parts:
            ranks = np.searchsorted(classes, labels)
            for kind in SIX_NEIGHBOURS.kinds:
                first, second = SIX_NEIGHBOURS.edge_ends(ranks, kind)
                inside = np.logical_and(*SIX_NEIGHBOURS.edge_ends(mask, kind))
                counts += np.bincount((first * n + second)[inside], minlength=n * n)
        counts = to_host(counts).reshape(n, n)
        pairs, differ = counts + counts.T, 1 - np.eye(n)
        costs = np.maximum(np.log(np.outer(pairs.diagonal(), pairs.diagonal()) / pairs**2) / 2, 0.1)
        costs /= np.average(costs, weights=pairs * differ)
        return cls(to_host(classes), costs.clip(_LEAST_COST, _MOST_COST) * differ)

    def table(self, classes: Array, n_labels: int) -> Array | None:
        """Return the costs of labels that begin with the host `classes`. A new one costs 1."""
        if n_labels > _MOST_CLASSES + 1:
            return None
        _, theirs, ours = np.intersect1d(classes, self.classes, return_indices=True)
        table = 1 - np.eye(n_labels)
        table[np.ix_(theirs, theirs)] = self.costs[np.ix_(ours, ours)]
        return table
