"""Belief propagation on a forest, on the host: one pass to the roots and one back, which is exact.

Each tree is rooted at a variable, so each factor has one parent variable and the rest are its
children. Factors of one depth and shape are processed together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from latticemrf.backends.arrays import Array
from latticemrf.graphs.loopy.buckets import group_by
from latticemrf.graphs.loopy.factors import BOTTOM
from latticemrf.graphs.loopy.model import LoopyModel
from latticemrf.graphs.store import impossible

# The table entries that are processed at once.
_STAGE_ENTRIES = 1 << 20


class _Stage(NamedTuple):
    """Factors of one depth and shape, each with its parent on the first axis."""

    tables: Array  # (F or 1, *shape), of a whole group
    scopes: Array  # (F, arity), likewise
    rows: Array


def is_forest(model: LoopyModel) -> bool:
    """Tell whether the factors form no loop."""
    # A factor that closes no loop joins as many trees into one as it has variables.
    n_joins = sum(group.scopes.size - len(group.scopes) for group in model.groups)
    n_trees = len(model.sizes) - n_joins
    return n_trees > 0 and n_trees == model.components.max() + 1


class Forest:
    """A forest after the pass up, which sums out or else maximises each variable's subtree."""

    def __init__(self, model: LoopyModel, marginalise: bool) -> None:
        self.model, self._reduce = model, np.logaddexp.reduce if marginalise else np.max
        _, roots = np.unique(model.components, return_index=True)
        self._roots = [roots[members] for members in group_by(model.sizes[roots])]
        self._stages = _stages(model, roots)
        self._subtrees = np.zeros(model.n_states)  # each state's log score in its subtree
        self.log_total = model.offset  # log Z, or the best log score
        for stage in reversed(self._stages):
            scores, (parents, *_), taken_out = self._scores(stage)
            messages = self._reduce(scores.reshape(*parents.shape, -1), axis=2)
            peaks = np.maximum(messages.max(axis=1, keepdims=True), BOTTOM)
            np.add.at(self._subtrees, parents, messages - peaks)
            self.log_total += taken_out + float(peaks.sum())
        for members in self._roots:
            totals = self._reduce(self._subtrees[self._states(members)], axis=1)
            self.log_total += float(totals.sum())
        if self.log_total == -np.inf:
            raise impossible(model.observed)

    def probabilities(self) -> Array:
        """Return all states' marginals: a factor's are P(parent) P(children | parent)."""
        marginals = np.empty(self.model.n_states)
        for states in map(self._states, self._roots):
            marginals[states] = _softmax(self._subtrees[states])
        for stage in self._stages:
            if stage.scopes.shape[1] > 1:
                scores, (parents, *children), _ = self._scores(stage)
                joint = _softmax(scores.reshape(*parents.shape, -1)) * marginals[parents][..., None]
                joint = joint.sum(axis=1).reshape(len(scores), *scores.shape[2:])
                for axis, states in enumerate(children, 1):
                    marginals[states] = (
                        joint.swapaxes(1, axis).reshape(*states.shape, -1).sum(axis=2)
                    )
        return marginals

    def best_labels(self) -> Array:
        """Return a best assignment. Children are chosen given their parent, so ties agree."""
        labels = np.empty(len(self.model.sizes), np.int32)
        for members in self._roots:
            labels[members] = self._subtrees[self._states(members)].argmax(axis=1)
        for stage in self._stages:
            if stage.scopes.shape[1] > 1:
                scores, (parents, *children) = self._scores(stage)[0], stage.scopes[stage.rows].T
                given = scores[np.arange(len(scores)), labels[parents]]
                best = given.reshape(len(given), -1).argmax(axis=1)
                labels[np.array(children)] = np.unravel_index(best, given.shape[1:])
        return labels

    def _states(self, variables: Array) -> Array:
        return self.model.starts[variables][:, None] + np.arange(self.model.sizes[variables[0]])

    def _scores(self, stage: _Stage) -> tuple[Array, list[Array], float]:
        """Return the tables plus their children's subtrees, each axis's states, and a constant."""
        states = [self._states(variables) for variables in stage.scopes[stage.rows].T]
        scores, taken_out = stage.tables[stage.rows % len(stage.tables)], 0.0
        for axis, children in enumerate(states[1:], 2):
            logs = self._subtrees[children]
            peaks = np.maximum(logs.max(axis=1, keepdims=True), BOTTOM)
            shape = [len(logs)] + [1] * len(states)
            shape[axis] = -1
            scores += (logs - peaks).reshape(shape)
            taken_out += float(peaks.sum())
        return scores, states, taken_out


def _stages(model: LoopyModel, roots: Array) -> list[_Stage]:
    """Return the factors from the roots down."""
    depths = csgraph.dijkstra(model.neighbours, indices=roots, unweighted=True, min_only=True)

    def split() -> Iterator[tuple[float, _Stage]]:
        for group in model.groups:
            axes, tops = depths[group.scopes].argmin(axis=1), depths[group.scopes].min(axis=1)
            step = max(1, _STAGE_ENTRIES // group.values[0].size)
            turned = []
            for axis in range(len(group.shape)):
                order = [axis, *range(axis), *range(axis + 1, len(group.shape))]
                turned.append((np.moveaxis(group.values, axis + 1, 1), group.scopes[:, order]))
            for rows in group_by(tops, axes):
                tables, scopes = turned[axes[rows[0]]]
                for first in range(0, len(rows), step):
                    yield tops[rows[0]], _Stage(tables, scopes, rows[first : first + step])

    return [stage for _, stage in sorted(split(), key=lambda pair: pair[0])]


def _softmax(logs: Array) -> Array:
    """Normalise along the last axis. What is all -inf becomes 0."""
    weights = np.exp(logs - np.maximum(logs.max(axis=-1, keepdims=True), BOTTOM))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1.0)
