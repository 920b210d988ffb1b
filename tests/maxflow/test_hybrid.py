"""The hand-over from the search to push-relabel, against SciPy's maximum flow."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.maxflow.cpu import bands, hybrid


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("bias", [-1, 0, 1])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_push_relabel_finishes_any_search(monkeypatch, connectivity, bias, n_labels):
    monkeypatch.setattr(hybrid, "_PATIENCE", 0)
    monkeypatch.setattr(hybrid, "_LEAST_STEPS", 1200)
    monkeypatch.setattr(bands, "_LEAST_BAND", 200)
    rng, (height, width) = np.random.default_rng(bias + 1), (24, 32)
    unary = rng.integers(0, 30, (2, height, width, n_labels)) + bias * np.arange(n_labels)
    shapes = [(height, width - 1), (height - 1, width), *[(height - 1, width - 1)] * 2]
    weights = [rng.integers(0, 100 // connectivity, shape) for shape in shapes[: connectivity // 2]]
    mrf = lm.GridMRF(unary, lm.Potts(1), weights=weights, connectivity=connectivity)
    rounds = []

    def counted(*arguments, run=hybrid.push_round):
        rounds.append(run(*arguments))
        return rounds[-1]

    monkeypatch.setattr(hybrid, "push_round", counted)
    found, expected = (lm.graph_cut(mrf, backend=name) for name in ("numba", "numpy"))
    assert any(rounds)
    assert_array_equal(found.labels, expected.labels)
    assert_array_equal(found.lower_bound, expected.lower_bound)


@pytest.mark.parametrize("seed_label", [0, 1])
def test_a_wide_region_drains_into_one_seed_in_few_passes(monkeypatch, seed_label):
    unary = np.zeros((300, 300, 2))
    unary[..., seed_label], unary[150, 150, 1 - seed_label] = 1, 1e7
    passes = []

    def counted(network, cursor, *arguments, run=bands.advance):
        before = cursor[hybrid.SPENT]
        run(network, cursor, *arguments)
        passes.append(max((cursor[hybrid.SPENT] - before) / 300**2, 1))

    monkeypatch.setattr(bands, "advance", counted)
    assert (
        lm.graph_cut(lm.GridMRF(unary, lm.Potts(1e5)), backend="numba").labels == seed_label
    ).all()
    assert sum(passes) < 150  # the search alone takes thousands
