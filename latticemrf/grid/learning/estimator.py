"""The scikit-learn estimator for conditional random fields on a grid."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.memory import require_memory
from latticemrf.backends.predictions import Predictions
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.random_state import read_random_state
from latticemrf.backends.selection import Backend, choose_backend
from latticemrf.grid.belief_propagation.solver import sum_product
from latticemrf.grid.learning import images as reading
from latticemrf.grid.learning.beliefs import beliefs
from latticemrf.grid.learning.costs import Costs
from latticemrf.grid.learning.draws import PersistentChain
from latticemrf.grid.learning.edge_features import require_image_connectivity
from latticemrf.grid.learning.images import Image
from latticemrf.grid.learning.likelihood import Inference, LikelihoodGradient
from latticemrf.grid.learning.optimisers import ADAM_SETTINGS, Iterates, adam, lbfgs
from latticemrf.grid.learning.pseudo_likelihood import PseudoLikelihood
from latticemrf.grid.learning.stacks import Stack, make_stacks, stack_size
from latticemrf.grid.learning.targets import count_known, number_labels, read_labels
from latticemrf.grid.learning.weights import Coordinates, Weights, combine
from latticemrf.grid.learning.whitening import find_whitening
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.results import Marginals

_CHOICES = {"objective": ("bp", "gibbs", "pseudo-likelihood"), "pairwise": ("potts", "table")}


class GridCRF(BaseEstimator):  # type: ignore[misc]
    """A conditional random field that labels the pixels of images.

    With features ``x[p]`` at pixel p and ``g[p, q]`` on the edge to its neighbour q, labels y have
    probability proportional to ``exp(-E(y))``, where::

        E(y) = -sum_p (coef_[y_p] @ x[p] + intercept_[y_p]) + sum_(p,q) V_pq(y_p, y_q)
        V_pq(a, b) = (edge_coef_ @ g[p, q]) [a != b]              for pairwise="potts"
        V_pq(a, b) = edge_coef_[direction, a, b] @ g[p, q]        for pairwise="table"

    Training minimises the objective plus ``c2 (|coef_|^2 + |edge_coef_|^2)``.

    ``X`` is a list of images of any sizes, or an array of shape ``(B, H, W, F)``. An image is an
    array ``(H, W, F)`` or ``(H, W)``, or a tuple of that and its edge features: one array per
    direction, shaped as the `weights` of a `GridMRF` with a last axis of G. They default to the
    `contrast_features` of the pixel features, each divided by its standard deviation in training.
    ``y`` has an array ``(H, W)`` of integers or bools for each image.

    Parameters
    ----------
    objective : {"bp", "gibbs", "pseudo-likelihood"}
        ``-log P(y)``, with expectations from belief propagation or from Gibbs sampling; or
        ``-sum_p log P(y_p | its neighbours' labels)``, which is far quicker but trusts
        neighbours too much where the features are weak.
    pairwise : {"potts", "table"}
        One cost for any two labels that differ, or one for each direction and pair of labels.
    connectivity : {4, 8}
        The number of neighbours.
    c2 : float
        The weight of the L2 penalty, at least 0.
    ignore_label : int or None
        The label of pixels whose class is unknown. The likelihood sums over their classes, and
        the pseudo-likelihood leaves out their terms and their neighbours'.
    max_iter : int
        The steps of Adam for the likelihood, or the most iterations of L-BFGS for the
        pseudo-likelihood.
    tol : float
        L-BFGS stops once the loss changes by less than this share of itself in 10 iterations.
        Adam warns if it ends with a steady gradient above this per labelled pixel. 0 never warns.
    random_state : int, RandomState, Generator or None
        It seeds ``"gibbs"``.
    backend : {"cuda", "numba", "numpy"} or None
    progress : bool
        Draw a bar while training.

    Attributes
    ----------
    classes_ : array of shape (L,)
        The labels, sorted: bool if all of `y` was, and otherwise int64.
    coef_ : array of shape (L, F)
    intercept_ : array of shape (L,)
    edge_coef_ : array of shape (G,) or (connectivity // 2, L, L, G)
        A table's row is the label of the upper pixel, or the left one within a row.
    n_iter_ : int
        The iterations that were run.

    Notes
    -----
    Training searches in whitened coordinates, so features need no scaling.

    References
    ----------
    Lafferty, McCallum and Pereira, "Conditional random fields: probabilistic models for segmenting
    and labeling sequence data", ICML 2001.

    Besag, "Statistical analysis of non-lattice data", The Statistician 24(3), 1975.

    Tieleman, "Training restricted Boltzmann machines using approximations to the likelihood
    gradient", ICML 2008.

    Examples
    --------
    >>> import numpy as np
    >>> from latticemrf.grid.learning import GridCRF
    >>> truth = np.indices((40, 60)).sum(axis=0) // 20 % 2
    >>> seen, unseen = truth + np.random.default_rng(0).normal(0, 0.7, (2, 40, 60))
    >>> GridCRF().fit([seen], [truth]).score([unseen], [truth]) > 0.9
    True
    """

    classes_: Array
    coef_: Array
    intercept_: Array
    edge_coef_: Array
    n_iter_: int
    _connectivity: int  # as it was in training
    _contrast_scales: Array | None  # (F,), or None if edge features were given

    def __init__(
        self,
        *,
        objective: str = "bp",
        pairwise: str = "potts",
        connectivity: int = 4,
        c2: float = 1.0,
        ignore_label: int | None = None,
        max_iter: int = 150,
        tol: float = 1e-4,
        random_state: Any = None,
        backend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.objective = objective
        self.pairwise = pairwise
        self.connectivity = connectivity
        self.c2 = c2
        self.ignore_label = ignore_label
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights from images `X` and their labels `y`.

        Warns
        -----
        ConvergenceWarning
            If training stops before it has converged.
        """
        self._check_parameters()
        connectivity, c2 = int(self.connectivity), float(self.c2)
        images = reading.read_images(X, connectivity)
        classes, labels = number_labels(read_labels(y, images, self._ignored))
        n_known = sum(map(count_known, labels))
        n_pixels = sum(image_labels.size for image_labels in labels)
        backend = choose_backend(self.backend, images[0].origin, n_pixels * len(classes))
        with backend.activate(), one_blas_thread():
            zero = self._zero_weights(images, len(classes), backend)
            pixels, scales = find_whitening([i.pixels for i in images], c2, centred=True), None
            if images[0].edges is None:
                scales = 1 / np.where(pixels.spreads > 0, pixels.spreads, np.inf)
            images = [image.with_edges(scales, connectivity) for image in images]
            edges = find_whitening([e for i in images for e in i.edges or ()], c2, centred=False)
            coordinates = Coordinates(zero, pixels, edges)
            stacks = make_stacks(images, labels, coordinates, backend)
            iterates = self._iterates(stacks, coordinates, backend, classes, n_known)
            self.n_iter_, position = self._follow(iterates)
            self.coef_, self.intercept_, self.edge_coef_ = coordinates.coefficients(position)
        self.classes_ = classes
        self._connectivity, self._contrast_scales = connectivity, scales
        return self

    def build_mrf(self, image: Any) -> GridMRF:
        """Return the model of one item of ``X``, for any solver. Its label k is ``classes_[k]``."""
        check_is_fitted(self)
        checked = reading.read_image(image, "image", self._connectivity)
        mrf = self._model(checked)
        mrf._terms = replace(mrf._terms, origin=checked.origin)
        return mrf

    def predict(self, X: Any) -> Any:
        """Return each pixel's most probable class, in the dtype of `classes_`.

        A list of images gives a list of arrays ``(H, W)``, and a batch gives ``(B, H, W)``.
        """
        return self._answer(X, self._classes_of)

    def predict_proba(self, X: Any) -> Any:
        """Return `sum_product`'s marginals, ``(H, W, L)`` per image, ordered as `classes_`."""
        return self._answer(X, lambda image: self._marginals(image).probabilities)

    def score(self, X: Any, y: Any) -> float:
        """Return the share of pixels that `predict` labels as `y` does, of those not ignored."""
        check_is_fitted(self)
        images, n_right, n_known = reading.read_images(X, self._connectivity), 0, 0
        targets = read_labels(y, images, self._ignored)
        for image, (labels, known) in zip(images, targets, strict=True):
            with arrays.device_of(labels):
                n_right += int(((self._classes_of(image) == labels) & known).sum())
                n_known += int(known.sum())
        return n_right / n_known

    @property
    def _ignored(self) -> int | None:
        if self.ignore_label is None:
            return None
        return checks.whole_number(self.ignore_label, "ignore_label", -(2**63), 2**63 - 1)

    def _check_parameters(self) -> None:
        for name, choices in _CHOICES.items():
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {value!r}")
        for name in ("c2", "tol"):
            if checks.real_number(getattr(self, name), name) < 0:
                raise ValueError(f"{name} must be at least 0, not {getattr(self, name)}")
        require_image_connectivity(self.connectivity)
        checks.whole_number(self.max_iter, "max_iter")
        checks.flag(self.progress, "progress")
        read_random_state(self.random_state)

    def _zero_weights(self, images: list[Image], n_labels: int, backend: Backend) -> Weights:
        """Return weights of 0, if there is room to train them."""
        first, kinds = images[0], Neighbourhood.of(self.connectivity).n_kinds
        n_features = first.pixels.shape[-1] + 1
        n_edge_features = first.edges[0].shape[-1] if first.edges else 2
        table = (kinds, n_labels, n_labels) if self.pairwise == "table" else ()
        sizes = [math.prod(image.pixels.shape[:2]) for image in images]
        kept = n_features + 2 * kinds * n_edge_features + 2 * kinds + n_labels * n_edge_features
        temporary = (4 * kinds + 4) * n_labels + 4 * math.prod(table)
        at_once = min(sum(sizes), max(*sizes, stack_size(backend.xp) // n_labels))
        n_values = kept * sum(sizes) + temporary * at_once + 64 * math.prod(table) * n_edge_features
        purpose = f"training on {sum(sizes):,} pixels with {n_labels:,} classes"
        require_memory(backend.xp, 4 * (n_values + 8 * n_features**2), purpose)
        return Weights(np.zeros((n_labels, n_features)), np.zeros((*table, n_edge_features)))

    def _iterates(
        self,
        stacks: Iterator[Stack],
        coordinates: Coordinates,
        backend: Backend,
        classes: Array,
        n_known: int,
    ) -> Iterates:
        zero, c2, tol = coordinates.zero, float(self.c2), float(self.tol)
        seeds = read_random_state(self.random_state)

        def make_inference() -> Inference:
            if self.objective == "bp":
                return functools.partial(beliefs, backend=backend)
            return PersistentChain(backend, seeds.randint(2**31 - 1))

        if self.objective in ADAM_SETTINGS:
            gradient = LikelihoodGradient(stacks, zero, backend, make_inference)
            return adam(
                gradient,
                coordinates,
                c2,
                tol * n_known,
                self.max_iter,
                ADAM_SETTINGS[self.objective],
            )
        objective = PseudoLikelihood(stacks, zero, backend)
        if lacking := arrays.first_index(objective.counts == 0):
            raise ValueError(
                f"y has no pixel of class {classes[lacking]} whose neighbours are all labelled, "
                "as the pseudo-likelihood needs: use objective='bp' or 'gibbs'"
            )
        return lbfgs(objective, coordinates, c2, tol, n_known)

    def _follow(self, iterates: Iterates) -> tuple[int, Array]:
        with progress_bar("GridCRF", self.max_iter, self.progress) as advance:
            for n_iter, last in enumerate(iterates):
                position, converged = last
                if converged or n_iter == self.max_iter:
                    break
                advance()
        if self.tol and not converged:
            cause = f"at max_iter={n_iter}: raise it"
            if self.objective in ADAM_SETTINGS:
                cause += ", or raise c2 if strong couplings have frozen the model"
            elif n_iter < self.max_iter:
                cause = f"after {n_iter} iterations, as no step lowers the loss: raise c2"
            message = (
                f"GridCRF stopped short of converging {cause}. "
                "Its predictions may still be good: score them on held-out images"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return n_iter, position

    def _model(self, image: Image) -> GridMRF:
        """Build the model. Its results are NumPy or CuPy arrays, on the features' device."""
        n_edge_features = self.edge_coef_.shape[-1] if self._contrast_scales is None else None
        trained = reading.describe(self.coef_.shape[1], n_edge_features)
        if image.description != trained:
            raise ValueError(
                f"{image.name} has {image.description}, but this GridCRF was trained on {trained}"
                + image.hint(self.coef_.shape[1])
            )
        xp, weights = arrays.namespace(image.pixels), Weights(-self.coef_, self.edge_coef_)
        edges = image.with_edges(self._contrast_scales, self._connectivity).edges or ()

        def costs(factors: Array, features: Array) -> Array:
            return combine(factors, xp.moveaxis(features.astype(np.float64, copy=False), -1, 0))

        n_costs = len(self.classes_) + len(edges) * math.prod(self.edge_coef_.shape[1:-1])
        with arrays.device_of(image.pixels), one_blas_thread():
            n_pixels = math.prod(image.pixels.shape[:2])
            require_memory(xp, 16 * n_costs * n_pixels, f"the model of {image.name}")
            unary = costs(weights.pixels, image.pixels)
            unary -= arrays.beside(self.intercept_, unary)[:, None, None]
            pairs = [
                costs(weights.of_direction(kind), features) for kind, features in enumerate(edges)
            ]
            return Costs(unary, pairs).mrf()

    def _marginals(self, image: Image) -> Marginals:
        return sum_product(self._model(image), backend=self.backend)

    def _classes_of(self, image: Image) -> Array:
        labels = self._marginals(image).labels
        return arrays.beside(self.classes_, labels).take(labels)

    def _answer(self, X: Any, answer: Callable[[Image], Array]) -> ArrayLike:
        check_is_fitted(self)
        images = reading.read_images(X, self._connectivity)
        answers = []
        for image in images:
            with arrays.device_of(image.pixels):
                answers.append(answer(image))
        if images and reading.is_batch(X):
            with arrays.device_of(answers[0]):
                return images[0].origin.give_back(arrays.namespace(answers[0]).stack(answers))
        return Predictions(
            image.origin.give_back(result) for image, result in zip(images, answers, strict=True)
        )
