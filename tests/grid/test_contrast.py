import numpy as np
import pytest
from numpy.testing import assert_allclose

import latticemrf as lm
from tests import oracle

IMAGE = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("scale", [None, 5000.0])
def test_each_edge_gets_the_formulas_weight(connectivity, periodic, scale):
    weights = lm.contrast_weights(IMAGE, connectivity=connectivity, periodic=periodic, scale=scale)
    edges = oracle.grid(np.zeros((4, 6, 1)), np.ones((1, 1)), weights, connectivity, periodic).edges
    squares = np.array([((IMAGE[p].astype(float) - IMAGE[q]) ** 2).sum() for p, q, _ in edges])
    lengths = np.array([np.hypot(int(p[0] != q[0]), int(p[1] != q[1])) for p, q, _ in edges])
    expected = np.exp(-squares / (scale or squares.mean())) / lengths
    assert_allclose([table.item() for _, _, table in edges], expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(3, 4), (1, 4), (1, 1)])
def test_a_flat_image_gives_one_over_the_length(shape):
    weights = lm.contrast_weights(np.full(shape, 7), connectivity=8)
    lm.GridMRF(np.zeros((*shape, 2)), lm.Potts(1), weights=weights, connectivity=8)
    for weight, length in zip(weights, [1, 1, 2**0.5, 2**0.5], strict=True):
        assert_allclose(weight, 1 / length)


def test_units_channel_axis_and_batches_do_not_matter():
    expected, _ = lm.contrast_weights(IMAGE)
    assert_allclose(lm.contrast_weights(IMAGE / 255)[0], expected, rtol=1e-5)
    assert_allclose(lm.contrast_weights(IMAGE.transpose(2, 0, 1), channel_axis=0)[0], expected)
    assert_allclose(lm.contrast_weights([IMAGE, 9.0 * IMAGE])[0], [expected] * 2, rtol=1e-5)
    greys, _ = lm.contrast_weights(IMAGE.transpose(2, 0, 1), channel_axis=None)
    assert_allclose(greys[1], lm.contrast_weights(IMAGE[..., 1])[0])


def test_cupy_in_gives_cupy_out(cupy):
    found = lm.contrast_weights(cupy.asarray(IMAGE), connectivity=8)
    for weight, expected in zip(found, lm.contrast_weights(IMAGE, connectivity=8), strict=True):
        assert_allclose(weight.get(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ([[0, np.nan]], {}, r"image is NaN at index \(0, 1\)"),
        ([1, 2], {}, "image must have shape"),
        ([[1, 2]], {"scale": 0}, "scale must be positive"),
        ([[1, 2]], {"periodic": True}, "even sides"),
    ],
)
def test_bad_input_is_refused(image, options, message):
    with pytest.raises(ValueError, match=message):
        lm.contrast_weights(image, **options)


@pytest.mark.parametrize("region", [np.s_[0, 0], np.s_[:10]], ids=["hot pixel", "padding"])
@pytest.mark.parametrize("value", [65535, -1e308])
def test_outliers_do_not_set_the_scale(region, value):
    image = np.random.default_rng(0).normal(2000, 300, (2, 40, 50))
    expected = [lm.contrast_weights(each[10:])[0] for each in image]
    image[0][region] = value
    assert_allclose(lm.contrast_weights(image, channel_axis=None)[0][:, 10:], expected, atol=0.02)
