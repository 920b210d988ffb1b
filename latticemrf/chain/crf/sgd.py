"""Minibatch stochastic gradient descent, with AdaGrad's rate for each weight."""

import math
from collections.abc import Iterator

import numpy as np

from latticemrf.backends.selection import Backend
from latticemrf.chain.crf.lbfgs import Iterate
from latticemrf.chain.crf.objective import Likelihood, Problem

RATE = 0.3


def sgd(
    problem: Problem,
    backend: Backend,
    c2: float,
    tol: float,
    batch_size: int,
    rng: np.random.RandomState,
) -> Iterator[Iterate]:
    """Yield the start, and the weights after each pass over the data.

    The batches are drawn once and visited in a new order each pass. A weight's penalty is shared
    among the batches that use it, so a step touches no other weight.
    """
    xp, items = backend.xp, rng.permutation(np.flatnonzero(np.diff(problem.offsets)))
    whole, uses = Likelihood(problem, backend), xp.zeros(problem.n_weights)
    batches = list(map(whole.select, np.array_split(items, math.ceil(len(items) / batch_size))))
    for _, places in batches:
        uses[places] += 1
    penalties = 2 * c2 / xp.maximum(uses, 1)
    sizes = problem.feature_sizes()
    rates, squares = backend.asarray(RATE / sizes), backend.asarray(sizes**2)
    weights, before = xp.zeros(problem.n_weights), math.inf
    while True:
        loss = sum(likelihood.loss(weights[places]) for likelihood, places in batches)
        loss += c2 * float((weights * weights).sum())
        yield Iterate(weights, loss, abs(before - loss) < tol * max(loss, 1))
        if loss > before:
            rates /= 2
        before = loss
        for index in rng.permutation(len(batches)):
            likelihood, places = batches[index]
            current = weights[places]
            gradient = likelihood.loss_and_gradient(current)[1] + penalties[places] * current
            squares[places] = total = squares[places] + gradient * gradient
            weights[places] = current - rates[places] * gradient / xp.sqrt(total)
