"""`IncrementalCut` against fresh cuts, which SciPy's maximum flow solves."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.grid.graph_cut.cpu import recutting
from latticemrf.maxflow.cpu import bands, hybrid


def random_model(rng, shape, connectivity, form):
    height, width = shape[-2:]
    edges = [(height, width - 1), (height - 1, width), *[(height - 1, width - 1)] * 2]
    weights = [rng.random(each) * 4 / connectivity for each in edges[: connectivity // 2]]
    if form == "whole":
        weights = [np.rint(4 * each) for each in weights]
    if form == "huge":  # the cut is then redone at a finer scale
        weights[0][rng.random(edges[0]) < 0.02] = 1e12
    pairwise = [[0.5, 2], [1.25, -0.25]] if form == "table" else lm.Potts(1)
    return lambda unary: lm.GridMRF(unary, pairwise, weights=weights, connectivity=connectivity)


def random_edit(rng, unary, form):
    top, left = (rng.integers(side) for side in unary.shape[-3:-1])
    index = [
        np.s_[..., top : top + 3, left : left + 4, :],
        np.s_[..., top, left, 1],
        rng.random(unary.shape[:-1]) < 0.02,
        np.nonzero(rng.random(unary.shape[:-1]) < 0.2),
        ...,
    ][rng.choice(5, p=[0.5, 0.15, 0.2, 0.05, 0.1])]
    old = np.where(np.isfinite(unary[index]), unary[index], 0)
    values = old * rng.integers(2) + rng.choice([0.2, 2, 9]) * rng.standard_normal(old.shape)
    values = np.rint(values) if form == "whole" else np.array(values)
    if values.shape[-1:] == (2,) and rng.random() < 0.2 and values.size < 50:
        values[..., rng.integers(2)] = np.inf
    return index, values


def follow_edits(backend, shape, connectivity, form, n_edits):
    rng = np.random.default_rng(connectivity + len(form))
    model = random_model(rng, shape, connectivity, form)
    unary = np.rint(2 * rng.standard_normal((*shape, 2)))
    cut = lm.IncrementalCut(model(unary.astype(np.float32)), backend=backend)
    for _ in range(n_edits):
        found, expected = cut.solve(), lm.graph_cut(model(unary), backend="numpy")
        assert_array_equal(found.labels, expected.labels)
        assert_allclose(found.energy, expected.energy, rtol=1e-13)
        assert_allclose(found.lower_bound, expected.lower_bound, rtol=1e-9)
        for _ in range(rng.integers(3)):
            index, values = random_edit(rng, unary, form)
            if np.isinf(unary).any() and index is not ... and np.size(values) < 4:
                values = np.nan_to_num(values, posinf=0)
            cut.update(index, values)
            unary[index] = values


@pytest.mark.parametrize("form", ["whole", "real", "table", "huge"])
@pytest.mark.parametrize(("shape", "connectivity"), [((23, 32), 4), ((3, 9, 14), 8), ((1, 40), 4)])
def test_each_solve_equals_a_fresh_cut(monkeypatch, shape, connectivity, form):
    monkeypatch.setattr(bands, "_LEAST_BAND", 100)
    follow_edits("numba", shape, connectivity, form, 40)


def test_every_backend_follows_edits(backend):
    follow_edits(backend, (2, 7, 9), 4, "real", 5)


def test_push_relabel_can_finish_a_repair(monkeypatch):
    monkeypatch.setattr(hybrid, "_PATIENCE", 0)
    monkeypatch.setattr(hybrid, "_LEAST_STEPS", 900)
    follow_edits("numba", (23, 32), 4, "real", 40)


def test_a_small_edit_visits_few_nodes(monkeypatch):
    unary = np.random.default_rng(0).standard_normal((200, 200, 2))
    cut = lm.IncrementalCut(lm.GridMRF(unary, lm.Potts(0.5)), backend="numba")
    cut.solve()
    steps = []

    def counted(network, cursor, *arguments, run=recutting.resume_search):
        run(network, cursor, *arguments)
        steps.append(cursor[hybrid.SPENT])

    monkeypatch.setattr(recutting, "resume_search", counted)
    cut.update(np.s_[50:54, 50:54], [5, 0])
    assert cut.solve().labels[50:54, 50:54].all()
    assert 0 < sum(steps) < 2000


@pytest.mark.parametrize(
    ("index", "unary", "error", "message"),
    [
        (np.s_[1, 2], [np.nan, 0], ValueError, r"unary is NaN at index \(1, 2, 0\)"),
        (np.s_[:, :, 0], -np.inf, ValueError, "a cost is a number"),
        (np.s_[0, 0, 1], np.inf, ValueError, r"forbids every label of pixel \(0, 0\)"),
        (np.s_[:2, :2], np.zeros((3, 2)), ValueError, r"selects costs of shape \(2, 2, 2\)"),
        (np.s_[[0, 3], [0, 0]], [0, 0], IndexError, r"does not fit costs of shape \(3, 4, 2\)"),
        (np.ones((4, 3), bool), [0, 0], IndexError, "does not fit"),
        (np.s_[0, 0], "ab", TypeError, "unary must hold real numbers"),
    ],
)
def test_a_bad_update_changes_nothing(index, unary, error, message):
    costs = np.random.default_rng(0).random((3, 4, 2), np.float32)
    costs[0, 0, 0] = np.inf
    mrf = lm.GridMRF(costs, lm.Potts(0.1))
    cut = lm.IncrementalCut(mrf)
    with pytest.raises(error, match=message):
        cut.update(index, unary)
    assert cut.solve().energy == lm.graph_cut(mrf).energy


def test_the_model_and_earlier_results_stay_as_they_were():
    mrf = lm.GridMRF.ising((2, 3, 3), field=-1.0)
    cut = lm.IncrementalCut(mrf)
    first = cut.solve()
    cut.update(1, [5, 0])
    cut.update([], 0)
    assert_array_equal(cut.solve().labels.mean(axis=(1, 2)), [0, 1])
    assert not first.labels.any()
    assert not lm.graph_cut(mrf).labels.any()


def test_an_interrupted_solve_can_be_repeated(monkeypatch):
    cut = lm.IncrementalCut(lm.GridMRF.ising((9, 9), coupling=0.1, field=-1.0), backend="numba")
    cut.solve()
    cut.update(np.s_[4, 4], [9, 0])
    with monkeypatch.context() as patch:
        patch.setattr(recutting, "resume_search", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            cut.solve()
    assert cut.solve().labels.sum() == 1


def test_cupy_in_gives_cupy_out(cupy):
    cut = lm.IncrementalCut(lm.GridMRF(cupy.zeros((3, 4, 2)), lm.Potts(0.1)))
    cut.update(cupy.asarray(np.eye(3, 4, dtype=bool)), cupy.asarray([1.0, 0.0]))
    cut.update(np.s_[..., 1], 0.25)
    assert_array_equal(cut.solve().labels.get(), np.eye(3, 4))


@pytest.mark.parametrize(
    ("mrf", "message"),
    [
        (lm.GridMRF(np.zeros((2, 2, 3)), lm.Potts(1)), "two labels, not 3"),
        (lm.GridMRF.ising((2, 2), coupling=-1), "submodular"),
        (lm.GridMRF.ising((2, 2), periodic=True), "periodic"),
    ],
)
def test_other_models_are_refused(mrf, message):
    with pytest.raises(ValueError, match=message):
        lm.IncrementalCut(mrf)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda cut: pickle.loads(pickle.dumps(cut))]
)
def test_a_copy_has_the_current_costs_and_its_own_future(duplicate):
    unary = np.random.default_rng(0).random((2, 5, 6, 2))
    cut = lm.IncrementalCut(lm.GridMRF(unary, lm.Potts(0.2)))
    cut.update(np.s_[0, :2], [np.inf, 0])
    before, twin = cut.solve(), duplicate(cut)
    cut.update(..., [0, 1])
    assert_array_equal(twin.solve().labels, before.labels)
    twin.update(..., [1, 0])
    assert not cut.solve().labels.any()


@pytest.mark.parametrize(
    ("index", "values"), [(0, np.ones((1, 4, 2))), (range(0), 1), (((), ()), 1), (range(1), [9, 0])]
)
def test_update_takes_what_an_assignment_takes(index, values):
    unary = np.random.default_rng(0).random((3, 4, 2))
    cut = lm.IncrementalCut(lm.GridMRF(unary, lm.Potts(0.2)))
    cut.update(index, values)
    unary[index] = values
    assert_allclose(cut.solve().energy, lm.graph_cut(lm.GridMRF(unary, lm.Potts(0.2))).energy)
