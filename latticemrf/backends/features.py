"""Sparse token features and their weights, as the feature steps see them."""

from dataclasses import dataclass
from typing import Any

from latticemrf.backends.arrays import Array


@dataclass(frozen=True)
class Compressed:
    """A sparse matrix whose line i has the entries from ``starts[i]`` to ``starts[i + 1]``."""

    starts: Array  # (lines + 1,) int64
    indices: Array  # (entries,) int32
    values: Array  # (entries,) float32 or float64, which is the type of the scores

    @property
    def n_lines(self) -> int:
        return len(self.starts) - 1


@dataclass(frozen=True)
class SparseFeatures:
    """A matrix of tokens by features, and the (feature, label) pairs that have a weight.

    Feature f has the weights from ``weight_starts[f]`` to ``weight_starts[f + 1]``, whose labels
    ascend. All arrays are C-contiguous.
    """

    xp: Any
    by_token: Compressed
    by_feature: Compressed  # the same matrix, transposed
    weight_starts: Array  # (features + 1,) int64
    weight_labels: Array  # (weights,) int32
    n_labels: int
