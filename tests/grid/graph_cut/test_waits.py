"""A move on the GPU learns in one wait whether its cut has ended, and what it gains."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.backends.selection import Backend
from latticemrf.grid.graph_cut.expansion import Expansion
from latticemrf.grid.graph_cut.moves import Moves
from latticemrf.maxflow import cuda as maxflow
from tests.emulator.counters import counters


@pytest.mark.parametrize(("launches_per_round", "is_one_round"), [(64, True), (1, False)])
def test_a_move_waits_once_for_each_round_of_its_cut(
    emulated, monkeypatch, launches_per_round, is_one_round
):
    monkeypatch.setattr(maxflow, "_MAX_LAUNCHES_UNCHECKED", launches_per_round)
    unary = np.random.default_rng(0).integers(9, size=(2, 6, 7, 3))
    unary[1] = 0, 9, 9  # so that one item gains nothing
    terms = lm.GridMRF(unary, lm.Potts(2.0))._terms
    expected, found = (Expansion(Moves(terms, Backend(name))) for name in ("numpy", "cuda"))
    for label in range(3):
        counters.reset()
        gains = found.expand(label)
        rounds = 1 if is_one_round else counters.launches["push_relabel<4>"]
        assert counters.waits == rounds
        assert gains[0] > 0
        assert_array_equal(gains, expected.expand(label))
        assert_array_equal(found.labels.get(), expected.labels)
