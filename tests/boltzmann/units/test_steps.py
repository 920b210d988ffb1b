"""The steps on layers of units on every backend, against formulas in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from latticemrf.backends.arrays import to_host
from latticemrf.backends.selection import Backend
from latticemrf.boltzmann.units import reference
from latticemrf.boltzmann.units.settings import Draw, Update

DRAW = Draw((0xDEADBEEF, 7), 2**32 + 5, 3)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (5, 7), (3, 64), (2, 149)])
def test_layers(backend, shape):
    chosen, rng = Backend(backend), np.random.default_rng(0)
    steps, put = chosen.steps("boltzmann.units"), lambda array: chosen.asarray(array.copy())
    inputs = (rng.normal(size=shape) * rng.choice([1, 1, 1, 200], shape)).astype(np.float32)
    bias = rng.normal(size=shape[1]).astype(np.float32)
    totals, uniforms = inputs.astype(float) + bias, reference.uniforms(np, shape, DRAW)
    assert_allclose(to_host(steps.sigmoid(put(inputs), put(bias))), expit(totals), atol=1e-6)
    sums = to_host(steps.softplus_sums(put(inputs), put(bias), 0.5))
    assert_allclose(sums, np.logaddexp(0, 0.5 * totals).sum(axis=1), rtol=1e-6, atol=1e-5)
    noise = reference.draw_gaussian(0 * inputs, 0 * bias, DRAW)
    for step, means, states in (
        (steps.draw_binary, expit(totals), uniforms < expit(totals)),
        (steps.draw_gaussian, totals, totals + noise),
    ):
        layer, shared = put(inputs), put(inputs)
        assert_allclose(to_host(step(layer, put(bias), DRAW)), states, atol=1e-4)
        assert_allclose(to_host(layer), means, rtol=1e-6, atol=1e-6)
        step(shared, put(bias), DRAW, shared)
        assert_allclose(to_host(shared), states, atol=1e-4)


def test_gaussian_noise_is_standard_and_uncorrelated():
    noise = reference.draw_gaussian(np.zeros((20_000, 5), "f4"), np.zeros(5, "f4"), DRAW)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert_allclose(np.cov(noise.T), np.eye(5), atol=0.04)


@pytest.mark.parametrize("momentum", [0, 0.75])
def test_ascend(backend, momentum):
    chosen = Backend(backend)
    before, past, gradient = values = np.random.default_rng(1).random((3, 5, 31), np.float32)
    given = [chosen.asarray(each.copy()) for each in values]
    chosen.steps("boltzmann.units").ascend(*given, Update(0.5, momentum, 0.25))
    direction = momentum * past + (1 - momentum) * (gradient - 0.25 * before)
    assert_allclose(to_host(given[0]), before + 0.5 * direction, atol=1e-6)
    assert_allclose(to_host(given[1]), direction if momentum else past, atol=1e-6)


@pytest.mark.parametrize("shape", [(600, 200, 100), (100, 200, 601), (0, 2, 3)])
def test_products_in_blocks(shape):
    rng = np.random.default_rng(2)
    left, right = rng.random(shape[:2], np.float32), rng.random(shape[1:], np.float32)
    product = Backend("numba").steps("boltzmann.units").matmul(left, right)
    assert_allclose(product, left.astype(float) @ right, rtol=1e-5)
