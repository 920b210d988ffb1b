"""Cuts and moves on volumes, against brute force and SciPy's maximum flow."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import latticemrf as lm
from latticemrf.graphs import FactorGraph
from latticemrf.maxflow.cpu import bands


def volume(shape, n_labels, connectivity, has_tables=False):
    """Return a model, and a function that sums the energies of labelings ``(n, *shape)``."""
    rng = np.random.default_rng(len(shape) + connectivity)
    unary = rng.integers(0, 40, (*shape, n_labels)).astype(float)
    offsets = lm.GridMRF(unary, lm.Potts(), connectivity=connectivity).offsets
    edges = [np.subtract(shape[-3:], np.abs(offset)) for offset in offsets]
    weights = [rng.integers(0, 60 // connectivity + 2, sides) for sides in edges]
    tables = [
        rng.integers(2, 4, (*sides, n_labels, n_labels)) * (1 - np.eye(n_labels)) for sides in edges
    ]
    pairwise = lm.EdgeTables(*tables) if has_tables else lm.Potts(1)

    def energy(labels):
        total = sum(unary[p][labels[:, *p]] for p in np.ndindex(shape))
        for offset, weight, table in zip(offsets, weights, tables, strict=True):
            for edge in np.ndindex(weight.shape):
                tail = np.add(edge, np.less(offset, 0))
                a, b = labels[:, *tail], labels[:, *(tail + offset)]
                total = total + weight[edge] * (table[edge][a, b] if has_tables else a != b)
        return total

    def model(costs=unary):
        return lm.GridMRF(costs, pairwise, weights=weights, connectivity=connectivity)

    return model, energy, unary


def every_choice(shape):
    return np.array(list(itertools.product((0, 1), repeat=np.prod(shape)))).reshape(-1, *shape)


@pytest.mark.parametrize("name", ["numpy", "numba"])
@pytest.mark.parametrize("connectivity", [6, pytest.param(26, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(2, 2, 3), (3, 1, 4), (1, 3, 3), (3, 4, 1), (1, 1, 1)])
def test_tiny_volumes(name, connectivity, shape):
    model, energy, _ = volume(shape, 2, connectivity, has_tables=shape[0] == 2)
    result = lm.graph_cut(model(), backend=name)
    assert result.energy == result.lower_bound == energy(every_choice(shape)).min()
    assert result.energy == energy(result.labels[None])[0]

    model, energy, _ = volume(shape, 3, connectivity)
    result = lm.graph_cut(model(), tol=1e-12, backend=name)
    for label in range(3):
        assert energy(np.where(every_choice(shape), label, result.labels)).min() == result.energy


@pytest.mark.parametrize("connectivity", [6, pytest.param(26, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(11, 6, 32), (2, 5, 7, 9)])
def test_bands_of_slices_and_later_edits(monkeypatch, connectivity, shape):
    monkeypatch.setattr(bands, "_LEAST_BAND", 50)
    model, _, unary = volume(shape, 2, connectivity)
    cut, rng = lm.IncrementalCut(model(), backend="numba"), np.random.default_rng(0)
    for z in range(5):
        found, expected = cut.solve(), lm.graph_cut(model(unary), backend="numpy")
        assert_array_equal(found.labels, expected.labels)
        assert_allclose(found.energy, expected.energy)
        index = np.s_[..., z, 2:5, 3:6, :]
        unary[index] = rng.integers(0, 90, unary[index].shape)
        cut.update(index, unary[index])

    model = volume(shape, 4, connectivity)[0]
    assert_array_equal(*(lm.graph_cut(model(), backend=name).labels for name in ("numpy", "numba")))


@pytest.mark.slow
def test_26_saturated_arcs_do_not_overflow():
    unary = np.zeros((3, 3, 3, 2))
    unary[..., 0], unary[1, 1, 1] = np.inf, (0, 27 * 1.999)
    result = lm.graph_cut(lm.GridMRF(unary, lm.Potts(1.999), connectivity=26), backend="numba")
    assert result.labels.sum() == 26


@pytest.mark.parametrize("has_tables", [False, True])
def test_a_volume_becomes_a_factor_graph(has_tables):
    model, energy, _ = volume((2, 2, 3), 2, 26, has_tables)
    expected = logsumexp(-energy(every_choice((2, 2, 3))) / 10)
    assert_allclose(FactorGraph.from_grid(model(), temperature=10).exact().log_partition, expected)
