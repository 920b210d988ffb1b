"""Tree-reweighted message passing: labels, and a lower bound on the energy."""

import math
from collections.abc import Iterator

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.call import CHECK_INTERVAL, Call, Callback, check_stopping, open_call, relative
from latticemrf.grid.energy.totals import energy_of, sum_from_below
from latticemrf.grid.extremes import least_unary_costs, pair_cost_ranges
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.best import BestLabels
from latticemrf.grid.packed.call import PackedCall
from latticemrf.grid.packed.reduction import reduce_model
from latticemrf.grid.results import Labeling
from latticemrf.grid.terms import Terms
from latticemrf.grid.tree_reweighted.chains import (
    chain_kinds,
    underflow_allowance,
    with_label_planes,
)

# Neither the energy nor the bound improves at every check, so progress is judged over several.
_PATIENCE = 4


@public
def tree_reweighted(
    mrf: GridMRF,
    *,
    init: ArrayLike | None = None,
    max_iter: int = 200,
    tol: float = 1e-4,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Labeling:
    """Lower the energy by tree-reweighted messages, and bound how low it can go.

    The grid is split into K families of chains, one for each of `mrf.offsets`: rows and
    columns, a volume's lines through the slices, and with 8 or 26 neighbours the diagonals. A
    sweep takes each family in turn, and passes messages to the end of all its chains and back
    (Kolmogorov 2006, in the parallel order of Xu et al. 2020)::

        belief_p(a) = unary[p, a] + sum_n m_np(a)
        m_pq(b) = min_a belief_p(a) / K - m_qp(a) + w_pq V(a, b)

    A chain's share of a pixel's cost is ``belief_p / K`` minus the chain's own two messages
    into p. The shares add up to `unary`, so the chains' exact minima add up to a lower bound.
    Pixels are labelled in raster order, each given its earlier neighbours. On a single row or
    column one sweep finds a global minimum.

    Parameters
    ----------
    mrf : GridMRF
        Any model that is not periodic.
    init : array_like of shape (..., H, W) or (..., D, H, W), optional
        Labels. The result is never worse than they are.
    max_iter : int
        The most sweeps to run. Labels and a bound are taken after every fourth, and the last.
    tol : float
        Stop when the gap between energy and bound is at most this share of the energy, or
        has shrunk by at most this share of the bound in 16 sweeps. Both are counted from the
        sum of each pixel's and each edge's smallest cost. 0 runs exactly `max_iter` sweeps.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Labeling
        The best labels and the best `lower_bound` seen. The bound allows for every rounding
        error, which typically lowers it by a few parts in a million.

    References
    ----------
    Kolmogorov, "Convergent tree-reweighted message passing for energy minimization", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 28(10), 2006.

    Xu, Ajanthan and Hartley, "Fast and differentiable message passing on pairwise Markov random
    fields", ACCV 2020.

    Examples
    --------
    >>> import latticemrf as lm
    >>> mrf = lm.GridMRF([[[0, 3], [2, 1]], [[0, 3], [0, 1]]], lm.Potts(2.0))
    >>> result = lm.tree_reweighted(mrf)
    >>> float(result.energy), round(float(result.lower_bound), 3)
    (2.0, 2.0)
    """
    max_iter, tol = check_stopping(max_iter, tol)
    with open_call(mrf, backend, not_periodic="tree_reweighted") as unpacked:
        call = TreeMessages.pack_call(unpacked)
        given = None if init is None else call.initial_labels(init)
        messages, best = TreeMessages(call), BestLabels(call)
        if given is not None:
            best.offer(call.lattice.pack_labels(given))
        gaps: list[Array] = []

        def measure_gap() -> Array:
            best.offer(messages.decode())
            bound = messages.reduced_bound()
            gaps.append(best.energy - bound)
            change = relative(gaps[-1], best.energy)
            if len(gaps) > _PATIENCE:
                change = np.minimum(change, relative(gaps[-1 - _PATIENCE] - gaps[-1], bound))
            return change * (len(messages.kinds) > 1)  # a single chain is solved exactly

        def iteration(n_iter: int, check: bool) -> Array | None:
            messages.sweep()
            change = measure_gap() if check or n_iter % CHECK_INTERVAL == 0 else None
            return change if check else None

        outcome = call.iterate(
            iteration,
            lambda: call.lattice.unpack_labels(messages.decode()),
            name="tree-reweighted",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
        )
        if not gaps or (outcome.n_iter % CHECK_INTERVAL and outcome.n_iter < max_iter):
            measure_gap()
        labels = call.lattice.unpack_labels(best.packed)
        if given is not None:
            labels = _no_worse_than(call, given, labels)
        return call.result(labels, outcome, lambda _: messages.in_model_units(messages.best_bound))


class TreeMessages:
    """The tree-reweighted messages of a call on a model that is not periodic."""

    def __init__(self, call: PackedCall) -> None:
        self.call, self.kinds = call, chain_kinds(call.lattice)
        self.best_bound = np.zeros(call.lattice.batch)  # no cost on the lattice is below 0
        self._least_sums = self._sum_least_costs()  # while there is room for its temporaries
        self._steps = call.backend.steps("grid.tree_reweighted")
        self._chains = self._steps.open_chains(with_label_planes(call.lattice))

    @staticmethod
    def pack_call(call: Call, site_bytes: int = 0) -> PackedCall:
        """Reduce a call's model, if there is room for it, these messages and `site_bytes` more."""
        terms, backend = call.terms, call.backend
        n_directions = terms.neighbourhood.n_directions
        site_bytes += 2 * n_directions + 16  # the chains' own weights, and labels
        reduction = reduce_model(terms, backend, None, n_directions + 1, site_bytes)
        return PackedCall(terms, backend, reduction)

    def sweep(self) -> None:
        """Update every message once."""
        for kind in self.kinds:
            self._steps.sweep_chains(self._chains, kind)

    def decode(self) -> Array:
        """Turn the messages into packed labels, in a new array."""
        lattice = self.call.lattice
        labels = lattice.zeros(1, np.uint16)
        self._steps.decode_chains(self._chains, labels)
        if lattice.binary:
            return lattice.pack_labels(layout.unpack(labels, lattice.width, np.int8)[..., 0])
        return labels

    def reduced_bound(self) -> Array:
        """Bound the lattice's energy, and return each item's best bound so far, on the host."""
        lattice = self.call.lattice
        minima = [self._steps.bound_chains(self._chains, kind) for kind in self.kinds]
        bound = sum_from_below(lattice.xp.concatenate(minima, axis=1))
        self.best_bound = np.maximum(self.best_bound, bound - underflow_allowance(lattice))
        return self.best_bound

    def lower_bound(self) -> Array:
        """Do as `reduced_bound` does, for the energy of the model as it was given."""
        return self.in_model_units(self.reduced_bound())

    def in_model_units(self, reduced_bound: Array) -> Array:
        """Turn a bound on the lattice's energy into one on the model's."""
        return sum_from_below(
            np.stack([*self._least_sums, reduced_bound / self.call.scale], axis=1)
        )

    def _sum_least_costs(self) -> list[Array]:
        """Sum again what the reduction took out, since its own total may have been rounded up."""
        batch_shape, n_axes, sums = self.call.batch_shape, len(self.call.sides), []
        for costs, count in _least_costs(self.call.terms):
            flat = costs.reshape(*costs.shape[:-n_axes], -1)
            total = sum_from_below(flat) * (count // flat.shape[-1])  # axes may be broadcast
            sums.append(np.broadcast_to(total, batch_shape).ravel())
        return sums


def _least_costs(terms: Terms) -> Iterator[tuple[Array, int]]:
    """Yield the least cost of each pixel, then of each edge by kind, with how many there are."""
    yield least_unary_costs(terms), math.prod(terms.sides)
    for kind, (least, _) in enumerate(pair_cost_ranges(terms)):
        if count := math.prod(terms.edge_shape(kind)):
            yield least, count


def _no_worse_than(call: PackedCall, given: Array, labels: Array) -> Array:
    """Compare in float64, since float32 may have ranked two close labelings wrongly."""
    terms = call.terms
    old, new = (
        energy_of(terms, arrays.beside(each, terms.unary).reshape(terms.shape))
        for each in (given, labels)
    )
    worse = call.backend.asarray((new > old).reshape(-1, *[1] * len(terms.sides)))
    return call.backend.xp.where(worse, given, labels)
