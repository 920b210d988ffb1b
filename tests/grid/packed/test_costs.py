"""The kernel that packs unary costs, against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from latticemrf.grid.packed import cuda, reference


# Spans end inside rows and items, and hold from 512 pixels down to one, and none.
@pytest.mark.parametrize(
    "shape",
    [
        (2, 19, 31, 2),
        (3, 1, 1, 2),
        (1, 70, 1, 1),
        (2, 3, 45, 21),
        (1, 2, 37, 128),
        (1, 1, 5, 1500),
        (2, 1, 2, 6108),
        (1, 1, 2, 6109),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_costs_are_packed_as_the_reference_does(cupy, shape, dtype):
    unary = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    unary[..., ::3, 1::2] = np.inf
    for part in (np.s_[:], np.s_[:1, :, :1]):  # the second is broadcast
        on_device = cupy.broadcast_to(cupy.asarray(unary[part]), shape)
        found = cuda.pack_costs(on_device, 0.3, shape[-1] == 2)
        expected = reference.pack_costs(np.broadcast_to(unary[part], shape), 0.3, shape[-1] == 2)
        for ours, theirs in zip(found, expected, strict=True):
            assert_array_equal(ours.get(), theirs)
