"""Optimal binary moves on a model's exact costs: one cut, expansions and fusions."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.grid.energy.totals import energy_of
from latticemrf.grid.extremes import pair_cost_ranges
from latticemrf.grid.graph_cut.move_model import WORTH_REDOING, Cut, MoveModel
from latticemrf.grid.graph_cut.reference import JudgedCut
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.grid.pairwise import Seam, Truncated
from latticemrf.grid.terms import Terms

# Bytes per pixel, and more per kind of edge, for the network and for building and solving it.
_NETWORK_BYTES = {"numba": (32, 8), "cuda": (16, 24), "numpy": (0, 240)}


class Moves:
    """Finds the best moves between labelings ``(batch, *sides)``, on one backend."""

    def __init__(self, terms: Terms, backend: Backend) -> None:
        self.backend, self.terms = backend, _flattened(terms, backend)
        self.model = _move_model(self.terms, backend)
        self.steps = backend.steps("grid.graph_cut")
        self.n_labels = terms.n_labels
        self.label_costs: Array | None = None  # a grid's network has no room for them
        self._judged: JudgedCut | None = None  # the last cut, until its gains are asked for

    def constant(self, label: int) -> Array:
        return self.model.constant(label)

    def zero_flows(self) -> Array:
        return self.model.zero_flows()

    def cheapest(self) -> Array:
        """Return each pixel's cheapest label."""
        labels = reduce_last_axis(self.terms.unary, "argmin")
        return self.backend.xp.broadcast_to(labels, self.terms.shape)

    def extremes(self, cheapest: Array) -> tuple[Array, Array]:
        """Return each item's sum of the least costs, and the `largest_arcs` of any of its moves."""
        terms, batch = self.terms, self.terms.shape[0]
        floor = over_edges(terms.unary_costs(cheapest).astype(np.float64), batch, "sum")
        largest = np.zeros(batch)
        for kind, (least, greatest) in enumerate(pair_cost_ranges(terms)):
            every_least = self.backend.xp.broadcast_to(least, (batch, *terms.edge_shape(kind)))
            floor += over_edges(every_least, batch, "sum")
            largest = np.maximum(largest, 2 * over_edges(greatest - least, batch, "max"))
        return floor, largest

    def energy(self, labels: Array) -> Array:
        return energy_of(self.terms, labels)

    def gains(self, current: Array, proposal: Array, switched: Array) -> Array:
        """Return how far each item's energy falls if the `switched` pixels take `proposal`."""
        judged, self._judged = self._judged, None
        if judged is not None and judged.switched is switched:
            return judged.gains
        return self.steps.move_gains(self.model, current, proposal, switched)

    def cut(
        self, current: Array, proposal: Array, largest_arcs: Array, flows: Array | None = None
    ) -> tuple[Array, Array]:
        """Return where to switch to `proposal`, and how much energy rounding may have cost.

        No two opposite arcs of an item sum to more than its entry in `largest_arcs`.
        """

        def cut_at(scales: Array, attempt: int) -> Cut:
            reused = None if attempt else flows
            cut: Cut = self.steps.cut_move(self.model, current, proposal, scales, reused)
            self._judged = cut if isinstance(cut, JudgedCut) else None
            return cut

        return cut_finely(cut_at, largest_arcs, self.model.max_arc)

    def cut_at_one_scale(self, largest_arcs: Array) -> Cut:
        """Cut between labels 0 and 1, at a scale that does not depend on the cut's value."""
        moves = self.constant(0), self.constant(1)
        cut: Cut = self.steps.cut_move(
            self.model, *moves, _scales_for(largest_arcs, self.model.max_arc), None
        )
        return cut


def cut_finely(
    cut_at: Callable[[Array, int], Cut], largest_arcs: Array, max_arc: int
) -> tuple[Array, Array]:
    """Call ``cut_at(scales, attempt)`` at ever finer scales, and return what `Moves.cut` does."""
    scales, attempt = _scales_for(largest_arcs, max_arc), 0
    while True:
        cut = cut_at(scales, attempt)
        # An arc larger than the whole cut is never cut, so it may saturate at a finer scale.
        finer = _scales_for(2 * (cut.value + cut.rounding) / scales, max_arc)
        redo = (cut.rounding > 0) & (finer >= WORTH_REDOING * scales)
        if not redo.any():
            return cut.switched, cut.rounding / scales
        scales, attempt = np.where(redo, finer, scales), attempt + 1


