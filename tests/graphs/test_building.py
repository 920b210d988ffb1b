"""Variables, factors, weights and evidence, and saving them."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latticemrf.graphs import FactorGraph
from latticemrf.io import load, save
from tests.graphs.oracle import random_model

TABLE = np.array([[1.0, 2.0, 0.0], [4.0, 5.0, 6.0]])


@pytest.fixture
def graph():
    return FactorGraph({"a": 2, "b": ["x", "y", "z"], "c": 2})


@pytest.mark.parametrize(
    "table",
    [
        TABLE.tolist(),
        TABLE.astype(np.uint8),
        TABLE.astype(np.float16),
        TABLE.astype(">f4"),
        np.asfortranarray(TABLE),
        np.broadcast_to(TABLE[::-1].copy()[::-1], (2, 3)),
    ],
)
def test_any_array_is_a_table(graph, table):
    graph.add_factor(np.array(["a", "b"]), table)
    assert_allclose(graph.exact()["b"], TABLE.sum(axis=0) / TABLE.sum(), rtol=1e-14)
    assert_array_equal(table, TABLE)


def test_the_graph_keeps_its_own_copies(graph):
    table, weights = np.zeros(2), np.ones(2)
    graph.add_factor(["a"], log_table=table)
    graph.add_factor(["a"], features=np.eye(2))
    graph.weights = weights
    table[0] = weights[0] = 9
    with pytest.raises(ValueError, match="read-only"):
        graph.weights[0] = 9
    assert_allclose(graph.exact()["a"], 0.5)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_changes_apart_from_its_original(graph, clone):
    graph.add_factor(["a"], features=np.eye(2))
    graph.evidence = {"c": 1}
    before, other = graph.exact().log_partition, clone(graph)
    assert other.exact().log_partition == before
    other.add_variable("d", 2)
    other.add_factor(["a", "b"], TABLE)
    other.evidence, other.weights = {"a": 1}, [0, 1]
    assert other.exact().log_partition == pytest.approx(1 + np.log(15 * 4))
    assert (graph.variables, graph.evidence) == (("a", "b", "c"), {"c": 1})
    assert graph.exact().log_partition == before


def test_queries_share_their_work_until_the_graph_grows(graph):
    graph.add_factor(["a"], [1, 2])
    graph.add_factor(["c"], [1, 3])
    size = len(pickle.dumps(graph))
    assert graph.variables is graph.variables
    assert graph._store.groups() is graph._store.groups()
    assert graph.markov_blanket("a") == set()
    assert len(pickle.dumps(graph)) == size
    graph.add_variable("d", 2)
    assert (graph.variables[-1], graph.markov_blanket("d")) == ("d", set())
    graph.add_factor(["a", "d"], np.eye(2))
    assert graph.markov_blanket("a") == {"d"}
    assert_allclose(graph.exact()["d"], [1 / 3, 2 / 3])


@pytest.mark.parametrize("count", [3, 1000])
def test_integers_that_name_states_are_not_indices(count):
    graph = FactorGraph({"up": list(range(count)), "down": list(range(count))[::-1]})
    best = graph.exact_map(evidence={"up": True, "down": np.int8(0)})
    assert best.labels.tolist() == [1, count - 1]
    for state in count, [0], np.zeros(1):
        with pytest.raises(ValueError, match=r"evidence\['up'\] must be one of") as error:
            graph.exact(evidence={"up": state})
        assert len(str(error.value)) < 400


def test_every_call_takes_the_most_variables_that_a_factor_may_have(tmp_path):
    sizes = [2, 3] + [1] * 59
    graph = FactorGraph(dict(enumerate(sizes)))
    with pytest.raises(ValueError, match="scope has 61 variables, and the limit is 60"):
        graph.add_factor(range(61), TABLE.reshape(sizes))
    graph.add_factor(range(60), TABLE.reshape(sizes[:60]))
    graph.to_uai(tmp_path / "wide.uai")
    for each in graph, FactorGraph.from_uai(tmp_path / "wide.uai"):
        assert_allclose([each.exact()[0], each.sum_product()[0]], [[1 / 6, 5 / 6]] * 2)
        assert each.exact_map()[1] == each.max_product()[1] == 2
        assert each.gibbs(evidence={1: 2}, n_sweeps=2, burn_in=0, rng=0)[0][1] == 1


def test_torch_tables_give_torch_results(graph):
    torch = pytest.importorskip("torch")
    graph.add_factor(["a", "b"], torch.tensor(TABLE, requires_grad=True))
    assert torch.allclose(graph.exact()["a"], torch.tensor([1, 5]).double() / 6)


def test_features_follow_the_weights(graph):
    features = np.random.default_rng(0).normal(size=(2, 2, 3, 4))
    assert graph.weights is None
    graph.add_factors([("a", "b"), ("c", "b")], features=features)
    assert graph.exact().log_partition == pytest.approx(np.log(12))
    graph.weights = weights = [1, -2, 0.5, 0]
    first, second = np.exp(features @ weights)
    assert graph.exact().log_partition == pytest.approx(np.log((first @ second.T).sum()))
    graph.weights = np.full(4, 1e308)
    with pytest.raises(ValueError, match="features times weights"):
        graph.exact()


def test_a_query_adds_to_the_evidence_and_overrides_it(graph):
    graph.add_factor(["a", "b"], TABLE)
    graph.evidence = {"b": "x", "c": np.True_}
    assert graph.exact_map().states == {"a": 1, "b": "x", "c": 1}
    assert graph.exact_map(evidence={"b": "y", "a": 0}).states == {"a": 0, "b": "y", "c": 1}
    assert graph.evidence == {"b": "x", "c": 1}
    assert graph.log_score({"a": 1}) == pytest.approx(np.log(4))
    assert graph.log_score({"a": 0, "b": "z"}) == -np.inf
    with pytest.raises(TypeError):
        graph.evidence["a"] = 0


def test_states_that_are_numbers_are_names():
    graph = FactorGraph({"spin": [1, -1]})
    assert graph.exact(evidence={"spin": 1})["spin"].tolist() == [1, 0]
    assert (graph.variables, graph.states("spin")) == (("spin",), (1, -1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: FactorGraph(["a"]), "variables must be a dict"),
        (lambda g: g.add_variable("a", 2), "already a variable named 'a'"),
        (lambda g: g.add_variable([], 2), "hashable"),
        (lambda g: g.add_variable("d", 0), "states of 'd'"),
        (lambda g: g.add_variable("d", 2.5), "states of 'd'"),
        (lambda g: g.add_variable("d", 10**30), "states of 'd'"),
        (lambda g: g.add_variable("d", "xy"), "a count or a list"),
        (lambda g: g.add_variable("d", {"x", "y"}), "a count or a list"),
        (lambda g: g.add_variable("d", ["x", "x"]), "distinct"),
        (lambda g: g.add_factor("ab", TABLE), "scope must be a list"),
        (lambda g: g.add_factor({"a", "c"}, np.eye(2)), "scope must be a list"),
        (lambda g: g.add_factor(["a", "d"], TABLE), "'d', which is not a variable"),
        (lambda g: g.add_factor(["a", "a"], np.eye(2)), "twice"),
        (lambda g: g.add_factor(["a", "b"]), "exactly one of table, log_table, features"),
        (lambda g: g.add_factor(["a", "b"], TABLE, log_table=TABLE), "exactly one"),
        (lambda g: g.add_factor(["b", "a"], TABLE), r"shape \(3, 2\), not \(2, 3\)"),
        (lambda g: g.add_factor(["a", "b"], TABLE[None]), "shape"),
        (lambda g: g.add_factor(["a", "b"], features=TABLE), "axis of features"),
        (lambda g: g.add_factor(["a"], [1, -1]), r"table is -1.0 at index \(1,\)"),
        (lambda g: g.add_factor(["a"], [np.nan, 1]), "table is NaN"),
        (lambda g: g.add_factor([], -1), "at least 0"),
        (lambda g: g.add_factor(["a"], [1j, 1]), "table"),
        (lambda g: g.add_factor(["a"], log_table=[0, np.inf]), "log_table is inf"),
        (
            lambda g: g.add_factor(["a"], features=[[0], [np.inf]]),
            r"features is inf at index \(1, 0\)",
        ),
        (lambda g: g.add_factors([["a"], ["b"]], [1, 1]), r"scopes\[1\].*another call"),
        (lambda g: g.add_factors([["a"], ["c"]], np.ones((3, 2))), r"\(2,\) or \(2, 2\)"),
        (lambda g: setattr(g, "weights", [[1]]), r"shape \(K,\)"),
        (lambda g: setattr(g, "weights", [np.nan]), "weights is NaN"),
        (lambda g: setattr(g, "evidence", {"a": -1}), r"evidence\['a'\]"),
        (lambda g: g.exact(evidence={"b": 0}), r"one of \['x', 'y', 'z'\]"),
        (lambda g: g.exact(evidence=["a"]), "evidence must be a dict"),
        (lambda g: g.log_score({"a": 0, "c": 0}), "lacks the variable 'b'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(graph, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(graph)
    assert repr(graph) == "FactorGraph(n_variables=3, n_factors=0)"
    assert (graph.weights, graph.evidence) == (None, {})


def test_features_and_weights_must_agree(graph):
    graph.add_factor(["a"], features=np.eye(2))
    with pytest.raises(ValueError, match="has 2 weights"):
        graph.add_factor(["b"], features=np.eye(3))
    with pytest.raises(ValueError, match=r"shape \(2,\) to match"):
        graph.weights = [1]


@pytest.mark.parametrize("n_factors", [0, 1, 30])
def test_a_graph_is_saved_and_pickled_whole(n_factors, tmp_path):
    graph = random_model(0, n_factors=n_factors, zeros=0.1).graph()
    save(graph, tmp_path / "graph.npz")
    for again in (load(tmp_path / "graph.npz"), pickle.loads(pickle.dumps(graph))):
        assert (again.variables, again.n_factors) == (graph.variables, n_factors)
        assert again.exact().log_partition == graph.exact().log_partition
