"""A call of a solver on a graph."""

import math
import os

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.selection import Backend, choose_backend, failure
from latticemrf.grid.call import Loop
from latticemrf.grid.irregular.terms import GraphTerms


def host_backend(name: str | None, subject: str) -> Backend:
    """Choose between the backends on the CPU, wherever the data lies."""
    if name == "cuda":
        raise ValueError(
            f"the cuda backend does not take {subject}: leave out backend, or use 'numba'"
        )
    if name is None and os.environ.get("LATTICEMRF_BACKEND") == "cuda":
        name = "numpy" if failure("numba") else "numba"
    return choose_backend(name, Origin(), 0)


class GraphCall(Loop):
    """Labels are ``(1, N)``, as a batch of one."""

    def __init__(self, terms: GraphTerms, backend: Backend) -> None:
        super().__init__(terms.unary.shape[:1], terms.origin, backend, n_axes=1)
        self.terms = terms

    def initial_labels(self, init: ArrayLike) -> Array:
        labels = checks.label_array(init, "init", self.terms.unary, self.terms.n_labels)
        if labels.shape != self.shape:
            raise ValueError(f"init must have shape {self.shape}, not {labels.shape}")
        forbidden = self.terms.unary_costs(labels) == math.inf
        checks.refuse_where(forbidden, labels, "init", "unary forbids that label there")
        return labels[None].copy()
