"""Which (feature, label) pairs have a weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory


@dataclass(frozen=True)
class Support:
    """Feature f has the weights from ``starts[f]`` to ``starts[f + 1]``. It is on the host."""

    starts: Array  # (features + 1,) int64
    labels: Array  # (weights,) int32, ascending within a feature
    n_labels: int

    def __len__(self) -> int:
        return len(self.labels)

    def features(self) -> Array:
        """Return each weight's feature."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def select(self, features: Array) -> tuple["Support", Array]:
        """Return the support of some features alone, and where its weights lie in this one."""
        starts, places = join_ranges(self.starts, features)
        return Support(starts, self.labels[places], self.n_labels), places


def join_ranges(limits: Array, chosen: Array) -> tuple[Array, Array]:
    """Lay the chosen ranges ``limits[i]:limits[i + 1]`` end to end: their limits and members."""
    counts = limits[chosen + 1] - limits[chosen]
    joined = np.concatenate([[0], np.cumsum(counts)])
    return joined, np.arange(joined[-1]) + np.repeat(limits[chosen] - joined[:-1], counts)


def every_pair(n_features: int, n_labels: int) -> Support:
    """Give each feature a weight for each label."""
    require_memory(np, 4 * n_features * n_labels, "all_possible_states")
    labels = np.tile(np.arange(n_labels, dtype=np.int32), n_features)
    return Support(np.arange(n_features + 1, dtype=np.int64) * n_labels, labels, n_labels)


def observed_pairs(matrix: Any, tags: Array, n_labels: int) -> Support:
    """Give a feature a weight for each label of a token that has it."""
    if sparse.issparse(matrix):
        labels = np.repeat(tags, np.diff(matrix.indptr))
        cells = np.sort(matrix.indices.astype(np.int64) * n_labels + labels)
        cells = cells[np.diff(cells, prepend=-1) > 0]
    else:
        cells = np.flatnonzero(_seen_in_dense(matrix, tags, n_labels).T)
    starts = np.searchsorted(cells, np.arange(matrix.shape[1] + 1, dtype=np.int64) * n_labels)
    return Support(starts.astype(np.int64), (cells % n_labels).astype(np.int32), n_labels)


def _seen_in_dense(matrix: Array, tags: Array, n_labels: int) -> Array:
    with arrays.device_of(matrix):
        present, tags = matrix != 0, arrays.beside(tags, matrix)
        seen = [present[tags == label].any(axis=0) for label in range(n_labels)]
        return arrays.to_host(arrays.namespace(matrix).stack(seen))
