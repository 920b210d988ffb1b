"""A GPU resizes as Pillow does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latticemrf.imaging.resizing import resize_plane


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("method", "shape", "extent"),
    [
        ("box", (13, 20), None),
        ("box", (40, 9), None),
        ("box", (16, 25), None),
        ("bilinear", (57, 31), None),
        ("bicubic", (79, 99), (39.5, 49.5)),
    ],
)
def test_resizing_is_pillows(cupy, dtype, method, shape, extent):
    plane = (255 * np.random.default_rng(0).random((40, 50))).astype(dtype)
    found = resize_plane(cupy.asarray(plane), shape, method, extent).get()
    assert found.dtype == dtype
    assert_allclose(found, resize_plane(plane, shape, method, extent), rtol=0, atol=1e-4)
