"""Gibbs sampling, against the enumerated joint distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from latticemrf.graphs import FactorGraph
from tests.graphs.oracle import random_evidence, random_model, with_random_tables


def samples_of(graph, **options):
    samples = []
    result = graph.gibbs(callback=lambda _, labels: samples.append(labels), **options)
    return result, np.array(samples)


@pytest.mark.parametrize("zeros", [0.0, 0.1])
def test_samples_follow_the_joint(zeros):
    scopes = [(0, 1, 2), (3, 2), (3, 0), (1,)]
    model = with_random_tables(1, [2, 3, 2, 3], scopes, scale=0.4, zeros=zeros)
    _, samples = samples_of(model.graph(), n_sweeps=8000, rng=0)
    joint, counts = model.marginal(range(4)), np.zeros(model.sizes)
    np.add.at(counts, tuple(samples[::2].T), 1)
    assert not counts[joint == 0].any()
    assert stats.chisquare(counts[joint > 0], 4000 * joint[joint > 0]).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_marginals_match_enumeration(seed):
    model = random_model(seed, scale=0.5, max_arity=4)
    evidence = random_evidence(seed, model)
    result = model.graph().gibbs(evidence=evidence, n_sweeps=3000, rng=seed)
    expected = np.concatenate(model.marginals(evidence))
    assert_allclose(np.concatenate(result.marginals), expected, atol=0.05)
    assert all(result[variable][state] == 1 for variable, state in evidence.items())


def test_every_backend_draws_the_same_chain(backend):
    graph, options = random_model(0).graph(), {"n_sweeps": 20, "burn_in": 3}
    result, samples = samples_of(graph, rng=1, backend=backend, **options)
    assert_array_equal(samples, samples_of(graph, rng=1, backend="numpy", **options)[1])
    assert (samples != samples_of(graph, rng=2, backend="numpy", **options)[1]).any()
    for marginal, column in zip(result.marginals, samples.T, strict=True):
        assert_allclose(marginal, np.bincount(column, minlength=len(marginal)) / 20)
    assert (result.n_iter, result.log_partition, result.converged) == (20, None, False)


def test_burn_in_discards_the_first_sweeps():
    graph = random_model(0).graph()
    whole = samples_of(graph, n_sweeps=9, burn_in=0, rng=0)[1]
    assert_array_equal(samples_of(graph, n_sweeps=4, burn_in=5, rng=0)[1], whole[5:])


@pytest.mark.filterwarnings("ignore:zeros in the tables")
def test_no_sample_is_impossible():
    for seed in range(30):
        model = random_model(seed, n_factors=14, zeros=0.4)
        _, samples = samples_of(model.graph(), n_sweeps=5, burn_in=0, rng=seed)
        assert np.isfinite(model.log_joint()[tuple(samples.T)]).all()


def equal_pair(table=((1, 0), (0, 1))):
    graph = FactorGraph(dict.fromkeys("ab", len(table)))
    graph.add_factor(["a", "b"], table)
    return graph


def test_a_chain_that_zeros_hold_still_warns():
    with pytest.warns(RuntimeWarning, match="zeros in the tables .* 'a'") as caught:
        result = equal_pair().gibbs(init={"a": 1, "b": 1}, n_sweeps=5)
    assert result["a"].tolist() == [0, 1]
    assert caught[0].filename == __file__


def test_a_chain_that_moves_within_a_part_of_the_states_warns():
    with pytest.warns(RuntimeWarning, match="zeros in the tables .* 'a'"):
        equal_pair(np.kron(np.eye(2), np.ones((2, 2)))).gibbs(n_sweeps=50, rng=0)


@pytest.mark.filterwarnings("error")
def test_a_variable_that_the_evidence_forces_does_not_warn():
    assert equal_pair().gibbs(evidence={"b": 1}, n_sweeps=5, rng=0)["a"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": {"a": 0}}, "init lacks the variable 'b'"),
        ({"init": {"a": 0, "b": 1}}, "init is impossible"),
        ({"init": {"a": 0, "b": 0}, "evidence": {"a": 1}}, "init contradicts the evidence on 'a'"),
        ({"n_sweeps": 0}, "n_sweeps"),
        ({"burn_in": -1}, "burn_in"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        equal_pair().gibbs(**options)
