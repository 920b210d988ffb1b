"""A model of each kind, and questions whose answers show that it came back whole."""

import numpy as np
import pytest
from scipy import sparse

import latticemrf as lm
from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, DeepBeliefNetwork, Hopfield
from latticemrf.chain import Chain, ChainCRF, tag_rules
from latticemrf.graphs import FactorGraph, GaussianMRF
from latticemrf.grid.learning import GridCRF
from tests.cases import FORMS, make_case

SENTENCES = [[{"word": "né\0", "size": 2.0}, {"word": "a"}], [{"word": "a"}, {"word": "\ud800"}]]


def ramp(*shape):
    return np.sin(np.arange(np.prod(shape))).reshape(shape)


def grid(form):
    options = {"weights": "shared", "forbidden": True, "connectivity": 8, "limit": np.inf}
    return make_case(form, (2, 2, 4), 3, periodic=form == "seam", **options).mrf()


def chain():
    transitions = ramp(2, 3, 3, 3)
    transitions[..., 0, 1] = -np.inf
    mask = [[1, 0, 1, 1], [0, 1, 1, 0]]
    return Chain(ramp(2, 4, 3), transitions, start=ramp(3), end=ramp(2, 3), mask=mask)


def factor_graph():
    graph = FactorGraph({"né": 2, (0, 1): 2, 7: ["x", ("y", 1), None], "lone": 1})
    graph.add_factor(["né", 7], [[1, 0, 2], [3, 4, 5]])
    graph.add_factors([["né", (0, 1)], [(0, 1), "né"]], log_tables=ramp(2, 2))
    graph.add_factors([[7, "né"], [7, (0, 1)]], features=ramp(2, 3, 2, 4))
    graph.add_factor([], 2.0)
    graph.weights, graph.evidence = ramp(4), {(0, 1): 1}
    return graph


def layer():
    torch = pytest.importorskip("torch")
    from latticemrf.torch import ChainCRFLayer

    layer = ChainCRFLayer(3, constraints=tag_rules(["O", "B-X", "I-X"])).double()
    for parameter in layer.parameters():
        parameter.data = torch.tensor(ramp(*parameter.shape))
    return layer


def rbm(visible):
    options = {"momentum": 0.5, "n_iter": 50, "random_state": 0, "backend": "numpy"}
    return RBM(3, visible=visible, **options).fit(ramp(6, 4) ** 2)


def grid_crf(**options):
    labels = np.where(ramp(2, 5, 6) > 0.9, 255, 7 * np.round(ramp(2, 5, 6) * 1.4)).astype(int)
    crf = GridCRF(ignore_label=255, max_iter=5, tol=0, backend="numpy", **options)
    return crf.fit(100 * ramp(2, 5, 6, 2), labels)


EDGES = [[0, 1], [1, 0], [2, 2], [3, 1], [0, 3]]
QUICK = {"n_iter": 20, "random_state": 0, "backend": "numpy"}


def conv_rbm():
    return ConvRBM(3, filter_size=(2, 3), visible="gaussian", **QUICK)


def gaussian_lattice():
    weights = ramp(2, 2) ** 2, np.full((1, 3), 1e-3)
    mrf = GaussianMRF.lattice((2, 3, 2), weights=weights, data=ramp(2, 3, 2), data_precision=0.1)
    return mrf.condition(5, np.eye(2, 3))


MODELS = {
    **{f"grid_{form}": lambda form=form: grid(form) for form in FORMS},
    "graph_linear": lambda: lm.GraphMRF(
        ramp(4, 3), EDGES, lm.TruncatedLinear(0.3, 1.5), weights=ramp(5)
    ),
    "graph_tables": lambda: lm.GraphMRF(ramp(4, 3), EDGES, ramp(5, 3, 3)),
    "volume": lambda: lm.GridMRF(
        ramp(2, 3, 4, 3),
        lm.Potts(0.2),
        weights=lm.contrast_weights(ramp(2, 3, 4), connectivity=26),
        connectivity=26,
    ),
    "ising": lambda: lm.GridMRF.ising((4, 6), coupling=0.3, field=0.1, periodic=True),
    "grid_crf": grid_crf,
    "grid_crf_table": lambda: grid_crf(pairwise="table", connectivity=8),
    "chain": chain,
    "factor_graph": factor_graph,
    "chain_crf": lambda: ChainCRF(c2=0.1, backend="numpy").fit(SENTENCES, [["B", "I"], ["O", "B"]]),
    "chain_layer": layer,
    "hopfield": lambda: Hopfield(backend="numpy").fit(ramp(3, 6) > 0),
    "conv_rbm": lambda: conv_rbm().fit(ramp(2, 5, 6, 2)),
    "deep": lambda: DeepBeliefNetwork([conv_rbm(), RBM(2, **QUICK)]).fit(ramp(2, 5, 6, 2)),
    "machine": lambda: BoltzmannMachine(
        1, connectivity=sparse.csr_array(1 - np.eye(5)[::-1]), **QUICK
    ).fit(ramp(6, 4) > 0),
    "gaussian": lambda: GaussianMRF(ramp(3, 3) @ ramp(3, 3).T + np.eye(3), ramp(3)),
    "gaussian_lattice": gaussian_lattice,
    "rbm_binary": lambda: rbm("binary"),
    "rbm_gaussian": lambda: rbm("gaussian"),
}


def answers(model):
    """Return numbers that depend on all that the model holds."""
    if isinstance(model, lm.GridMRF):
        marginals = lm.mean_field(model, max_iter=3, backend="numpy")
        return np.append(marginals.probabilities, model.energy(marginals.labels))
    if isinstance(model, lm.GraphMRF):
        return model.energy(np.indices((3,) * 4).reshape(4, -1).T[::7])
    if isinstance(model, GaussianMRF):
        return np.append(model.mean(backend="numpy"), model.variances(backend="numpy"))
    if isinstance(model, GridCRF):
        X = 100 * ramp(1, 2, 3, 2)
        return np.append(model.predict_proba(X), model.predict(X))
    if isinstance(model, Chain):
        return np.append(model.marginals(backend="numpy"), model.log_partition(backend="numpy"))
    if isinstance(model, FactorGraph):
        result, score = model.exact(backend="numpy"), model.log_score({"né": 1, 7: None, "lone": 0})
        return np.concatenate([result[7], result[0, 1], [result.log_partition, score]])
    if isinstance(model, ChainCRF):
        tokens = [token for tags in model.predict_marginals(SENTENCES) for token in tags]
        return np.array([token[label] for token in tokens for label in "BIO"])
    if isinstance(model, Hopfield):
        cues = ramp(4, 6) ** 2
        return np.append(model.energy(cues), model.complete(cues, np.arange(6) > 1))
    if isinstance(model, ConvRBM | DeepBeliefNetwork):
        features = model.transform(ramp(1, 5, 6, 2))
        return np.append(features, model.inverse_transform(features))
    if isinstance(model, BoltzmannMachine):
        return np.append(model.transform(np.eye(4)), model.weights_.data)
    if isinstance(model, RBM):
        return np.append(model.reconstruct(np.eye(4)), model.log_likelihood(np.eye(4)))
    import torch

    return model.marginals(torch.tensor(ramp(4, 3))).numpy().ravel()
