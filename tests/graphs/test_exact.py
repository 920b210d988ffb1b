"""`FactorGraph.exact` and `exact_map`."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.backends.arrays import to_host
from latticemrf.graphs import FactorGraph
from latticemrf.grid.marginals.junction_tree import ordering, planning, propagation
from tests.graphs.oracle import Model, random_evidence, random_model, with_random_tables

SAME = np.eye(2)


def check(model, evidence=None, backend="numpy"):
    graph, scores = model.graph(), model.log_joint(evidence)
    result = graph.exact(evidence=evidence, backend=backend)
    assert (result.backend, result.converged) == (backend, True)
    assert result.log_partition == pytest.approx(model.log_partition(evidence), 1e-12, 1e-12)
    for found, expected in zip(result.marginals, model.marginals(evidence), strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-300)
    best = graph.exact_map(evidence=evidence, backend=backend)
    assert [best.log_score, scores[tuple(best.labels)]] == pytest.approx([scores.max()] * 2)


def lattice(height, width):
    pixels = np.arange(height * width).reshape(height, width)
    ends = (pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:])
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ends])


def plan(edges, **options):
    n = np.max(edges) + 1
    return planning.plan(np.full(n, 2), [np.array(edges)], np.full(n, -1), **options)


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_against_enumeration(seed):
    options = {"scale": (1, 1000)[seed % 2], "zeros": (0, 0.1, 0.5)[seed % 3]}
    model = random_model(seed, n_factors=2 + seed // 4, max_arity=4, **options)
    check(model)
    check(model, random_evidence(seed, model, 1 + seed % 7))


def test_every_backend(backend):
    model = random_model(1, zeros=0.2)
    check(model, random_evidence(0, model), backend)


@pytest.mark.parametrize("seed", range(4))
def test_wide_graphs_whose_tables_are_built_twice(seed):
    pairs = np.random.default_rng(seed).permutation(list(itertools.combinations(range(14), 2)))
    check(with_random_tables(seed, [3] + [2] * 13, pairs[:65].tolist(), zeros=0.01))


@pytest.mark.parametrize("evidence", [None, {2: 1}, {0: 1, 1: 0}])
@pytest.mark.parametrize("shared", [False, True])
def test_factors_added_together(shared, evidence):
    scopes = [[0, 1], [2, 1], [2, 3], [3, 0], [1, 0]]
    tables = np.random.default_rng(0).normal(size=(1 if shared else 5, 3, 3))
    graph = FactorGraph(dict.fromkeys(range(4), 3))
    graph.add_factors(scopes, log_tables=tables[0] if shared else tables)
    model = Model([3] * 4, list(zip(scopes, itertools.cycle(tables))))
    assert_allclose(graph.exact(evidence=evidence).marginals, model.marginals(evidence))


def test_ties_give_one_whole_assignment():
    graph = FactorGraph(dict.fromkeys(range(6), 2))
    graph.add_factors([(v, (v + 1) % 6) for v in range(6)], 1 - SAME)
    assert graph.exact_map().log_score == 0


def test_a_large_constant_rounds_nothing_away():
    graph = FactorGraph({"a": 2, "b": 2})
    graph.add_factor(["a", "b"], log_table=np.full((2, 2), 1e200))
    graph.add_factor(["a"], [1, 3])
    assert_allclose(graph.exact()["a"], [0.25, 0.75])
    assert graph.exact_map()["a"] == 1


def test_graphs_with_no_factors():
    assert (FactorGraph().exact().log_partition, FactorGraph().exact_map().states) == (0, {})
    check(Model([3, 1, 2], []))


@pytest.mark.parametrize("query", [FactorGraph.exact, FactorGraph.exact_map])
def test_impossible_graphs(query):
    graph = FactorGraph(dict.fromkeys("abc", 2))
    graph.add_factors([("a", "b"), ("b", "c")], SAME)
    for evidence in ({"a": 0, "c": 1}, {"a": 0, "b": 1}):
        with pytest.raises(ValueError, match="evidence is impossible"):
            query(graph, evidence=evidence)
    graph.add_factor(["a", "c"], 1 - SAME)
    with pytest.raises(ValueError, match="no possible assignment"):
        query(graph)


def test_results_are_of_the_tables_kind(cupy):
    graph = FactorGraph({"a": 2, "b": 2})
    graph.add_factor(["a", "b"], cupy.asarray([[1.0, 0.0], [1.0, 2.0]]))
    result, best = graph.exact(), graph.exact_map()
    assert result.backend == "cuda"
    assert type(result["a"]) is type(best.labels) is cupy.ndarray
    assert_allclose(to_host(result["a"]), [0.25, 0.75])
    assert_array_equal(to_host(best.labels), [1, 1])


@pytest.mark.parametrize("query", [FactorGraph.exact, FactorGraph.exact_map])
def test_refusal_gives_the_treewidth_and_a_way_on(query):
    graph = FactorGraph.from_grid(lm.GridMRF.ising((8, 8)))
    with pytest.raises(MemoryError, match=r"treewidth found is 8, .* 1e-05 GB.*sum_product"):
        query(graph, max_memory=1e4)
    assert query(graph, evidence={(y, x): 0 for y in range(8) for x in (2, 5)}, max_memory=1e4)
    with pytest.raises(ValueError, match="max_memory"):
        query(graph, max_memory=0)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (lattice(200, 200), r"is 200, .* 10\^55 GB"),
        (lattice(1000, 30), r"is 30, .* 10\^5 GB"),
        (list(itertools.combinations(range(1200), 2)), r"is 1,199, .* 10\^354 GB"),
    ],
    ids=["square", "strip", "complete"],
)
def test_a_large_graph_is_refused_from_a_part_of_it(edges, message, monkeypatch):
    def min_fill(links, sizes, largest, whole=ordering._min_fill):
        assert len(sizes) < 10_000
        return whole(links, sizes, largest)

    monkeypatch.setattr(ordering, "_min_fill", min_fill)
    with pytest.raises(MemoryError, match=message):
        plan(edges)


@pytest.mark.parametrize(
    ("edges", "width"),
    [
        ([(v, v + 1) for v in range(5000)], 1),
        ([(v // 2, v) for v in range(1, 5000)], 1),
        ([(0, v) for v in range(1, 5000)] + [(v, v + 1) for v in range(1, 4999)], 2),
        ([(v // k, v) for v in range(1, 5000) for k in (2, 4)], 2),
        (lattice(18, 30), 19),  # by diagonals, one more than by columns
    ],
    ids=["chain", "tree", "fan", "grandparents", "grid"],
)
def test_shuffled_graphs_get_a_narrow_order(edges, width, monkeypatch):
    monkeypatch.setattr(ordering, "_CHEAP_TABLE", 0)
    names = np.random.default_rng(0).permutation(np.max(edges) + 1)
    assert plan(names[np.array(edges)]).width <= width


def test_a_cheap_order_past_the_limit_does_not_end_the_search():
    edges = lattice(2, 8)
    assert plan(edges).width == 8
    assert plan(edges, max_memory=3000).width == 2


@pytest.mark.parametrize("maximise", [False, True])
def test_the_planned_memory_is_true(maximise):
    edges = lattice(15, 15)
    tree, tables = plan(edges), [np.zeros((len(edges), 2, 2, 1))]
    tracemalloc.start()
    (propagation.maximise if maximise else propagation.sum_out)(np, tree, tables)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak / tree.n_bytes < 1.05


def test_a_long_chain_neither_overflows_nor_drifts():
    n, graph = 5000, FactorGraph(dict.fromkeys(range(5000), 2))
    graph.add_factors([(v, v + 1) for v in range(n - 1)], [[999e9, 1e9], [1e9, 999e9]])
    result = graph.exact(evidence={0: 0})
    assert result.log_partition == pytest.approx((n - 1) * np.log(1e12), rel=1e-13)
    assert_allclose(np.array(result.marginals)[:, 0], (1 + 0.998 ** np.arange(n)) / 2, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Grids_11", "Grids_12", "Grids_15", "Segmentation_11", "Segmentation_12"]
)
def test_published_answers(name, public_data):
    path = public_data / "uai" / f"{name}.uai"
    result = FactorGraph.from_uai(path, f"{path}.evid").exact(backend="numpy")
    marginals = np.loadtxt(f"{path}.MAR", skiprows=1)[1:].reshape(-1, 3)[:, 1:]
    assert_allclose(result.marginals, marginals, rtol=0, atol=1e-4)
    log10_partition = np.loadtxt(f"{path}.PR", skiprows=1)
    assert result.log_partition / np.log(10) == pytest.approx(log10_partition, abs=0.002)
