"""The loss ``-sum_p log P(y_p)``, of the marginals that a fixed number of sweeps find."""

from collections.abc import Sequence

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.threads import LARGEST_BAND, for_each_band
from latticemrf.grid.learning.stacks import Stack
from latticemrf.grid.learning.weights import Weights
from latticemrf.grid.unrolled.model import Model
from latticemrf.grid.unrolled.solver import Tape


def marginal_loss(
    stacks: Sequence[Stack], weights: Weights, *, coupled: bool
) -> tuple[float, Array]:
    """Return the loss and its flat gradient. Unless `coupled`, it is logistic regression's."""
    backend, parts = stacks[0].unrolling.backend, {}

    def run_band(first: int, stop: int) -> None:
        with backend.activate(), np.errstate(invalid="ignore", divide="ignore"):
            for index in range(first, stop):
                parts[index] = _of_stack(stacks[index], weights, coupled)

    if backend.name == "cuda":
        run_band(0, len(stacks))
    else:
        for_each_band(run_band, len(stacks), LARGEST_BAND)
    # They are added in order, so no thread count changes their sum.
    losses, gradients = zip(*(parts[index] for index in range(len(stacks))), strict=True)
    return sum(losses), sum(gradients)


def loss_maps(stack: Stack, weights: Weights) -> Array:
    """Return each pixel's loss, as ``(B, *sides)``. It is 0 where the label is unknown."""
    losses, _ = _cross_entropy(stack.unrolling.beliefs(_model(stack, weights)), stack.chosen)
    layout = stack.unrolling.layout
    maps = arrays.namespace(losses).empty((len(losses), 1, *layout.sides), losses.dtype)
    layout.unpack(losses, maps)
    return maps[:, 0]


def _of_stack(stack: Stack, weights: Weights, coupled: bool) -> tuple[float, Array]:
    by_edges = np.zeros_like(weights.edges)
    if coupled:
        tape = Tape(stack.unrolling, _model(stack, weights))
        losses, by_beliefs = _cross_entropy(tape.beliefs(), stack.chosen)
        by_scores, by_weights, by_tables = tape.backward(by_beliefs)
        if by_tables is None:
            by_edges = _correlate(by_weights[:, :, :, None], stack.edges)[0]
        else:
            by_edges = arrays.to_host(by_tables).transpose(0, 2, 3, 1)
    else:
        losses, by_scores = _cross_entropy(_scores(stack, weights), stack.chosen)
    loss = float(losses.sum(dtype=np.float64))
    return loss, Weights(_correlate(by_scores, stack.pixels), by_edges).flat()


def _scores(stack: Stack, weights: Weights) -> Array:
    return arrays.beside(weights.pixels.astype(np.float32), stack.pixels) @ stack.pixels


def _model(stack: Stack, weights: Weights) -> Model:
    scores = _scores(stack, weights)
    edge_coef = arrays.beside(weights.edges.astype(np.float32), scores)
    layout, shape = stack.unrolling.layout, (*scores.shape[:2], -1, scores.shape[-1])
    if weights.is_potts:
        return Model(layout, scores, (edge_coef[None] @ stack.edges).reshape(shape), None)
    tables = arrays.namespace(scores).ascontiguousarray(edge_coef.transpose(0, 3, 1, 2))
    return Model(layout, scores, stack.edges.reshape(shape), tables)


def _cross_entropy(beliefs: Array, chosen: Array) -> tuple[Array, Array]:
    """Return each site's loss, and its gradient by `beliefs`, which are overwritten."""
    xp, known = arrays.namespace(beliefs), chosen.any(axis=2, keepdims=True)
    beliefs -= beliefs.max(axis=2, keepdims=True)
    shares = xp.exp(beliefs)
    totals = shares.sum(axis=2, keepdims=True)
    losses = known * xp.log(totals) - (beliefs * chosen).sum(axis=2, keepdims=True)
    shares *= known / totals
    shares -= chosen
    return losses, shares


def _correlate(slopes: Array, features: Array) -> Array:
    """Sum the products of planes ``(..., A, pitch)`` and ``(..., B, pitch)`` as ``(A, B)``."""
    products = slopes @ features.swapaxes(-1, -2)
    return arrays.to_host(products.reshape(-1, *products.shape[-2:]).sum(axis=0, dtype=np.float64))
