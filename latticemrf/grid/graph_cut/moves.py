"""Optimal binary moves on a model's exact costs: one cut, expansions and fusions."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.move_model import MAX_ARC, WORTH_REDOING, Cut, MoveModel
from latticemrf.grid.pairwise import Seam, Truncated
from latticemrf.grid.terms import Terms

# Bytes per pixel, and more per kind of edge, for the network and for building and solving it.
_NETWORK_BYTES = {"numba": (32, 8), "cuda": (16, 24), "numpy": (0, 240)}


class Moves:
    """Finds the best moves between labelings ``(batch, height, width)``, on one backend."""

    def __init__(self, terms: Terms, backend: Backend) -> None:
        self.backend, self.terms = backend, _flattened(terms, backend)
        self.model = _move_model(self.terms, backend)
        self.steps = backend.steps("grid.graph_cut")

    def cut(
        self, current: Array, proposal: Array, largest_arcs: Array, flows: Array | None = None
    ) -> tuple[Array, Array]:
        """Return where to switch to `proposal`, and how much energy rounding may have cost.

        No two opposite arcs of an item sum to more than its entry in `largest_arcs`.
        """

        def cut_at(scales: Array, attempt: int) -> Cut:
            reused = None if attempt else flows
            cut: Cut = self.steps.cut_move(self.model, current, proposal, scales, reused)
            return cut

        return cut_finely(cut_at, largest_arcs)

    def cut_at_one_scale(self, largest_arcs: Array) -> Cut:
        """Cut between labels 0 and 1, at a scale that does not depend on the cut's value."""
        moves = self.model.constant(0), self.model.constant(1)
        cut: Cut = self.steps.cut_move(self.model, *moves, _scales_for(largest_arcs), None)
        return cut


def cut_finely(cut_at: Callable[[Array, int], Cut], largest_arcs: Array) -> tuple[Array, Array]:
    """Call ``cut_at(scales, attempt)`` at ever finer scales, and return what `Moves.cut` does."""
    scales, attempt = _scales_for(largest_arcs), 0
    while True:
        cut = cut_at(scales, attempt)
        # An arc larger than the whole cut is never cut, so it may saturate at a finer scale.
        finer = _scales_for(2 * (cut.value + cut.rounding) / scales)
        redo = (cut.rounding > 0) & (finer >= WORTH_REDOING * scales)
        if not redo.any():
            return cut.switched, cut.rounding / scales
        scales, attempt = np.where(redo, finer, scales), attempt + 1


def pixel_bytes(terms: Terms, backend: Backend) -> int:
    """Return the memory that moves take for each pixel."""
    fixed, network = _NETWORK_BYTES[backend.name]
    flows = 4 * (terms.n_labels + 1) if terms.n_labels > 2 else 0  # each label's flow is kept
    return fixed + (network + flows) * len(terms.kinds)


def _scales_for(largest: Array) -> Array:
    """Return the greatest powers of two that keep `largest` within an arc's range."""
    if not np.isfinite(largest).all():
        raise ValueError("pairwise costs times weights overflow float64: scale the costs down")
    _, exponents = np.frexp(np.maximum(largest, 1e-290) / MAX_ARC)
    return np.ldexp(1.0, -exponents)


def _flattened(terms: Terms, backend: Backend) -> Terms:
    """Return the terms on the backend, contiguous, with one batch axis that may have length 1."""
    xp, batch, (height, width) = backend.xp, terms.shape[:-2], terms.shape[-2:]
    size = "×".join(map(str, (*terms.shape, terms.n_labels)))
    padded = math.prod(terms.shape) + 4 * width  # the margins and the scratch rows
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
        shape=(math.prod(batch), height, width),
        unary=flatten(terms.unary, (height, width, terms.n_labels), terms.unary.dtype),
        pairwise=pairwise,
        weights=terms.weights and for_edges(terms.weights, ()),
    )


def _move_model(terms: Terms, backend: Backend) -> MoveModel:
    pairwise, (batch, height, width) = terms.pairwise, terms.shape
    return MoveModel(
        xp=backend.xp,
        shape=(batch, height, width),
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
    """Reduce ``(batch or 1, rows, columns)`` to a float64 host array with one entry per item."""
    if values.size == 0:
        return np.zeros(batch)
    reduced = getattr(getattr(values, reduction)(axis=-1), reduction)(axis=-1)
    return arrays.to_host(reduced) * np.ones(batch)
