"""Factor graphs from grids, chains and Bayesian networks."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import latticemrf as lm
from latticemrf.backends.arrays import to_host
from latticemrf.chain import Chain
from latticemrf.graphs import FactorGraph
from tests.cases import FORMS, make_case


def assert_same_energies(graph, mrf, temperature=1.0, item=()):
    assert graph.variables == tuple(itertools.product(*map(range, mrf.shape[-2:])))
    for labels in np.random.default_rng(0).integers(mrf.n_labels, size=(5, *mrf.shape)):
        score = graph.log_score(dict(np.ndenumerate(labels[item])))
        expected = to_host(mrf.energy(labels))[item] / -temperature
        assert score == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("weights", [None, "mixed", "shared"])
@pytest.mark.parametrize("form", FORMS)
def test_grids_keep_their_energies(form, weights):
    layouts = [((2, 3, 2, 4), True), ((2, 3, 3, 4), False), ((2, 3, 1, 3), False)]
    for (shape, periodic), connectivity in itertools.product(layouts, (4, 8)):
        options = {"weights": weights, "periodic": periodic, "connectivity": connectivity}
        mrf = make_case(form, shape, **options).mrf()
        graph = FactorGraph.from_grid(mrf, temperature=0.7, item=(1, 2))
        assert_same_energies(graph, mrf, 0.7, (1, 2))


def test_ising_keeps_its_constant():
    mrf = lm.GridMRF.ising((4, 4), coupling=0.3, field=-0.2, periodic=True)
    assert_same_energies(FactorGraph.from_grid(mrf), mrf)


def test_forbidden_labels_have_no_probability():
    case = make_case("table", (3, 3), forbidden=True)
    marginals = np.reshape(FactorGraph.from_grid(case.mrf()).exact().marginals, (3, 3, 4))
    assert ((marginals == 0) == np.isinf(case.unary)).all()


@pytest.mark.parametrize("form", ["linear", "edge_tables", "seam"])
def test_grids_on_the_gpu(form, cupy):
    case = make_case(form, (2, 3), weights="mixed")
    graph = FactorGraph.from_grid(case.mrf(cupy.asarray(case.unary)))
    assert_same_energies(graph, case.mrf())
    assert type(graph.exact()[0, 0]) is cupy.ndarray


@pytest.mark.parametrize("axes", [(), (4,), (4, 1), (1, 4), (4, 4)])
def test_chains_keep_their_distributions(axes):
    rng = np.random.default_rng(0)
    mask = np.array([[1, 1, 1, 1, 1], [0, 1, 0, 1, 1], [0, 0, 1, 0, 0], [0] * 5], bool)
    emissions = np.where(mask[..., None], rng.normal(size=(4, 5, 3)), np.nan)
    transitions = rng.normal(size=(*axes, 3, 3))
    transitions[..., 0, 1] = -np.inf
    ends = {"start": rng.normal(size=3), "end": rng.normal(size=(4, 3))}
    chain = Chain(emissions, transitions, mask=mask, **ends)
    for item, kept in enumerate(mask):
        graph = FactorGraph.from_chain(chain, item=item)
        result = graph.exact()
        assert graph.variables == tuple(np.flatnonzero(kept))
        assert result.log_partition == pytest.approx(chain.log_partition(backend="numpy")[item])
        expected = chain.marginals(backend="numpy")[item, kept]
        assert_allclose(np.reshape(result.marginals, (-1, 3)), expected, atol=1e-12)


@pytest.mark.parametrize("length", [1, 2, 4])
def test_a_chain_with_no_batch(length):
    rng = np.random.default_rng(0)
    chain = Chain(rng.normal(size=(length, 3)), rng.normal(size=(3, 3)))
    best = FactorGraph.from_chain(chain).exact_map()
    assert best.labels.tolist() == chain.viterbi(backend="numpy").tolist()


def test_bad_conversions():
    batch = lm.GridMRF(np.full((3, 2, 2, 2), 1e20), lm.Potts())
    for item in (None, 3, -1, (0, 0)):
        with pytest.raises(ValueError, match="item"):
            FactorGraph.from_grid(batch, item=item)
    with pytest.raises(ValueError, match="costs over the temperature"):
        FactorGraph.from_grid(batch, item=0, temperature=1e-290)
    with pytest.raises(MemoryError, match="grid's factors"):
        FactorGraph.from_grid(lm.GridMRF.ising((50_000, 50_000)))
    with pytest.raises(TypeError, match="must be a Chain"):
        FactorGraph.from_chain(batch)
    with pytest.raises(TypeError, match="must be a GridMRF"):
        FactorGraph.from_grid(np.ones((2, 2, 2)))


VARIABLES = {"rain": 2, "hose": 2, "grass": ["dry", "wet"]}
GRASS = [[[1, 0], [0.1, 0.9]], [[0.2, 0.8], [0, 1]]]
NETWORK = {"grass": (["rain", "hose"], GRASS), "rain": ([], [0.8, 0.2]), "hose": ([], [0.5, 0.5])}


def test_a_bayesian_network_is_moralised():
    graph = FactorGraph.from_bayesian_network(VARIABLES, NETWORK)
    assert graph.markov_blanket("rain") == {"hose", "grass"}
    result = graph.exact(evidence={"grass": "wet"})
    assert np.exp(result.log_partition) == pytest.approx(0.8 * 0.45 + 0.2 * 0.9)
    assert_allclose(result["rain"], [2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rain": (["grass"], np.eye(2))}, "cycle: .*'rain'"),
        ({"rain": ([], [0.8, 0.3])}, r"conditionals\['rain'\].*sum to 1"),
        ({"rain": (["hose"], [[0.8, 0.6], [0.2, 0.4]])}, "last axis"),
        ({"rain": (["rain"], np.eye(2))}, r"conditionals\['rain'\].*twice"),
        ({"rain": [0.8, 0.2]}, r"parents in conditionals\['rain'\]"),
        ({"rain": np.ones(2) / 2}, "must be a pair"),
        ({"rain": None}, "lacks the variable 'rain'"),
        ({"grass": ({"rain", "hose"}, GRASS)}, "must be a list"),
        ({"sun": ([], [1])}, "'sun', which is not a variable"),
    ],
)
def test_bad_networks(change, message):
    network = {name: entry for name, entry in (NETWORK | change).items() if entry is not None}
    with pytest.raises((TypeError, ValueError), match=message):
        FactorGraph.from_bayesian_network(VARIABLES, network)
