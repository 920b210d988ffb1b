"""L-BFGS for few weights and a costly loss, with a long memory and an early stop."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import Point, dot, search

_MEMORY = 40
# It has converged once this many iterations together lower the loss by less than `tol` of its
# first value. A share of the latest would never be reached where the labels can all be fitted.
_PERIOD = 3
# A smaller share of the loss is lost in float32's rounding.
_NOISE = 1e-7


def iterates(
    evaluate: Callable[[Array], Point], start: Array, tol: float
) -> Iterator[tuple[Array, bool]]:
    """Yield the start and each iterate, with whether it has converged."""
    point, losses, converged = evaluate(start), deque([math.inf], _PERIOD), False
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    margin = tol * point.loss
    while not converged:
        losses.append(point.loss)
        direction = _direction(pairs, point.gradient)
        slope = dot(direction, point.gradient)
        if not -slope > max(_NOISE * point.loss, margin / 100):
            break
        yield point.position, False
        if (reached := search(evaluate, point, direction, slope)) is None:
            break
        step, change = reached.position - point.position, reached.gradient - point.gradient
        if (product := dot(step, change)) > 0:
            pairs.append((step, change, product))
        point, converged = reached, losses[0] - reached.loss < margin
    yield point.position, True


def _direction(pairs: Sequence[tuple[Array, Array, float]], gradient: Array) -> Array:
    """Apply the estimate of the inverse Hessian, by the two-loop recursion."""
    if not pairs:
        return gradient / -(math.sqrt(dot(gradient, gradient)) or 1.0)
    direction, shares = -gradient, []
    for step, change, product in reversed(pairs):
        shares.append(dot(step, direction) / product)
        direction -= shares[-1] * change
    _, change, product = pairs[-1]
    direction *= product / dot(change, change)
    for step, change, product in pairs:
        direction += (shares.pop() - dot(change, direction) / product) * step
    return direction
