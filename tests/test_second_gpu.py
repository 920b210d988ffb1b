"""Data on a GPU that is not the current one is worked on where it is, and stays there."""

import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.backends.selection import reference_steps
from latticemrf.boltzmann import RBM, BoltzmannMachine, ConvRBM, DeepBeliefNetwork, Hopfield
from latticemrf.chain import Chain, ChainCRF
from latticemrf.graphs import FactorGraph, GaussianMRF, learn_weights
from latticemrf.grid.learning import GridCRF, contrast_features
from latticemrf.io import save


def random(shape):
    return np.random.default_rng(shape).random(shape)


BITS = (random((4, 9)) < 0.5).astype(np.float32)
HALVES = np.repeat([[0] * 6 + [1] * 6], 10, axis=0)
PHOTO = 0.7 * HALVES[..., None] + 0.3 * random((10, 12, 3))
SEEDS = np.pad([[1, *[0] * 10, 2]], ((4, 5), (0, 0)))


def grids(put, path):
    weights = lm.contrast_weights(put(random((3, 4))))
    init = put(np.zeros((3, 4), int))
    tables = lm.EdgeTables(put(random((3, 3, 3, 3))), put(random((2, 4, 3, 3))))
    for form in (lm.Potts(0.5), put(random((3, 3))), tables, lm.Seam(put(random((3, 3, 4))))):
        mrf = lm.GridMRF(put(random((3, 4, 3))), form, weights=weights)
        save(mrf, path)
        yield mrf.energy(init), lm.tree_reweighted(mrf, init=init, max_iter=1)
        yield FactorGraph.from_grid(mrf).exact_map()
    mrf = lm.GridMRF.ising((3, 4), field=put(random((3, 4))))
    yield weights, lm.icm(mrf), lm.mean_field(mrf, init=put(np.eye(2)[HALVES[:3, :4]]))
    yield (
        solver(mrf, n_sweeps=1) for solver in (lm.sample, partial(lm.gibbs, burn_in=0), lm.anneal)
    )
    yield (solver(mrf, levels=2, max_iter=1) for solver in (lm.sum_product, lm.max_product))


def images(put, path):
    photo = put(PHOTO)
    yield lm.denoise(photo), lm.denoise_labels(put(HALVES))
    copies = put(np.repeat(PHOTO[..., :1], 5, axis=2))  # which are looked at to rule out a volume
    yield lm.segment_classes(copies, 2, max_iter=1)
    yield lm.segment_classes(photo, 2, mask=put(SEEDS == 0), bias_field=True, max_iter=1)
    yield lm.refine(put(np.eye(2)[HALVES]), photo, compatibility=put(1 - np.eye(2)), max_iter=1)


def cuts(put, path):
    photo = put(PHOTO)
    for n_labels in (2, 3):
        mrf = lm.GridMRF(put(random((3, 4, n_labels))), lm.Potts(0.5))
        yield lm.graph_cut(mrf), lm.minimize(mrf, init=put(HALVES[:3, :4]), max_iter=1)
    yield lm.binarize(photo), lm.segment(photo, put(SEEDS))
    yield lm.extract_foreground(photo, foreground=put(SEEDS == 1), background=put(SEEDS == 2))
    yield lm.photomontage([photo, put(1 - PHOTO)], strokes=put(SEEDS))


def grid_learning(put, path):
    features, labels = put(PHOTO[None, :3, 4:8]), put(HALVES[None, :3, 4:8])
    yield contrast_features(put(PHOTO))
    for pairwise in ("potts", "table"):
        model = GridCRF(pairwise=pairwise, n_sweeps=1, max_iter=1, tol=0).fit(features, labels)
        model.score(features, labels)
        yield model.predict(features), model.predict_proba(features)


