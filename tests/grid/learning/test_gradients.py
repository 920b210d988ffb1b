"""The loss and its gradient: against enumeration on trees, and against prediction on loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latticemrf.backends.arrays import Origin
from latticemrf.backends.selection import choose_backend
from latticemrf.grid.learning import GridCRF
from latticemrf.grid.learning.images import read_images
from latticemrf.grid.learning.loss import loss_maps, marginal_loss
from latticemrf.grid.learning.stacks import make_stacks
from latticemrf.grid.learning.weights import Coordinates, Weights
from latticemrf.grid.learning.whitening import find_whitening
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.unrolled.layout import layout_of
from latticemrf.grid.unrolled.solver import Unrolling
from tests.grid.learning import enumeration

FORMS = [("potts", 2), ("potts", 3), ("table", 2), ("table", 3)]
N_SWEEPS = 3


class Case:
    """Random images and weights. The first image has a hidden pixel."""

    def __init__(self, backend, shapes, pairwise, n_labels, connectivity=4):
        rng, grid = np.random.default_rng(0), Neighbourhood.of(connectivity)
        self.X = [enumeration.random_image(rng, shape, connectivity) for shape in shapes]
        self.y = [rng.integers(n_labels, size=shape, dtype=np.int32) for shape in shapes]
        self.y[0][0, 1] = -1
        table = (connectivity // 2, n_labels, n_labels) if pairwise == "table" else ()
        self.weights = Weights(rng.normal(0, 0.5, (n_labels, 3)), rng.normal(0, 0.5, (*table, 2)))
        self.coordinates = Coordinates(
            find_whitening([pixels for pixels, _ in self.X], 1.0, centred=True),
            find_whitening([own for _, edges in self.X for own in edges], 1.0, centred=False),
        )
        chosen = choose_backend(backend, Origin(), 0)
        self._plans = [
            Unrolling("sum_product", N_SWEEPS, layout_of(grid, shape), n_labels, chosen)
            for shape in shapes
        ]

    def stacks(self):
        images = read_images(self.X, 2 * len(self.X[0][1]))
        return list(make_stacks(images, self.y, self._plans, self.coordinates))

    def assert_exact(self, coupled=True):
        def loss(position):
            coef, intercept, edge_coef = self.coordinates.coefficients(self.weights.like(position))
            weights, pairs = (
                (coef, intercept, coupled * edge_coef),
                zip(self.X, self.y, strict=True),
            )
            return sum(enumeration.marginal_loss(weights, *each) for each in pairs)

        found, gradient = marginal_loss(self.stacks(), self.weights, coupled=coupled)
        assert_allclose(found, loss(self.weights.flat()), rtol=1e-5)
        assert_allclose(gradient, enumeration.slopes(loss, self.weights.flat()), atol=1e-4)


@pytest.mark.parametrize(("pairwise", "n_labels"), FORMS)
def test_the_loss_is_exact_on_rows_and_columns(backend, pairwise, n_labels):
    Case(backend, [(1, 5), (1, 5), (4, 1), (1, 1)], pairwise, n_labels).assert_exact()


@pytest.mark.parametrize(("pairwise", "n_labels"), FORMS[:3])
def test_the_loss_is_exact_on_a_tree_of_diagonals(backend, pairwise, n_labels):
    case = Case(backend, [(2, 3), (2, 3)], pairwise, n_labels, connectivity=8)
    for _, (right, down, _, _) in case.X:
        right[...] = down[:, ::2] = 0
    case.assert_exact()


def test_uncoupled_it_is_the_loss_of_logistic_regression(backend):
    Case(backend, [(2, 3), (1, 1)], "potts", 3).assert_exact(coupled=False)


@pytest.mark.parametrize("pairwise", ["potts", "table"])
@pytest.mark.parametrize("connectivity", [4, 8])
def test_on_loops_it_is_the_loss_of_what_prediction_gives(pairwise, connectivity):
    case = Case("numba", [(7, 9)], pairwise, 3, connectivity)
    options = {"pairwise": pairwise, "connectivity": connectivity, "n_sweeps": N_SWEEPS}
    crf = GridCRF(ignore_label=-1, max_iter=0, tol=0, **options).fit(case.X, case.y)
    crf.coef_, crf.intercept_, crf.edge_coef_ = case.coordinates.coefficients(case.weights)
    chances = np.take_along_axis(crf.predict_proba(case.X)[0], case.y[0][..., None], axis=-1)
    expected = np.where(case.y[0] == -1, 0, -np.log(chances[..., 0]))
    assert_allclose(loss_maps(case.stacks()[0], case.weights)[0], expected, atol=1e-4)


def test_the_penalty_is_on_the_users_weights_but_not_the_intercept():
    case = Case("numpy", [(2, 3)], "table", 3)

    def penalty(position):
        coef, _, edge_coef = case.coordinates.coefficients(case.weights.like(position))
        return (coef**2).sum() + (edge_coef**2).sum()

    value, gradient = case.coordinates.penalty(case.weights)
    assert_allclose(value, penalty(case.weights.flat()))
    assert_allclose(gradient.flat(), enumeration.slopes(penalty, case.weights.flat()), atol=1e-7)
