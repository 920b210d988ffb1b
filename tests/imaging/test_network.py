"""Each kind of network layer on each backend, against SciPy's correlation."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from latticemrf.backends import arrays
from latticemrf.backends.selection import Backend
from latticemrf.imaging.network.filters import Filters


def bordered(features):
    return np.pad(features, ((1, 1), (1, 1), (0, 0))).astype(np.float32)


def correlated(features, weights, transposed):
    planes = np.moveaxis(features, -1, 0)
    size, _, n_inputs, n_outputs = weights.shape
    totals = [0] * n_outputs
    for source, target in itertools.product(range(n_inputs), range(n_outputs)):
        plane, kernel = planes[source], weights[:, :, source, target]
        if transposed:
            totals[target] += np.kron(plane, kernel)
        elif size == 2:
            totals[target] += signal.correlate2d(plane, kernel, "valid")[::2, ::2]
        else:
            totals[target] += signal.correlate2d(np.pad(plane, size // 2), kernel, "valid")
    return np.stack(totals, axis=-1)


@pytest.mark.parametrize("shape", [(2, 2), (6, 14), (18, 34)])
@pytest.mark.parametrize(
    ("size", "n_inputs", "n_outputs", "floor", "transposed"),
    [
        (3, 2, 16, 0.0, False),
        (3, 16, 32, 0.0, False),
        (2, 16, 32, 0.0, False),
        (2, 32, 16, 0.0, True),
        (2, 16, 32, 0.0, True),
        (1, 16, 16, -np.inf, False),
    ],
)
def test_a_layer_is_a_correlation(backend, shape, size, n_inputs, n_outputs, floor, transposed):
    rng, chosen = np.random.default_rng(0), Backend(backend)
    features = rng.standard_normal((*shape, n_inputs), np.float32)
    weights = rng.standard_normal((size, size, n_inputs, n_outputs), np.float32)
    biases = rng.standard_normal(n_outputs, np.float32)
    expected, addend = correlated(features.astype(float), weights, transposed) + biases, None
    if transposed:
        more = rng.standard_normal(expected.shape, np.float32)
        expected, addend = expected + more, chosen.asarray(bordered(more))

    layer = chosen.steps("imaging.network").lay_out(
        chosen.xp, Filters(weights, biases, floor, transposed)
    )
    found = chosen.steps("imaging.network").convolve(
        layer, chosen.asarray(bordered(features)), addend
    )
    assert_allclose(arrays.to_host(found), bordered(np.maximum(expected, floor)), atol=1e-4)


def test_the_number_of_threads_changes_nothing(monkeypatch):
    rng, steps = np.random.default_rng(0), Backend("numba").steps("imaging.network")
    weights = rng.standard_normal((3, 3, 16, 16), np.float32)
    layer = steps.lay_out(np, Filters(weights, weights[0, 0, 0], 0.0))
    features = bordered(rng.standard_normal((150, 130, 16)))
    together = steps.convolve(layer, features)
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "1")
    assert_array_equal(steps.convolve(layer, features), together)
