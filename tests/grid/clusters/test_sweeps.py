"""Swendsen-Wang sweeps: their distribution, and one random stream on every backend."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import latticemrf as lm
from latticemrf.grid.clusters import cpu
from latticemrf.grid.gibbs.chains import open_chains
from tests import oracle
from tests.cases import make_case

SMALL = {
    "open": {"shape": (2, 3)},
    "row": {"shape": (1, 5)},
    "torus": {"shape": (2, 2), "periodic": True},
    "eight": {"shape": (3, 2), "connectivity": 8},
    "torus, eight": {"shape": (2, 2), "connectivity": 8, "periodic": True},
    "six": {"shape": (2, 1, 3), "connectivity": 6},
    "torus, six": {"shape": (2, 2, 2), "connectivity": 6, "periodic": True},
    "26": {"shape": (2, 2, 2), "connectivity": 26},
    "torus, 26": {"shape": (2, 2, 2), "connectivity": 26, "periodic": True},
}


def assert_drawn_from(joint, labels, n_labels):
    flat = labels.reshape(len(labels), -1)
    states = np.ravel_multi_index(flat.T, (n_labels,) * flat.shape[1])
    counts, expected = np.bincount(states, minlength=len(joint)), len(labels) * joint
    assert not counts[joint == 0].any()
    is_rare = expected < 5
    pooled = [np.append(each[~is_rare], each[is_rare].sum()) for each in (counts, expected)]
    assert (~is_rare).sum() > 3
    assert chisquare(*(each[pooled[1] > 0] for each in pooled)).pvalue > 1e-4


@pytest.mark.parametrize("grid", SMALL)
@pytest.mark.parametrize("form", ["binary", "potts"])
@pytest.mark.parametrize("weights", [None, "positive"])
def test_independent_chains_match_the_enumerated_joint(weights, form, grid):
    strength = 5 / SMALL[grid].get("connectivity", 4)
    case = make_case(form, n_labels=3, strength=strength, weights=weights, **SMALL[grid])
    case.unary.reshape(-1)[1] = np.inf
    mrf = case.mrf(np.broadcast_to(case.unary, (8000, *case.unary.shape)))
    labels = lm.sample(mrf, method="cluster", n_sweeps=25, temperature=1.5, rng=0, backend="numba")
    assert_drawn_from(case.oracle().joint(1.5), labels, mrf.n_labels)


@pytest.mark.parametrize(("n_labels", "field"), [(2, 0.0), (2, 0.3), (3, 0.0)])
def test_uniform_models_match_the_enumerated_joint(n_labels, field):
    unary = np.broadcast_to(field * np.arange(n_labels), (8000, 2, 3, n_labels))
    labels = lm.sample(lm.GridMRF(unary, lm.Potts(0.9)), method="cluster", n_sweeps=15, rng=0)
    truth = oracle.grid(unary[0], oracle.truncated(n_labels, 0.9, 1, 1))
    assert_drawn_from(truth.joint(), labels, n_labels)


@pytest.mark.parametrize("coupling", [0.3, 0.6])
def test_energy_on_a_torus_is_onsagers(coupling):
    mrf = lm.GridMRF.ising((64, 64), coupling=coupling, periodic=True)
    energies = lm.simulate(mrf, method="cluster", n_sweeps=600, rng=0).energies
    assert energies.mean() / coupling / 64**2 == pytest.approx(
        oracle.onsager_energy(coupling), abs=0.006
    )


LARGER = {
    "open": {"shape": (2, 9, 37), "weights": "positive", "forbidden": True},
    "wide": {"shape": (3, 1030)},
    "column": {"shape": (7, 1)},
    "torus, eight": {"shape": (2, 6, 10), "connectivity": 8, "periodic": True, "weights": "shared"},
    "eight": {"shape": (37, 31), "connectivity": 8},
    "torus, six": {"shape": (4, 6, 4), "connectivity": 6, "periodic": True},
    "26": {"shape": (3, 5, 7), "connectivity": 26, "weights": "positive"},
    "torus, 26": {"shape": (6, 4, 4), "connectivity": 26, "periodic": True},
}


def larger_model(form, grid):
    options = LARGER[grid]
    case = make_case(
        form,
        n_labels=9 if grid == "open" else 4,
        strength=4 / options.get("connectivity", 4),
        **options,
    )
    return case.mrf()


@pytest.mark.parametrize("grid", LARGER)
@pytest.mark.parametrize("form", ["binary", "potts"])
def test_backends_draw_the_same_clusters(form, grid, fast_backend, monkeypatch):
    monkeypatch.setattr("latticemrf.grid.clusters.cuda._MAX_PARTS", 3)
    mrf, results = larger_model(form, grid), []
    for backend in ("numpy", fast_backend):
        options = {"temperature": [[0.8], [1.3]], "method": "cluster", "init": None, "rng": 3}
        with open_chains(mrf, backend, **options) as chains:
            counts, trace = chains.lattice.zeros(chains.lattice.planes), chains.new_trace(3)
            chains.sweep(3, counts, trace)
            results.append([chains.call.give_back(each) for each in (chains.packed, counts, trace)])
    assert_array_equal(results[1][0], results[0][0])
    assert_array_equal(results[1][1], results[0][1])
    assert_allclose(results[1][2], results[0][2], rtol=1e-6)


@pytest.mark.parametrize(("n_labels", "field"), [(2, 0.0), (2, -0.1), (5, 0.0), (1, 0.0)])
def test_backends_draw_the_same_with_uniform_costs(n_labels, field, fast_backend):
    mrf = lm.GridMRF(np.broadcast_to(field * np.arange(n_labels), (9, 11, n_labels)), lm.Potts(1))
    expected, found = (
        lm.sample(mrf, method="cluster", n_sweeps=3, rng=0, backend=backend)
        for backend in ("numpy", fast_backend)
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize("n_threads", [1, 3, 64])
@pytest.mark.parametrize("grid", LARGER)
def test_bands_give_the_result_of_one_pass(grid, n_threads, monkeypatch):
    mrf = larger_model("potts", grid)
    options = {"method": "cluster", "n_sweeps": 4, "burn_in": 1, "rng": 0, "backend": "numba"}
    expected = lm.simulate(mrf, **options)
    monkeypatch.setattr(cpu, "thread_count", lambda: n_threads)
    monkeypatch.setattr(cpu, "LARGEST_BAND", 1 if n_threads == 1 else 1 << 25)
    monkeypatch.setattr(cpu, "LEAST_BANDED_SITES", 1)
    found = lm.simulate(mrf, **options)
    for name in ("labels", "energies", "label_counts"):
        assert_array_equal(getattr(found, name), getattr(expected, name))


def test_a_frozen_cluster_keeps_clear_of_a_label_forbidden_at_one_pixel(backend):
    unary = np.zeros((20, 6, 6, 3))
    unary[..., 1:], unary[:, 3, 3, 0], unary[:, 0, 0, 1] = 1e6, np.inf, 1e20
    mrf = lm.GridMRF(unary, lm.Potts(1e9))
    labels = lm.sample(
        mrf, method="cluster", init=np.full((6, 6), 1), rng=0, n_sweeps=2, backend=backend
    )
    assert (labels == 2).all()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (make_case("potts", (3, 3), strength=-1), "neighbours repel"),
        (make_case("binary", (3, 3), weights="mixed"), "neighbours repel"),
        *(
            (make_case(form, (3, 3)), "not a Potts cost")
            for form in ("linear", "table", "edge_tables", "seam")
        ),
    ],
)
def test_other_models_are_refused(case, message):
    for solver in (lm.sample, lm.simulate):
        with pytest.raises(ValueError, match=f"{message}.*heat_bath"):
            solver(case.mrf(), method="cluster", backend="numpy")


def test_a_tile_is_refused():
    mrf = lm.GridMRF.ising((4, 8))
    mrf._terms = replace(mrf._terms, corner=(2, 8))
    with pytest.raises(ValueError, match="clusters cross tiles"):
        lm.sample(mrf, method="cluster", backend="numpy")


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="method must be 'heat_bath' or 'cluster', not 'wolff'"):
        lm.sample(lm.GridMRF.ising((2, 2)), method="wolff")
