"""Train in three stages, each from the last: per pixel, then the edges, then everything.

A classifier's errors come in patches, so an image holds far less evidence than it has pixels. The
last stage can then fit the quirks of a few images, and lose to the first on all others. The second
has too few weights for that, so the result leaves it only as far as the images agree on the third.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latticemrf.backends.arrays import Array
from latticemrf.backends.lbfgs import Point
from latticemrf.grid.learning.descent import iterates
from latticemrf.grid.learning.loss import loss_maps, marginal_loss
from latticemrf.grid.learning.stacks import Stack
from latticemrf.grid.learning.weights import Coordinates, Weights

N_STAGES = 3
# The second stage takes a sample of about this many labelled pixels, if there are twice as many.
_SAMPLE_PIXELS = 150_000
# A step of 1 moves the edges' weights by this much.
_EDGE_UNIT = 0.5
_LEAST_SAMPLE = 4  # in stacks
# From this share on, the joint fit is taken whole. Its scores are small, so even a little of the
# second stage's would shift them.
_BEYOND_DOUBT = 0.95


class Fit(NamedTuple):
    weights: Weights
    n_iter: int
    converged: bool
    joint_share: float = 0.0
    scale: float = 1.0  # of the scores, against those of logistic regression


@dataclass(frozen=True)
class Training:
    stacks: Sequence[Stack]
    coordinates: Coordinates
    c2: float
    max_iter: int
    tol: float
    advance: Callable[[], None]

    def run(self, zero: Weights, joint: bool | None, seeds: np.random.RandomState) -> Fit:
        """Return weights shaped as `zero`. If `joint` is None, the images decide."""
        classifier = self._fit_pixels(zero)
        smoothed = self._fit_coupled(self._sample(seeds), classifier, is_joint=False)
        if not zero.is_potts:
            smoothed = smoothed._replace(weights=_as_tables(smoothed.weights, zero))
        if joint is False:
            return smoothed._replace(converged=classifier.converged and smoothed.converged)
        whole = self._fit_coupled(self.stacks, smoothed, is_joint=True)
        share = 1.0 if joint else self._trust(whole.weights, smoothed.weights)
        blend = share * whole.weights.flat() + (1 - share) * smoothed.weights.flat()
        return whole._replace(weights=zero.like(blend), joint_share=share)

    def _fit_pixels(self, zero: Weights) -> Fit:
        """Fit logistic regression."""
        start = Weights(zero.pixels, np.zeros(zero.edges.shape[-1]))

        def evaluate(position: Array) -> Point:
            loss, slopes = self._loss(self.stacks, start.like(position), coupled=False)
            return Point(position, loss, slopes.flat())

        # These iterations are cheap, and the second stage cannot make up for them.
        position, n_iter, converged = self._descend(evaluate, start.flat(), self.tol / 100)
        return Fit(start.like(position), n_iter, converged)

    def _fit_coupled(self, stacks: Sequence[Stack], start: Fit, *, is_joint: bool) -> Fit:
        """Fit the edges' weights and a scale for the scores, and if `is_joint` the scores too.

        As the coupling grows, it amplifies the scores, which must then shrink. The logarithm of
        their scale is a coordinate of its own, which straightens that valley of the loss.
        """
        first = start.weights

        def weights_at(position: Array) -> Weights:
            moves = first.like(position[1:])
            pixels = np.exp(position[0]) * (first.pixels + start.scale * moves.pixels)
            return Weights(pixels, first.edges + _EDGE_UNIT * moves.edges)

        @np.errstate(invalid="ignore")
        def evaluate(position: Array) -> Point:
            weights = weights_at(position)
            loss, slopes = self._loss(stacks, weights)
            unit = np.exp(position[0]) * start.scale if is_joint else 0.0
            by_moves = Weights(unit * slopes.pixels, _EDGE_UNIT * slopes.edges).flat()
            return Point(
                position, loss, np.append((slopes.pixels * weights.pixels).sum(), by_moves)
            )

        position, n_iter, converged = self._descend(
            evaluate, np.zeros(1 + len(first.flat())), self.tol
        )
        scale = start.scale * np.exp(position[0])
        return Fit(weights_at(position), n_iter, converged, scale=scale)

    def _loss(
        self, stacks: Sequence[Stack], weights: Weights, *, coupled: bool = True
    ) -> tuple[float, Weights]:
        """Return the penalised loss and its gradient. A sample stands for all the images."""
        factor = _count_known(self.stacks) / _count_known(stacks)
        loss, slopes = marginal_loss(stacks, weights, coupled=coupled)
        penalty, by_penalty = self.coordinates.penalty(weights)
        gradient = factor * slopes + self.c2 * by_penalty.flat()
        loss = factor * loss + self.c2 * penalty
        # A step that is far too long may overflow. The line search then shortens it.
        is_finite = np.isfinite(loss) and np.isfinite(gradient).all()
        return loss if is_finite else np.inf, weights.like(gradient)

    def _descend(
        self, evaluate: Callable[[Array], Point], start: Array, tol: float
    ) -> tuple[Array, int, bool]:
        for n_iter, (position, converged) in enumerate(iterates(evaluate, start, tol)):
            if converged or n_iter == self.max_iter:
                return position, n_iter, converged
            self.advance()
        raise AssertionError("the last iterate has converged")

    def _sample(self, seeds: np.random.RandomState) -> Sequence[Stack]:
        count = -(-len(self.stacks) * _SAMPLE_PIXELS // _count_known(self.stacks))
        count = max(count, _LEAST_SAMPLE)
        if 2 * count > len(self.stacks):
            return self.stacks
        return [self.stacks[index] for index in seeds.permutation(len(self.stacks))[:count]]

    def _trust(self, new: Weights, old: Weights) -> float:
        """Return how far to go from `old` to `new`: James and Stein's ``1 - 1 / t**2``.

        t is the mean fall in an image's loss, over its standard error. It is 1 if only one gains.
        """
        is_alone = sum(len(stack.chosen) for stack in self.stacks) == 1
        gains = []
        for stack in self.stacks:
            for gain in loss_maps(stack, old) - loss_maps(stack, new):
                blocks = _corners(gain) if is_alone else [gain]
                gains += [float(each.sum(dtype=np.float64)) for each in blocks if each.any()]
        if len(gains) < 2 or (mean := np.mean(gains)) <= 0:
            return 0.0
        share = float(1 - np.var(gains, ddof=1) / len(gains) / mean**2)
        return 1.0 if share > _BEYOND_DOUBT else max(share, 0.0)


def _count_known(stacks: Sequence[Stack]) -> int:
    return sum(stack.n_known for stack in stacks)


def _as_tables(potts: Weights, zero: Weights) -> Weights:
    differ = 1 - np.eye(len(potts.pixels))
    return Weights(potts.pixels, zero.edges + differ[..., None] * potts.edges)


def _corners(image: Array) -> Iterator[Array]:
    halves = ((slice(side // 2), slice(side // 2, None)) for side in image.shape)
    return (image[corner] for corner in itertools.product(*halves))
