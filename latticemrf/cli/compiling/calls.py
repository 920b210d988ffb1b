"""Small calls that reach every compiled step, with each kind of model and dtype."""

import itertools
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

import latticemrf as lm

_DTYPES = np.float32, np.float64


def _random(*shape: int, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(0).random(shape, dtype)


def _grids() -> Iterator[lm.GridMRF]:
    for dtype, weight in zip(_DTYPES, (0.5, -0.5), strict=True):
        yield lm.GridMRF(_random(6, 6, 2, dtype=dtype), lm.Potts(weight))
    for pairwise in (lm.Potts(0.5), lm.TruncatedLinear(0.2, 0.5), _random(5, 5)):
        yield lm.GridMRF(_random(6, 6, 5), pairwise)


def _messages() -> None:
    for mrf in _grids():
        for solver in (lm.sum_product, lm.max_product, lm.mean_field, lm.tree_reweighted):
            solver(mrf, max_iter=2)


def _sampling() -> None:
    for mrf in _grids():
        lm.icm(mrf, max_iter=1)
        lm.anneal(mrf, n_sweeps=2, rng=0)
        lm.gibbs(mrf, n_sweeps=2, burn_in=0, rng=0)
        lm.simulate(mrf, n_sweeps=2, burn_in=1, rng=0)
    uniform = lm.GridMRF.ising((4, 4), coupling=0.4, periodic=True)
    for mrf, method in itertools.product(
        (uniform, lm.GridMRF(_random(6, 6, 3), lm.Potts(0.5))), ("heat_bath", "cluster")
    ):
        lm.sample(mrf, n_sweeps=1, method=method, rng=0)
        lm.simulate(mrf, n_sweeps=2, burn_in=1, method=method, rng=0)
    for n_labels in (2, 3):
        graph = lm.GraphMRF(_random(3, n_labels), [[0, 1], [1, 2], [0, 2]], lm.Potts(3.0))
        for model in (graph, lm.GridMRF(_random(4, 4, n_labels), lm.Potts(3.0))):
            lm.marginals(model, method="sample", n_sweeps=64, rng=0)


def _cuts() -> None:
    for connectivity, sides in ((4, (16,)), (8, (16,)), (6, (4, 4)), (26, (4, 4))):
        # All flow must travel far, so this takes bands, and push-relabel too.
        unary = np.zeros((2048, *sides, 2), np.float32)
        unary[..., 1], unary[0, ..., 0] = 1, 1e5
        cut = lm.IncrementalCut(lm.GridMRF(unary, lm.Potts(1e4), connectivity=connectivity))
        cut.solve()
        cut.update((1,) * (1 + len(sides)), [0.0, 2.0])
        cut.solve()
        small = _random(3, *sides, 3)
        lm.graph_cut(lm.GridMRF(small, lm.Potts(0.5), connectivity=connectivity), max_iter=1)
    lm.graph_cut(lm.GridMRF(_random(4, 4, 3), lm.Seam(_random(3, 4, 4, 1))), max_iter=1)
    nodes = np.arange(4096)
    edges, unary = np.stack([nodes[:-1], nodes[1:]], axis=1), np.tile([0.0, 1.0], (len(nodes), 1))
    unary[0, 0] = 1e5
    lm.graph_cut(lm.GraphMRF(unary, edges, lm.Potts(1e4)))
    for dtype in _DTYPES:
        lm.graph_cut(lm.GraphMRF(_random(4, 3, dtype=dtype), edges[:3], lm.Potts(0.5)))


def _images() -> None:
    photo = 0.3 * _random(48, 48, 3)
    photo[12:36, 12:36] += 0.6
    cutout = lm.Cutout(photo, box=(8, 8, 40, 40))
    cutout.correct(background=np.pad(np.ones((3, 3), bool), (13, 32)))
    lm.matte(photo, cutout.mask)
    lm.denoise(photo[..., 0] > 0.25)
    lm.denoise_labels((4 * photo[..., 0]).astype(int))
    lm.binarize(photo)
    lm.segment_classes(photo, 2)
    lm.segment_classes(photo, 3)
    for objective, blend in (("median", False), ("sharpest", True)):
        lm.photomontage([photo, photo[::-1], 1 - photo], objective=objective, blend=blend)


def _dense() -> None:
    for n_labels, dtype in itertools.product((2, 5, 21), _DTYPES):
        scores = _random(12, 12, n_labels, dtype=dtype)
        for table in (None, 1 - np.eye(n_labels)):
            lm.refine(scores, _random(12, 12, 3), logits=True, compatibility=table)


def _layers() -> None:
    if not find_spec("torch"):
        return
    import torch

    from latticemrf.torch import DenseCRFLayer, GridCRFLayer

    layers = DenseCRFLayer(3), GridCRFLayer(3), GridCRFLayer(3, method="sum_product")
    for layer in layers:
        layer(torch.rand(1, 3, 8, 8, requires_grad=True), torch.rand(1, 3, 8, 8)).sum().backward()


def _chains() -> None:
    from latticemrf.chain import Chain, ChainCRF

    for dtype in _DTYPES:
        chain = Chain(_random(2, 5, 3, dtype=dtype), _random(3, 3, dtype=dtype))
        chain.log_prob(chain.sample(rng=0))
        for query in (chain.marginals, chain.pair_marginals, chain.viterbi):
            query()
        for features in ([[["a"], ["b"]]], [_random(2, 2, dtype=dtype)]):
            ChainCRF(max_iter=2).fit(features, [[0, 1]]).predict(features)


def _learning() -> None:
    from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, Hopfield
    from latticemrf.graphs import GaussianMRF
    from latticemrf.grid.learning import GridCRF

    for dtype in _DTYPES:
        rows = np.eye(7, dtype=dtype)
        for visible in ("binary", "gaussian"):
            RBM(5, visible=visible, n_iter=1).fit(rows).score(rows)
        ConvRBM(5, filter_size=2, n_iter=1).fit(rows[None]).transform(rows[None])
        BoltzmannMachine(3, n_iter=1).fit(rows).transform(rows)
        Hopfield().fit(rows).transform(rows)
    GaussianMRF.lattice((17, 19), data_precision=0.1).sample(rng=0)
    for n_labels in (2, 3):
        features = [_random(6, 6, n_labels)]
        GridCRF(max_iter=2).fit(features, [features[0].argmax(axis=-1)]).predict(features)


# The slowest come first, so that the processes finish together.
GROUPS: dict[str, Callable[[], None]] = {
    calls.__name__[1:]: calls
    for calls in (_messages, _cuts, _sampling, _learning, _images, _chains, _dense, _layers)
}
