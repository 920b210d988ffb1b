"""The scikit-learn estimator for conditional random fields on a grid."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.blas import one_blas_thread
from latticemrf.backends.cpu.threads import thread_count
from latticemrf.backends.memory import require_memory
from latticemrf.backends.predictions import Predictions
from latticemrf.backends.progress import progress_bar
from latticemrf.backends.public_calls import public_methods, warn
from latticemrf.backends.random_state import read_random_state
from latticemrf.backends.selection import choose_backend
from latticemrf.grid.belief_propagation.solver import sum_product
from latticemrf.grid.learning import images as reading
from latticemrf.grid.learning.images import Image
from latticemrf.grid.learning.stacks import make_stacks
from latticemrf.grid.learning.targets import number_labels, read_labels
from latticemrf.grid.learning.training import N_STAGES, Training
from latticemrf.grid.learning.weights import Coordinates, Weights
from latticemrf.grid.learning.whitening import find_whitening
from latticemrf.grid.model import GridMRF
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.pairwise import EdgeTables, Potts
from latticemrf.grid.results import Marginals
from latticemrf.grid.unrolled.layout import WARP_SIZE, layout_of
from latticemrf.grid.unrolled.solver import Unrolling


@public_methods
class GridCRF(BaseEstimator):  # type: ignore[misc]
    """A conditional random field that labels the pixels of images.

    With features ``x[p]`` at pixel p and ``g[p, q]`` on the edge to its neighbour q, labels y have
    probability proportional to ``exp(-E(y))``, where::

        E(y) = -sum_p (coef_[y_p] @ x[p] + intercept_[y_p]) + sum_(p,q) V_pq(y_p, y_q)
        V_pq(a, b) = (edge_coef_ @ g[p, q]) [a != b]              for pairwise="potts"
        V_pq(a, b) = edge_coef_[direction, a, b] @ g[p, q]        for pairwise="table"

    Training minimises ``-sum_p log P(y_p) + c2 (|coef_|^2 + |edge_coef_|^2)``. P(y_p) is the
    marginal that `predict_proba` gives, after `n_sweeps` of sum-product, and the gradient is taken
    through those sweeps.

    ``X`` is a list of images of any sizes, or an array of shape ``(B, H, W, F)``. An image is an
    array ``(H, W, F)`` or ``(H, W)``, or a tuple of that and its edge features: one array per
    direction, shaped as the `weights` of a `GridMRF` with a last axis of G. They default to the
    `contrast_features` of the pixel features, each divided by its standard deviation in training.
    ``y`` has an array ``(H, W)`` of integers or bools for each image. Volumes have ``(D, H, W)``
    in place of ``(H, W)``.

    Parameters
    ----------
    pairwise : {"potts", "table"}
        One cost for any two labels that differ, or one for each direction and pair of labels.
    connectivity : {4, 8, 6, 26}
        The number of neighbours. 6 and 26 take volumes.
    n_sweeps : int
        The sweeps of sum-product, in training and in prediction. Evidence travels up to two pixels
        in each.
    joint : {"auto", True, False}
        False keeps the weights of logistic regression, up to one factor, and learns Potts weights
        for them. True goes on to fit all weights together. "auto" blends the two by how evenly the
        training images gain from the joint fit, since a few images can mislead it.
    c2 : float
        The weight of the L2 penalty, at least 0.
    ignore_label : int or None
        The label of pixels whose class is unknown. They pass messages, and add nothing to the loss.
    max_iter : int
        The most iterations of L-BFGS in each stage of training.
    tol : float
        A stage stops once 3 iterations lower its loss by less than this share of the first value.
        0 never warns.
    random_state : int, RandomState, Generator or None
        Beyond 300,000 labelled pixels, it picks the images to which the edges are first fitted.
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
    joint_ : float
        The joint fit's share of the weights, from 0 to 1. At 0, a table has the form of Potts.
    n_iter_ : int
        The iterations of the last stage.

    Notes
    -----
    Training searches in whitened coordinates, so features need no scaling.

    References
    ----------
    Lafferty, McCallum and Pereira, "Conditional random fields: probabilistic models for segmenting
    and labeling sequence data", ICML 2001.

    Domke, "Learning graphical model parameters with approximate marginal inference", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 35(10), 2013.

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
    joint_: float
    n_iter_: int
    _connectivity: int  # as it was in training
    _contrast_scales: Array | None  # (F,), or None if edge features were given
    _n_sweeps: int | None = None  # as it was in training, or None to run until convergence

    def __init__(
        self,
        *,
        pairwise: str = "potts",
        connectivity: int = 4,
        n_sweeps: int = 16,
        joint: bool | Literal["auto"] = "auto",
        c2: float = 1.0,
        ignore_label: int | None = None,
        max_iter: int = 150,
        tol: float = 1e-3,
        random_state: Any = 0,
        backend: str | None = None,
        progress: bool = False,
    ) -> None:
        self.pairwise = pairwise
        self.connectivity = connectivity
        self.n_sweeps = n_sweeps
        self.joint = joint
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
        connectivity, c2, n_sweeps = int(self.connectivity), float(self.c2), int(self.n_sweeps)
        grid, images = Neighbourhood.of(connectivity), reading.read_images(X, connectivity)
        classes, labels = number_labels(read_labels(y, images, grid.axis_names, self._ignored))
        n_pixels = sum(image_labels.size for image_labels in labels)
        backend = choose_backend(self.backend, images[0].origin, n_pixels * len(classes))
        plans = [
            Unrolling("sum_product", n_sweeps, layout_of(grid, image.sides), len(classes), backend)
            for image in images
        ]
        with backend.activate(), one_blas_thread():
            zero = self._zero_weights(images, plans)
            pixels, scales = find_whitening([i.pixels for i in images], c2, centred=True), None
            if images[0].edges is None:
                scales = 1 / np.where(pixels.spreads > 0, pixels.spreads, np.inf)
            images = [image.with_edges(scales, connectivity) for image in images]
            edges = find_whitening([e for i in images for e in i.edges or ()], c2, centred=False)
            coordinates = Coordinates(pixels, edges)
            stacks = list(make_stacks(images, labels, plans, coordinates))
            joint = None if isinstance(self.joint, str) else bool(self.joint)
            with progress_bar("GridCRF", N_STAGES * self.max_iter, self.progress) as advance:
                training = Training(
                    stacks, coordinates, c2, self.max_iter, float(self.tol), advance
                )
                fit = training.run(zero, joint, read_random_state(self.random_state))
            self.coef_, self.intercept_, self.edge_coef_ = coordinates.coefficients(fit.weights)
        self.classes_, self.joint_, self.n_iter_ = classes, fit.joint_share, fit.n_iter
        self._connectivity, self._contrast_scales, self._n_sweeps = connectivity, scales, n_sweeps
        if self.tol and not fit.converged:
            message = (
                f"GridCRF stopped short of converging at max_iter={self.max_iter}: raise it. "
                "Its predictions may still be good: score them on held-out images"
            )
            warn(message, ConvergenceWarning)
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
        """Return the marginals after `n_sweeps`, ``(H, W, L)`` per image, ordered as `classes_`."""
        return self._answer(X, lambda image: self._marginals(image).probabilities)

    def score(self, X: Any, y: Any) -> float:
        """Return the share of pixels that `predict` labels as `y` does, of those not ignored."""
        check_is_fitted(self)
        images, n_right, n_known = reading.read_images(X, self._connectivity), 0, 0
        axes = Neighbourhood.of(self._connectivity).axis_names
        targets = read_labels(y, images, axes, self._ignored)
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
        if not isinstance(self.pairwise, str) or self.pairwise not in ("potts", "table"):
            raise ValueError(f"pairwise must be 'potts' or 'table', not {self.pairwise!r}")
        is_auto = isinstance(self.joint, str) and self.joint == "auto"
        if not is_auto and not isinstance(self.joint, bool | np.bool_):
            raise ValueError(f"joint must be 'auto', True or False, not {self.joint!r}")
        for name in ("c2", "tol"):
            if checks.real_number(getattr(self, name), name) < 0:
                raise ValueError(f"{name} must be at least 0, not {getattr(self, name)}")
        Neighbourhood.of(self.connectivity)
        checks.whole_number(self.n_sweeps, "n_sweeps", 1)
        checks.whole_number(self.max_iter, "max_iter")
        checks.flag(self.progress, "progress")
        read_random_state(self.random_state)

    def _zero_weights(self, images: list[Image], plans: list[Unrolling]) -> Weights:
        """Return weights of 0, if there is room to train them."""
        first, kinds = images[0], Neighbourhood.of(self.connectivity).n_kinds
        n_labels, backend = plans[0].n_labels, plans[0].backend
        n_features = first.pixels.shape[-1] + 1
        n_edge_features = first.edges[0].shape[-1] if first.edges else 2
        table = (kinds, n_labels, n_labels) if self.pairwise == "table" else ()
        n_pixels, n_entries = (
            sum(math.prod(i.sides) for i in images),
            math.prod(table) * n_edge_features,
        )
        kept = n_pixels * (n_features + 2 * kinds * n_edge_features + n_labels / 4)
        # The reference steps hold a table per edge, and the others one per warp at most.
        per_site = n_entries / (1 if backend.name == "numpy" else WARP_SIZE)
        per_stack = max(
            min(plan.items_at_once, len(images))
            * (plan.values_per_item() + per_site * math.prod(plan.layout.sides))
            for plan in plans
        )
        at_once = 1 if backend.name == "cuda" else min(thread_count(), len(images))
        n_values = kept + at_once * per_stack + 200 * n_entries + 8 * n_features**2
        purpose = f"training on {n_pixels:,} pixels with {n_labels:,} classes"
        require_memory(backend.xp, 4 * n_values, purpose)
        return Weights(np.zeros((n_labels, n_features)), np.zeros((*table, n_edge_features)))

    def _model(self, image: Image) -> GridMRF:
        """Build the model. Its results are NumPy or CuPy arrays, on the features' device."""
        n_edge_features = self.edge_coef_.shape[-1] if self._contrast_scales is None else None
        trained = reading.describe(self.coef_.shape[1], n_edge_features)
        if image.description != trained:
            raise ValueError(
                f"{image.name} has {image.description}, but this GridCRF was trained on {trained}"
                + image.hint(self.coef_.shape[1])
            )
        edges = image.with_edges(self._contrast_scales, self._connectivity).edges or ()
        n_costs = len(self.classes_) + len(edges) * math.prod(self.edge_coef_.shape[1:-1])
        with arrays.device_of(image.pixels), one_blas_thread():
            n_bytes = 16 * n_costs * math.prod(image.sides)
            require_memory(arrays.namespace(image.pixels), n_bytes, f"the model of {image.name}")
            unary = _weigh(image.pixels, -self.coef_)
            unary -= arrays.beside(self.intercept_, unary)
            if self.edge_coef_.ndim == 1:
                weights = [_weigh(features, self.edge_coef_) for features in edges]
                return GridMRF(unary, Potts(1.0), weights=weights, connectivity=self._connectivity)
            tables = EdgeTables(*map(_weigh, edges, self.edge_coef_))
            return GridMRF(unary, tables, connectivity=self._connectivity)

    def _marginals(self, image: Image) -> Marginals:
        if self._n_sweeps is None:
            return sum_product(self._model(image), backend=self.backend)
        return sum_product(self._model(image), max_iter=self._n_sweeps, tol=0, backend=self.backend)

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


def _weigh(features: Array, weights: Array) -> Array:
    """Sum over the last axis of both, in float64. The features' other axes come first."""
    rows = features.astype(np.float64, copy=False).reshape(-1, features.shape[-1])
    products = rows @ arrays.beside(weights.reshape(-1, features.shape[-1]).T, rows)
    return products.reshape(*features.shape[:-1], *weights.shape[:-1])
