"""Orthant-wise L-BFGS (OWL-QN, Andrew and Gao 2007), for a smooth loss plus an L1 penalty.

The penalty is linear within an orthant, so each step stays in one, and a coordinate that would
cross 0 stops there. Two things differ from the paper, and save up to half the iterations. Curvature
is estimated among the coordinates that are free to move. And a coordinate that is not 0 may move
against its own slope, as correlated ones must, unless that step fails.

Cutting a step back to the orthant ruins it where the loss is stiff, as along the mean of dense
features. So the cut is made in the norm of a `Curvature` that the caller knows.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import MEMORY, Plateau, Point, dot

_SUFFICIENT_DECREASE = 1e-4
_FREE_TRIALS, _ALIGNED_TRIALS = 6, 50
_MOST_CUTS = 8


class Curvature(Protocol):
    """A guess B at the Hessian, up to a factor. `free` holds ascending indices of coordinates."""

    def precondition(self, vector: Array, free: Array) -> Array:
        """Solve ``B[free, free] x = vector``."""

    def restrict(self, whole: Array, free: Array) -> Array:
        """Return ``x[free]`` for the x that is 0 elsewhere, and nearest to `whole` in B's norm."""


def descend(
    evaluate: Callable[[Array], Point],
    start: Array,
    penalties: Array,
    guess: Curvature,
    tol: float,
    noise: float,
) -> Iterator[tuple[Point, bool]]:
    """Minimise ``evaluate(x).loss + penalties @ abs(x)``, and yield as `lbfgs.descend` does.

    A point's loss includes the penalty, and its gradient does not.
    """
    xp = arrays.namespace(start)

    def penalised(position: Array) -> Point:
        point = evaluate(position)
        return point._replace(loss=point.loss + dot(penalties, abs(position)))

    point, plateau = penalised(start), Plateau(tol)
    history: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    while True:
        yield point, plateau.is_reached(point.loss)
        free = xp.flatnonzero((point.position != 0) | (abs(point.gradient) > penalties))
        position, gradient = point.position[free], point.gradient[free]
        orthant = xp.sign(xp.where(position != 0, position, -gradient))
        slopes = gradient + orthant * penalties[free]  # the pseudo-gradient
        direction = _direction(history, slopes, free, guess)
        aligned = xp.where(direction * slopes < 0, direction, 0.0)
        line = penalised, guess, point, free, orthant, slopes
        reached = _search(*line, direction, _FREE_TRIALS) or _search(
            *line, aligned, _ALIGNED_TRIALS
        )
        if reached is None:
            if abs(dot(direction, slopes)) <= max(plateau.margin(point.loss), noise):
                yield point, True
            return
        history.append((reached.position - point.position, reached.gradient - point.gradient))
        point = reached


def _direction(
    history: deque[tuple[Array, Array]], slopes: Array, free: Array, guess: Curvature
) -> Array:
    """Run the two-loop recursion of L-BFGS on the free coordinates."""
    direction, pairs = -slopes, []
    for whole_step, whole_change in reversed(history):
        step, change = guess.restrict(whole_step, free), whole_change[free]
        if (curvature := dot(step, change)) > 0:
            share = dot(step, direction) / curvature
            direction -= share * change
            pairs.append((step, change, curvature, share))
    direction = guess.precondition(direction, free)
    if not pairs:
        return direction / (math.sqrt(abs(dot(direction, slopes))) or 1.0)
    _, change, curvature, _ = pairs[0]
    direction *= curvature / (abs(dot(change, guess.precondition(change, free))) or curvature)
    for step, change, curvature, share in reversed(pairs):
        direction += (share - dot(change, direction) / curvature) * step
    return direction


def _search(
    evaluate: Callable[[Array], Point],
    guess: Curvature,
    start: Point,
    free: Array,
    orthant: Array,
    slopes: Array,
    direction: Array,
    n_trials: int,
) -> Point | None:
    """Halve the step until, cut back to the orthant, it lowers the loss enough."""
    origin = start.position[free]
    for halvings in range(n_trials):
        position = start.position.copy()
        position[free] = origin + direction * 0.5**halvings
        position = _cut_back(position, guess, free, orthant)
        if (expected := dot(slopes, position[free] - origin)) < 0:
            trial = evaluate(position)
            if trial.loss < start.loss + _SUFFICIENT_DECREASE * expected:
                return trial
    return None


def _cut_back(target: Array, guess: Curvature, free: Array, orthant: Array) -> Array:
    """Stop at 0 what leaves the orthant. The rest makes up for that, and may leave it in turn."""
    xp, values = arrays.namespace(target), target[free]
    for _ in range(_MOST_CUTS):
        inside = xp.flatnonzero(values * orthant > 0)
        if len(inside) == len(free):
            break
        free, orthant = free[inside], orthant[inside]
        values = guess.restrict(target, free)
    position = xp.zeros(len(target))
    position[free] = xp.where(values * orthant > 0, values, 0.0)
    return position
