"""What the optimisers report."""

from typing import NamedTuple

from latticemrf.backends.arrays import Array


class Iterate(NamedTuple):
    """Where an optimiser stands."""

    weights: Array
    loss: float
    converged: bool
