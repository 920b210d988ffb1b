"""A fixed number of mean-field iterations as a differentiable function, on any backend's steps.

With ``Q[0] = softmax(scores)``, each iteration computes::

    messages[t] = -sum(weight * K @ Q[t]) @ compatibility
    Q[t + 1] = softmax(scores + messages[t])

The gradients are exact for the lattice's K, and not for the Gaussian that it approximates. A width
or a feature moves pixels within their simplices, which changes their barycentric weights. That it
also makes vertices come and go, at isolated values, has no derivative.
"""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.memory import require_memory
from latticemrf.imaging.refinement import permutohedral


class Gradients(NamedTuple):
    """One for each argument of `UnrolledField`, in its shape. All kernels' sigmas are in a row."""

    scores: Array
    guide: Array
    sigmas: Array
    weights: Array
    compatibility: Array


class UnrolledField:
    """Mean-field from `scores` ``(B, ..., L)``, on a finite `guide` ``(B, ..., C)``.

    Each kernel has a list of `sigmas`, as `build_lattice` takes them, and one of the `weights`.
    `compatibility` is symmetric. Arrays are contiguous float32, on the backend of `steps`.
    """

    def __init__(
        self,
        steps: ModuleType,
        scores: Array,
        guide: Array,
        sigmas: Sequence[Sequence[float]],
        weights: Array,
        compatibility: Array,
        n_iter: int,
    ) -> None:
        self._steps, self._xp, self._n_iter = steps, arrays.namespace(scores), n_iter
        self._shape, self._scores = scores.shape, _as_rows(scores)
        self._guide, self._sigmas = guide, sigmas
        self._weights, self._compatibility = weights, compatibility
        self._lattices = [steps.build_lattice(guide, each) for each in sigmas]

    def messages(self) -> Array:
        """Return the last iteration's messages, in the shape of the scores."""
        require_memory(self._xp, 4 * self._scores.nbytes, f"mean-field on {self._describe()}")
        (last,) = self._distributions(self._n_iter - 1)
        support = self._weighted([self._steps.gaussian_filter(k, last) for k in self._lattices])
        return _product(support, -self._compatibility).reshape(self._shape)

    def backward(self, upstream: Array) -> Gradients:
        """Return the gradients of ``sum(upstream * messages())``. It runs the iterations again."""
        xp, steps, n_labels = self._xp, self._steps, self._shape[-1]
        n_bytes = (self._n_iter + 7) * self._scores.nbytes
        require_memory(xp, n_bytes, f"the gradient of {self._n_iter} steps on {self._describe()}")
        history = [each.copy() for each in self._distributions(0)]
        n_pixels = self._scores.size // n_labels
        slopes = [xp.zeros((len(each) + 1, n_pixels), np.float32) for each in self._sigmas]
        of_scores, of_table = xp.zeros_like(self._scores), xp.zeros_like(self._compatibility)
        upstream, support = _as_rows(upstream), -self._compatibility
        while history:
            distributions = history.pop()
            sent = _product(distributions, support)
            returned = self._weighted(
                [
                    steps.filter_backward(lattice, sent, upstream, total)
                    for lattice, total in zip(self._lattices, slopes, strict=True)
                ]
            )
            with one_blas_thread():
                of_table -= distributions.reshape(-1, n_labels).T @ returned.reshape(-1, n_labels)
            upstream = _product(returned, support)
            upstream -= xp.einsum("...l,...l->...", upstream, distributions)[..., None]
            upstream *= distributions
            of_scores += upstream
        return Gradients(of_scores.reshape(self._shape), *self._of_kernels(slopes), of_table)

    def _distributions(self, first: int) -> Iterator[Array]:
        """Yield the Q before each iteration from `first` on. The next may overwrite it."""
        kernels = [
            (lattice, self._xp.repeat(self._weights[k : k + 1], len(self._scores)))
            for k, lattice in enumerate(self._lattices)
        ]
        field = self._steps.start_field(self._scores, True, kernels, self._compatibility, first)
        for n_done in range(self._n_iter):
            if n_done:
                self._steps.update_field(field, False, n_done == self._n_iter - 1)
            if n_done >= first:
                yield self._steps.field_probabilities(field)

    def _weighted(self, terms: list[Array]) -> Array:
        """Return the sum of each kernel's term times its weight. The terms are overwritten."""
        for k, term in enumerate(terms):
            term *= self._weights[k]
            if k:
                terms[0] += term
        return terms[0]

    def _of_kernels(self, slopes: list[Array]) -> tuple[Array, Array, Array]:
        """Return the gradients of the guide, the sigmas and the weights."""
        xp, shape = self._xp, self._shape[:-1]
        places = [xp.arange(side).reshape(-1, *[1] * k) for k, side in enumerate(shape[:0:-1])]
        features = [*places, *xp.moveaxis(self._guide, -1, 0)]
        of_guide, of_sigmas, of_weights = xp.zeros_like(self._guide), [], []
        for k, (lattice, sigmas) in enumerate(zip(self._lattices, self._sigmas, strict=True)):
            of_positions, of_weight = self._through_lattice(lattice, slopes[k])
            of_weights.append(of_weight)
            chain = xp.asarray(permutohedral.position_slopes(sigmas).astype(np.float32))
            with one_blas_thread():
                of_features = ((chain * self._weights[k]) @ of_positions).reshape(-1, *shape)
            for gradient, feature, sigma in zip(of_features, features, sigmas, strict=False):
                of_sigmas.append((gradient * feature).sum(dtype=np.float64) / -sigma)
            if len(sigmas) > len(places):
                of_guide += xp.moveaxis(of_features[len(places) :], 0, -1)
        return of_guide, *(xp.stack(each).astype(np.float32) for each in (of_sigmas, of_weights))

    def _through_lattice(self, lattice: Any, slopes: Array) -> tuple[Array, Array]:
        """Return the gradients of the positions ``(d, N)`` at weight 1, and of the weight.

        `slopes` is the gradient of the lattice's weights, and is overwritten. Those weights are
        barycentric ones times a normaliser ``n = (G @ 1) ** -0.5``, and ``G @ 1 = K @ (1 / n) / n``
        depends on them too.
        """
        xp = self._xp
        corners, weights, ahead = self._steps.simplices(lattice)
        normaliser, of_log_normaliser = weights.sum(axis=0), (slopes * weights).sum(axis=0)
        column = (*self._scores.shape[:3], 1)
        of_density = (-0.5 * of_log_normaliser * normaliser).reshape(column)
        self._steps.filter_backward(lattice, (1 / normaliser).reshape(column), of_density, slopes)
        # Moving along an axis shifts weight across the simplex's one edge along that axis.
        shifts = (xp.roll(slopes, -1, axis=0) - slopes) * normaliser
        following = xp.roll(corners, -1, axis=0)
        of_positions = [(shifts * (step.take(corners) == following)).sum(0) for step in ahead[:-1]]
        # K is quadratic in the normalisers, and the messages are linear in the kernel's weight.
        return xp.stack(of_positions), of_log_normaliser.sum(dtype=np.float64) / 2

    def _describe(self) -> str:
        return f"{self._scores.size:,} logits"


def _as_rows(values: Array) -> Array:
    """Return a batch of images or volumes as ``(B, rows, W, L)``."""
    return values.reshape(len(values), -1, *values.shape[-2:])


def _product(values: Array, table: Array) -> Array:
    with one_blas_thread():
        return (values.reshape(-1, len(table)) @ table).reshape(values.shape)
