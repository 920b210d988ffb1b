"""The state of a `GraphMRF`, whose loops and repeated edges have already been summed."""

from dataclasses import replace

import numpy as np

from latticemrf.grid.irregular.model import GraphMRF
from latticemrf.grid.pairwise import Potts
from latticemrf.io.saving.archive import State

MODEL = GraphMRF


def describe(mrf: GraphMRF) -> State:
    terms = mrf._terms
    return {
        "unary": terms.unary,
        "edges": terms.edges,
        "weights": terms.weights,
        "tables": terms.tables,
    }


def rebuild(state: State) -> GraphMRF:
    unary, edges, weights, tables = (state[key] for key in ("unary", "edges", "weights", "tables"))
    if tables.shape[:2] != (1, 1):
        return GraphMRF(unary, edges, tables[0] if len(tables) == 1 else tables, weights=weights)
    mrf = GraphMRF(unary, edges, Potts(), weights=weights)
    by_distance = np.asarray_chkfinite(tables, np.float64).reshape(1, 1, mrf.n_labels)
    mrf._terms = replace(mrf._terms, tables=by_distance)
    return mrf
