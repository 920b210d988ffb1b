"""`tiled.denoise` against `lm.denoise`."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf import tiled
from tests.imaging.pictures import cells, flip, grain, shapes
from tests.tiled.models import lazy

# Large enough that the estimates come from a part of it.
CLEAN = shapes(650, 730)
CHUNKS = (301, 263)


def grey(sigma):
    return CLEAN + np.random.default_rng(0).normal(0, sigma, CLEAN.shape)


def with_a_blank_half():
    image = flip(CLEAN, 0.15)
    image[:, :400] = flip(np.ones((650, 400), bool), 0.02)
    return image


IMAGES = {
    "light flips": lambda: flip(CLEAN, 0.03),
    "heavy flips": lambda: flip(CLEAN, 0.3).astype(np.uint8) * 255,
    "uneven": with_a_blank_half,
    "grey": lambda: grey(0.5).astype(np.float32),
    "colour": lambda: (grey(0.3)[..., None] * [40, -30, 10] + 120).astype(np.uint8),
    "clumps": lambda: CLEAN + 0.3 * grain(CLEAN.shape, 1) > 0.5,
    "small": lambda: flip(CLEAN, 0.1)[:310, :90],
    "clean": lambda: CLEAN,
    "blank": lambda: np.full(CLEAN.shape, 255, np.uint8),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", IMAGES)
def test_it_differs_in_at_most_one_pixel_of_ten_thousand(name):
    noisy = IMAGES[name]()
    clean = tiled.denoise(lazy(noisy, CHUNKS))
    assert (clean.dtype, clean.chunks) == (bool, lazy(noisy, CHUNKS).chunks[:2])
    assert (clean.compute() != lm.denoise(noisy)).mean() <= 1e-4


@pytest.mark.parametrize("method", ["graph_cut", "mean_field", "sample", "icm"])
def test_given_parameters_and_methods(method):
    noisy, options = flip(CLEAN, 0.1), {"noise": 0.15, "smoothness": 1.2, "rng": 2}
    clean = tiled.denoise(lazy(noisy, CHUNKS), method=method, **options)
    assert (clean.compute() != lm.denoise(noisy, method=method, **options)).mean() <= 1e-4


def test_chunks_and_the_channels_axis_change_nothing():
    noisy = IMAGES["colour"]()
    planes = lazy(noisy, (100, 730)).transpose(2, 0, 1).rechunk({0: 1})
    assert_array_equal(tiled.denoise(planes, channel_axis=0), tiled.denoise(lazy(noisy, CHUNKS)))


@pytest.mark.parametrize(("axis", "message"), [(-1, "730 channels"), (1, "650 channels: name")])
def test_channels_first_without_saying_so(axis, message):
    with pytest.raises(ValueError, match=message):
        tiled.denoise(lazy(IMAGES["colour"](), CHUNKS).transpose(2, 0, 1), channel_axis=axis)


@pytest.mark.parametrize("shape", [(2101, 70), (70, 2101)])
def test_the_seams_between_tiles_change_nothing(shape):
    noisy = flip(shapes(*shape), 0.35)
    assert_array_equal(tiled.denoise(lazy(noisy, (1045, 1045))), lm.denoise(noisy))


def test_a_class_map_and_a_volume_are_refused():
    with pytest.raises(ValueError, match="denoise_labels"):
        tiled.denoise(lazy(cells(4, 700), CHUNKS))
    with pytest.raises(ValueError, match="may be a volume"):
        tiled.denoise(flip(np.zeros((40, 40, 8), bool), 0.1))


def test_nan_is_named_by_its_place_in_the_image():
    noisy = grey(0.1)
    noisy[[400, 600], [700, 5]] = np.nan
    with pytest.raises(ValueError, match=r"noisy is nan at index \(400, 700\)"):
        tiled.denoise(lazy(noisy, CHUNKS))


@pytest.mark.parametrize(
    "option", [{"noise": 0.5}, {"method": "best"}, {"halo": -1}, {"backend": "gpu"}]
)
def test_bad_options_fail_before_the_image_is_read(option):
    unreadable = lazy(CLEAN, CHUNKS).map_blocks(lambda block: 1 / 0, meta=CLEAN[:0, :0])
    with pytest.raises(ValueError, match=next(iter(option))):
        tiled.denoise(unreadable, **option)


@pytest.mark.parametrize("name", ["grey", "colour"])
@pytest.mark.parametrize("options", [{}, {"noise": 0.2, "smoothness": 1.2}])
def test_a_mask_and_padding_act_as_in_memory(name, options):
    noisy, mask = IMAGES[name]().astype(np.float32), np.indices(CLEAN.shape)[1] > 200
    noisy[:150], noisy[~mask] = -9999, np.nan
    found = tiled.denoise(lazy(noisy, CHUNKS), mask=lazy(mask, (400, 400)), **options)
    assert found.chunks == lazy(noisy, CHUNKS).chunks[:2]
    assert (found.compute() != lm.denoise(noisy, mask=mask, **options)).mean() <= 1e-4


@pytest.mark.parametrize(
    ("noisy", "mask", "message"),
    [
        (CLEAN, CLEAN.T, "mask must have"),
        (CLEAN, CLEAN & ~CLEAN, "every pixel"),
        (np.where(CLEAN, np.nan, 0), CLEAN, "left out with mask="),
        (np.ma.masked_array(CLEAN, CLEAN), None, "mask="),
    ],
)
def test_errors_about_masks(noisy, mask, message):
    for form in (noisy, da.from_array(noisy, CHUNKS)):
        with pytest.raises(ValueError, match=message):
            tiled.denoise(form, mask=mask)
