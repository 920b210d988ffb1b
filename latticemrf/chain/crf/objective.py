"""The negative log-likelihood of tagged sequences, and its gradient."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.pieces import pieces
from latticemrf.backends.selection import Backend
from latticemrf.backends.sequences import Sequences
from latticemrf.chain.crf.design import drop_absent_features, make_design
from latticemrf.chain.crf.support import Support, join_ranges


@dataclass(frozen=True)
class Problem:
    """Training data and the weights to fit: those of `support`, then those of `transitions`."""

    matrix: Any
    offsets: Array
    tags: Array  # (tokens,) int32
    support: Support
    transitions: Array  # the flat indices, in an (L, L) table, of those that have a weight

    @property
    def n_weights(self) -> int:
        return len(self.support) + len(self.transitions)

    def select(self, items: Array) -> tuple["Problem", Array]:
        """Return the problem of some sequences, and where its weights lie among this one's."""
        offsets, rows = join_ranges(self.offsets, items)
        chosen = self.matrix[arrays.beside(rows, self.matrix)]
        matrix, support, places = drop_absent_features(chosen, self.support)
        part = replace(self, matrix=matrix, offsets=offsets, tags=self.tags[rows], support=support)
        return part, np.concatenate([places, np.arange(len(self.support), self.n_weights)])

    def feature_sizes(self) -> Array:
        """Return the largest magnitude of each weight's feature, or 1 if that is 0."""
        matrix = self.matrix
        if sparse.issparse(matrix):
            sizes = np.zeros(matrix.shape[1], matrix.dtype)
            np.maximum.at(sizes, matrix.indices, abs(matrix.data))
        else:
            sizes = np.zeros(matrix.shape[1])
            for piece in pieces(matrix, matrix.shape[:1], matrix.shape[1]):
                sizes = np.maximum(sizes, arrays.to_host(abs(matrix[piece]).max(axis=0)))
        sizes = np.where(sizes > 0, sizes, 1)[self.support.features()]
        return np.concatenate([sizes, np.ones(len(self.transitions))])


def observed_transitions(tags: Array, offsets: Array, n_labels: int) -> Array:
    """Return the flat indices of the pairs of labels that follow each other in a sequence."""
    follows = np.ones(len(tags) + 1, bool)
    follows[offsets] = False
    rows = np.flatnonzero(follows)
    return np.unique(tags[rows - 1].astype(np.int64) * n_labels + tags[rows])


def as_sequences(emissions: Array, offsets: Array, transitions: Array) -> Sequences:
    """Return chains with one table of transitions, and no start or end scores."""
    xp = arrays.namespace(emissions)
    nothing = xp.zeros((1, len(transitions)), emissions.dtype)
    table = transitions.astype(emissions.dtype, copy=False)[None, None]
    return Sequences(xp, emissions, offsets, None, table, nothing, nothing)


class Likelihood:
    """A problem on a backend. A call moves one number to the host, and nothing else."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self._xp, self._steps = backend.xp, backend.sequence_steps
        self._design = make_design(problem.matrix, problem.support, backend)
        self._offsets, self._tags, self._cells = map(
            backend.asarray, (problem.offsets, problem.tags, problem.transitions)
        )
        self._n_states, self._n_labels = len(problem.support), problem.support.n_labels
        self._ones = backend.xp.ones(len(problem.offsets) - 1)

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """Return ``-sum log P(tags)`` and its gradient, or infinity and None on overflow."""
        xp, steps = self._xp, self._steps
        table = xp.zeros((self._n_labels, self._n_labels), self._design.dtype)
        table.reshape(-1)[self._cells] = weights[self._n_states :]
        emissions = self._design.emissions(weights[: self._n_states])
        sequences = as_sequences(emissions, self._offsets, table)
        alphas, log_partitions = steps.forward(sequences)
        loss = float((log_partitions - steps.score_paths(sequences, self._tags)).sum())
        if not math.isfinite(loss):
            return math.inf, None
        by_emission, by_pair = steps.backward(sequences, alphas, self._ones, self._tags, (1, 1))
        by_transition = by_pair.reshape(-1)[self._cells].astype(np.float64)
        return loss, xp.concatenate([self._design.gradient(by_emission), by_transition])
