"""Optimal binary moves on a graph, with label costs (Delong et al. 2012)."""

from functools import cached_property

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.move_model import MAX_ARC, Cut
from latticemrf.grid.graph_cut.moves import cut_finely
from latticemrf.grid.irregular.terms import GraphTerms


class GraphMoves:
    """What `Moves` is to a grid. Labelings are ``(1, N)``.

    Each of the `label_costs` is paid once if any node has that label.
    """

    def __init__(
        self, terms: GraphTerms, backend: Backend, label_costs: Array | None = None
    ) -> None:
        self.terms, self.backend, self.label_costs = terms, backend, label_costs
        self.n_labels, self._steps = terms.n_labels, backend.steps("grid.irregular")
        self._links = self._steps.link(len(terms.unary), terms.edges)

    def constant(self, label: int) -> Array:
        return np.full((1, len(self.terms.unary)), label, np.int32)

    def zero_flows(self) -> Array:
        return np.zeros(len(self.terms.edges), np.int32)

    def cheapest(self) -> Array:
        return self.terms.unary.argmin(axis=1)[None]

    def extremes(self, cheapest: Array) -> tuple[Array, Array]:
        least, greatest = self.terms.pair_cost_range()
        largest = 2 * (greatest - least).max(initial=0)
        return self.terms.unary_costs(cheapest).sum(axis=1) + least.sum(), np.array([largest])

    def energy(self, labels: Array) -> Array:
        return self.terms.energy(labels) + self.paid_for_labels(labels).sum()

    def gains(self, current: Array, proposal: Array, switched: Array) -> Array:
        moved = np.where(switched, proposal, current)
        gain = self._steps.move_gain(self.terms, current[0], moved[0])
        saved = self.paid_for_labels(current) - self.paid_for_labels(moved)
        return np.array([gain + saved.sum()])

    def cut(
        self, current: Array, proposal: Array, largest_arcs: Array, flows: Array | None = None
    ) -> tuple[Array, Array]:
        n_nodes, links = current.shape[1], self._links
        # Label costs fit the cut of an expansion, which alone has `flows`. That of the expanded
        # label is left to `gains`.
        has_extra = self.label_costs is not None and flows is not None
        if has_extra:
            extra_edges, *extra = self._label_nodes(current[0], proposal[0, 0])
            edges = np.concatenate([self.terms.edges, extra_edges], dtype=np.int32)
            links, flows = self._steps.link(n_nodes + self.n_labels, edges), None
            largest_arcs = np.maximum(largest_arcs, extra[1].max(initial=0))

        def cut_at(scales: Array, attempt: int) -> Cut:
            costs = self._steps.move_costs(self.terms, current[0], proposal[0])
            if has_extra:
                costs = [np.concatenate(pair, axis=-1) for pair in zip(costs, extra, strict=True)]
            cut: Cut = self._steps.cut_graph(
                links, *costs, float(scales[0]), None if attempt else flows
            )
            return cut

        switched, rounding = cut_finely(cut_at, largest_arcs, MAX_ARC)
        return switched[None, :n_nodes], rounding

    def paid_for_labels(self, labels: Array) -> Array:
        if self.label_costs is None:
            return np.zeros(0)
        return self.label_costs * (np.bincount(labels[0], minlength=self.n_labels) > 0)

    @cached_property
    def _pair_swings(self) -> Array:
        """The most by which a node's label can change the costs of its edges."""
        least, greatest = self.terms.pair_cost_range()
        swings = (greatest - least).repeat(2)
        return np.bincount(self.terms.edges.ravel(), swings, len(self.terms.unary))

    def _label_nodes(self, current: Array, expanded: int) -> tuple[Array, Array, Array]:
        """Return the edges to a node for each label, those nodes' costs, and the edges' costs.

        Such a node gains its label's cost by switching, and pays it for each member that stays.
        """
        saved = self.paid_for_labels(current[None])
        # The cost of a label that cannot be worth giving up would only coarsen the cut's scale.
        rises = self.terms.unary[:, expanded] - self.terms.unary_costs(current) - self._pair_swings
        saved[np.bincount(current, rises, self.n_labels) > saved] = saved[expanded] = 0
        members = np.flatnonzero(saved[current])
        costs = np.zeros((4, len(members)))
        costs[1] = saved[current[members]]
        return np.stack([members, len(current) + current[members]], axis=1), -saved, costs
