"""Labeling by minimum cuts."""

from functools import partial
from typing import Any, Literal

import numpy as np

from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.call import Call, Callback, Outcome, check_stopping, open_call, relative
from latticemrf.grid.energy.totals import energy_of
from latticemrf.grid.graph_cut.binary_cut import binary_cut, bound_after_rounding
from latticemrf.grid.graph_cut.expansion import Expansion
from latticemrf.grid.graph_cut.moves import Moves
from latticemrf.grid.irregular.model import GraphMRF
from latticemrf.grid.irregular.solver import cut_graph
from latticemrf.grid.model import GridMRF
from latticemrf.grid.results import Labeling


@public
def graph_cut(
    mrf: GridMRF | GraphMRF,
    *,
    moves: Literal["expansion", "swap"] = "expansion",
    label_costs: ArrayLike | None = None,
    init: ArrayLike | None = None,
    max_iter: int = 20,
    tol: float = 1e-4,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Labeling:
    """Minimise the energy by minimum cuts: exactly for two labels, by moves for more.

    With two labels every edge must be submodular::

        w_pq * (V(0, 1) + V(1, 0) - V(0, 0) - V(1, 1)) >= 0

    One cut then finds the global minimum. Among tied minima it returns the smallest, which has
    label 1 only where all of them have it.

    With more labels, an iteration gives each label in turn the best set of pixels that could
    switch to it (Boykov, Veksler and Zabih 2001). The energy never rises. If V is not a metric,
    the cost of some moves is overestimated, so they are missed. A swap shares out the pixels of
    two labels anew, and is exact for any V that costs nothing between equal labels.

    With `label_costs` h, the energy gains ``sum_a h_a [some pixel has label a]``.

    Parameters
    ----------
    mrf : GridMRF or GraphMRF
        An image or a volume that is not periodic, or any graph.
    moves : {"expansion", "swap"}
        An iteration takes L expansions, or L (L - 1) / 2 swaps.
    label_costs : float or array_like of shape (L,), optional
        At least 0. They count in the result's energy. The cuts then run on the CPU.
    init : array_like of shape (..., H, W), optional
        The labels that the moves start from. The default is each pixel's cheapest label.
    max_iter : int
        The most passes over the labels. Two labels always take one iteration.
    tol : float
        Stop when a pass lowers the energy by at most this share of it. 0 runs exactly
        `max_iter` passes.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Labeling
        With two labels, `lower_bound` equals `energy` if the costs are whole numbers and each
        edge's are under ``2**24``. Otherwise it allows for rounding them to 26 bits. Both limits
        are two bits lower with 26 neighbours. With more labels it is None; `minimize` gives one.

    Raises
    ------
    ValueError
        If the model has two labels and is not submodular.

    References
    ----------
    Greig, Porteous and Seheult, "Exact maximum a posteriori estimation for binary images", Journal
    of the Royal Statistical Society B 51(2), 1989.

    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 23(11), 2001.

    Delong, Osokin, Isack and Boykov, "Fast approximate energy minimization with label costs",
    International Journal of Computer Vision 96(1), 2012.

    Boykov and Kolmogorov, "An experimental comparison of min-cut/max-flow algorithms for energy
    minimization in vision", IEEE Transactions on Pattern Analysis and Machine Intelligence 26(9),
    2004.

    Examples
    --------
    >>> import latticemrf as lm
    >>> result = lm.graph_cut(lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0)))
    >>> result.labels, float(result.energy), float(result.lower_bound)
    (array([[0, 0, 0]], dtype=int32), 2.0, 2.0)
    """
    max_iter, tol = check_stopping(max_iter, tol)
    if not isinstance(moves, str) or moves not in ("expansion", "swap"):
        raise ValueError(f"moves must be 'expansion' or 'swap', not {moves!r}")
    options: dict[str, Any] = {
        "name": "graph cut",
        "max_iter": max_iter,
        "tol": tol,
        "callback": callback,
        "progress": progress,
    }
    if isinstance(mrf, GraphMRF) or (label_costs is not None and isinstance(mrf, GridMRF)):
        return cut_graph(mrf._terms, moves, label_costs, init, backend, **options)
    with open_call(mrf, backend, not_periodic="graph_cut") as call:
        grid_moves = Moves(call.terms, call.backend)
        start = None if init is None else call.initial_labels(init)
        if mrf.n_labels == 2:
            return cut_once(call, grid_moves, start, callback, progress)
        expansion = Expansion(grid_moves, start)

        def iteration(n_iter: int, check: bool) -> Array | None:
            gains = expansion.sweep(moves)
            return relative(gains, expansion.excess) if tol or check else None

        outcome = call.iterate(iteration, expansion.labels.copy, **options)
        return call.result(expansion.labels, outcome)


def cut_once(
    call: Call, moves: Moves, init: Array | None, callback: Callback | None, progress: bool
) -> Labeling:
    """Solve a model with two labels, or raise `NotSubmodularError`."""
    found: list[Array] = []

    def iteration(n_iter: int, check: bool) -> None:
        labels, rounding = binary_cut(moves, call.batch_shape)
        if init is not None and rounding.any():
            better = energy_of(moves.terms, init) < energy_of(moves.terms, labels)
            labels = call.backend.xp.where(better.reshape(-1, *[1] * len(call.sides)), init, labels)
        found.extend((labels, rounding))

    call.iterate(
        iteration,
        lambda: found[0].copy(),
        name="graph cut",
        max_iter=1,
        tol=None,
        callback=callback,
        progress=progress,
    )
    labels, rounding = found
    outcome = Outcome(1, np.ones(len(rounding), bool))
    return call.result(labels, outcome, partial(bound_after_rounding, rounding))
