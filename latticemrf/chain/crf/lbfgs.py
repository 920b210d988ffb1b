"""Train a tagger by L-BFGS, or by OWL-QN if it has an L1 penalty."""

from collections.abc import Iterator

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import Point, descend, dot
from latticemrf.backends.selection import Backend
from latticemrf.chain.crf import owlqn as orthant_wise
from latticemrf.chain.crf.coordinates import ScaledCoordinates
from latticemrf.chain.crf.objective import ChainLikelihood, Problem
from latticemrf.chain.crf.stopping import Iterate


def lbfgs(
    problem: Problem, backend: Backend, c2: float, tol: float, start: Array | None = None
) -> Iterator[Iterate]:
    """Yield the start and each iterate. It ends early if no step lowers the loss.

    `start` is in `ScaledCoordinates`, and is 0 by default.
    """
    likelihood, coordinates = (
        ChainLikelihood(problem, backend),
        ScaledCoordinates(problem, backend, c2),
    )

    def evaluate(position: Array) -> Point:
        loss, gradient = _with_l2(likelihood, coordinates.weights(position), c2)
        return Point(position, loss, None if gradient is None else coordinates.gradient(gradient))

    position = backend.xp.zeros(problem.n_weights) if start is None else start
    for point, converged in descend(evaluate, position, tol, _noise(problem)):
        yield Iterate(coordinates.weights(point.position), point.loss, converged)


def owlqn(
    problem: Problem, backend: Backend, c1: float, c2: float, tol: float
) -> Iterator[Iterate]:
    """Yield as `lbfgs` does, from weights of 0, with ``c1 |weights|_1`` added to the loss."""
    likelihood = ChainLikelihood(problem, backend)
    coordinates = ScaledCoordinates(problem, backend, c2)
    scales = coordinates.scales

    def evaluate(position: Array) -> Point:
        loss, gradient = _with_l2(likelihood, position * scales, c2)
        return Point(position, loss, None if gradient is None else gradient * scales)

    start = backend.xp.zeros(problem.n_weights)
    with np.errstate(over="ignore"):
        penalties = backend.xp.minimum(c1 * scales, np.finfo(np.float64).max)
    for point, converged in orthant_wise.descend(
        evaluate, start, penalties, coordinates, tol, _noise(problem)
    ):
        yield Iterate(point.position * scales, point.loss, converged)


def _with_l2(likelihood: ChainLikelihood, weights: Array, c2: float) -> tuple[float, Array]:
    loss, gradient = likelihood.loss_and_gradient(weights)
    if gradient is None:
        return loss, None
    return loss + c2 * dot(weights, weights), gradient + 2 * c2 * weights


def _noise(problem: Problem) -> float:
    """Return the size of a change in the loss that rounding can hide."""
    return float(16 * np.finfo(problem.matrix.dtype).eps * len(problem.tags))
