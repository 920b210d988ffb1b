"""Reductions of a last axis, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.backends.arrays import to_host
from latticemrf.grid.last_axis import cuda
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from tests.emulator.counters import counters

REDUCTIONS = ("min", "max", "sum", "argmin")


def tied_values(shape, dtype):
    values = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
    values[..., 1, :] = values[..., 2, ::2] = np.inf
    return values


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 2, 8, 21, 300])
def test_a_last_axis_is_reduced_as_numpy_does(cupy, length, dtype, monkeypatch):
    monkeypatch.setattr(cuda, "_MAX_BLOCKS", 2)
    values = tied_values((2, 13, length), dtype)
    for reduction in REDUCTIONS:
        expected = getattr(values, reduction)(axis=-1)
        for given in (values, cupy.asarray(values)):
            assert_array_equal(to_host(reduce_last_axis(given, reduction)), expected)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_strided_half_precision_and_empty_arrays_are_reduced_too(cupy, reduction):
    for shape, dtype, part in (((3, 6), "f4", np.s_[:, ::2]), ((3, 6), "f2", np.s_[:])):
        values = tied_values(shape, dtype)
        for view in (part, np.s_[:0]):
            found = reduce_last_axis(cupy.asarray(values)[view], reduction)
            assert_array_equal(found.get(), getattr(values[view], reduction)(axis=-1))


@pytest.mark.parametrize("solver", [lm.graph_cut, lm.tree_reweighted])
def test_a_solver_reduces_its_labels_in_one_launch(emulated, solver):
    mrf = lm.GridMRF(emulated.ones((2, 3, 3), np.float32), lm.Potts(1.0))
    counters.reset()
    solver(mrf, max_iter=1)
    assert counters.launches["reduce_rows<float>"] == 1
