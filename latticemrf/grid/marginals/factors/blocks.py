"""Any model as blocks of tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.grid.irregular.terms import GraphTerms

# Sums of millions of costs within this bound cannot overflow.
_LARGEST_COST = 1e200


class Factors(NamedTuple):
    """F factors of one shape, on the host. Each costs its weight times an entry of its table."""

    scopes: Array  # (F, arity)
    tables: Array  # float64 (F or 1, *shape), where inf forbids
    weights: Array | None = None  # (F,)

    def costs(self) -> Array:
        """Return the weighted tables, ``(F or 1, *shape)``."""
        if self.weights is None:
            return self.tables
        weights = self.weights if np.ptp(self.weights) else self.weights[:1]
        require_memory(np, 32 * len(weights) * self.tables[0].size, "a table for each edge")
        return self.tables * weights.reshape(-1, *[1] * self.scopes.shape[1])

    def spans(self) -> Array:
        """Return the range of each factor's finite costs."""
        tables = self.tables.reshape(len(self.tables), -1)
        spans = tables.max(axis=1, where=tables < np.inf, initial=-np.inf) - tables.min(axis=1)
        return spans * (np.ones(len(self.scopes)) if self.weights is None else abs(self.weights))


def total_spans(n_variables: int, blocks: Sequence[Factors]) -> Array:
    """Return the sum of the finite ranges of each variable's factors."""
    totals = np.zeros(n_variables)
    for block in blocks:
        spans = block.spans().repeat(block.scopes.shape[1])
        totals += np.bincount(block.scopes.ravel(), spans, n_variables)
    return totals


def factors_of(terms: GraphTerms, temperature: float) -> list[Factors]:
    """Return a graph's nodes and then its edges, if it has any, over the temperature."""
    unary, weights = terms.unary / temperature, terms.weights / temperature
    blocks = [Factors(np.arange(len(unary))[:, None], unary)]
    largest = abs(unary).max(where=terms.unary < np.inf, initial=0)
    if len(terms.edges):
        tables, labels = terms.tables, np.arange(terms.n_labels)
        if tables.shape[1] == 1:
            require_memory(np, 32 * terms.n_labels**2, f"a table of {terms.n_labels:,} labels")
            tables = tables[:, 0, abs(labels[:, None] - labels)]
        blocks.append(Factors(terms.edges.astype(np.int64), tables, weights))
        largest = max(largest, abs(weights).max() * max(abs(tables).max(), 1 / _LARGEST_COST))
    if largest > _LARGEST_COST:
        raise ValueError(
            f"the costs, divided by the temperature, reach {largest:.3g}, and the limit is "
            f"{_LARGEST_COST:g}: scale them down, and use inf to forbid a label"
        )
    return blocks
