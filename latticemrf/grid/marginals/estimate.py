"""What each method finds, before it takes the shape of a model."""

from typing import NamedTuple

from latticemrf.backends.arrays import Array


class Estimate(NamedTuple):
    """The marginals of a flat batch. An item's row has all its variables' states, end to end."""

    probabilities: Array  # (items, states), on the backend
    standard_error: Array  # the same
    log_partition: Array | None  # (items,)
    n_iter: Array  # (items,), on the host
    converged: Array  # the same
    backend: str
