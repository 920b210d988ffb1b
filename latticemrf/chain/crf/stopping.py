"""What the optimisers report, and when they have converged."""

import math
from collections import deque
from typing import NamedTuple

from latticemrf.backends.arrays import Array

_PERIOD = 10


class Iterate(NamedTuple):
    """Where an optimiser stands."""

    weights: Array
    loss: float
    converged: bool


class Plateau:
    """CRFsuite's rule: the loss has changed by less than `tol` of itself in 10 iterations."""

    def __init__(self, tol: float) -> None:
        self._tol, self._losses = tol, deque([math.inf], _PERIOD)

    def margin(self, loss: float) -> float:
        """Return the change that counts as none. With no penalty, the loss may tend to 0."""
        return self._tol * max(loss, 1)

    def is_reached(self, loss: float) -> bool:
        """Record the loss of one more iteration."""
        change = abs(self._losses[0] - loss)
        self._losses.append(loss)
        return change < self.margin(loss)
