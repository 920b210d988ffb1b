"""Repeated cuts of a two-label model whose unary costs change."""

import math
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.pieces import runs_of
from latticemrf.backends.public_calls import public_methods
from latticemrf.grid.call import Outcome, open_call
from latticemrf.grid.energy.rows import RowEnergies
from latticemrf.grid.energy.totals import energy_of
from latticemrf.grid.graph_cut.binary_cut import bound_after_rounding, check_couplings
from latticemrf.grid.graph_cut.edits import edit_unary
from latticemrf.grid.graph_cut.move_model import Changes, Cut
from latticemrf.grid.graph_cut.moves import Moves, cut_finely
from latticemrf.grid.model import GridMRF
from latticemrf.grid.results import Labeling
from latticemrf.grid.terms import Terms


@public_methods
class IncrementalCut:
    """Solve a two-label model again and again, while some of its unary costs change.

    Each `solve` gives the labels of a fresh `graph_cut`, which minimise::

        E(x) = sum_p unary[p, x_p] + sum_(p,q) w_pq V(x_p, x_q)

    It starts from the last maximum flow. On Numba it keeps the search trees too, so that its time
    depends on how far the changes reach, and little on the model's size.

    Parameters
    ----------
    mrf : GridMRF
        Submodular, with two labels, and not periodic. Updates leave it as it is.
    backend : {"cuda", "numba", "numpy"}, optional

    Raises
    ------
    ValueError
        If the model has more labels, or is periodic, or is not submodular.

    References
    ----------
    Kohli and Torr, "Dynamic graph cuts for efficient inference in Markov random fields", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 29(12), 2007.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> cut = lm.IncrementalCut(lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0)))
    >>> cut.solve().labels
    array([[0, 0, 0]], dtype=int32)
    >>> cut.update(np.s_[0, 2], [9, 0])
    >>> cut.solve().labels
    array([[0, 1, 1]], dtype=int32)
    """

    def __init__(self, mrf: GridMRF, *, backend: str | None = None) -> None:
        with open_call(mrf, backend, not_periodic="IncrementalCut") as call:
            if mrf.n_labels != 2:
                raise ValueError(
                    f"IncrementalCut takes two labels, not {mrf.n_labels}: call graph_cut again, "
                    "with the last labels as init"
                )
            self._call, self._moves = call, Moves(call.terms, call.backend)
            self._largest_arcs, self._overstated = check_couplings(self._moves, call.batch_shape)
            terms = self._moves.terms
            self._use(call.backend.xp.broadcast_to(terms.unary, (*terms.shape, 2)).copy())
        self._lock = threading.Lock()
        # A cut may be redone at finer scales. Each has a network, and changes to catch up with.
        self._networks: dict[int, tuple[Any, Changes]] = {}
        self._last: tuple[Array, RowEnergies] | None = None
        self._unsummed = self._no_changes()

    def update(self, index: Any, unary: ArrayLike) -> None:
        """Change some costs, as ``costs[index] = unary`` would.

        Parameters
        ----------
        index : NumPy index
            It selects from the costs, of shape ``(..., H, W, 2)``. Examples are
            ``np.s_[10:20, 30:40]``, a mask ``(H, W)``, a pair ``(rows, columns)``, or ``...``.
        unary : array_like
            The new costs, which broadcast to what is selected. ``+inf`` forbids a label.

        Raises
        ------
        ValueError, IndexError
            If a cost or the index is not valid. Nothing is changed then.
        """
        self._call.origin.follow()
        with self._lock, self._call.backend.activate():
            costs = self._moves.terms.unary
            edited, changes = edit_unary(costs.reshape(*self._call.shape, 2), index, unary)
            if edited.dtype != costs.dtype:
                self._use(edited.reshape(costs.shape))
            for pending in (self._unsummed, *(each for _, each in self._networks.values())):
                pending.add(changes)

    def solve(self) -> Labeling:
        """Return the minimum for the current costs, as `graph_cut` would.

        Returns
        -------
        Labeling
        """
        self._call.origin.follow()
        with self._lock, self._call.backend.activate():
            switched, rounding = cut_finely(
                self._cut_at, self._largest_arcs, self._moves.model.max_arc
            )
            labels, outcome = switched.astype(np.int32), Outcome(1, np.ones(len(rounding), bool))
            bound = partial(bound_after_rounding, rounding + self._overstated)
            return self._call.result(labels, outcome, bound, self._energy(switched))

    def __repr__(self) -> str:
        return f"IncrementalCut(shape={self._call.shape}, backend={self._call.backend.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy or pickle the current costs. The copy's first `solve` finds the flow anew."""
        self._call.origin.follow()
        with self._lock, self._call.backend.activate():
            unary = self._moves.terms.unary.reshape(*self._call.shape, 2).copy()
        return _restore, (replace(self._call.terms, unary=unary), self._call.backend.name)

    def _use(self, unary: Array) -> None:
        self._moves = Moves(replace(self._moves.terms, unary=unary), self._call.backend)

    def _no_changes(self) -> Changes:
        return Changes(np.zeros(math.prod(self._call.shape[:-1]), bool))

    def _cut_at(self, scales: Array, attempt: int) -> Cut:
        model, steps = self._moves.model, self._moves.steps
        # It is taken out, so that Ctrl-C cannot leave a network that is half updated.
        kept, changes = self._networks.pop(attempt, (None, self._no_changes()))
        if kept is None or not np.array_equal(kept.scales, scales):
            kept = steps.keep_network(model, scales)
        cut: Cut = steps.cut_again(model, kept, changes)
        self._networks[attempt] = kept, self._no_changes()
        return cut

    def _energy(self, switched: Array) -> Array:
        terms, last, rows = self._moves.terms, self._last, self._unsummed.rows
        if arrays.on_gpu(switched):
            return energy_of(terms, switched.astype(np.int32))
        labels, self._last = switched.view(np.int8), None
        if last is None or 2 * np.count_nonzero(rows) > len(rows):
            energies = RowEnergies(terms, labels)
        else:
            # A slab is a row of an image or a slice of a volume. Edges reach into the next one.
            energies, (batch, n_slabs, *_) = last[1], terms.shape
            moved = (labels != last[0]).reshape(batch * n_slabs, -1).any(axis=1)
            slabs = rows.reshape(len(moved), -1).any(axis=1) | moved | np.roll(moved, -1)
            for first, stop in runs_of(slabs):
                items = slice(first // n_slabs, (stop - 1) // n_slabs + 1)
                is_one = items.stop == items.start + 1
                span = slice(first % n_slabs, (stop - 1) % n_slabs + 1) if is_one else slice(None)
                energies.update(terms, labels, (items, span, *[slice(None)] * (labels.ndim - 3)))
        self._last, self._unsummed = (labels, energies), self._no_changes()
        return energies.total()


def _restore(terms: Terms, backend: str) -> IncrementalCut:
    mrf = GridMRF.__new__(GridMRF)
    mrf._terms = terms
    return IncrementalCut(mrf, backend=backend)
