"""Narrow models get exact marginals, whatever their form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.graphs import FactorGraph
from latticemrf.grid.marginals import exact
from tests.cases import FORMS, make_case

GRIDS = [
    ((2, 4), {"weights": "mixed", "forbidden": True}),
    ((3, 2), {"connectivity": 8}),
    ((2, 4), {"periodic": True, "connectivity": 8, "weights": "positive"}),
    ((1, 1), {}),
    ((1, 3, 2), {"connectivity": 6, "weights": "mixed"}),
    ((2, 2, 2), {"connectivity": 26, "periodic": True}),
]


def assert_exact(found, truth, temperature=1.0, item=()):
    assert_allclose(found.probabilities[item], truth.marginals(temperature), atol=1e-6)
    assert_allclose(found.log_partition[item], truth.log_partition(temperature), rtol=1e-10)
    assert_array_equal(found.labels, found.probabilities.argmax(axis=-1))
    assert found.standard_error.shape == found.probabilities.shape
    assert np.all(found.converged)
    assert not found.standard_error.any()


@pytest.mark.parametrize(
    ("form", "shape", "options"),
    [(form, *grid) for form in FORMS for grid in GRIDS if form != "seam" or len(grid[0]) == 2],
)
def test_every_form_matches_enumeration(form, shape, options):
    case = make_case(form, shape, 3, strength=3.0, **options)
    assert_exact(lm.marginals(case.mrf(), temperature=0.7), case.oracle(), 0.7)


@pytest.mark.parametrize("form", ["potts", "edge_tables"])
@pytest.mark.parametrize("weights", ["mixed", "shared"])
def test_a_batch_is_solved_in_groups(form, weights, backend, monkeypatch):
    monkeypatch.setattr(exact, "_BYTES_AT_ONCE", 30_000)
    case = make_case(form, (2, 3, 2, 3), 3, weights=weights, forbidden=True)
    found = lm.marginals(case.mrf(), backend=backend)
    assert found.backend == backend
    assert found.n_iter.shape == (2, 3)
    for item in np.ndindex(2, 3):
        assert_exact(found, case.oracle(item), item=item)


def test_a_ferromagnet_matches_its_transfer_matrix():
    field = np.random.default_rng(0).normal(0, 0.1, (10, 10))
    rows = 2 * (np.arange(1024)[:, None] >> np.arange(10) & 1) - 1
    own = np.exp((rows[:, 1:] * rows[:, :-1]).sum(axis=1) + field @ rows.T)
    across, after = np.exp(rows @ rows.T), np.ones(1024)
    for weights in own[:0:-1]:
        after = across @ (weights * after)
    chances = own[0] * after
    found = lm.marginals(lm.GridMRF.ising((10, 10), field=field))
    assert_allclose(found.probabilities[0, :, 1], chances @ (rows > 0) / chances.sum(), atol=1e-6)
    assert found.log_partition == pytest.approx(np.log(chances.sum()))


@pytest.mark.parametrize("shape", [(3, 200), (200, 3), (2, 100, 2)])
def test_the_longest_axis_is_swept(shape):
    mrf = lm.GridMRF.ising(shape, connectivity=2 * len(shape))
    assert lm.marginals(mrf).n_iter == 1


def test_broadcast_costs_and_a_single_label():
    for n_labels in (1, 3):
        mrf = lm.GridMRF(np.broadcast_to(1.0, (2, 2, 3, n_labels)), lm.Potts())
        assert_allclose(lm.marginals(mrf).probabilities, np.full((2, 2, 3, n_labels), 1 / n_labels))
        assert_allclose(
            lm.marginals(mrf, method="sample", rng=0, backend="numpy", n_sweeps=100).probabilities,
            1 / n_labels,
            atol=0.1,
        )


def test_a_graph_matches_enumeration():
    case = make_case("edge_tables", (2, 3), 3, forbidden=True, connectivity=8)
    truth = case.oracle()
    edges = [(3 * p[0] + p[1], 3 * q[0] + q[1]) for p, q, _ in truth.edges]
    tables = [table / 2 for _, _, table in truth.edges]
    mrf = lm.GraphMRF(case.unary.reshape(6, 3), edges, tables, weights=np.full(len(edges), 2))
    found = lm.marginals(mrf)
    assert_allclose(found.probabilities, truth.marginals().reshape(6, 3), atol=1e-6)
    assert found.log_partition == pytest.approx(truth.log_partition())


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "gibbs"}, ValueError, "method must be"),
        ({"n_sweeps": 10}, ValueError, "n_sweeps must be from 64"),
        ({"n_chains": 1}, ValueError, "n_chains must be from 4"),
        ({"tol": -1}, ValueError, "tol"),
        ({"temperature": 0}, ValueError, "temperature"),
        ({"temperature": 1e-250}, ValueError, "scale them down"),
        ({"rng": "a"}, TypeError, "rng"),
        ({"progress": "yes"}, TypeError, "progress"),
        ({"backend": "gpu"}, ValueError, "backend"),
    ],
)
def test_bad_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        lm.marginals(lm.GridMRF.ising((2, 2)), **options)


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="its own marginals method"):
        lm.marginals(FactorGraph({"a": 2}))


@pytest.mark.parametrize(
    ("side", "method", "words"),
    [
        (28, "exact", "GB: leave out method"),
        (10**6, "exact", "across"),
        (10**6, "auto", "GB of memory"),
    ],
)
def test_what_cannot_fit_is_refused(side, method, words):
    with pytest.raises(MemoryError, match=words):
        lm.marginals(lm.GridMRF.ising((side, side)), method=method)
