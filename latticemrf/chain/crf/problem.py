"""Pose the training problem: which sequences count, and which weights there are."""

from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.chain.crf.features import join_ranges
from latticemrf.chain.crf.labels import Labels, is_informative
from latticemrf.chain.crf.objective import Problem, observed_transitions, possible_transitions
from latticemrf.chain.crf.support import every_pair, observed_pairs
from latticemrf.chain.sequences import NO_TAG


def pose(
    matrix: Any, offsets: Array, labels: Labels, all_states: bool, all_transitions: bool
) -> Problem:
    """Return the problem for a matrix of tokens by features."""
    tags, allowed, n_labels = labels.tags, labels.allowed, len(labels.classes)
    if allowed is not None:
        matrix, offsets, tags, allowed = _drop_unlabelled_sequences(matrix, offsets, tags, allowed)
    if all_states:
        support = every_pair(matrix.shape[1], n_labels)
    elif allowed is None:
        support = observed_pairs(matrix, tags, n_labels)
    else:
        rows, candidates = np.nonzero(allowed & is_informative(tags, allowed)[:, None])
        support = observed_pairs(matrix, candidates, n_labels, rows)
    if all_transitions:
        transitions = np.arange(n_labels**2, dtype=np.int64)
    elif allowed is None:
        transitions = observed_transitions(tags, offsets, n_labels)
    else:
        transitions = possible_transitions(allowed, offsets)
    return Problem(matrix, offsets, tags, support, transitions, allowed)


def _drop_unlabelled_sequences(
    matrix: Any, offsets: Array, tags: Array, allowed: Array
) -> tuple[Any, Array, Array, Array | None]:
    """Their likelihood is 1 whatever the weights, so they would only cost time."""
    counts = np.diff(np.concatenate([[0], np.cumsum(is_informative(tags, allowed))])[offsets])
    offsets, rows = join_ranges(offsets, np.flatnonzero(counts))
    if len(rows) < len(tags):
        tags, allowed = tags[rows], allowed[rows]
        if not sparse.issparse(matrix):
            require_memory(arrays.namespace(matrix), len(rows) * matrix[0].nbytes, "a copy of X")
            rows = arrays.beside(rows, matrix)
        matrix = matrix[rows]
    return matrix, offsets, tags, allowed if tags.min() == NO_TAG else None
