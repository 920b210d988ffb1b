"""The sparse solver against a dense solve of the system in Levin et al."""

import numpy as np
import pytest
from scipy import ndimage

import latticemrf as lm
from latticemrf.imaging.matting import laplacian, morphology
from latticemrf.imaging.matting.closed_form import solve_band
from latticemrf.imaging.matting.photo import Photo
from tests.imaging.matting import scenes


def dense_laplacian(image):
    height, width, n_channels = image.shape
    numbers = np.arange(height * width).reshape(height, width)
    matrix = np.zeros((numbers.size,) * 2)
    for y, x in np.ndindex(height - 2, width - 2):
        window = numbers[y : y + 3, x : x + 3].ravel()
        colours = image.reshape(-1, n_channels)[window]
        centred = colours - colours.mean(axis=0)
        inverse = np.linalg.inv(centred.T @ centred / 9 + 1e-7 / 9 * np.eye(n_channels))
        matrix[np.ix_(window, window)] += np.eye(9) - (1 + centred @ inverse @ centred.T) / 9
    return matrix


def dense_solve(image, band, alpha, weights=0.0, targets=0.0):
    rows, free = dense_laplacian(image)[band.ravel()], band.ravel()
    pull = weights * targets - rows[:, ~free] @ alpha[~band]
    solved = alpha.astype(float)
    solved[band] = np.linalg.solve(rows[:, free] + weights * np.eye(len(rows)), pull)
    return solved.clip(0, 1)


@pytest.mark.parametrize("shape", [(3, 3), (3, 17), (17, 3), (4, 4), (14, 11)])
def test_any_band_with_a_prior(shape, monkeypatch):
    monkeypatch.setattr(laplacian, "_WINDOWS_PER_PASS", 7)
    rng = np.random.default_rng(0)
    image, band, alpha = rng.random((*shape, 3)), rng.random(shape) < 0.6, rng.random(shape)
    weights, targets = rng.random((2, band.sum()))
    expected = dense_solve(image, band, alpha, weights, targets)
    solve_band(Photo(image, None, 0, 1), band, alpha, 1e-12, weights, targets)
    np.testing.assert_allclose(alpha, expected, atol=1e-7)


# A wide band starts from a coarse solution, and stops short of convergence.
@pytest.mark.parametrize(("half_width", "tolerance"), [(5, 0.003), (40, 0.06)])
@pytest.mark.parametrize("channels", [slice(3), slice(1)])
def test_a_trimap_gives_levins_matte(half_width, tolerance, channels):
    image = scenes.composite(scenes.CRISP)[55:66, 55:, channels] / 255
    offsets = scenes.COLUMNS[55:66, 55:] - 98
    trimap = np.where(abs(offsets) <= half_width, 0.5, offsets < 0)
    expected = dense_solve(np.broadcast_to(image, (*trimap.shape, 3)), trimap == 0.5, trimap)
    np.testing.assert_allclose(lm.matte(image, trimap=trimap), expected, atol=tolerance)


@pytest.mark.parametrize("radius", [0, 1, 2, 5, 12, 40])
def test_a_dilation_is_nearly_round(radius):
    mask = np.random.default_rng(0).random((30, 90)) < 0.002
    distances, grown = ndimage.distance_transform_edt(~mask), morphology.dilate(mask, radius)
    assert grown[distances <= 0.9 * radius].all()
    assert not grown[distances > 1.12 * radius].any()
    square = ndimage.maximum_filter(mask, 2 * radius + 1)
    assert np.array_equal(morphology.dilate(mask, radius, square=True), square)
