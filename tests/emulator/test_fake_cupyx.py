"""The stand-in for `cupyx` computes what SciPy does, and offers no more than CuPy."""

import inspect
import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose

from tests.emulator.fake_cupy import counters, cupy
from tests.emulator.fake_cupyx.scipy import fft, ndimage

HOST = np.random.default_rng(0).random((2, 5, 7), np.float32)


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("uniform_filter", 9, {}),
        ("uniform_filter", 3, {"mode": "nearest", "axes": (-2, -1)}),
        ("gaussian_filter", 0.6, {"mode": "nearest"}),
        ("gaussian_filter", 3.0, {"truncate": 3, "axes": (1, 2)}),
        ("gaussian_filter", [0.5, 1, 2], {"mode": "constant"}),
        ("minimum_filter", 3, {"mode": "constant"}),
        ("grey_closing", 3, {}),
    ],
)
def test_filters_are_scipys_and_are_counted(name, size, options):
    values = cupy.asarray(HOST)
    counters.reset()
    found = getattr(ndimage, name)(values, size, **options)
    assert (counters.operations.total(), counters.waits) == (1, 0)
    assert found.dtype == np.float32
    assert_allclose(found.get(), getattr(scipy.ndimage, name)(HOST, size, **options), atol=1e-6)
    with pytest.raises(TypeError, match="Unsupported type"):
        getattr(ndimage, name)(HOST, size, **options)


def test_interpolation_is_scipys():
    matrix, options = np.array([[1.1, 0.2], [-0.1, 0.9]]), {"order": 1, "cval": np.nan}
    found = ndimage.affine_transform(*map(cupy.asarray, (HOST[0], matrix)), (0.33, 0.55), **options)
    expected = scipy.ndimage.affine_transform(HOST[0], matrix, (0.33, 0.55), **options)
    assert_allclose(found.get(), expected, atol=1e-6)
    row, places = cupy.asarray([1.0, 3.0, np.nan]), cupy.asarray([[-0.1, 0.5, 1.0, 1.1]])
    assert_allclose(ndimage.map_coordinates(row, places, **options).get(), [np.nan, 2, 3, np.nan])


def test_pieces_wait_for_their_count_and_their_boxes():
    marks = cupy.asarray(np.eye(3, dtype=bool))
    counters.reset()
    pieces, n_pieces = ndimage.label(marks)
    assert (n_pieces, len(ndimage.find_objects(pieces))) == (3, 3)
    assert (counters.waits, counters.to_host.bytes) == (3, 4 + 4 + 3 * 16)


# Runs in another process, since this one may hold the stand-in as its `cupy`.
PARAMETERS = """
import importlib, inspect, json, sys
try:
    import cupy
except ImportError:
    sys.exit(print("null"))
def parameters(module, name):
    module = importlib.import_module(f"{cupy.__package__}x.scipy.{module}")
    found = inspect.signature(getattr(module, name)).parameters
    return {key: repr(parameter.default) for key, parameter in found.items()}
print(json.dumps([parameters(*each) for each in json.load(sys.stdin)]))
"""


@pytest.mark.slow
def test_real_cupyx_has_every_parameter_in_its_place_with_its_default():
    modules = {"ndimage": ndimage, "fft": fft}
    names = [(key, name) for key, module in modules.items() for name in module.__all__]
    command = [sys.executable, "-c", PARAMETERS]
    found = json.loads(subprocess.check_output(command, input=json.dumps(names), text=True))
    if found is None:
        pytest.skip("CuPy is not installed")
    for (key, name), real in zip(names, found, strict=True):
        ours = inspect.signature(getattr(modules[key], name)).parameters.values()
        for place, parameter in enumerate(ours):
            assert parameter.name in real, name
            assert parameter.kind == parameter.KEYWORD_ONLY or list(real)[place] == parameter.name
            assert parameter.default is parameter.empty or (
                repr(parameter.default) == real[parameter.name]
            )
