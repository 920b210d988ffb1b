import numpy as np
import pytest

from latticemrf.backends import arrays
from latticemrf.backends.selection import Backend
from latticemrf.imaging.refinement import permutohedral
from tests.imaging.refinement.oracle import kernel, scene


def filtered(backend, guide, sigmas, values):
    chosen = Backend(backend)
    guide, values = (chosen.asarray(np.ascontiguousarray(a, np.float32)) for a in (guide, values))
    with chosen.activate():
        lattice = chosen.steps("imaging.refinement").build_lattice(guide, sigmas)
        return arrays.to_host(chosen.steps("imaging.refinement").gaussian_filter(lattice, values))


@pytest.mark.parametrize(
    ("n_channels", "sigmas"), [(1, (2, 5)), (1, (8, 4, 13)), (3, (8, 8, 13, 13, 13))]
)
def test_the_filter_is_nearest_to_the_exact_sum_at_its_own_widths(backend, n_channels, sigmas):
    values, image, _ = scene(24, 30, 3, n_channels)
    found = filtered(backend, image[None], sigmas, values[None]).reshape(-1, 3)

    def error(factor):
        columns, rows, *intensity = factor * np.array(sigmas)
        exact = kernel(image, (rows, columns), intensity or None) @ values.reshape(-1, 3)
        return np.linalg.norm(found - exact) / np.linalg.norm(exact)

    assert error(1) < 0.03
    assert error(1) < min(error(0.6), error(1.5))


@pytest.mark.parametrize(
    ("shape", "n_channels", "n_labels"),
    [((2, 66, 259), 3, 2), ((3, 5, 7), 1, 9), ((1, 1, 40), 4, 8), ((1, 9, 1), 32, 17)],
)
def test_numba_builds_the_lattice_of_the_reference(shape, n_channels, n_labels):
    rng = np.random.default_rng(0)
    guide = rng.integers(-8, 30, (*shape, n_channels))
    values = rng.random((*shape, n_labels))
    for sigmas in ((3, 2), (20, 9, *rng.uniform(10, 30, n_channels))):
        expected = filtered("numpy", guide, sigmas, values)
        np.testing.assert_allclose(filtered("numba", guide, sigmas, values), expected, rtol=1e-4)


def test_numba_makes_room_for_a_tile_with_many_vertices():
    rng = np.random.default_rng(0)
    guide, values = rng.integers(256, size=(1, 40, 100, 3)), rng.random((1, 40, 100, 1))
    expected = filtered("numpy", guide, (2, 2, 9, 9, 9), values)
    np.testing.assert_allclose(filtered("numba", guide, (2, 2, 9, 9, 9), values), expected, 1e-4)


def test_the_narrowest_kernel_ties_no_two_pixels(backend):
    rng = np.random.default_rng(0)
    guide, values = rng.integers(256, size=(1, 2, 300, 3)), rng.random((1, 2, 300, 2))
    found = filtered(backend, guide, [permutohedral.LEAST_SIGMA] * 5, values)
    np.testing.assert_allclose(found, values, rtol=1e-5)
