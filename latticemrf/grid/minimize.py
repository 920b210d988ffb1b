"""Find the least energy with whichever solvers suit the model."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import perf_counter

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.backends.rehearsals import rehearsed
from latticemrf.grid.call import Call, Callback, check_stopping, open_call, relative
from latticemrf.grid.graph_cut.binary_cut import NotSubmodularError
from latticemrf.grid.graph_cut.expansion import Expansion
from latticemrf.grid.graph_cut.moves import Moves, pixel_bytes
from latticemrf.grid.graph_cut.rehearsal import rehearse_expansion
from latticemrf.grid.graph_cut.solver import cut_once
from latticemrf.grid.model import GridMRF
from latticemrf.grid.results import Labeling
from latticemrf.grid.tree_reweighted.solver import TreeMessages

_SWEEPS_PER_ROUND = 8
# A pass of expansions takes about as long as this many rounds of messages.
_EXPANSION_COST = 3
# The value of raising the bound, relative to lowering the energy by the same amount.
_BOUND_WORTH = 0.25
# A bound that closes less than this share of the gap in a round is not worth waiting for.
_SLOW_BOUND = 0.05


@public
def minimize(
    mrf: GridMRF,
    *,
    init: ArrayLike | None = None,
    max_iter: int = 100,
    tol: float = 5e-4,
    time_limit: float | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Labeling:
    """Find labels of low energy, and a bound on how much lower any could be.

    The result satisfies ``lower_bound <= min_x E(x) <= energy``.

    A submodular model with two labels is solved by one exact cut, whatever the limits. For any
    other, an iteration is whichever of two steps last narrowed the gap faster: eight sweeps of
    `tree_reweighted`, whose labels a cut then fuses with the best so far, or a pass of
    expansion moves.

    Parameters
    ----------
    mrf : GridMRF
        Any model that is not periodic.
    init : array_like of shape (..., H, W) or (..., D, H, W), optional
        Labels. The result is never worse than they are.
    max_iter : int
        The most iterations to run.
    tol : float
        Stop when the gap is at most this share of the energy, or when neither step promises
        to gain that much. 0 runs exactly `max_iter` iterations.
    time_limit : float, optional
        Seconds, after which no further sweep or cut is started. Set-up, compiling and the step
        under way are not cut short. The result then depends on the machine's speed.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Labeling
        `converged` is False if a limit or the callback ended the search.

    References
    ----------
    Kolmogorov, "Convergent tree-reweighted message passing for energy minimization", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 28(10), 2006.

    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 23(11), 2001.

    Lempitsky, Rother, Roth and Blake, "Fusion moves for Markov random field optimization", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 32(8), 2010.

    Examples
    --------
    >>> import numpy as np
    >>> import latticemrf as lm
    >>> mrf = lm.GridMRF(np.random.default_rng(0).random((32, 32, 5)), lm.Potts(0.2))
    >>> result = lm.minimize(mrf)
    >>> bool(result.lower_bound <= result.energy < 1.01 * result.lower_bound)
    True
    """
    max_iter, tol = check_stopping(max_iter, tol)
    seconds = math.inf if time_limit is None else time_limit
    if checks.real_number(seconds, "time_limit", finite=False) < 0:
        raise ValueError(f"time_limit must be at least 0, not {time_limit}")
    deadline = perf_counter() + seconds

    def out_of_time() -> bool:
        return perf_counter() >= deadline

    with open_call(mrf, backend, not_periodic="minimize") as call, ExitStack() as stack:
        moves = Moves(call.terms, call.backend)
        start = None if init is None else call.initial_labels(init)
        if mrf.n_labels == 2:
            with suppress(NotSubmodularError):
                return cut_once(call, moves, start, callback, progress)
        stack.enter_context(rehearsed(rehearse_expansion, mrf.connectivity))
        search = _Search(call, Expansion(moves, start), tol, out_of_time)

        def iteration(n_iter: int, check: bool) -> Array | None:
            change = search.advance()
            return change if tol or check else None

        outcome = call.iterate(
            iteration,
            search.expansion.labels.copy,
            name="minimize",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
            out_of_time=out_of_time,
        )
        bound = search.messages.lower_bound() if search.bound is None else search.bound
        return call.result(search.expansion.labels, outcome, lambda _: bound)


class _Search:
    """Chooses between messages and expansions, by the gain expected from each."""

    def __init__(
        self, call: Call, expansion: Expansion, tol: float, out_of_time: Callable[[], bool]
    ) -> None:
        self.expansion, self.tol, self.out_of_time = expansion, tol, out_of_time
        for_cuts = pixel_bytes(call.terms, call.backend)  # the cuts allocate this later
        self.messages = TreeMessages(TreeMessages.pack_call(call, for_cuts))
        self.bound: Array | None = None
        self.from_messages = self.from_expansions = self.last_round = expansion.excess

    def advance(self) -> Array:
        """Take one step, and return the share of each item's energy that may still be gained."""
        unsolved = self._share(np.inf) > self.tol
        messages, expansions = (
            relative(gain, self.expansion.excess)[unsolved].max(initial=0)
            for gain in (self.from_messages, self.from_expansions)
        )
        if expansions > self.tol and (
            messages <= self.tol or expansions > _EXPANSION_COST * messages
        ):
            self._expand()
        else:
            self._pass_messages()
        expected_gain = np.maximum(self.from_messages, self.from_expansions)
        return self._share(np.inf if self.out_of_time() else expected_gain)

    def _share(self, gain: Array) -> Array:
        return relative(np.minimum(gain, self._gap()), self.expansion.excess)

    def _gap(self) -> Array:
        excess = self.expansion.excess
        if self.bound is None:
            return excess
        return np.clip(self.expansion.floor + excess - self.bound, 0, excess)

    def _pass_messages(self) -> None:
        for _ in range(_SWEEPS_PER_ROUND):
            self.messages.sweep()
            if self.out_of_time():
                break
        before, self.bound = self._gap(), self.messages.lower_bound()
        raised = before - self._gap()
        lowered = self.expansion.fuse(
            self.messages.call.lattice.unpack_labels(self.messages.decode())
        )
        gain = lowered + np.where(raised > _SLOW_BOUND * before, _BOUND_WORTH * raised, 0)
        # Progress comes in bursts, so one idle round does not end it.
        self.from_messages, self.last_round = np.maximum(gain, 0.5 * self.last_round), gain
        self.from_expansions = self.from_expansions + lowered

    def _expand(self) -> None:
        self.from_expansions = np.zeros_like(self.from_expansions)
        for label in self.expansion.order:
            if not self.out_of_time():
                self.from_expansions += self.expansion.expand(label)
        self.from_expansions *= 0.25  # each pass gains far less than the one before
