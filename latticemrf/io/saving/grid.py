"""The state of a `GridMRF`. An axis that was broadcast is kept once."""

from typing import Any

import numpy as np

from latticemrf.backends.arrays import Array, to_host
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import (
    Neighbourhood,
)
from latticemrf.grid.pairwise import EdgeTables, Seam, TruncatedLinear, TruncatedQuadratic
from latticemrf.grid.terms import edge_shapes
from latticemrf.io.saving.archive import State

MODEL = GridMRF
_TRUNCATED = {"linear": TruncatedLinear, "quadratic": TruncatedQuadratic}


def describe(mrf: GridMRF) -> State:
    terms = mrf._terms
    form, pairwise = _describe_pairwise(terms.pairwise)
    return {
        "shape": list(terms.shape),
        "n_labels": terms.n_labels,
        "connectivity": terms.neighbourhood.n_directions,
        "periodic": terms.periodic,
        "unary": terms.unary,
        "form": form,
        "pairwise": pairwise,
        "weights": terms.weights and list(terms.weights),
    }


def _describe_pairwise(pairwise: Any) -> tuple[str, Any]:
    for form, kind in _TRUNCATED.items():
        if isinstance(pairwise, kind):
            return form, [pairwise.weight, pairwise.limit]
    if isinstance(pairwise, Seam):
        return "seam", np.moveaxis(to_host(pairwise.images), 2, 0)
    return ("edge_tables", list(pairwise)) if isinstance(pairwise, tuple) else ("table", pairwise)


def rebuild(state: State) -> GridMRF:
    n_labels = state["n_labels"]
    form, pairwise, periodic = state["form"], state["pairwise"], state["periodic"]

    def on_edges(values: list[Array], *tail: int) -> list[Array]:
        shapes = edge_shapes(Neighbourhood.of(state["connectivity"]), state["shape"], periodic)
        return [
            np.broadcast_to(value, (*shape, *tail))
            for value, shape in zip(values, shapes.values(), strict=True)
        ]

    if form == "edge_tables":
        pairwise = EdgeTables(*on_edges(pairwise, n_labels, n_labels))
    elif form == "seam":
        pairwise = Seam(pairwise)
    elif form != "table":
        pairwise = _TRUNCATED[form](*pairwise)
    return GridMRF(
        np.broadcast_to(state["unary"], (*state["shape"], n_labels)),
        pairwise,
        weights=state["weights"] and on_edges(state["weights"]),
        connectivity=state["connectivity"],
        periodic=periodic,
    )
