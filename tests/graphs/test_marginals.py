"""`FactorGraph.marginals`, exact and sampled."""

import itertools

import numpy as np
import pytest

from latticemrf.graphs import FactorGraph


def assert_close(found, truth, most_error):
    errors = abs(np.concatenate(found.marginals) - np.concatenate(truth))
    assert errors.mean() <= most_error
    assert (errors <= 4 * np.concatenate(found.standard_error) + 1e-9).all()


def test_a_narrow_graph_is_exact(backend):
    graph = FactorGraph({"rain": 2, "season": ["dry", "wet"]})
    graph.add_factor(["rain", "season"], [[9, 4], [1, 6]])
    found = graph.marginals(evidence={"season": "wet"}, backend=backend)
    assert_close(found, [[0.4, 0.6], [0, 1]], 1e-12)
    assert found.converged
    assert found.log_partition == pytest.approx(np.log(10))


@pytest.mark.parametrize("method", ["auto", "sample"])
def test_no_variables(method):
    assert FactorGraph().marginals(method=method).marginals == []


@pytest.mark.slow
def test_a_wide_ferromagnet_has_both_its_modes():
    graph = FactorGraph(dict.fromkeys(range(40), 2))
    graph.add_factors(list(itertools.combinations(range(40), 2)), log_tables=np.eye(2))
    graph.add_factor([0], [1, 3])
    found = graph.marginals(rng=0, n_sweeps=20_000)
    assert found.converged
    assert found.log_partition is None
    assert_close(found, [[0.25, 0.75]] * 40, 0.02)


@pytest.mark.slow
def test_gates_evidence_and_mixed_sizes_are_sampled():
    rng = np.random.default_rng(0)
    graph = FactorGraph(dict.fromkeys(range(8), 2) | {"three": 3, "one": 1, "alone": 4})
    odd = np.indices((2, 2, 2)).sum(axis=0) % 2
    graph.add_factors([[0, 1, 2], [2, 3, 4], [4, 5, 0], [5, 6, 7]], odd)
    graph.add_factors([[each] for each in range(8)], rng.uniform(0.2, 1, (8, 2)))
    graph.add_factor(["three", 3, "one"], [[[1], [0]], [[2], [1]], [[0], [3]]])
    graph.add_factor([], 2.0)
    found = graph.marginals(evidence={7: 1}, method="sample", n_sweeps=20_000, rng=0)
    assert_close(found, graph.exact(evidence={7: 1}).marginals, 0.01)


@pytest.mark.slow
def test_a_zero_holds_against_any_gain():
    graph = FactorGraph(dict.fromkeys(range(20), 2))
    graph.add_factors(list(itertools.pairwise(range(20))), np.eye(2))
    graph.add_factors(np.arange(20)[:, None], log_tables=np.eye(2).repeat(10, axis=0) * 10)
    assert_close(graph.marginals(method="sample", n_sweeps=10_000, rng=0), [[0.5, 0.5]] * 20, 0.02)


@pytest.mark.parametrize("method", ["exact", "sample"])
@pytest.mark.parametrize("scopes", [[[0, 1], [1, 2], [2, 0]], [[0], [0]]])
def test_an_impossible_graph_is_refused(scopes, method):
    graph = FactorGraph(dict.fromkeys(range(3), 2))
    graph.add_factors(scopes, 1 - np.eye(2))
    with pytest.raises(ValueError, match="assignment"):
        graph.marginals(method=method, n_sweeps=64, rng=0, backend="numpy")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Grids_11", "Grids_12", "Grids_15", "Segmentation_11"])
def test_the_published_answers(name, public_data):
    path = public_data / "uai" / f"{name}.uai"
    words = path.with_suffix(".uai.MAR").read_text().split()[2:]
    found = FactorGraph.from_uai(path).marginals(rng=0)
    assert abs(found.marginals - np.array(words, float).reshape(-1, 3)[:, 1:]).mean() <= 0.02
