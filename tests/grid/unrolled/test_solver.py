"""Unrolled sweeps against the library's solvers, and their gradients against differences."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import latticemrf as lm
from latticemrf.backends import arrays
from latticemrf.backends.arrays import Origin
from latticemrf.backends.cpu import threads
from latticemrf.backends.selection import choose_backend
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.unrolled import solver
from latticemrf.grid.unrolled.layout import layout_of
from latticemrf.grid.unrolled.model import MAX_PAIR_COST, Model
from latticemrf.grid.unrolled.solver import METHODS, Tape, Unrolling

FORMS = [(method, form) for method in METHODS for form in ("potts", "table")]
GRIDS = [(4, (5, 7)), (8, (4, 5)), (6, (3, 2, 5)), (26, (2, 3, 3)), (4, (1, 6)), (8, (3, 1))]


class Case(NamedTuple):
    method: str
    connectivity: int
    scores: np.ndarray  # (B, L, *sides)
    weights: np.ndarray  # (B, kinds, G, *sides)
    tables: np.ndarray | None
    targets: np.ndarray
    n_sweeps: int = 3

    def run(self, backend, dtype=np.float32):
        """Return the log marginals, and the gradients of their product with the targets."""
        chosen, (batch, _, *sides) = choose_backend(backend, Origin(), 0), self.scores.shape
        layout = layout_of(Neighbourhood.of(self.connectivity), tuple(sides))

        def pack(values):
            return layout.pack(chosen.asarray(values.reshape(batch, -1, *sides).astype(dtype)))

        def unpack(packed, like):
            values = np.empty(like.shape)
            layout.unpack(arrays.to_host(packed), values.reshape(batch, -1, *sides))
            return values

        tables = None if self.tables is None else chosen.asarray(self.tables.astype(dtype))
        model = Model(layout, pack(self.scores), pack(self.weights), tables)
        unrolling = Unrolling(self.method, self.n_sweeps, layout, model.n_labels, chosen)
        tape = Tape(unrolling, model)
        beliefs = unpack(tape.beliefs(), self.scores)
        assert_array_equal(unpack(unrolling.beliefs(model), self.scores), beliefs)
        by_beliefs = self.targets
        if self.method == "sum_product":
            beliefs = log_softmax(beliefs, axis=1)
            by_beliefs = by_beliefs - np.exp(beliefs) * by_beliefs.sum(axis=1, keepdims=True)
        found = tape.backward(pack(by_beliefs))
        gradients = [
            unpack(found.scores, self.scores),
            unpack(found.weights, self.weights) * (self.weights != 0),
            *([] if tables is None else [arrays.to_host(found.tables)]),
        ]
        return beliefs, gradients

    def mrf(self):
        neighbourhood, n_labels = Neighbourhood.of(self.connectivity), self.scores.shape[1]
        tables = 1 - np.eye(n_labels) if self.tables is None else self.tables
        tables = np.broadcast_to(tables, (*self.weights.shape[1:3], n_labels, n_labels))
        edges = [
            np.einsum(
                "ng...,gab->n...ab",
                self.weights[:, kind][(..., *neighbourhood.leaving_pixels(kind))],
                tables[kind],
            )
            for kind in neighbourhood.kinds
        ]
        unary = -np.moveaxis(self.scores, 1, -1)
        return lm.GridMRF(unary, lm.EdgeTables(*edges), connectivity=self.connectivity)


def make_case(method, form, connectivity, sides, n_labels=3, batch=2):
    rng, neighbourhood = np.random.default_rng(0), Neighbourhood.of(connectivity)
    n_features = 2 if (method, form) == ("sum_product", "table") else 1
    weights = np.zeros((batch, neighbourhood.n_kinds, n_features, *sides))
    for kind in neighbourhood.kinds:
        edges = weights[:, kind][(..., *neighbourhood.leaving_pixels(kind))]
        edges[...] = rng.uniform(-2, 5, edges.shape) / connectivity
    tables = rng.normal(size=(neighbourhood.n_kinds, n_features, n_labels, n_labels))
    if method == "mean_field":
        tables = (tables + tables.swapaxes(2, 3))[:1] / 2
    scores, targets = rng.normal(size=(2, batch, n_labels, *sides))
    return Case(method, connectivity, scores, weights, tables if form == "table" else None, targets)


def assert_alike(found, expected, tolerance=2e-5):
    for own, wanted in zip([found[0], *found[1]], [expected[0], *expected[1]], strict=True):
        size = abs(wanted[np.isfinite(wanted)]).max()
        assert_allclose(own, wanted, atol=tolerance * size, equal_nan=False)


@pytest.mark.parametrize(("method", "form"), FORMS)
@pytest.mark.parametrize(("connectivity", "sides"), GRIDS)
def test_the_marginals_are_those_of_the_solvers(method, form, connectivity, sides):
    case = make_case(method, form, connectivity, sides)
    expected = getattr(lm, method)(case.mrf(), max_iter=case.n_sweeps, tol=0, backend="numpy")
    found = np.exp(case.run("numpy", np.float64)[0])
    assert_allclose(np.moveaxis(found, 1, -1), expected.probabilities, atol=1e-5)


@pytest.mark.parametrize(("method", "form"), FORMS)
@pytest.mark.parametrize(("connectivity", "sides"), GRIDS[:3])
def test_gradients_match_finite_differences(method, form, connectivity, sides):
    case, rng, step = make_case(method, form, connectivity, sides), np.random.default_rng(1), 1e-6
    case.weights[0, 0, 0].flat[0] = 2 * MAX_PAIR_COST if method == "sum_product" else 1
    gradients = case.run("numpy", np.float64)[1]
    for name, gradient in zip(("scores", "weights", "tables"), gradients, strict=False):
        values = getattr(case, name)
        move = rng.normal(size=values.shape) * (values != 0)
        high, low = (
            case._replace(**{name: values + size * move}).run("numpy", np.float64)[0]
            for size in (step, -step)
        )
        expected = ((high - low) * case.targets).sum() / (2 * step)
        assert_allclose((gradient * move).sum(), expected, rtol=1e-5)


@pytest.mark.parametrize(("method", "form"), FORMS)
def test_unrolled_steps_match_the_reference(fast_backend, method, form):
    case = make_case(method, form, 4, (9, 15), n_labels=5, batch=1)._replace(n_sweeps=2)
    assert_alike(case.run(fast_backend), case.run("numpy", np.float64))


@pytest.mark.parametrize(("method", "form"), FORMS)
@pytest.mark.parametrize(("connectivity", "sides"), GRIDS[1:5])
def test_steps_match_on_every_neighbourhood(fast_backend, method, form, connectivity, sides):
    case = make_case(method, form, connectivity, sides, n_labels=2)._replace(n_sweeps=2)
    if connectivity == 26 and form == "table":
        case = make_case(method, form, connectivity, sides, 2, 1)._replace(n_sweeps=1)
    assert_alike(case.run(fast_backend), case.run("numpy", np.float64))


@pytest.mark.parametrize(("method", "form"), FORMS)
def test_forbidden_labels_and_huge_costs_stay_in_range(backend, method, form):
    case = make_case(method, form, 4, (3, 4), batch=1)._replace(n_sweeps=2)
    case.scores[0, 0, 1], case.scores[0, 1, :, 2], case.scores[0, 2, 0, 0] = -np.inf, -300, 200
    case.weights[0, 0, 0, 1, 1], case.weights[0, 1, 0, 0, 3] = 2 * MAX_PAIR_COST, -MAX_PAIR_COST
    case.targets[case.scores == -np.inf] = 0
    assert_alike(case.run(backend), case.run("numpy", np.float64), 1e-4)


@pytest.mark.parametrize(("method", "form"), FORMS)
@pytest.mark.parametrize("n_sweeps", [1, 2, 5, 8, 11])
def test_checkpoints_change_nothing(method, form, n_sweeps, monkeypatch):
    case = make_case(method, form, 8, (4, 5))._replace(n_sweeps=n_sweeps)
    expected = case.run("numba")
    monkeypatch.setattr(solver, "_HOST_VALUES", 1)
    assert_alike(case.run("numba"), expected, 0)


@pytest.mark.parametrize("method", METHODS)
def test_chunks_and_threads_change_nothing(method, monkeypatch):
    case, found = make_case(method, "table", 4, (131, 140), 2, 1)._replace(n_sweeps=2), []
    monkeypatch.setattr(threads, "LEAST_SHARE", 1)
    for count in "12":
        monkeypatch.setenv("LATTICEMRF_NUM_THREADS", count)
        found.append(case.run("numba"))
    assert_array_equal(found[0][1][2], found[1][1][2])
    assert_alike(found[1], case.run("numpy", np.float64))
