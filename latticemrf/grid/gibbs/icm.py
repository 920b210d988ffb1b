"""Iterated conditional modes."""

import numpy as np

from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.call import Callback, Outcome, check_stopping, relative
from latticemrf.grid.irregular.icm import icm_on_graph
from latticemrf.grid.irregular.model import GraphMRF
from latticemrf.grid.model import GridMRF
from latticemrf.grid.packed.call import PackedCall, open_packed_call
from latticemrf.grid.results import Labeling

# Small enough that the default stops only where no pixel can improve.
LOCAL_MINIMUM = 1e-100


@public
def icm(
    mrf: GridMRF | GraphMRF,
    *,
    init: ArrayLike | None = None,
    max_iter: int = 100,
    tol: float = LOCAL_MINIMUM,
    callback: Callback | None = None,
    progress: bool = False,
    backend: str | None = None,
) -> Labeling:
    """Descend to a local minimum of the energy by iterated conditional modes (Besag 1986).

    Each pixel in turn takes ``argmin_a unary[p, a] + sum_q w_pq V(a, x_q)``, and keeps its
    label in a tie. The energy never rises, but the result depends heavily on the start.

    Parameters
    ----------
    mrf : GridMRF or GraphMRF
    init : array_like of shape (..., [D,] H, W), optional
        The labels to start from. The default is each pixel's cheapest label.
    max_iter : int
        The most sweeps to run.
    tol : float
        Stop when a sweep lowers the energy by at most this share of it. The default waits
        until no label changes, and 0 runs exactly `max_iter` sweeps.
    callback, progress, backend
        As for `sample`.

    Returns
    -------
    Labeling

    References
    ----------
    Besag, "On the statistical analysis of dirty pictures", Journal of the Royal Statistical Society
    B 48(3), 1986.

    Examples
    --------
    >>> import latticemrf as lm
    >>> lm.icm(lm.GridMRF([[[0, 3], [2, 1], [0, 3]]], lm.Potts(2.0))).labels
    array([[0, 0, 0]], dtype=int32)
    """
    max_iter, tol = check_stopping(max_iter, tol)
    if isinstance(mrf, GraphMRF):
        return icm_on_graph(
            mrf._terms,
            init,
            backend,
            name="icm",
            max_iter=max_iter,
            tol=tol,
            callback=callback,
            progress=progress,
        )
    with open_packed_call(mrf, backend, temperature=None, state_planes=0, site_bytes=8) as call:
        lattice = call.lattice
        if init is None:
            labels = lattice.zeros(1, lattice.label_dtype)
            labels[...] = -1 if lattice.binary else 0
            for colour in lattice.colours:
                call.backend.steps("grid.gibbs").improve_labels(
                    lattice.uncoupled(), labels, colour, None
                )
        else:
            labels = lattice.pack_labels(call.initial_labels(init))
        return call.labeling(labels, descend(call, labels, max_iter, tol, callback, progress))


def descend(
    call: PackedCall,
    labels: Array,
    max_iter: int,
    tol: float,
    callback: Callback | None,
    progress: bool,
) -> Outcome:
    """Improve packed `labels` in place."""
    gains = call.lattice.zeros()

    def iteration(n_iter: int, check: bool) -> Array | None:
        call.sweep(
            call.backend.steps("grid.gibbs").improve_labels, labels, gains if check else None
        )
        if not check:
            return None
        gain = call.total(gains)
        if tol <= LOCAL_MINIMUM:  # spares a pass for the energy
            return np.where(gain > 0, np.inf, 0.0)
        return relative(gain, call.reduced_energy(labels))

    return call.iterate(
        iteration,
        lambda: call.lattice.unpack_labels(labels),
        name="icm",
        max_iter=max_iter,
        tol=tol,
        callback=callback,
        progress=progress,
    )
