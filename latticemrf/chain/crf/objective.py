"""The negative log-likelihood of tagged sequences, and its gradient.

Where a token may have several labels, the likelihood is summed over them. That sum is the partition
function of a clamped chain, in which the other labels score -inf.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.chain.crf.design import make_design
from latticemrf.chain.crf.features import Support, join_ranges
from latticemrf.chain.sequences import Sequences, clamp

# Chains and their forward scores.
_Pass = tuple[Sequences, Array]


@dataclass(frozen=True)
class Problem:
    """Training data and the weights to fit: those of `support`, then those of `transitions`."""

    matrix: Any
    offsets: Array
    tags: Array  # (tokens,) int32
    support: Support
    transitions: Array  # the flat indices, in an (L, L) table, of those that have a weight
    allowed: Array | None = None  # (tokens, L) bool, which then takes the place of `tags`

    @property
    def n_weights(self) -> int:
        return len(self.support) + len(self.transitions)


def observed_transitions(tags: Array, offsets: Array, n_labels: int) -> Array:
    """Return the flat indices of the pairs of labels that follow each other in a sequence."""
    rows = _followers(offsets)
    return np.unique(tags[rows - 1].astype(np.int64) * n_labels + tags[rows])


def possible_transitions(allowed: Array, offsets: Array) -> Array:
    """Return the flat indices of the pairs of labels that two neighbours allow.

    Observed pairs would be too few: there are none if every other token is unlabelled.
    """
    rows, n_labels = _followers(offsets), allowed.shape[1]
    # Most tokens allow one label, so a dense product would be mostly zeros.
    before, after = sparse.csr_array(allowed[rows - 1]), sparse.csr_array(allowed[rows])
    return np.flatnonzero((before.T @ after).toarray().reshape(n_labels**2)).astype(np.int64)


def _followers(offsets: Array) -> Array:
    """Return the rows that do not start a sequence."""
    follows = np.ones(offsets[-1] + 1, bool)
    follows[offsets] = False
    return np.flatnonzero(follows)


def as_sequences(emissions: Array, offsets: Array, transitions: Array) -> Sequences:
    """Return chains with one table of transitions, and no start or end scores."""
    xp = arrays.namespace(emissions)
    nothing = xp.zeros((1, len(transitions)), emissions.dtype)
    table = transitions.astype(emissions.dtype, copy=False)[None, None]
    return Sequences(xp, emissions, offsets, None, table, nothing, nothing)


class ChainLikelihood:
    """A problem on a backend. An evaluation moves the loss to the host, and nothing else."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self._problem, self._backend, self._steps = problem, backend, backend.steps("chain")
        self._design = make_design(problem.matrix, problem.support, backend)
        self._offsets, self._tags, self._cells = map(
            backend.asarray, (problem.offsets, problem.tags, problem.transitions)
        )
        self._allowed = None if problem.allowed is None else backend.asarray(problem.allowed)
        self._n_states = len(problem.support)

    def select(self, items: Array) -> tuple["ChainLikelihood", Array | slice]:
        """Return the likelihood of some sequences, and the index of the weights that it uses."""
        problem, move, part = self._problem, self._backend.asarray, copy.copy(self)
        offsets, rows = join_ranges(problem.offsets, items)
        part._offsets, part._tags = move(offsets), move(problem.tags[rows])
        if problem.allowed is not None:
            part._allowed = move(problem.allowed[rows])
        part._design, places = self._design.select(rows)
        if places is None:
            return part, slice(None)
        part._n_states = len(places)
        return part, move(np.concatenate([places, np.arange(self._n_states, problem.n_weights)]))

    def loss(self, weights: Array) -> float:
        """Return ``-sum log P(tags)``, or infinity if the scores overflow."""
        return self._forward(weights)[0]

    def loss_and_gradient(self, weights: Array) -> tuple[float, Array]:
        """Return the loss and its gradient, which is None if the loss is infinite."""
        xp, (loss, free, clamped) = self._backend.xp, self._forward(weights)
        if loss == math.inf:
            return loss, None
        ones, tags = xp.ones(free[0].batch), self._tags if clamped is None else None
        by_emission, by_pair = self._steps.backward(*free, ones, tags, (1, 1))
        if clamped is not None:
            marginals, pair_marginals = self._steps.backward(*clamped, ones, None, (1, 1))
            by_emission -= marginals
            by_pair -= pair_marginals
        by_transition = by_pair.reshape(-1)[self._cells].astype(np.float64)
        return loss, xp.concatenate([self._design.gradient(by_emission), by_transition])

    def _forward(self, weights: Array) -> tuple[float, _Pass, _Pass | None]:
        table = self._backend.xp.zeros((self._problem.support.n_labels,) * 2, self._design.dtype)
        table.reshape(-1)[self._cells] = weights[self._n_states :]
        emissions = self._design.emissions(weights[: self._n_states])
        chains = as_sequences(emissions, self._offsets, table)
        alphas, log_partitions = self._steps.forward(chains)
        if self._allowed is None:
            clamped, scores = None, self._steps.score_paths(chains, self._tags)
        else:
            narrowed = replace(chains, emissions=clamp(emissions, self._allowed))
            narrowed_alphas, scores = self._steps.forward(narrowed)
            clamped = narrowed, narrowed_alphas
        loss = float((log_partitions - scores).sum())
        return loss if math.isfinite(loss) else math.inf, (chains, alphas), clamped