def chains(put, path):
    chain = Chain(put(random((2, 4, 3))), put(random((3, 3))), lengths=put(np.array([4, 2])))
    save(chain, path)
    yield chain.emissions, chain.transitions, chain.start, chain.end, chain.mask
    yield chain.log_partition(), chain.marginals(), chain.pair_marginals(), chain.sample()
    yield chain.log_prob(chain.viterbi()), FactorGraph.from_chain(chain, item=0).exact()
    features, tags = [put(BITS)], [put(np.array([0, 1, 1, 0]))]
    model = ChainCRF(max_iter=1, tol=0).fit(features, tags)
    model.score(features, tags)
    model.predict_marginals(features)


def graphs(put, path):
    graph = FactorGraph({"a": 2, "b": 3})
    graph.add_factor(["a", "b"], put(random((2, 3))))
    graph.add_factors([["a"]], log_tables=put(random((1, 2))))
    graph.add_factor(["b"], features=put(random((3, 2))))
    yield learn_weights([graph], [{"a": 0, "b": 1}], max_iter=1, tol=0), graph.weights
    save(graph, path)
    yield graph.exact_map()
    yield (
        graph.exact(),
        graph.sum_product(),
        graph.max_product(),
        graph.gibbs(n_sweeps=1, burn_in=0),
    )


def gaussians(put, path):
    field = GaussianMRF.lattice((3, 4), data=put(random((3, 4))), data_precision=1.0)
    field = field.condition(put(random((3, 4))), put(np.eye(3, 4, dtype=bool)))
    save(field, path)
    yield field.mean(), field.sample(), field.variances(2)
    yield GaussianMRF(put(np.eye(3)), put(np.ones(3))).mean()


def machines(put, path):
    rows, missing = put(BITS), put(BITS[::-1] > 0)
    for visible in ("binary", "gaussian"):
        rbm = RBM(3, visible=visible, n_iter=1, random_state=0).fit(rows).partial_fit(rows)
        save(rbm, path)
        rbm.score(rows)
        yield rbm.inverse_transform(rbm.transform(rows)), rbm.reconstruct(rows)
        yield rbm.complete(rows, missing, n_sweeps=2), rbm.sample(init=rows, n_sweeps=1)
        yield rbm.free_energy(rows), rbm.log_likelihood(rows)
    convolutional = ConvRBM(2, filter_size=2, image_shape=(3, 3), n_iter=1).fit(rows)
    yield convolutional.reconstruct(rows), convolutional.free_energy(rows)
    for model in (convolutional, DeepBeliefNetwork([RBM(2, n_iter=1)]).fit(rows)):
        yield model.inverse_transform(model.transform(rows))
    machine, memory = BoltzmannMachine(2, n_iter=1).fit(rows), Hopfield().fit(rows)
    memory.score(rows)
    yield machine.transform(rows), machine.complete(rows, missing, n_sweeps=2)
    yield memory.transform(rows), memory.complete(rows, missing), memory.energy(rows)


def devices_in(value, cupy):
    if isinstance(value, cupy.ndarray):
        return {value.device.id}
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        value = value.values()
    if isinstance(value, str | np.ndarray) or not isinstance(value, Iterable):
        return set()
    return set().union(*(devices_in(item, cupy) for item in value))


# CuPy only warns if the two GPUs can read each other.
@pytest.mark.filterwarnings("error:The device where the array resides")
@pytest.mark.parametrize(
    ("calls", "steps"),
    [
        (calls, steps)
        for calls in (grids, cuts, images, grid_learning, chains, graphs, gaussians, machines)
        for steps in ("kernels", "reference", "host")
        if (calls, steps) != (cuts, "reference")  # SciPy's maximum flow takes only host arrays
    ],
)
def test_results_stay_on_the_device_of_the_data(calls, steps, cupy, tmp_path, monkeypatch):
    if steps == "host":
        monkeypatch.setenv("LATTICEMRF_BACKEND", "numpy")
    last = cupy.cuda.runtime.getDeviceCount() - 1

    def put(array):
        with cupy.cuda.Device(last):
            return cupy.asarray(array)

    with reference_steps() if steps == "reference" else nullcontext():
        for results in calls(put, tmp_path / "model.npz"):
            assert devices_in(results, cupy) == {last}
            assert cupy.cuda.runtime.getDevice() == 0
