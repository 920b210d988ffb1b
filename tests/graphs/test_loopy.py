"""Belief propagation, against enumeration on trees and a textbook loop on other graphs."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, xlogy

from latticemrf.graphs import FactorGraph
from latticemrf.graphs.loopy import factors, feasibility
from tests.graphs.oracle import Model, pedigree, random_evidence, random_model, random_tree

SOLVERS = ["sum_product", "max_product", "gibbs"]
TABLES = [{}, {"zeros": 0.3}, {"scale": 1000.0}, {"scale": 1e-12}]


def textbook(model, n_iter, damping=0.0):
    """Return the beliefs and Bethe's log Z, from one message at a time."""
    edges = [(f, v) for f, (scope, _) in enumerate(model.factors) for v in scope]
    sent = {
        (f, v): model.factors[f][1] if len(model.factors[f][0]) == 1 else np.zeros(model.sizes[v])
        for f, v in edges
    }

    def received(v, but=None):
        return sum((sent[g, u] for g, u in edges if u == v and g != but), np.zeros(model.sizes[v]))

    def joint(f, but=None):
        scope, table = model.factors[f]
        states = np.indices(table.shape)
        return table + sum(received(u, f)[states[i]] for i, u in enumerate(scope) if u != but)

    def message(f, v):
        others = tuple(i for i, u in enumerate(model.factors[f][0]) if u != v)
        new = logsumexp(joint(f, v), axis=others) if others else joint(f, v)
        return damping * sent[f, v] + (1 - damping) * new if damping else new

    def normalised(logs):
        return np.exp(logs - logsumexp(logs))

    for _ in range(n_iter):
        sent = {edge: (logs := message(*edge)) - logs.max() for edge in edges}
    beliefs, bethe = [normalised(received(v)) for v in range(len(model.sizes))], 0.0
    for v, belief in enumerate(beliefs):
        bethe += (sum(u == v for _, u in edges) - 1) * xlogy(belief, belief).sum()
    for f, (_, table) in enumerate(model.factors):
        belief = normalised(joint(f))
        bethe += (belief * np.where(belief > 0, table, 0) - xlogy(belief, belief)).sum()
    return beliefs, bethe


def assert_marginals(result, expected, atol=1e-9):
    assert list(map(len, result.marginals)) == list(map(len, expected))
    assert_allclose(np.concatenate(result.marginals), np.concatenate(expected), atol=atol, rtol=0)


def colouring(edges, n_colours):
    graph = FactorGraph(dict.fromkeys(range(np.max(edges) + 1), n_colours))
    graph.add_factors(edges, 1 - np.eye(n_colours))
    return graph


@pytest.mark.parametrize("tables", TABLES, ids=str)
def test_trees_are_exact(tables, backend):
    for seed in range(6):
        model = random_tree(seed, max_arity=4, **tables)
        evidence = random_evidence(seed, model, seed % 3)
        result = model.graph().sum_product(evidence=evidence, tol=1e-12, backend=backend)
        assert result.converged
        assert result.backend == backend
        assert_marginals(result, model.marginals(evidence))
        assert result.log_partition == pytest.approx(model.log_partition(evidence), abs=1e-8)

        best, scores = (
            model.graph().max_product(evidence=evidence, backend=backend),
            model.log_joint(evidence),
        )
        assert best.converged
        assert scores[tuple(best.labels)] == scores.max()
        assert best.log_score == pytest.approx(scores.max())


@pytest.mark.parametrize("damping", [0.0, 0.5])
def test_ties_on_a_tree_are_broken_consistently(damping):
    for seed in range(30):
        model = random_tree(seed, n=9, scale=0.6, zeros=0.2 * (seed % 2))
        model.factors = [(scope, table.round()) for scope, table in model.factors[9:]]
        assert model.graph().max_product(damping=damping).log_score == model.log_joint().max()


@pytest.mark.parametrize("damping", [0.0, 0.3])
@pytest.mark.parametrize("tables", TABLES[:3], ids=str)
def test_each_iteration_is_the_textbook_one(tables, damping, backend):
    for seed in range(4):
        model = random_model(seed, **tables)
        result = model.graph().sum_product(max_iter=3, tol=0, damping=damping, backend=backend)
        assert result.n_iter == 3
        assert_marginals(result, textbook(model, 3, damping)[0])


