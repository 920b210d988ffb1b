"""Lower a penalised loss: by L-BFGS where it is known, and by Adam where only its gradient is."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import Point, descend
from latticemrf.grid.learning.weights import Coordinates

# Each optimiser yields 0 and then each position, with whether it has converged.
Iterates = Iterator[tuple[Array, bool]]

# The change of the loss, a pixel, that float32's rounding can hide.
_NOISE = 1e-6
# The share of the mean squared slope that a step of Adam keeps.
_MEMORY = 0.9
# Gradients that keep their sign this steadily at the end are not noise about an optimum.
_STEADY = 0.9


class Pace(NamedTuple):
    """How boldly Adam moves."""

    rate: float  # the first step, in whitened units
    momentum: float


# A chain lags behind the weights, so bold steps overshoot to couplings that freeze it.
PACES = {"bp": Pace(0.4, 0.8), "gibbs": Pace(0.2, 0.5)}


def lbfgs(
    objective: Callable[[Array], tuple[float, Array]],
    coordinates: Coordinates,
    c2: float,
    tol: float,
    n_pixels: int,
) -> Iterates:
    """Descend until no step lowers the loss."""

    def evaluate(position: Array) -> Point:
        (loss, gradient), (penalty, slopes) = objective(position), coordinates.penalty(position)
        return Point(position, loss + c2 * penalty, gradient + c2 * slopes)

    for point, converged in descend(evaluate, coordinates.zero.flat(), tol, _NOISE * n_pixels):
        yield point.position, converged


def adam(
    gradient_at: Callable[[Array], Array],
    coordinates: Coordinates,
    c2: float,
    negligible: float,
    n_steps: int,
    pace: Pace,
) -> Iterates:
    """Take steps that shrink to nothing, and end at the mean of the last quarter.

    It has converged if each slope was then `negligible`, or had no steady sign.
    """
    position = coordinates.zero.flat()
    mean, square, late_sum, late_signs = np.zeros((4, len(position)))
    n_late = -(-n_steps // 4)
    for step in range(n_steps):
        yield position, False
        gradient = gradient_at(position) + c2 * coordinates.penalty(position)[1]
        mean += (1 - pace.momentum) * (gradient - mean)
        square += (1 - _MEMORY) * (gradient**2 - square)
        size = np.sqrt(square / (1 - _MEMORY ** (step + 1))) + 1  # one pixel's worth
        position = position - pace.rate * (1 - step / n_steps) ** 2 * mean / size
        if step >= n_steps - n_late:
            late_sum += position
            late_signs += gradient / np.maximum(abs(gradient), max(negligible, 1))
    yield late_sum / max(n_late, 1), bool(abs(late_signs).max() < _STEADY * n_late)
