"""What only the Numba steps on chains have: vector functions, blocks, pieces and threads."""

import dataclasses
import threading
import time

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latticemrf.backends.cpu import threads
from latticemrf.chain import cpu
from latticemrf.chain.cpu import blocks, doubles
from latticemrf.chain.cpu.forward import _sum_rows
from tests.chain.test_steps import (
    DTYPES,
    SHARINGS,
    assert_backward_agrees,
    assert_draws_agree,
    assert_steps_agree,
    make,
    random_tags,
    shape_of,
)

RAGGED = (9, 0, 0, 14, 1, 3, 0, 11, 2, 14, 7, 0) * 8


@pytest.fixture
def many_blocks(monkeypatch):
    monkeypatch.setattr(threads, "LEAST_SHARE", 1 << 9)


def all_results(sequences, pair_sharing):
    tags, weights = random_tags(sequences), np.linspace(-1, 2, sequences.batch)
    alphas, totals = cpu.forward(sequences)
    uniforms = np.random.default_rng(0).random((2, sequences.n_rows))
    shape = shape_of(sequences.offsets, pair_sharing)
    return [
        alphas,
        totals,
        *cpu.viterbi(sequences),
        cpu.score_paths(sequences, tags),
        cpu.draw_paths(sequences, alphas, uniforms),
        *cpu.backward(sequences, alphas, weights, tags, shape),
    ]


@numba.njit
def exp_and_log(values, exps, logs, like):
    for at in range(0, len(values), doubles.N_DOUBLES):
        doubles.put(exps, at, doubles.exp(doubles.get(values, at), like))
        doubles.put(logs, at, doubles.log(doubles.get(logs, at), like))


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-8), (np.float64, 6e-16)])
def test_exp_and_log_are_as_exact_as_the_type_needs(dtype, error):
    values = -np.geomspace(1e-9, 230, 8000)
    values[:5] = 0, -231, -1e300, -np.inf, np.nan
    positive = np.geomspace(1e-75, 1e4, 8000) ** np.resize([1, 0.01], 8000)
    exps, logs = np.empty(8000), positive.copy()
    exp_and_log(values, exps, logs, np.empty(0, dtype))
    assert_array_equal(exps[:5], [1, 0, 0, 0, 0])
    rounding = np.finfo(np.float64).eps * -values  # of the argument, where nothing is fused
    assert (np.abs(exps / np.exp(values.clip(-230)) - 1) <= error + rounding)[5:].all()
    assert_allclose(logs, np.log(positive), rtol=error)


@pytest.mark.usefixtures("many_blocks")
@pytest.mark.parametrize("sharing", SHARINGS)
def test_blocks_agree_with_the_reference(sharing):
    sequences = make(9, np.float64, RAGGED, sharing, masked=True)
    assert len(blocks.split(sequences, 64)) > 20
    assert_steps_agree("numba", sequences)
    for pair_sharing in SHARINGS[1:]:
        assert_backward_agrees("numba", sequences, pair_sharing)


@pytest.mark.usefixtures("many_blocks")
@pytest.mark.parametrize("pair_sharing", SHARINGS)
@pytest.mark.parametrize("sharing", SHARINGS)
def test_neither_threads_nor_pieces_change_a_bit(monkeypatch, sharing, pair_sharing):
    sequences = make(9, np.float64, RAGGED, sharing, masked=True, style="wider")
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    expected = all_results(sequences, pair_sharing)
    for n_threads, piece in ((3, 1 << 25), (2, 600)):
        monkeypatch.setattr(threads, "thread_count", lambda count=n_threads: count)
        monkeypatch.setattr(threads, "LARGEST_BAND", piece)
        for found, wanted in zip(all_results(sequences, pair_sharing), expected, strict=True):
            assert_array_equal(found, wanted)


def test_more_draws_than_advance_together():
    assert_draws_agree("numba", make(3, np.float64, masked=True), n_draws=2100)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_long_sequence_does_not_drift(dtype):
    """With transitions that depend on the later label alone, the tokens are independent."""
    sequences = make(5, dtype, (100_000,), style="offset")
    sequences.transitions[:], sequences.end[:] = sequences.start[0], 0
    scores = sequences.emissions.astype(np.float64) + sequences.start
    totals = np.logaddexp.reduce(scores, axis=1)
    expected = np.exp(scores - totals[:, None])
    alphas, found = cpu.forward(sequences)
    marginals, pairs = cpu.backward(sequences, alphas, np.ones(1), None, (1, 1))
    error = 2e-7 if dtype == np.float32 else 1e-10
    assert_allclose(found, totals.sum(), rtol=1e-12)
    assert_allclose(marginals, expected, rtol=0, atol=error)
    assert_allclose(pairs[0, 0], expected[:-1].T @ expected[1:], rtol=error)
    assert_array_equal(cpu.viterbi(sequences)[0], scores.argmax(axis=1))


def test_read_only_arrays_and_masks_compile_nothing_more():
    sequences = make(3, np.float32, masked=True)
    cpu.forward(dataclasses.replace(sequences, mask=None))
    compiled = list(_sum_rows.signatures)
    sequences.emissions.setflags(write=False)
    cpu.forward(sequences)
    assert _sum_rows.signatures == compiled


def test_an_interrupt_stops_the_other_threads_within_their_sequences(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    main, has_started, pieces = threading.current_thread(), threading.Event(), []

    def run_piece(work, block, item, first, stop):
        if threading.current_thread() is main:
            assert has_started.wait(60)
            raise KeyboardInterrupt
        has_started.set()
        pieces.append(first)
        time.sleep(0.002)

    sequences = make(2, np.float32, (5000, 5000))
    with pytest.raises(KeyboardInterrupt):
        blocks.for_each_piece(run_piece, sequences, [0, 5000, 10_000], 1 << 30)
    assert 0 < len(pieces) < 5000
