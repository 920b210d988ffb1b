"""The messages that factors of one shape send. Factors lie along the last axis of every array."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latticemrf.backends.arrays import Array, namespace, to_host
from latticemrf.backends.selection import Backend
from latticemrf.graphs.store import FactorBlock

# Below every finite log, so subtracting it leaves -inf where subtracting -inf would give NaN.
BOTTOM = -1e300
# With no log potential below this, a sum of products is far from underflow.
_LEAST_SAFE_LOG = -600.0
# The table entries and the factors of one batch, which on the host stays near the cache.
_HOST_BATCH, _GPU_BATCH = (1 << 20, 1 << 13), (1 << 25, 1 << 25)


@dataclass(frozen=True)
class FactorBatch:
    """A batch of F factors, whose messages lie end to end from `first`.

    A message's states are adjacent there, so a variable fetches each with one cache miss.
    """

    scopes: Array  # (F, arity), on the host
    shape: tuple[int, ...]
    first: int
    logs: Array  # (entries, F or 1)
    potentials: Array | None  # the same exponentiated, for sum-product if that cannot underflow

    @property
    def stop(self) -> int:
        return self.first + len(self.scopes) * sum(self.shape)

    def messages(self, flat: Array) -> list[Array]:
        """Return a view ``(states, F)`` for each axis."""
        rows, ends = flat[self.first : self.stop].reshape(len(self.scopes), -1).T, [0]
        for size in self.shape:
            ends.append(ends[-1] + size)
        return [rows[ends[axis] : ends[axis + 1]] for axis in range(len(self.shape))]

    def incoming(self, to_factors: Array) -> list[Array]:
        """Return contiguous messages whose largest value is 0."""
        xp = namespace(to_factors)
        return [
            subtract_max(xp.ascontiguousarray(message)) for message in self.messages(to_factors)
        ]

    def joint_logs(self, incoming: list[Array]) -> Array:
        """Return the tables plus the log messages of all axes, ``(entries, F)``."""
        return self.logs + _joint(incoming, namespace(self.logs).add)

    def on_host(self) -> Self:
        return replace(self, logs=to_host(self.logs), potentials=None)

    def send(self, incoming: list[Array], marginalise: bool) -> Iterator[Array]:
        """Yield the log message along each axis, given log messages whose largest value is 0."""
        xp = namespace(self.logs)
        if self.potentials is None:
            for axis in range(len(self.shape)):
                yield log_message(self.logs, incoming, axis, marginalise)
            return
        weights = [xp.exp(message) for message in incoming]
        for axis in range(len(self.shape)):
            tables, others = _split(self.potentials, weights, axis, xp.multiply)
            yield xp.log(xp.einsum("albf,abf->lf", tables, others))


def batches(
    group: FactorBlock, first: int, backend: Backend, marginalise: bool
) -> Iterator[FactorBatch]:
    """Split a group, whose messages begin at `first`."""
    size = math.prod(group.shape)
    most_entries, most_factors = _GPU_BATCH if backend.name == "cuda" else _HOST_BATCH
    step = max(1, min(most_factors, most_entries // size))
    for start in range(0, len(group.scopes), step):
        if start < len(group.values):  # a shared table is prepared once
            tables = group.values[start : start + step].reshape(-1, size)
            logs = backend.asarray(np.ascontiguousarray(tables.T))
            potentials = (
                backend.xp.exp(logs) if marginalise and tables.min() > _LEAST_SAFE_LOG else None
            )
        scopes = group.scopes[start : start + step]
        yield FactorBatch(scopes, group.shape, first + start * sum(group.shape), logs, potentials)


def log_message(logs: Array, incoming: list[Array], axis: int, marginalise: bool) -> Array:
    """Sum or maximise the tables times the messages of all other axes, in log space."""
    if len(incoming) == 1:
        return namespace(logs).broadcast_to(logs, incoming[0].shape)
    tables, others = _split(logs, incoming, axis, namespace(logs).add)
    terms = tables + others[:, None]
    return log_sum(terms, (0, 2)) if marginalise else terms.max(axis=(0, 2))


def log_sum(logs: Array, axis: int | tuple[int, ...] = 0) -> Array:
    xp = namespace(logs)
    peaks = xp.maximum(logs.max(axis=axis, keepdims=True), BOTTOM)
    totals = xp.log(xp.exp(logs - peaks).sum(axis=axis))
    return totals + peaks.reshape(totals.shape)


def subtract_max(logs: Array) -> Array:
    """Make the largest value along the first axis 0, unless all are -inf."""
    return logs - namespace(logs).maximum(logs.max(axis=0), BOTTOM)


def _split(
    tables: Array, messages: list[Array], axis: int, join: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Return tables as ``(before, axis, after, F)``, and the other axes' joint message."""
    joint = _joint(messages[:axis] + messages[axis + 1 :], join)
    before = math.prod(map(len, messages[:axis]))
    return (
        tables.reshape(before, len(messages[axis]), -1, tables.shape[-1]),
        joint.reshape(before, -1, joint.shape[-1]),
    )


def _joint(messages: list[Array], join: Callable[[Array, Array], Array]) -> Array:
    joint, *rest = messages
    for message in rest:
        joint = join(joint[:, None], message).reshape(-1, joint.shape[-1])
    return joint
