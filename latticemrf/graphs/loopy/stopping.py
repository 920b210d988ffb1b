"""Judge how far sum-product's beliefs have yet to move.

One iteration's change does not tell: along strongly coupled variables, weak evidence adds up a
little at a time for hundreds of iterations.
"""

import math

# A change is taken to last for at most this many iterations.
_LONGEST_DRIFT = 1e6
# Rounding alone can keep up a change of this size.
_ROUNDING = 1e-13


class Drift:
    """Extrapolates the largest change of a log belief, as a geometric series."""

    def __init__(self, stiffness: float) -> None:
        self.remaining = math.inf  # at the rate of decay that was last seen
        self._last_iter, self._last_change = 0, 0.0
        # A table whose logs span s passes on at most tanh(s / 2) of a change (Birkhoff).
        self._slowest = min((1 + math.exp(min(stiffness, 100))) / 2, _LONGEST_DRIFT)

    def update(self, n_iter: int, change: float) -> float:
        """Note a change. Return what would remain if it hid a drift as slow as the tables allow."""
        duration = _LONGEST_DRIFT
        if change < _ROUNDING:
            duration = 1.0
        elif change < self._last_change:
            rate = (change / self._last_change) ** (1 / (n_iter - self._last_iter))
            duration = 1 / max(1 - rate, 1 / _LONGEST_DRIFT)
        self._last_iter, self._last_change, self.remaining = n_iter, change, change * duration
        return self.remaining if change < _ROUNDING else change * max(duration, self._slowest)
