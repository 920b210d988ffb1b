"""Choose the (feature, label) pairs that get a weight."""

from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.pieces import pieces
from latticemrf.chain.crf.features import Support


def every_pair(n_features: int, n_labels: int) -> Support:
    """Give each feature a weight for each label."""
    require_memory(np, 4 * n_features * n_labels, "all_possible_states")
    labels = np.tile(np.arange(n_labels, dtype=np.int32), n_features)
    return Support(np.arange(n_features + 1, dtype=np.int64) * n_labels, labels, n_labels)


def observed_pairs(matrix: Any, tags: Array, n_labels: int, rows: Array | None = None) -> Support:
    """Give a feature a weight for each label of a token that has it.

    `rows` has the token of each tag, if there is not one tag for each token.
    """
    if sparse.issparse(matrix):
        if rows is not None:
            n_entries = int(np.diff(matrix.indptr)[rows].sum())
            require_memory(np, 40 * n_entries, "pairing features with their labels")
            matrix = matrix[rows]
        labels = np.repeat(tags, np.diff(matrix.indptr))
        cells = np.sort(matrix.indices.astype(np.int64) * n_labels + labels)
        cells = cells[np.diff(cells, prepend=-1) > 0]
    else:
        cells = np.flatnonzero(_seen_in_dense(matrix, tags, n_labels, rows).T)
    starts = np.searchsorted(cells, np.arange(matrix.shape[1] + 1, dtype=np.int64) * n_labels)
    return Support(starts.astype(np.int64), (cells % n_labels).astype(np.int32), n_labels)


def _seen_in_dense(matrix: Array, tags: Array, n_labels: int, rows: Array | None) -> Array:
    seen = np.zeros((n_labels, matrix.shape[1]), bool)
    for piece in pieces(matrix, tags.shape, matrix.shape[1]):
        tokens = piece if rows is None else arrays.beside(rows[piece], matrix)
        present, labels = matrix[tokens] != 0, tags[piece]
        for label in np.unique(labels):
            chosen = arrays.beside(np.flatnonzero(labels == label), matrix)
            seen[label] |= arrays.to_host(present[chosen].any(axis=0))
    return seen