def pixel_bytes(terms: Terms, backend: Backend) -> int:
    """Return the memory that moves take for each pixel."""
    fixed, network = _NETWORK_BYTES[backend.name]
    flows = 4 * (terms.n_labels + 1) if terms.n_labels > 2 else 0  # each label's flow is kept
    return fixed + (network + flows) * len(terms.kinds)


def _scales_for(largest: Array, max_arc: int) -> Array:
    """Return the greatest powers of two that keep `largest` within an arc's range."""
    if not np.isfinite(largest).all():
        raise ValueError("pairwise costs times weights overflow float64: scale the costs down")
    _, exponents = np.frexp(np.maximum(largest, 1e-290) / max_arc)
    return np.ldexp(1.0, -exponents)


def _flattened(terms: Terms, backend: Backend) -> Terms:
    """Return the terms on the backend, contiguous, with one batch axis that may have length 1."""
    xp, batch, sides = backend.xp, terms.batch_shape, terms.sides
    size = "×".join(map(str, (*terms.shape, terms.n_labels)))
    padded = math.prod(terms.shape) + 4 * math.prod(sides[1:])  # the margins and the scratch rows
    require_memory(xp, float(pixel_bytes(terms, backend)) * padded, f"solving this {size} model")

    def flatten(array: Array, core: tuple[int, ...], dtype: np.dtype) -> Array:
        leading = array.shape[: -len(core)]
        shape = (*(batch if math.prod(leading) > 1 else leading), *core)
        if array.shape != shape or array.dtype != dtype:
            require_memory(xp, math.prod(shape) * dtype.itemsize, f"solving this {size} model")
            array = xp.broadcast_to(backend.asarray(array), shape).astype(dtype, order="C")
        return backend.asarray(array).reshape(math.prod(shape[: -len(core)]), *core)

    def for_edges(values: tuple[Array, ...], tail: tuple[int, ...]) -> tuple[Array, ...]:
        dtype = np.result_type(*(array.dtype for array in values))
        return tuple(flatten(values[k], (*terms.edge_shape(k), *tail), dtype) for k in terms.kinds)

    pairwise = terms.pairwise
    if isinstance(pairwise, tuple):
        pairwise = for_edges(pairwise, (terms.n_labels,) * 2)
    elif isinstance(pairwise, Seam):
        pairwise = Seam(backend.asarray(pairwise.images))
    elif not isinstance(pairwise, Truncated):
        pairwise = backend.asarray(pairwise)
    return replace(
        terms,
        shape=(math.prod(batch), *sides),
        unary=flatten(terms.unary, (*sides, terms.n_labels), terms.unary.dtype),
        pairwise=pairwise,
        weights=terms.weights and for_edges(terms.weights, ()),
    )


def _move_model(terms: Terms, backend: Backend) -> MoveModel:
    pairwise = terms.pairwise
    return MoveModel(
        xp=backend.xp,
        shape=terms.shape,
        n_labels=terms.n_labels,
        neighbourhood=terms.neighbourhood,
        unary=terms.unary,
        weights=terms.weights or (),
        table=terms.shared_costs(),
        edge_tables=pairwise if isinstance(pairwise, tuple) else (),
        photos=pairwise.images if isinstance(pairwise, Seam) else None,
        unary_costs=terms.unary_costs,
        pair_costs=terms.pair_costs,
    )


def over_edges(values: Array, batch: int, reduction: str) -> Array:
    """Reduce ``(batch or 1, *edges)`` to a float64 host array with one entry per item."""
    if values.size == 0:
        return np.zeros(batch)
    rows = getattr(values, reduction)(axis=-1)
    reduced = getattr(rows.reshape(len(rows) if rows.ndim > 1 else 1, -1), reduction)(axis=-1)
    return arrays.to_host(reduced) * np.ones(batch)
