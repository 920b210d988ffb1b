"""Gibbs sampling, against the enumerated joint distribution."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from latticemrf.graphs import FactorGraph
from latticemrf.graphs.gibbs import blocks
from tests.graphs.oracle import Model, pedigree, random_evidence, random_model, with_random_tables


def samples_of(graph, **options):
    samples = []
    result = graph.gibbs(callback=lambda _, labels: samples.append(labels), **options)
    return result, np.array(samples)


@pytest.mark.parametrize("zeros", [0.0, 0.1])
def test_samples_follow_the_joint(zeros):
    scopes = [(0, 1, 2), (3, 2), (3, 0), (1,)]
    model = with_random_tables(1, [2, 3, 2, 3], scopes, scale=0.4, zeros=zeros)
    _, samples = samples_of(model.graph(), n_sweeps=8000, rng=0)
    joint, counts = model.marginal(range(4)), np.zeros(model.sizes)
    np.add.at(counts, tuple(samples[::2].T), 1)
    assert not counts[joint == 0].any()
    assert stats.chisquare(counts[joint > 0], 4000 * joint[joint > 0]).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_marginals_match_enumeration(seed, monkeypatch):
    if seed % 2:  # one variable at a time
        monkeypatch.setattr(blocks, "_MOST_VARIABLES", 1)
    model = random_model(seed, scale=0.5, max_arity=4)
    evidence = random_evidence(seed, model)
    result = model.graph().gibbs(evidence=evidence, n_sweeps=3000, rng=seed)
    expected = np.concatenate(model.marginals(evidence))
    assert_allclose(np.concatenate(result.marginals), expected, atol=0.05)
    assert all(result[variable][state] == 1 for variable, state in evidence.items())


def test_every_backend_draws_the_same_chain(backend):
    graph, options = random_model(0).graph(), {"n_sweeps": 20, "burn_in": 3}
    result, samples = samples_of(graph, rng=1, backend=backend, **options)
    assert_array_equal(samples, samples_of(graph, rng=1, backend="numpy", **options)[1])
    assert (samples != samples_of(graph, rng=2, backend="numpy", **options)[1]).any()
    for marginal, column in zip(result.marginals, samples.T, strict=True):
        assert_allclose(marginal, np.bincount(column, minlength=len(marginal)) / 20)
    assert (result.n_iter, result.log_partition, result.converged) == (20, None, False)


def test_burn_in_discards_the_first_sweeps():
    graph = random_model(0).graph()
    whole = samples_of(graph, n_sweeps=9, burn_in=0, rng=0)[1]
    assert_array_equal(samples_of(graph, n_sweeps=4, burn_in=5, rng=0)[1], whole[5:])


def test_no_sample_is_impossible():
    for seed in range(30):
        model = random_model(seed, n_factors=14, zeros=0.4)
        _, samples = samples_of(model.graph(), n_sweeps=5, burn_in=0, rng=seed)
        assert np.isfinite(model.log_joint()[tuple(samples.T)]).all()


def equal_pair(table=((1, 0), (0, 1))):
    graph = FactorGraph(dict.fromkeys("ab", len(table)))
    graph.add_factor(["a", "b"], table)
    return graph


def test_evidence_forces_a_copy():
    assert equal_pair().gibbs(evidence={"b": 1}, n_sweeps=5, rng=0)["a"].tolist() == [0, 1]


def assert_near(result, expected, atol=0.06):
    assert_allclose(np.concatenate(result.marginals), np.concatenate(expected), atol=atol)


def gate(function, leak=0.0):
    """Return the log table of (a, b, out), which is 1 where out = function(a, b)."""
    a, b, out = np.indices((2, 2, 2))
    return np.where(out == function(a, b), 0.0, np.log(leak) if leak else -np.inf)


@pytest.mark.parametrize("evidence", [{}, {6: 1}], ids=str)
@pytest.mark.parametrize("leak", [0.0, 1e-6, 1e-2])
@pytest.mark.parametrize("function", [np.logical_or, np.logical_xor])
def test_a_chain_of_gates_matches_enumeration(function, leak, evidence):
    priors = [([variable], np.log([0.9, 0.1])) for variable in (0, 1, 3, 5)]
    gates = [([first, first + 1, first + 2], gate(function, leak)) for first in (0, 2, 4)]
    model = Model([2] * 7, priors + gates)
    assert_near(model.graph().gibbs(evidence=evidence, rng=0), model.marginals(evidence))


@pytest.mark.parametrize("narrowly", [False, True])
def test_a_pedigree_matches_enumeration(narrowly, monkeypatch):
    if narrowly:
        monkeypatch.setattr(blocks, "eliminate", lambda *_: None)
    model = pedigree()
    assert_near(model.graph().gibbs(rng=0), model.marginals())


def test_a_long_chain_of_copies_leaves_its_start():
    graph = FactorGraph(dict.fromkeys(range(500), 2))
    graph.add_factors([(i, i + 1) for i in range(499)], np.eye(2))
    graph.add_factor([0], [1, 3])
    result = graph.gibbs(init=dict.fromkeys(range(500), 0), rng=0)
    assert_near(result, [[0.25, 0.75]] * 500)


@pytest.fixture
def small_blocks(monkeypatch):
    """Let a block have a gate or two, so that a model small enough to enumerate is too wide."""
    monkeypatch.setattr(blocks, "_ENTRIES_PER_VARIABLE", (16, 16))
    monkeypatch.setattr(blocks, "_OPEN_RESERVE", 0)
    monkeypatch.setattr(blocks, "_CLOSED_RESERVE", 0)


def gates_in_a_clique(leak):
    model = with_random_tables(0, [2] * 8, itertools.combinations(range(8), 2), scale=0.2)
    model.factors += [
        ([2, 0, 1], gate(np.logical_or, leak)),
        ([1, 4, 3], gate(np.logical_xor, leak)),
    ]
    model.factors += [([5, 7], np.where(np.eye(2), 0.0, -np.inf))]
    return model


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("leak", [0.0, 1e-5])
def test_blocks_are_drawn_given_their_neighbours(leak):
    model = gates_in_a_clique(leak)
    assert_near(model.graph().gibbs(n_sweeps=3000, rng=0), model.marginals(), 0.04)


@pytest.mark.usefixtures("small_blocks")
def test_every_backend_draws_the_same_blocks(backend):
    graph, options = gates_in_a_clique(0.0).graph(), {"n_sweeps": 10, "burn_in": 0, "rng": 0}
    expected = samples_of(graph, backend="numpy", **options)[1]
    assert_array_equal(samples_of(graph, backend=backend, **options)[1], expected)


def clique(n, log_table):
    pairs = itertools.combinations(range(n), 2)
    return Model([len(log_table)] * n, [(list(pair), log_table) for pair in pairs])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("forbidden", [np.diag([0, 1]), np.eye(9)], ids=["hard-core", "colouring"])
def test_constraints_that_single_moves_can_cross_need_no_block(forbidden):
    model = clique(6, np.where(forbidden, -np.inf, 0.0))
    assert_near(model.graph().gibbs(n_sweeps=3000, rng=0), model.marginals())


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("log_table", "message"),
    [
        (np.where(np.eye(2), 0.0, -np.inf), "deterministic table lets 0"),
        (10 * np.eye(2), "two chains"),
        (np.where(np.eye(6), -np.inf, 0.0), "two chains"),
    ],
    ids=["copies", "near copies", "frozen colouring"],
)
def test_what_no_block_can_hold_is_refused(log_table, message):
    with pytest.raises(ValueError, match=f"{message}.*use exact"):
        clique(6, log_table).graph().gibbs(rng=0)


@pytest.mark.usefixtures("small_blocks")
def test_init_chooses_a_mode_that_no_block_can_leave():
    result = clique(6, 10 * np.eye(2)).graph().gibbs(init=dict.fromkeys(range(6), 1), rng=0)
    assert_near(result, [[0, 1]] * 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": {"a": 0}}, "init lacks the variable 'b'"),
        ({"init": {"a": 0, "b": 1}}, "init is impossible"),
        ({"init": {"a": 0, "b": 0}, "evidence": {"a": 1}}, "init contradicts the evidence on 'a'"),
        ({"n_sweeps": 0}, "n_sweeps"),
        ({"burn_in": -1}, "burn_in"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        equal_pair().gibbs(**options)
