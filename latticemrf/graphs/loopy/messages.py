"""The log messages of a whole graph, and the beliefs that they give."""

import math

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.graphs.loopy.buckets import buckets, group_by
from latticemrf.graphs.loopy.factors import (
    BOTTOM,
    FactorBatch,
    batches,
    subtract_max,
)
from latticemrf.graphs.loopy.model import FLOOR, LoopyModel
from latticemrf.graphs.store import impossible

# The bytes of a message value: both directions, its index, and what a sweep or set-up adds.
_VALUE_BYTES = 96
# A term whose log is this far below another adds nothing to it in float64.
_NEGLIGIBLE = 40.0
# A factor and its variable may differ by this much on a probability, for Bethe's estimate to hold.
_MOST_INCONSISTENCY = 0.01


class GraphMessages:
    """One value per factor, axis and state in each direction, then one that pads the buckets.

    A message is -inf only where its state is impossible, and is never NaN: no step subtracts
    a message from a total to leave it out.

    Around a loop of zeros a message can feed on itself, and its log can double in each iteration.
    So sum-product keeps finite ones within the odds that the model could give.
    """

    def __init__(self, model: LoopyModel, backend: Backend, marginalise: bool) -> None:
        self.model, self.marginalise, self.xp = model, marginalise, backend.xp
        n_values, n_entries = model.n_message_values, sum(g.values.size for g in model.groups)
        for xp in {np, self.xp}:
            n_bytes = _VALUE_BYTES * n_values + 48 * (n_entries + model.n_states)
            require_memory(xp, n_bytes, "belief propagation")
        self._floor = model.least_log_odds if marginalise else FLOOR
        self.to_variables, self.to_factors = self.xp.zeros((2, n_values + 1))
        self.factors: list[FactorBatch] = []
        for group in model.groups:
            first = self.factors[-1].stop if self.factors else 0
            self.factors += batches(group, first, backend, marginalise)

        owners = np.empty(n_values, np.int64)
        for batch in self.factors:
            for states, variables in zip(batch.messages(owners), batch.scopes.T, strict=True):
                states[...] = model.starts[variables] + np.arange(len(states))[:, None]
            if len(batch.shape) == 1:
                batch.messages(self.to_variables)[0][...] = batch.logs
        # Each state's incoming values, and each variable's states.
        self._inboxes = [
            (backend.asarray(states), backend.asarray(values))
            for states, values in buckets(owners, model.n_states)
        ]
        self._variables = []
        for members in group_by(model.sizes):
            states = model.starts[members] + np.arange(model.sizes[members[0]])[:, None]
            self._variables.append((backend.asarray(members), backend.asarray(states)))
        self._send_to_factors()

    def start_at(self, labels: Array) -> None:
        """Send the messages of variables held at host labels, but not so hard as to add a -inf."""
        model, firmness = self.model, self.model.spread + _NEGLIGIBLE
        logs = np.full(model.n_states, -firmness)
        logs[model.starts + labels] = 0
        held = self.xp.asarray(logs)
        for states, values in self._inboxes:
            self.to_factors[values] = self.xp.broadcast_to(held[states], values.shape)
        self.sweep(0.0, measure=False)

    def sweep(self, damping: float, measure: bool) -> float | None:
        """Update every message. If told to, bound how far an undamped sweep moves a log belief."""
        xp = self.xp
        moves = xp.zeros_like(self.to_variables) if measure else None
        for batch in self.factors:
            if len(batch.shape) == 1:
                continue
            incoming = batch.incoming(self.to_factors)
            outgoing = batch.messages(self.to_variables)
            for axis, sent in enumerate(batch.send(incoming, self.marginalise)):
                new = subtract_max(sent)
                if batch.potentials is None:
                    new = xp.where(new > -np.inf, xp.maximum(new, self._floor), new)
                old = xp.ascontiguousarray(outgoing[axis]) if measure or damping else new
                if moves is not None:
                    move = xp.abs(xp.maximum(new, BOTTOM) - xp.maximum(old, BOTTOM))
                    batch.messages(moves)[axis][...] = move
                if damping:
                    new = subtract_max(damping * old + (1 - damping) * new)
                outgoing[axis][...] = new
        self._send_to_factors()
        return None if moves is None or not self._inboxes else float(self._totals(moves).max())

    def _send_to_factors(self) -> None:
        """Send each factor the sum of its variables' other messages."""
        for _, values in self._inboxes:
            self.to_factors[values] = _sums_of_others(self.to_variables.take(values))

    def _totals(self, per_value: Array) -> Array:
        totals = self.xp.empty(self.model.n_states)
        for states, values in self._inboxes:
            totals[states] = per_value.take(values).sum(axis=0)
        return totals

    def beliefs(self) -> Array:
        """Return all states' log beliefs. Each variable's largest is 0."""
        beliefs = self._totals(self.to_variables)
        for _, states in self._variables:
            logs = subtract_max(beliefs[states])
            if float(logs.max(axis=0).min()) < 0:
                raise impossible(self.model.observed)
            beliefs[states] = logs
        return beliefs

    def labels(self) -> Array:
        """Return each variable's state of largest belief."""
        beliefs, labels = self.beliefs(), self.xp.empty(len(self.model.sizes), np.int32)
        for members, states in self._variables:
            labels[members] = beliefs[states].argmax(axis=0)
        return labels

    def probabilities(self) -> Array:
        weights = self.xp.exp(self.beliefs())
        for _, states in self._variables:
            weights[states] /= weights[states].sum(axis=0)
        return weights

    def log_partition(self) -> float | None:
        """Return Bethe's estimate, or None if the factors' and variables' beliefs disagree.

        It is the expected log score plus Bethe's entropy, which are bounded. The shorter formula
        in the messages' normalisers equals it at a fixed point, but has no bound elsewhere.
        """
        xp, marginals = self.xp, self.probabilities()
        surprises = _entropy_terms(marginals)
        estimate, is_consistent = self.model.offset + float(surprises.sum()), True
        for batch in self.factors:
            logs = batch.joint_logs(batch.incoming(self.to_factors))
            if float(logs.max(axis=0).min()) == -np.inf:
                raise impossible(self.model.observed)
            joint = xp.exp(subtract_max(logs))
            joint /= joint.sum(axis=0)
            scores = joint * xp.maximum(batch.logs, BOTTOM)
            estimate += float(scores.sum() + _entropy_terms(joint).sum())
            for axis, size in enumerate(batch.shape):
                firsts = self.model.starts[batch.scopes[:, axis]]
                states = xp.asarray(firsts + np.arange(size)[:, None])
                before = math.prod(batch.shape[:axis])
                own = joint.reshape(before, size, -1, len(firsts)).sum(axis=(0, 2))
                is_consistent &= float(xp.abs(own - marginals[states]).max()) <= _MOST_INCONSISTENCY
                estimate -= float(surprises[states].sum())
        return estimate if is_consistent else None


def _entropy_terms(probabilities: Array) -> Array:
    xp = namespace(probabilities)
    return -probabilities * xp.maximum(xp.log(probabilities), BOTTOM)


def _sums_of_others(rows: Array) -> Array:
    """Return for each row the sum of all the others, by running sums from both ends."""
    xp = namespace(rows)
    others = xp.zeros_like(rows)
    if xp is np and 16 * len(rows) < rows.shape[1]:  # NumPy's cumsum is slow down short columns
        for row in range(1, len(rows)):
            np.add(others[row - 1], rows[row - 1], out=others[row])
        after = np.zeros(rows.shape[1])
        for row in range(len(rows) - 1, 0, -1):
            after += rows[row]
            others[row - 1] += after
    elif len(rows) > 1:
        others[1:] = xp.cumsum(rows[:-1], axis=0)
        others[:-1] += xp.cumsum(rows[:0:-1], axis=0)[::-1]
    return others