@pytest.mark.parametrize("seed", range(4))
def test_log_partition_is_bethes(seed):
    model = random_model(seed, scale=0.5, zeros=0.05 * (seed % 2))
    result = model.graph().sum_product(tol=1e-10)
    assert result.converged
    assert result.log_partition == pytest.approx(textbook(model, result.n_iter)[1], abs=1e-7)


def test_batches_and_shared_tables_change_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    scopes = np.array([rng.permutation(40)[:2] for _ in range(300)])
    table, fields = 0.2 * rng.normal(size=(9, 9)), rng.normal(size=(40, 9))
    shared, separate = (FactorGraph(dict.fromkeys(range(40), 9)) for _ in range(2))
    for graph, tables in (shared, table), (separate, np.tile(table, (300, 1, 1))):
        graph.add_factors(scopes, log_tables=tables)
        graph.add_factors(np.arange(40)[:, None], log_tables=fields)
    marginals, best = separate.sum_product(), separate.max_product(max_iter=8)
    sampled = separate.gibbs(n_sweeps=20, burn_in=0, rng=0)
    monkeypatch.setattr(factors, "_HOST_BATCH", (1 << 20, 37))
    for graph in shared, separate:
        assert_marginals(graph.sum_product(), marginals.marginals)
        assert graph.sum_product().log_partition == pytest.approx(marginals.log_partition)
        assert graph.max_product(max_iter=8).states == best.states
        assert_marginals(graph.gibbs(n_sweeps=20, burn_in=0, rng=0), sampled.marginals)


def test_a_large_tree_matches_the_junction_tree():
    model = random_tree(0, n=500, zeros=0.1)
    graph = model.graph()
    result, exact = graph.sum_product(tol=1e-12), graph.exact()
    assert_marginals(result, exact.marginals)
    assert result.log_partition == pytest.approx(exact.log_partition, abs=1e-8)
    tied = Model(model.sizes, [(scope, (table / 2).round()) for scope, table in model.factors])
    assert tied.graph().max_product().log_score == tied.graph().exact_map().log_score


def stiff_path(n, coupling, field, ring=False):
    graph = FactorGraph(dict.fromkeys(range(n), 2))
    links = [(i, (i + 1) % n) for i in range(n - 1 + ring)]
    graph.add_factors(links, log_tables=coupling * np.eye(2))
    graph.add_factors(np.arange(n)[:, None], log_tables=[0, field])
    return graph


@pytest.mark.parametrize("cut_ring", [False, True])
def test_a_long_stiff_chain_is_exact(cut_ring):
    graph, evidence = stiff_path(400, 6, 1e-4, ring=cut_ring), {7: 0} if cut_ring else {}
    result, exact = graph.sum_product(evidence=evidence), graph.exact(evidence=evidence)
    assert (result.converged, result.n_iter) == (True, 1)
    assert_marginals(result, exact.marginals)
    assert result.log_partition == pytest.approx(exact.log_partition, abs=1e-8)
    assert graph.max_product(evidence=evidence).labels.tolist() == [0 if cut_ring else 1] * 400


@pytest.mark.parametrize(("coupling", "field"), [(3, 1e-4), (6, 1e-5), (9, 1e-6)])
def test_a_slow_drift_is_not_mistaken_for_convergence(coupling, field):
    graph = stiff_path(20, coupling, field, ring=True)
    graph.add_variable("apart", 2)  # a large change that soon ends must not hide the drift
    graph.add_factors([["apart", 0]] * 2, log_tables=[[0, 0], [1, 1]])
    # On a uniform ring, the fixed point is the transfer matrix's leading eigenvector.
    halves = np.exp([0, field / 2])
    leading = np.linalg.eigh(np.exp(coupling * np.eye(2)) * np.outer(halves, halves))[1][:, -1]
    result = graph.sum_product()
    assert result.converged == (coupling == 3)
    assert result.converged == (abs(result[0] - leading**2).max() < 1e-4)


def test_log_partition_of_a_pedigree_is_near_the_truth():
    model = pedigree()
    assert model.graph().sum_product().log_partition == pytest.approx(model.log_partition(), abs=2)


