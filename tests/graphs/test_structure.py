"""Structure queries, against their definitions."""

import itertools

import numpy as np
import pytest

from latticemrf.graphs import FactorGraph
from tests.graphs.oracle import random_model, with_random_tables


@pytest.mark.parametrize("seed", range(10))
def test_blankets_cliques_and_edges(seed):
    model = random_model(seed, n_factors=seed)
    graph = model.graph()
    pairs = {pair for scope, _ in model.factors for pair in itertools.permutations(scope, 2)}
    for variable in range(7):
        assert graph.markov_blanket(variable) == {b for a, b in pairs if a == variable}
    assert set(graph.to_networkx().to_directed().edges) == pairs
    subsets = [set(s) for k in range(1, 8) for s in itertools.combinations(range(7), k)]
    cliques = [s for s in subsets if pairs.issuperset(itertools.permutations(s, 2))]
    maximal = [s for s in cliques if not any(s < other for other in cliques)]
    assert graph.maximal_cliques() == sorted(maximal, key=sorted)


def test_separation_is_independence():
    model = with_random_tables(0, [2] * 7, [[0, 1], [1, 2], [2, 3], [3, 0], [3, 4, 5]], scale=2)
    graph, answers = model.graph(), set()
    for a, b, *given in np.random.default_rng(0).permuted([range(7)] * 60, axis=1)[:, :4].tolist():
        joint = model.marginal([a, b], dict.fromkeys(given, 0))
        independent = abs(np.linalg.det(joint)) < 1e-12
        assert graph.separated(a, b, given) == independent
        answers.add(independent)
    assert len(answers) == 2


def test_names_and_collections():
    graph = FactorGraph({(0, 0): 2, "mid": ["x", "y"], (0, 1): 2, "lone": 1})
    graph.add_factors([[(0, 0), "mid"], ["mid", (0, 1)]], np.eye(2))
    assert not graph.separated((0, 0), (0, 1))
    assert graph.separated((0, 0), (0, 1), "mid")
    assert graph.separated({(0, 0), "mid"}, [(0, 1), "mid"], {"mid"})
    assert not graph.separated(["lone", (0, 0)], "mid", [])
    assert graph.separated([], [])
    assert graph.to_networkx().nodes["mid"] == {"states": ("x", "y")}
    assert tuple(graph.to_networkx()) == graph.variables
    with pytest.raises(ValueError, match="given names 'mud'"):
        graph.separated("mid", "lone", "mud")


def test_an_empty_graph():
    graph = FactorGraph()
    assert (graph.maximal_cliques(), len(graph.to_networkx())) == ([], 0)
    assert graph.separated([], [])
