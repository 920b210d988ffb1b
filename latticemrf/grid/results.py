"""What the solvers return."""

from dataclasses import dataclass

from latticemrf.backends.arrays import ArrayLike


@dataclass(frozen=True, eq=False, kw_only=True)
class Labeling:
    """One label per pixel, found by lowering the energy.

    Attributes
    ----------
    labels : int32 array of shape (..., H, W)
    energy : float or float64 array of shape (...)
        ``mrf.energy(labels)``.
    lower_bound : float, array or None
        No labeling has less energy than this. None if the solver gives no bound.
    n_iter : int or array of shape (...)
        The sweeps run, which are the same for every item of a batch.
    converged : bool or array of shape (...)
        Whether the solver's stopping rule was met. It does not mean a global minimum.
    backend : str
        The backend that did the work.
    """

    labels: ArrayLike
    energy: ArrayLike
    lower_bound: ArrayLike | None
    n_iter: ArrayLike
    converged: ArrayLike
    backend: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Marginals:
    """Each pixel's distribution over the labels.

    Attributes
    ----------
    probabilities : float32 array of shape (..., H, W, L)
        Estimates of P(x_p = a), exactly 0 for a forbidden label.
    standard_error : float32 array of shape (..., H, W, L) or None
        The likely error of each probability from `marginals`, which is 0 where it is exact. The
        other solvers give None.
    labels : int32 array of shape (..., H, W)
        Each pixel's most probable label.
    log_partition : float, float64 array of shape (...) or None
        An estimate of ``log sum_x exp(-E(x) / temperature)``: a lower bound from
        `mean_field`, Bethe's estimate from `sum_product`, and None from `gibbs`. From
        `marginals` it is exact, or None if the model was sampled.
    n_iter : int or array of shape (...)
        The sweeps run, which only `marginals` lets differ between the items of a batch.
    converged : bool or array of shape (...)
        Whether the solver's stopping rule was met. `gibbs` has none, and reports False.
    backend : str
        The backend that did the work.
    """

    probabilities: ArrayLike
    standard_error: ArrayLike | None = None
    labels: ArrayLike
    log_partition: ArrayLike | None
    n_iter: ArrayLike
    converged: ArrayLike
    backend: str
