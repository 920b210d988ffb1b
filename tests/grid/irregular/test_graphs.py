"""`GraphMRF`, swap moves and label costs, against brute force."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf import io
from latticemrf.backends import memory
from latticemrf.maxflow.cpu import hybrid

on_host = pytest.mark.parametrize("name", ["numpy", "numba"])
FORMS = ["potts", "linear", "table", "tables"]


class Graph:
    """Eight nodes with loops, repeated edges, an isolated node and a forbidden label."""

    def __init__(self, seed, n_labels, form, label_costs=0):
        rng, labels = np.random.default_rng(seed), np.arange(n_labels)
        self.unary = rng.integers(0, 12, (8, n_labels)).astype(float)
        self.unary[3, 1] = np.inf
        self.edges, self.weights = rng.integers(0, 7, (16, 2)), rng.integers(0, 4, 16)
        if seed % 2:  # none repeated
            self.edges = np.argwhere(np.tri(7, k=-1))[rng.permutation(21)[:16]]
        distance = abs(labels[:, None] - labels)
        # Any table with entries from 2 to 4 off its diagonal obeys the triangle inequality.
        random = rng.integers(2, 5, (16, n_labels, n_labels)) * (distance > 0)
        self.pairwise, table = {
            "potts": (lm.Potts(2), 2 * (distance > 0)),
            "linear": (lm.TruncatedLinear(1, 2), distance.clip(0, 2)),
            "quadratic": (lm.TruncatedQuadratic(1, 9), distance**2),
            "table": (random[0] + 1, random[0] + 1),
            "tables": (random - 2, random - 2),
        }[form]
        self.tables, self.label_costs = np.broadcast_to(table, random.shape), label_costs
        self.mrf = lm.GraphMRF(self.unary, self.edges, self.pairwise, weights=self.weights)

    def energy(self, labels):
        total = sum(costs[labels[..., node]] for node, costs in enumerate(self.unary))
        for (i, j), weight, table in zip(self.edges, self.weights, self.tables, strict=True):
            total = total + weight * table[labels[..., i], labels[..., j]]
        is_used = (labels[..., None] == np.arange(self.unary.shape[1])).any(axis=-2)
        return total + (is_used * self.label_costs).sum(axis=-1)


CHOICES = np.array(list(itertools.product((0, 1), repeat=8)))


def neighbours(labels, moves, n_labels):
    """Return every labeling that one move reaches."""
    if moves == "expansion":
        return np.concatenate([np.where(CHOICES, label, labels) for label in range(n_labels)])
    pairs = itertools.combinations(range(n_labels), 2)
    return np.concatenate(
        [np.where(np.isin(labels, pair), np.take(pair, CHOICES), labels) for pair in pairs]
    )


@on_host
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("label_costs", [None, [3, 40], 25])
def test_two_labels_are_exact(name, form, label_costs):
    for seed in range(6):
        graph = Graph(seed, 2, form, label_costs or 0)
        result = lm.graph_cut(graph.mrf, label_costs=label_costs, backend=name)
        assert result.energy == result.lower_bound == graph.energy(CHOICES).min()
        assert result.energy == graph.energy(result.labels)
        if label_costs is None:
            assert_array_equal(graph.mrf.energy(CHOICES), graph.energy(CHOICES))


@on_host
@pytest.mark.parametrize(
    ("moves", "form"), [*itertools.product(["expansion", "swap"], FORMS), ("swap", "quadratic")]
)
@pytest.mark.parametrize("label_costs", [None, [4, 9, 0, 14]])
def test_no_move_improves_the_result(name, moves, form, label_costs):
    for seed in range(4):
        graph = Graph(seed, 4, form, label_costs or 0)
        result = lm.graph_cut(
            graph.mrf, moves=moves, label_costs=label_costs, tol=1e-12, backend=name
        )
        assert result.converged
        assert result.energy == graph.energy(result.labels)
        assert result.energy == graph.energy(neighbours(result.labels, moves, 4)).min()


@pytest.mark.parametrize("form", [*FORMS, "quadratic"])
def test_icm_ends_where_no_node_can_improve(form):
    for seed in range(4):
        graph = Graph(seed, 3, form)
        result = lm.icm(graph.mrf, init=np.zeros(8))
        changed = [np.where(np.eye(8), label, result.labels) for label in range(3)]
        assert result.converged
        assert result.energy == graph.energy(result.labels) == graph.energy(np.array(changed)).min()


@pytest.mark.parametrize("patience", [0, 30])
def test_backends_agree_on_a_larger_graph_with_a_hub(monkeypatch, patience):
    monkeypatch.setattr(hybrid, "_PATIENCE", patience)
    monkeypatch.setattr(hybrid, "_LEAST_STEPS", 2500)
    rng, spokes = np.random.default_rng(0), np.arange(2000)
    edges = np.vstack([rng.integers(2000, size=(5000, 2)), np.c_[spokes, 0 * spokes]])
    for n_labels in (2, 3):
        unary = rng.integers(0, 20, (2000, n_labels)) + 5000 * np.eye(2000, n_labels)
        mrf = lm.GraphMRF(unary, edges, lm.Potts(1), weights=rng.integers(0, 5, 7000))
        assert_array_equal(*(lm.graph_cut(mrf, backend=name).labels for name in ("numpy", "numba")))


@on_host
def test_edges_that_only_together_attract_and_no_edges(name):
    mrf = lm.GraphMRF([[0, 1], [2, 0]], [[0, 1], [1, 0]], lm.Potts(1), weights=[-3, 8])
    assert_array_equal(lm.graph_cut(mrf, backend=name).labels, [1, 1])
    for unary in ([[1, 0], [0, 1]], [[1, 0, 2], [0, 1, 2]]):
        for edges in ([], [[1, 1]]):
            for solve in (lm.graph_cut, lm.icm):
                mrf = lm.GraphMRF(unary, edges, lm.Potts(1))
                assert_array_equal(solve(mrf, backend=name).labels, [1, 0])


@pytest.mark.parametrize("connectivity", [4, 8, 6])
@pytest.mark.parametrize("moves", ["expansion", "swap"])
def test_a_grid_takes_swaps_and_label_costs(connectivity, moves):
    rng, shape = np.random.default_rng(connectivity), (2, 2, 2) if connectivity == 6 else (2, 4)
    unary, costs = rng.integers(0, 14, (3, *shape, 4)), np.array([6, 9, 0, 14])
    mrf = lm.GridMRF(unary, lm.TruncatedLinear(1, 2), connectivity=connectivity)
    for label_costs in (None, costs):
        result = lm.graph_cut(mrf, moves=moves, label_costs=label_costs, tol=1e-12)
        for item, labels in enumerate(result.labels):
            others = neighbours(labels.ravel(), moves, 4)
            energies = mrf.energy(others.reshape(-1, 1, *shape))[:, item]
            if label_costs is not None:
                energies += (others[..., None] == np.arange(4)).any(axis=1) @ costs
            assert result.energy[item] == energies.min()


def test_swaps_on_every_backend(backend):
    rng = np.random.default_rng(0)
    mrf = lm.GridMRF(rng.integers(0, 14, (2, 4, 3)), lm.TruncatedQuadratic(1, 4))
    result = lm.graph_cut(mrf, moves="swap", tol=1e-12, backend=backend)
    assert (
        result.energy
        == mrf.energy(neighbours(result.labels.ravel(), "swap", 3).reshape(-1, 2, 4)).min()
    )


@pytest.mark.parametrize("form", ["seam", "tables"])
def test_free_labels_leave_a_grid_as_it_is(form):
    rng = np.random.default_rng(0)
    tables = (rng.uniform(1, 2, (*sides, 3, 3)) * (1 - np.eye(3)) for sides in ((5, 5), (4, 6)))
    pairwise = lm.Seam(rng.random((3, 5, 6))) if form == "seam" else lm.EdgeTables(*tables)
    mrf = lm.GridMRF(
        5 * rng.random((5, 6, 3)), pairwise, weights=lm.contrast_weights(rng.random((5, 6)))
    )
    found, expected = lm.graph_cut(mrf, label_costs=0), lm.graph_cut(mrf)
    assert_array_equal(found.labels, expected.labels)
    assert_allclose(found.energy, expected.energy)


@pytest.mark.parametrize(("shape", "connectivity"), [((5, 6), 4), ((3, 4, 3), 6)])
def test_superpixels_have_the_energy_of_their_grid(shape, connectivity):
    rng = np.random.default_rng(0)
    unary, superpixels, labels = (
        rng.random((*shape, 3)),
        2 * rng.integers(1, 5, size=shape),
        rng.integers(3, size=9),
    )
    mrf, grid = (
        lm.GraphMRF.from_superpixels(unary, superpixels, lm.Potts(2)),
        lm.GridMRF(unary, lm.Potts(2), connectivity=connectivity),
    )
    assert_allclose(mrf.energy(labels), grid.energy(labels[superpixels]))


def test_borders_between_unlike_superpixels_are_cheap():
    superpixels, image = [[0, 1, 2], [0, 1, 2]], np.uint8([[0, 10, 40], [20, 10, 40]])
    mrf = lm.GraphMRF.from_superpixels(np.zeros((2, 3, 2)), superpixels, lm.Potts(1), image=image)
    assert_allclose(mrf.energy([[0, 1, 1], [0, 0, 1]]), [2, 2 * np.exp(-2)])


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_graph_has_the_same_energy(tmp_path, form):
    graph = Graph(0, 3, form)
    io.save(graph.mrf, tmp_path / "graph.npz")
    assert_array_equal(
        io.load(tmp_path / "graph.npz").energy(2 * CHOICES), graph.energy(2 * CHOICES)
    )


def test_cupy_in_gives_cupy_out(cupy):
    unary = cupy.asarray([[0.0, 3, 3], [2, 1, 3]])
    assert_array_equal(lm.graph_cut(lm.GraphMRF(unary, [[0, 1]], lm.Potts(2))).labels.get(), [0, 0])
    grid = lm.GridMRF(unary[None], lm.Potts(0))
    assert_array_equal(lm.graph_cut(grid, label_costs=2).labels.get(), [[0, 0]])


PAIR = lm.GraphMRF([[0, np.inf], [0, 1]], [[0, 1]], lm.Potts(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lm.GraphMRF(np.eye(2), [[0, 2]], lm.Potts()), r"edges is 2 at index \(0, 1\)"),
        (lambda: lm.GraphMRF(np.eye(2), [[0, -1]], lm.Potts()), "from 0 to 1"),
        (lambda: lm.GraphMRF(np.eye(2), [[0, 0.5]], lm.Potts()), "whole number"),
        (lambda: lm.GraphMRF(np.eye(3), [[0, 1, 2], [1, 2, 0]], lm.Potts()), "Transpose"),
        (
            lambda: lm.GraphMRF(np.eye(2), [[0, 1]], lm.Potts(), weights=[1, 2]),
            "one value per edge",
        ),
        (lambda: lm.GraphMRF(np.eye(2), [[0, 1]], np.eye(3)), "a table of shape"),
        (lambda: lm.GraphMRF([[np.inf, np.inf]], [], lm.Potts()), "every label of node"),
        (lambda: lm.GraphMRF.from_superpixels(np.ones((1, 2, 2)), [[0, -1]], lm.Potts()), "whole"),
        (lambda: lm.graph_cut(lm.GraphMRF(np.eye(2), [[0, 1]], lm.Potts(-1))), r"nodes \(0, 1\)"),
        (lambda: lm.graph_cut(PAIR, init=[1, 1]), "forbids"),
        (lambda: lm.graph_cut(PAIR, moves="fusion"), "moves must be"),
        (lambda: lm.graph_cut(PAIR, label_costs=[1, -1]), "at least 0"),
        (lambda: lm.graph_cut(PAIR, backend="cuda"), "does not take a graph"),
        (lambda: lm.mean_field(PAIR), "graph_cut, icm and marginals take one"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("n_edges", [0, 3])
def test_one_label_with_a_table_for_each_edge(tmp_path, n_edges):
    edges, tables = [[0, 1], [1, 2], [2, 2]][:n_edges], np.reshape([1, 10, 100], (3, 1, 1))
    mrf = lm.GraphMRF(np.ones((3, 1)), edges, tables[:n_edges])
    io.save(mrf, tmp_path / "graph.npz")
    for model in (mrf, io.load(tmp_path / "graph.npz")):
        assert lm.graph_cut(model).energy == lm.icm(model).energy == 3 + tables[:n_edges].sum()


@on_host
@pytest.mark.parametrize(("pin", "label_cost"), [(np.inf, 1e9), (np.inf, 1e300), (1e12, 1e9)])
def test_huge_costs_of_labels_that_must_stay_change_nothing(name, pin, label_cost):
    unary = np.random.default_rng(0).random((12, 12, 3))
    unary[0, :3] = np.where(np.eye(3), 0, pin)
    mrf = lm.GridMRF(unary, lm.Potts(0.4))
    assert_array_equal(
        lm.graph_cut(mrf, label_costs=label_cost, backend=name).labels,
        lm.graph_cut(mrf, backend=name).labels,
    )


@pytest.mark.parametrize(
    ("unary", "label_costs", "expected"),
    [([[0, 1], [3, 0]], 1e20, [1, 1]), ([[0, 5], [1, 0]], [0, 1], [0, 0])],
    ids=["huge", "tied"],
)
def test_two_labels_with_label_costs_get_the_smallest_minimum(unary, label_costs, expected):
    mrf = lm.GraphMRF(unary, [], lm.Potts(1))
    assert_array_equal(lm.graph_cut(mrf, label_costs=label_costs).labels, expected)


def test_superpixels_take_long_doubles():
    unary = np.random.default_rng(0).random((1, 3, 2)).astype(np.longdouble)
    mrf = lm.GraphMRF.from_superpixels(unary, [[0, 0, 1]], lm.Potts(1), image=unary)
    assert_allclose(mrf.energy([0, 0]), float(unary[..., 0].sum()))


def test_flows_that_cannot_fit_are_refused(monkeypatch):
    mrf = lm.GraphMRF(np.zeros((200, 5000)), np.argwhere(np.tri(200, k=-1)), lm.Potts(1))
    monkeypatch.setattr(memory, "_host_bytes", lambda: 1e8)
    with pytest.raises(memory.TooLargeError, match="expanding 5,000 labels"):
        lm.graph_cut(mrf)


def test_costs_that_overflow_are_refused():
    with pytest.raises(ValueError, match="times weights overflow"):
        lm.GraphMRF(np.eye(3), [[0, 1]], lm.Potts(1e300), weights=[1e300])
    with pytest.raises(ValueError, match="label_costs overflows"):
        lm.graph_cut(lm.GraphMRF(np.eye(3), [], lm.Potts(1)), label_costs=1e308)


def test_a_grid_with_label_costs_names_the_pixels_that_repel():
    mrf = lm.GridMRF(np.zeros((2, 2, 2)), lm.Potts(1), weights=([[1], [-1]], [[1, 1]]))
    with pytest.raises(ValueError, match=r"pixels \(1, 0\) and \(1, 1\)"):
        lm.graph_cut(mrf, label_costs=1)