def test_messages_that_run_away_give_a_sane_log_partition_or_none():
    graph = FactorGraph(dict.fromkeys(range(4), 2))
    graph.add_factors(list(itertools.combinations(range(4), 2)), np.eye(2))
    graph.add_factor([0], [1, 2])
    # Copies: the messages grow without end, but agree on the likelier of two assignments.
    assert graph.sum_product(max_iter=1000).log_partition == pytest.approx(np.log(2), abs=0.05)
    # No assignment is possible, which no message can prove: the messages swing ever wider.
    graph = colouring(list(itertools.combinations(range(4), 2)), 2)
    graph.add_factor([0], [1, 2])
    result = graph.sum_product(damping=0, max_iter=1000)
    assert (result.converged, result.log_partition) == (False, None)


def test_a_hub_of_many_factors_does_not_underflow(backend):
    graph = FactorGraph(dict.fromkeys(range(3001), 2))
    graph.add_factors([(0, leaf) for leaf in range(1, 3001)], [[1e-3, 2e-3], [2e-3, 1e-3]])
    graph.add_factor([0], [1, 3])
    result = graph.sum_product(backend=backend)
    assert_allclose(result[0], [0.25, 0.75])
    assert_allclose(result[7], [7 / 12, 5 / 12])
    assert result.log_partition == pytest.approx(3000 * np.log(3e-3) + np.log(4))


def test_a_huge_cost_does_not_erase_small_ones():
    model = random_tree(3, zeros=0.3)
    finite = Model(model.sizes, [(s, np.maximum(t, -1e30)) for s, t in model.factors])
    result = finite.graph().sum_product()
    assert_marginals(result, model.marginals())
    assert result.log_partition == pytest.approx(model.log_partition())
    assert finite.graph().max_product().log_score == pytest.approx(model.log_joint().max())


def test_oscillation_is_reported_and_damping_cures_it():
    graph = FactorGraph(dict.fromkeys(range(5), 2))
    graph.add_factors(list(itertools.combinations(range(5), 2)), log_tables=-2 * np.eye(2))
    graph.add_factor([0], [1, 2])
    assert not graph.sum_product().converged
    assert graph.sum_product(damping=0.5, max_iter=1000).converged


def test_heavy_damping_is_not_mistaken_for_convergence():
    assert not random_tree(0).graph().sum_product(damping=1 - 1e-9).converged


def test_max_product_never_returns_what_a_zero_forbids():
    for seed in range(40):
        model = random_model(seed, n_factors=14, zeros=0.45)
        best = model.graph().max_product(max_iter=seed % 5)
        assert -np.inf < model.log_joint()[tuple(best.labels)] == pytest.approx(best.log_score)


def test_a_colouring_is_found_by_backtracking():
    rng = np.random.default_rng(0)
    edges = [(a, b) for a, b in rng.integers(60, size=(210, 2)).tolist() if a % 3 != b % 3]
    labels = colouring(edges, 3).max_product().labels
    assert all(labels[a] != labels[b] for a, b in edges)


@pytest.mark.parametrize("solver", SOLVERS[1:])
def test_a_search_for_a_possible_assignment_ends(solver, monkeypatch):
    monkeypatch.setattr(feasibility, "PATIENCE", 500)
    with pytest.raises(ValueError, match="no possible assignment"):
        getattr(colouring([(0, 1), (1, 2), (2, 0)], 2), solver)()
    with pytest.raises(ValueError, match="there may be none"):
        getattr(colouring(list(itertools.combinations(range(12), 2)), 11), solver)()


@pytest.mark.parametrize("solver", SOLVERS)
def test_impossible_evidence_is_refused(solver, backend):
    with pytest.raises(ValueError, match="evidence is impossible"):
        getattr(colouring([(0, 1), (1, 2)], 2), solver)(evidence={0: 0, 2: 1}, backend=backend)


def test_graphs_with_no_variables_or_no_factors(backend):
    for sizes in [], [3, 1]:
        graph = FactorGraph(dict(enumerate(sizes)))
        graph.add_factor([], 2.0)
        result = graph.sum_product(backend=backend)
        assert [m.tolist() for m in result.marginals] == [[1 / size] * size for size in sizes]
        assert result.log_partition == pytest.approx(np.log(2 * np.prod(sizes)))
        assert graph.max_product(backend=backend).log_score == pytest.approx(np.log(2))
        assert len(graph.gibbs(n_sweeps=2, burn_in=0, backend=backend).marginals) == len(sizes)


