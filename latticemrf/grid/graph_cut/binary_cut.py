"""The exact minimum of a submodular model with two labels."""

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.graph_cut import reference
from latticemrf.grid.graph_cut.moves import Moves, over_edges
from latticemrf.grid.pairwise import Seam


class NotSubmodularError(ValueError):
    """One cut cannot minimise this model."""


def binary_cut(moves: Moves, batch_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the smallest optimum as int32, and how far rounding may have raised its energy."""
    largest, overstated = check_couplings(moves, batch_shape)
    switched, rounding = moves.cut(moves.model.constant(0), moves.model.constant(1), largest)
    return switched.astype(np.int32), rounding + overstated


def bound_after_rounding(rounding: Array, energy: Array) -> Array:
    """Return a lower bound on any energy, given that of a cut's labels."""
    # The second term covers float64's own rounding, in forming the network and the energy.
    inexact = (rounding > 0) | (abs(energy) >= 2.0**53)
    return energy - np.where(inexact, rounding + abs(energy) * 2.0**-46, 0)


def check_couplings(moves: Moves, batch_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return each item's largest coupling, and the total size of the tolerated negative ones."""
    largest, overstated = np.zeros((2, moves.model.shape[0]))
    for kind in moves.terms.kinds:
        coupling, allowance = edge_couplings(moves, kind)
        largest = np.maximum(largest, over_edges(coupling, len(largest), "max"))
        if coupling.size and float(coupling.min()) < 0:
            if moves.terms.weights:
                weight = moves.terms.weights[kind]
                allowance = arrays.beside(allowance, weight) * abs(weight)
            _refuse_repulsion(
                coupling < -allowance, moves.terms.neighbourhood.edge_names[kind], batch_shape
            )
            shape = (len(coupling), *moves.terms.edge_shape(kind))
            repulsion = arrays.namespace(coupling).broadcast_to(coupling.clip(None, 0), shape)
            overstated -= over_edges(repulsion, len(largest), "sum")
    return largest, overstated


def edge_couplings(moves: Moves, kind: int) -> tuple[Array, Array]:
    """Return each edge's weighted coupling, and its rounding error before weighting."""
    coupling, allowance = _coupling(moves, kind, moves.terms.shared_host_costs())
    if moves.terms.weights:
        weight = moves.terms.weights[kind]
        coupling = arrays.beside(coupling, weight) * weight
    return coupling, allowance


def _coupling(moves: Moves, kind: int, shared: Array | None) -> tuple[Array, Array]:
    """Return each edge's V(0, 1) + V(1, 0) - V(0, 0) - V(1, 1), unweighted, and its error."""
    terms = moves.terms
    edges = terms.edge_shape(kind)
    if shared is not None:
        table = shared if shared.ndim == 2 else np.stack([shared, shared[::-1]])
        tables = np.broadcast_to(table, (1, *(min(side, 1) for side in edges), 2, 2))
    elif isinstance(terms.pairwise, Seam):
        zero, one = (moves.model.constant(label)[:, : edges[0], : edges[1]] for label in (0, 1))
        return 2 * terms.unweighted_costs(kind, zero, one), np.float64(0)
    else:
        tables = moves.model.edge_tables[kind]
    ends = [tables[..., a, b].astype(np.float64) for a in (0, 1) for b in (0, 1)]
    # A coupling that was meant to be 0 can be slightly negative, from rounding of the entries.
    allowance = np.finfo(tables.dtype).eps * sum(abs(end) for end in ends)
    return reference.coupling(*ends), allowance


def _refuse_repulsion(repels: Array, edge_name: str, batch_shape: tuple[int, ...]) -> None:
    if (index := arrays.first_index(repels)) is not None:
        item = tuple(map(int, np.unravel_index(index[0], batch_shape))) if batch_shape else ()
        raise NotSubmodularError(
            f"graph_cut needs a submodular model, with w * (V(0, 1) + V(1, 0) - V(0, 0) - V(1, 1)) "
            f">= 0, but the {edge_name} edge at index {(*item, *index[1:])} prefers unequal "
            "labels. Use minimize or tree_reweighted"
        )
