"""Checkerboard loopy belief propagation."""

from dataclasses import replace

import numpy as np

from latticemrf.backends import checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.backends.rehearsals import rehearsed
from latticemrf.grid.belief_propagation.pyramid import check_levels, coarse_start
from latticemrf.grid.belief_propagation.rehearsal import rehearse_decoding
from latticemrf.grid.call import CHECK_INTERVAL, Callback, check_damping, check_stopping, relative
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.best import BestLabels
from latticemrf.grid.packed.call import PackedCall, open_packed_call
from latticemrf.grid.packed.lattice import FORBIDDEN, ROUNDING
from latticemrf.grid.packed.scales import pair_cost_scales
from latticemrf.grid.results import Labeling, Marginals

# Decoding is sequential, so it costs as much as several sweeps.
_DECODE_INTERVAL = 2 * CHECK_INTERVAL


@public
def sum_product(
    mrf: GridMRF,
    *,
    init: ArrayLike | None = None,
    levels: int = 1,
    temperature: float = 1.0,
    damping: float = 0.0,
    max_iter: int = 100,
    tol: float = 1e-4,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Marginals:
    """Approximate the marginals by loopy belief propagation.

    Each colour of the checkerboard in turn sends every neighbour q::

        m_pq(b) ∝ sum_a exp(-(unary[p, a] + w_pq V(a, b)) / temperature) prod_(n != q) m_np(a)

    On a single row or column of N pixels it is exact after N / 2 + 1 sweeps.

    Parameters
    ----------
    mrf : GridMRF
    init : array_like of shape (..., [D,] H, W), optional
        Labels. The first messages are those that pixels fixed to them would send. The
        default is uniform messages.
    levels : int
        Above 1, the first messages come from ``levels - 1`` coarser grids, as in
        `max_product`. `init` must then be None.
    temperature : float
    damping : float
        The share, from 0 to below 1, of the old log message that is kept. Try 0.5 if the
        messages oscillate.
    max_iter : int
        The most sweeps to run.
    tol : float
        Stop when a sweep moves the messages so little that, even undamped, no probability
        could change by more than this. 0 runs exactly `max_iter` sweeps.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Marginals
        `log_partition` is Bethe's estimate once the messages have converged.

    References
    ----------
    Pearl, "Probabilistic Reasoning in Intelligent Systems", Morgan Kaufmann, 1988.

    Yedidia, Freeman and Weiss, "Constructing free-energy approximations and generalized belief
    propagation algorithms", IEEE Transactions on Information Theory 51(7), 2005.

    Examples
    --------
    >>> import latticemrf as lm
    >>> result = lm.sum_product(lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0)))
    >>> result.probabilities[0, 1].round(2)
    array([0.92, 0.08], dtype=float32)
    """
    (max_iter, tol), damping = check_stopping(max_iter, tol), check_damping(damping)
    temperature = checks.positive_number(temperature, "temperature")
    levels = check_levels(levels, mrf)
    if init is not None and levels > 1:
        raise ValueError(f"init and levels={levels} both set the first messages: give only one")
    planes = _state_planes(mrf, levels, spare=True)
    with open_packed_call(
        mrf, backend, temperature=temperature, state_planes=planes, site_bytes=8, levels=levels
    ) as call:
        lattice, steps = call.lattice, call.backend.steps("grid.belief_propagation")
        labels = None if init is None else lattice.pack_labels(call.initial_labels(init))
        messages, per_site = _initial_messages(call, labels, levels, soft=True), lattice.zeros()
        probabilities = lattice.zeros(lattice.n_labels)
        chain_sweeps = max(lattice.sides) // 2 + 1 if lattice.is_line else 0

        def iteration(n_iter: int, check: bool) -> Array | None:
            call.sweep(steps.send_messages, messages, True, damping, per_site if check else None)
            # Log messages that move by d move a probability by at most d / 2 each. Along a stiff
            # chain, weak evidence adds up until it has come from both ends.
            sweeps_left = max(chain_sweeps - n_iter, 1)
            return (
                call.largest(per_site) * lattice.n_directions / 2 * sweeps_left if check else None
            )

        def likeliest_labels() -> Array:
            call.sweep(steps.beliefs, messages, probabilities, per_site)
            return lattice.likeliest_labels(probabilities)

        outcome = call.iterate(
            iteration,
            likeliest_labels,
            name="sum-product",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
        )
        call.sweep(steps.beliefs, messages, probabilities, per_site)
        messages = None  # makes room for the result
        return call.marginals(probabilities, per_site, outcome)


@public
def max_product(
    mrf: GridMRF,
    *,
    init: ArrayLike | None = None,
    levels: int = 1,
    damping: float = 0.0,
    max_iter: int = 100,
    tol: float = 1e-5,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Labeling:
    """Lower the energy by loopy belief propagation in its min-sum form.

    Each colour of the checkerboard in turn sends every neighbour q::

        m_pq(b) = min_a unary[p, a] + w_pq V(a, b) + sum_(n != q) m_np(a)

    Pixels are decoded in raster order, each given its decoded neighbours, so that ties are
    broken consistently. On a single row or column of N pixels the result is a global
    minimum after N / 2 + 1 sweeps.

    Parameters
    ----------
    mrf : GridMRF
    init : array_like of shape (..., [D,] H, W), optional
        Labels, which set the first messages as in `sum_product`. The result is never worse
        than they are.
    levels : int
        Above 1, the first messages come from ``levels - 1`` coarser grids, and not from `init`
        (Felzenszwalb and Huttenlocher 2006). Each merges the 2×2 or 2×2×2 blocks of the one
        before, and gets 8 sweeps that `n_iter` does not count. Try 5 where neighbours attract.
        The sides of a periodic grid must be multiples of ``2**levels``.
    damping : float
        The share, from 0 to below 1, of the old message that is kept.
    max_iter : int
        The most sweeps to run.
    tol : float
        Stop when the messages no longer change, or when the energy has changed by at most this
        share of it over three decodings, which are 8 sweeps apart. On a single row or column only
        the messages count. 0 runs exactly `max_iter` sweeps and decodes once.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Labeling
        The best labels decoded.

    References
    ----------
    Felzenszwalb and Huttenlocher, "Efficient belief propagation for early vision", International
    Journal of Computer Vision 70(1), 2006.

    Examples
    --------
    >>> import latticemrf as lm
    >>> float(lm.max_product(lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0))).energy)
    2.0
    """
    (max_iter, tol), damping = check_stopping(max_iter, tol), check_damping(damping)
    levels = check_levels(levels, mrf)
    planes = _state_planes(mrf, levels, spare=init is not None)
    with (
        open_packed_call(
            mrf, backend, temperature=None, state_planes=planes, site_bytes=12, levels=levels
        ) as call,
        rehearsed(
            rehearse_decoding,
            mrf.connectivity,
            call.lattice.form,
            call.lattice.repulsive,
            call.terms.unary.dtype,
        ),
    ):
        lattice, best = call.lattice, BestLabels(call)
        steps = call.backend.steps("grid.belief_propagation")
        if init is not None:
            best.offer(lattice.pack_labels(call.initial_labels(init)))
        messages = _initial_messages(
            call, None if init is None else best.packed, levels, soft=False
        )
        labels, changes = lattice.zeros(1, lattice.label_dtype), lattice.zeros()
        # Damped messages approach their fixed point without reaching it.
        negligible = (
            16 * ROUNDING * pair_cost_scales(lattice)[0] / (1 - damping) if damping else 0.0
        )
        energies: dict[int, Array] = {}  # by iteration

        def decoded() -> Array:
            steps.decode(lattice, messages, labels)
            return labels

        def iteration(n_iter: int, check: bool) -> Array | None:
            call.sweep(steps.send_messages, messages, False, damping, changes if check else None)
            if not check:
                return None
            change = np.where(call.largest(changes) > negligible, np.inf, 0.0)
            if not lattice.is_line and tol and n_iter % _DECODE_INTERVAL == 0:
                energies[n_iter] = best.offer(decoded())
            if len(energies) >= 3:
                recent = list(energies.values())[-3:]
                change = np.minimum(change, relative(np.ptp(recent, axis=0), recent[-1]))
            return change

        outcome = call.iterate(
            iteration,
            lambda: lattice.unpack_labels(decoded()),
            name="max-product",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
        )
        if outcome.n_iter not in energies:
            best.offer(decoded())
        messages = None  # makes room for the result
        return call.labeling(best.packed, outcome)


def _state_planes(mrf: GridMRF, levels: int, spare: bool) -> int:
    """Count the planes per label: the messages, plus the coarser ones or a `spare` set."""
    directions: int = getattr(mrf, "connectivity", 0)
    return directions + (directions // 4 if levels > 1 else spare)


def _initial_messages(call: PackedCall, labels: Array | None, levels: int, soft: bool) -> Array:
    if labels is None or levels > 1:
        return coarse_start(call, levels, soft)
    lattice = call.lattice
    messages, costs = (
        lattice.zeros(lattice.n_directions * lattice.planes),
        lattice.zeros(lattice.planes),
    )
    if lattice.binary:
        lattice.xp.negative(labels, out=costs)
    else:
        every_label = lattice.xp.arange(lattice.planes, dtype=labels.dtype)[:, None]
        lattice.xp.not_equal(labels, every_label, out=costs)
    costs *= FORBIDDEN
    for colour in lattice.colours:
        call.backend.steps("grid.belief_propagation").send_messages(
            replace(lattice, costs=costs), messages, colour, False, 0.0, None
        )
    return messages