def test_features_use_the_present_weights():
    features = np.random.default_rng(0).normal(size=(2, 3, 4))
    graph = FactorGraph({0: 2, 1: 3})
    graph.add_factor([0, 1], features=features)
    graph.weights = weights = [1.0, -2.0, 0.5, 0.0]
    assert_marginals(graph.sum_product(), Model([2, 3], [([0, 1], features @ weights)]).marginals())


@pytest.mark.parametrize("solver", SOLVERS)
def test_tables_on_the_gpu_give_results_there(solver, cupy):
    graph = FactorGraph({0: 2, 1: 2})
    graph.add_factor([0, 1], cupy.asarray(np.array([[1.0, 2.0], [3.0, 4.0]])))
    result = getattr(graph, solver)(callback=lambda n_iter, labels: True)
    assert result.backend == "cuda"
    assert isinstance(result.labels if solver == "max_product" else result[0], cupy.ndarray)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_callback_sees_labels_and_stops(solver):
    seen = []

    def callback(n_iter, labels):
        seen.append((n_iter, labels.shape, labels.dtype))
        return n_iter == 2

    assert getattr(random_model(0).graph(), solver)(callback=callback).n_iter == 2
    assert seen == [(1, (7,), np.int32), (2, (7,), np.int32)]


@pytest.mark.parametrize("solver", SOLVERS[:2])
@pytest.mark.parametrize(
    "option", [{"damping": 1}, {"tol": -1}, {"max_iter": 1.5}, {"evidence": {9: 0}}], ids=str
)
def test_bad_options_are_named(solver, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        getattr(random_model(0).graph(), solver)(**option)


@pytest.mark.parametrize("solver", SOLVERS)
def test_work_that_cannot_fit_is_refused(solver):
    with pytest.raises(MemoryError, match="GB"):
        getattr(FactorGraph(dict.fromkeys(range(10_000), 10**9)), solver)()


@pytest.mark.parametrize("huge", [-1e30, 1e18])
@pytest.mark.parametrize("shared", [False, True])
def test_huge_logs_that_evidence_settles_round_nothing_away(huge, shared):
    graph = FactorGraph(dict.fromkeys("abcdef", 2))
    table = np.array([[max(huge, 0)] * 2, [min(huge, 0)] * 2])
    graph.add_factors([("a", "b"), ("e", "f")], log_tables=table if shared else [table] * 2)
    graph.add_factor(["c", "a"], log_table=[[-huge, 0], [-huge, 1]])
    graph.add_factors([["b"], ["f"]], [1, 3])
    graph.evidence = {"a": 1}
    for result, error in (graph.sum_product(), 1e-12), (graph.gibbs(rng=0), 0.05):
        found = [result[name][1] for name in "bcdef"]
        assert_allclose(found, [0.75, 1 / (1 + np.exp(-1)), 0.5, 0, 0.75], atol=error)
    assert [graph.max_product()[name] for name in "bc"] == [1, 1]


@pytest.mark.parametrize("state", [0, 1])
@pytest.mark.parametrize("solver", ["sum_product", "max_product"])
def test_init_chooses_the_mode(backend, solver, state):
    graph = FactorGraph(dict.fromkeys(range(5), 2))
    graph.add_factors(list(itertools.combinations(range(5), 2)), [[9, 1], [1, 9]])
    result = getattr(graph, solver)(init=dict.fromkeys(range(5), state), backend=backend)
    if solver == "max_product":
        assert result.labels.tolist() == [state] * 5
    else:
        assert min(marginal[state] for marginal in result.marginals) > 0.99


@pytest.mark.parametrize("table", [[[1, 0], [0, 3]], [[1, 1e-200], [1e-200, 3]], [[2, 1], [1, 3]]])
def test_a_tree_forgets_init(table):
    graph = FactorGraph(dict.fromkeys(range(4), 2))
    graph.add_factors([[0, 1], [1, 2], [1, 3]], table)
    init, exact = dict.fromkeys(range(4), 0), graph.exact()
    result = graph.sum_product(init=init)
    assert_allclose(result.marginals, exact.marginals)
    assert_allclose(result.log_partition, exact.log_partition)
    assert graph.max_product(init=init).states == graph.exact_map().states
    with pytest.raises(ValueError, match="init"):
        graph.sum_product(init={0: 0})
