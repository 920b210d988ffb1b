"""Rehearsals reach the compiled code that the real calls use. Else they fail in silence."""

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.grid.belief_propagation.cpu import decoding
from latticemrf.grid.belief_propagation.rehearsal import rehearse_decoding
from latticemrf.grid.graph_cut.cpu import moves
from latticemrf.grid.graph_cut.rehearsal import rehearse_expansion, rehearse_flow
from latticemrf.grid.packed.lattice import Form
from latticemrf.maxflow.cpu import hybrid

UNARY = np.random.default_rng(0).random((5, 6, 7))


def types_reaching(module, name, call, monkeypatch):
    step, seen = getattr(module, name), set()

    def record(*arguments):
        seen.add(tuple(map(step.typeof_pyval, arguments)))
        return step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, record)
        call()
    assert seen
    return seen


@pytest.mark.parametrize(
    ("pairwise", "form"),
    [
        (lm.Potts(1), Form.POTTS),
        (lm.TruncatedLinear(1, 4), Form.LINEAR),
        (lm.TruncatedQuadratic(1, 9), Form.QUADRATIC),
    ],
)
def test_decoding(pairwise, form, monkeypatch):
    calls = (
        lambda: rehearse_decoding(4, form, False, UNARY.dtype),
        lambda: lm.max_product(lm.GridMRF(UNARY, pairwise), backend="numba"),
    )
    rehearsed, real = (types_reaching(decoding, "_decode_rows", c, monkeypatch) for c in calls)
    assert rehearsed == real


@pytest.mark.parametrize(
    ("module", "name"), [(moves, "build_rows"), (moves, "_row_gains"), (hybrid, "search")]
)
def test_cuts(module, name, monkeypatch):
    mrf = lm.GridMRF(UNARY, lm.Potts(1), connectivity=8)
    real = types_reaching(module, name, lambda: lm.graph_cut(mrf, backend="numba"), monkeypatch)
    assert types_reaching(module, name, lambda: rehearse_expansion(8), monkeypatch) == real
    if name == "search":
        assert types_reaching(module, name, lambda: rehearse_flow(8), monkeypatch) == real
