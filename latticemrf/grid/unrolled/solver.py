"""The loops of unrolled inference: forwards to the beliefs, and back to the model."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.unrolled import reference
from latticemrf.grid.unrolled.layout import Layout
from latticemrf.grid.unrolled.model import MAX_PAIR_COST, MIN_POTTS_WEIGHT, Gradients, Model

Method: TypeAlias = Literal["mean_field", "sum_product"]
METHODS: tuple[Method, ...] = ("mean_field", "sum_product")

# How many values of the sweeps' states to work on at a time: what fits the CPU's cache, or fills a
# GPU. Batches are split to keep within it, and a `Tape` of a larger image repeats sweeps instead.
_HOST_VALUES, _GPU_VALUES = 1 << 22, 1 << 27


@dataclass(frozen=True)
class Unrolling:
    """`n_sweeps` of a method, at least one, on models of one layout and number of labels.

    Models are float32, or float64, which the reference steps serve. Beliefs are log marginals.
    Sum-product's are so only up to a constant per site, which a loss must ignore.
    """

    method: Method
    n_sweeps: int
    layout: Layout
    n_labels: int
    backend: Backend

    @property
    def is_mean_field(self) -> bool:
        return self.method == "mean_field"

    @property
    def n_states(self) -> int:
        """Count each sweep, and the start: the softmax of the scores, or uniform messages."""
        return self.n_sweeps + 1

    @property
    def state_shape(self) -> tuple[int, int, int]:
        """The shape of one item's state."""
        per_label = 1 if self.is_mean_field else self.layout.neighbourhood.n_directions
        return self.layout.n_subgrids, per_label * self.n_labels, self.layout.pitch

    @property
    def items_at_once(self) -> int:
        """The largest batch that a model should have."""
        return max(1, self._n_fitting)

    @property
    def segment_length(self) -> int:
        """How many states in a row a `Tape` holds."""
        return self.n_states if self._n_fitting else math.isqrt(self.n_states) + 1

    def values_per_item(self, n_states: int | None = None) -> int:
        """Count the values of so many states, or else of a `Tape`, and of the work beside them."""
        if n_states is None:
            n_states = self.segment_length + self.n_sweeps // self.segment_length + 1
        n_subgrids, n_planes, pitch = self.state_shape
        return n_subgrids * (n_states * n_planes + 3 * self.n_labels) * pitch

    def blank_states(self, count: int, batch: int, dtype: DTypeLike) -> Array:
        shape, margins = (count, batch, *self.state_shape[:2]), 0 if self.is_mean_field else 1
        return self.layout.blank(self.backend.xp, shape, dtype, margins)

    def beliefs(self, model: Model, states: Array | None = None) -> Array:
        """Return the beliefs. Keep every state if `blank_states` are given for them."""
        if states is None:
            states = [self.blank_states(1, model.batch, model.scores.dtype)[0]] * self.n_states
        beliefs = model.zeros(self.n_labels) if self.is_mean_field else None
        for index in range(self.n_states):
            old = states[index - 1] if index else None
            self.advance(model, old, states[index], beliefs if index == self.n_sweeps else None)
        return reference.message_beliefs(model, states[-1]) if beliefs is None else beliefs

    def advance(
        self, model: Model, old: Array | None, new: Array, beliefs: Array | None = None
    ) -> None:
        """Run a sweep, or with no `old` make the start."""
        if old is None and not self.is_mean_field:
            new[...] = 1
            return
        steps = self.steps(model)
        for colour in self.colours(old):
            if self.is_mean_field:
                steps.update_distributions(model, colour, old, new, beliefs)
            else:
                steps.send_messages(model, colour, old, new)

    def colours(self, old: Array | None) -> range:
        """Return the colours that a sweep updates. Nothing reads the first colour's start."""
        return self.layout.neighbourhood.colours[1 if old is None else 0 :]

    def steps(self, model: Model) -> ModuleType:
        is_single = model.scores.dtype == np.float32
        return self.backend.steps("grid.unrolled") if is_single else reference

    @property
    def _n_fitting(self) -> int:
        room = _GPU_VALUES if self.backend.name == "cuda" else _HOST_VALUES
        return room // (self.n_states * math.prod(self.state_shape))


class Tape:
    """The states of a run, for its backward pass. It runs the sweeps unless all `states` are given.

    It holds every state of the last segment of sweeps, and the final state of each other segment.
    The backward pass runs those segments again in the same memory, so it can be made only once.
    """

    def __init__(self, unrolling: Unrolling, model: Model, states: Array | None = None) -> None:
        self._unrolling, self._model = unrolling, model
        self._length = unrolling.segment_length if states is None else unrolling.n_states
        self._last_segment = unrolling.n_sweeps // self._length
        self._slots: Array = states
        if states is None:
            n_slots = self._length + self._last_segment
            self._slots = unrolling.blank_states(n_slots, model.batch, model.scores.dtype)
            self._run(range(unrolling.n_states))

    def beliefs(self) -> Array:
        """Return what `Unrolling.beliefs` does."""
        model, last = self._model, self._unrolling.n_sweeps
        if not self._unrolling.is_mean_field:
            return reference.message_beliefs(model, self._state(last))
        beliefs = model.zeros(model.n_labels)
        self._unrolling.advance(model, self._state(last - 1), self._state(last), beliefs)
        return beliefs

    def backward(self, by_beliefs: Array) -> Gradients:
        """Turn a loss's gradient by the beliefs, which is overwritten, into that by the model."""
        model, unrolling = self._model, self._unrolling
        steps, neighbourhood = unrolling.steps(model), model.layout.neighbourhood
        adjoints, reverse = model.zeros(unrolling.state_shape[1]), steps.reverse_distributions
        if not unrolling.is_mean_field:
            reverse = steps.reverse_messages
            shape = (*adjoints.shape[:2], neighbourhood.n_directions, *by_beliefs.shape[2:])
            adjoints.reshape(shape)[...] = by_beliefs[:, :, None]
        sums = None if model.tables is None else steps.table_sums(model)
        gradients = Gradients(by_beliefs, model.zeros(model.weights.shape[2]), sums)
        # Uniform messages depend on nothing.
        for index in reversed(range(0 if unrolling.is_mean_field else 1, unrolling.n_states)):
            if self._is_checkpoint(index):
                self._run(range(index + 1 - self._length, index))
            old, new = self._state(index - 1), self._state(index)
            for colour in reversed(unrolling.colours(old)):
                reverse(model, colour, old, new, adjoints, gradients, index == unrolling.n_sweeps)
        if model.tables is not None and sums is not None:
            by_tables = sums.sum(axis=0, dtype=np.float64).sum(axis=1)
            return gradients._replace(tables=by_tables.reshape(model.tables.shape))
        if not unrolling.is_mean_field:
            is_free = (model.weights > MIN_POTTS_WEIGHT) & (model.weights < MAX_PAIR_COST)
            gradients.weights[...] *= is_free
        return gradients

    def _run(self, indices: range) -> None:
        for index in indices:
            self._unrolling.advance(self._model, self._state(index - 1), self._state(index))

    def _is_checkpoint(self, index: int) -> bool:
        segment, place = divmod(index, self._length)
        return segment < self._last_segment and place == self._length - 1

    def _state(self, index: int) -> Array:
        if index < 0:
            return None
        segment, place = divmod(index, self._length)
        return self._slots[self._length + segment if self._is_checkpoint(index) else place]
