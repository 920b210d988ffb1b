"""A Markov chain that redraws one colour of blocks at a time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.backends.philox import WORD, Key, uniforms_of
from latticemrf.backends.selection import Backend
from latticemrf.graphs.gibbs.blocks import Blocks
from latticemrf.graphs.gibbs.conditionals import Conditionals, Messages, Schedule
from latticemrf.graphs.loopy.feasibility import FeasibilitySearch
from latticemrf.graphs.loopy.model import LoopyModel
from latticemrf.graphs.store import FREE

# Sweeps get this long to leave an impossible start, before the slower search takes over.
_REPAIR_SWEEPS = 16
_UNIFORMS_AT_ONCE = 1 << 14


class GibbsChain:
    """The labels of a Markov chain, and its place in the random stream."""

    def __init__(self, model: LoopyModel, blocks: Blocks, backend: Backend, key: Key) -> None:
        self.model, self.backend = model, backend
        schedule = Schedule(model, blocks, backend)
        self.labels = backend.xp.zeros(len(model.sizes), np.int32)
        self._starts, self._tables = backend.asarray(model.starts), schedule.flat_tables()
        for _, messages in schedule.messages(closed=True):  # no label can change these
            messages.send(self._tables, self.labels)
        steps: list[tuple[int, Messages | Conditionals]] = [
            *schedule.messages(closed=False),
            *schedule.draws(),
        ]
        self._steps = [step for _, step in sorted(steps, key=lambda pair: pair[0])]
        self._uniforms = _uniforms(backend.xp, len(model.sizes), key)

    def start_at(self, labels: Array) -> None:
        self.labels[...] = self.backend.asarray(labels)

    def start_near(self, labels: Array, advice: str) -> None:
        """Start from a possible assignment, or raise an error with `advice`."""
        model = self.model
        self.start_at(np.where(model.observed == FREE, labels, model.observed))
        for _ in range(_REPAIR_SWEEPS):
            if model.score(to_host(self.labels)) > -np.inf:
                return
            self.sweep()
        self.start_at(FeasibilitySearch(model).find(to_host(self.labels), advice))

    def sweep(self) -> None:
        xp, uniforms = self.backend.xp, next(self._uniforms)
        for step in self._steps:
            if isinstance(step, Messages):
                step.send(self._tables, self.labels)
                continue
            logs = step.logs(self._tables, self.labels)
            running = xp.cumsum(xp.exp(logs - logs.max(axis=0)), axis=0)
            below = running < uniforms[step.variables] * running[-1]
            self.labels[step.variables] = below.sum(axis=0)

    def tally(self, counts: Array) -> None:
        """Sweep, and add 1 to the count of each variable's new state."""
        self.sweep()
        counts[self._starts + self.labels] += 1


def _uniforms(xp: Any, n_variables: int, key: Key) -> Iterator[Array]:
    """Yield one row per sweep. Variable v takes word v % 4 of the counter (v // 4, 0, sweep, 0)."""
    quads, zero = xp.arange(n_variables // 4 + 1, dtype=np.uint64), xp.zeros(1, np.uint64)
    step = max(1, _UNIFORMS_AT_ONCE // max(n_variables, 64))
    for first in itertools.count(0, step):
        sweeps = xp.arange(first, first + step, dtype=np.uint64)[:, None] & WORD
        yield from uniforms_of([quads, zero, sweeps, zero], key)
