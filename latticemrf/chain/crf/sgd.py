"""Minibatch stochastic gradient descent, with AdaGrad's rate for each weight, and averaging."""

import math
from collections.abc import Iterator

import numpy as np

from latticemrf.backends.selection import Backend
from latticemrf.chain.crf.objective import Likelihood, Problem
from latticemrf.chain.crf.sizes import feature_sizes, features_a_token
from latticemrf.chain.crf.stopping import Iterate, Plateau

# A token with more features moves its scores further, so the rate is lowered.
_RATE, _FEATURES_AT_FULL_RATE = 0.5, 16
# The average weighs step t by about t cubed, so it forgets the start.
_RECENCY = 4


def sgd(
    problem: Problem,
    backend: Backend,
    c2: float,
    tol: float,
    batch_size: int,
    rng: np.random.RandomState,
) -> Iterator[Iterate]:
    """Yield the start, and the averaged weights after each pass over the data.

    The batches are drawn once and visited in a new order each pass. A weight's penalty is shared
    among the batches that use it, so a step touches no other weight.
    """
    xp, items = backend.xp, rng.permutation(np.flatnonzero(np.diff(problem.offsets)))
    whole, uses = Likelihood(problem, backend), xp.zeros(problem.n_weights)
    batches = list(map(whole.select, np.array_split(items, math.ceil(len(items) / batch_size))))
    for _, places in batches:
        uses[places] += 1
    penalties = 2 * c2 / xp.maximum(uses, 1)
    sizes = feature_sizes(problem.matrix)
    crowding = max(features_a_token(problem.matrix, sizes) / _FEATURES_AT_FULL_RATE, 1)
    rate, sizes = _RATE / math.sqrt(crowding), problem.by_weight(sizes)
    rates, squares = backend.asarray(rate / sizes), backend.asarray(sizes**2)
    weights, average, visits = (xp.zeros(problem.n_weights) for _ in range(3))
    plateau = Plateau(tol)
    while True:
        loss = sum(likelihood.loss(average[places]) for likelihood, places in batches)
        loss += c2 * float((average * average).sum())
        yield Iterate(average, loss, plateau.is_reached(loss))
        for index in rng.permutation(len(batches)):
            likelihood, places = batches[index]
            current, mean = weights[places], average[places]
            gradient = likelihood.loss_and_gradient(current)[1]
            if gradient is None:
                return
            squares[places] = total = squares[places] + gradient * gradient
            step = rates[places] / xp.sqrt(total)
            # The penalty is taken implicitly, so that a large one cannot overshoot.
            weights[places] = current = (current - step * gradient) / (1 + step * penalties[places])
            visits[places] = count = visits[places] + 1
            average[places] = mean + (current - mean) * (_RECENCY / (count + (_RECENCY - 1)))
