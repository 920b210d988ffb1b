"""`denoise` obeys the rules of every public call."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.imaging.tiles import MAX_PIXELS, representative_tiles
from tests.imaging.pictures import as_bytes, flip, gaussian, shapes, wrong

CLEAN = shapes(30, 40)
NOISY = flip(CLEAN, 0.1)
GREY = as_bytes(60 + 130 * CLEAN + gaussian(CLEAN.shape, 50))


def test_given_parameters_give_the_exact_marginals_of_a_row():
    noise, smoothness = 0.2, 1.1
    rows = np.array(list(itertools.product([False, True], repeat=10)))
    for noisy in rows[37::101]:
        energies = np.log((1 - noise) / noise) * (rows != noisy).sum(axis=1)
        energies += smoothness * (rows[:, 1:] != rows[:, :-1]).sum(axis=1)
        expected = np.average(rows, axis=0, weights=np.exp(-energies)) > 0.5
        restored = lm.denoise(noisy[None], noise=noise, smoothness=smoothness)
        assert np.array_equal(restored[0], expected)


@pytest.mark.parametrize("options", [{"noise": 0}, {"smoothness": 0}])
def test_no_noise_or_no_smoothness_changes_nothing(options):
    assert np.array_equal(lm.denoise(NOISY, **options), NOISY)


def test_a_given_noise_smooths_stripes_without_a_warning(recwarn):
    stripes = np.indices((12, 12))[1] % 4 > 0
    assert lm.denoise(stripes, noise=0.3, smoothness=2)[:, 2:].all()
    assert not recwarn


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x * np.uint8(255),
        lambda x: x * np.int8(2) - np.int8(1),
        lambda x: (x * 65535).astype(">u2"),
        lambda x: x.astype(np.float16),
        lambda x: np.where(x, 1e308, -1e308),
        lambda x: x + 2**62,
        lambda x: x.tolist(),
        lambda x: np.asfortranarray(x),
        lambda x: x[::-1].copy()[::-1],
        lambda x: x[..., None],
        lambda x: np.where(x[..., None], [255, 255, 0], [0, 0, 255]),
        lambda x: np.where(x[..., None], [0, 0, 0, 0], [0, 0, 0, 255]),
        lambda x: np.dstack([x] * 5),
    ],
)
def test_every_two_valued_form_gives_the_same_result(form):
    restored = lm.denoise(form(NOISY))
    assert restored.dtype == bool
    assert np.array_equal(restored, lm.denoise(NOISY))


@pytest.mark.parametrize("dtype", [np.int16, ">u4", np.float16, np.float32, np.float64])
def test_the_dtype_of_a_grey_image_does_not_matter(dtype):
    image = GREY.astype(dtype)
    image.flags.writeable = False
    assert np.array_equal(lm.denoise(image), lm.denoise(GREY))


def test_channels_may_come_first():
    assert np.array_equal(lm.denoise(np.stack([NOISY] * 3), channel_axis=0), lm.denoise(NOISY))


@pytest.mark.parametrize("shape", [(1, 1), (9, 9), (4, 5, 3)])
@pytest.mark.parametrize("value", [False, True, 0, 1, -1, 20, 255, 65535, 0.0, 0.9, 255.0])
def test_a_flat_image_keeps_its_level(shape, value):
    restored = lm.denoise(np.full(shape, value))
    assert restored.shape == shape[:2]
    assert (restored == (value not in (0, -1, 20))).all()


@pytest.mark.filterwarnings("ignore:no noise level")
@pytest.mark.parametrize(
    "shape", [(1, 2), (2, 1), (1, 40), (40, 1), (2, 2), (3, 3), (2, 9), (5, 6)]
)
def test_tiny_images(shape):
    rng = np.random.default_rng(0)
    for image in (rng.random(shape) < 0.3, rng.random(shape), rng.random((*shape, 3))):
        restored = lm.denoise(image)
        assert (restored.shape, restored.dtype) == (shape, bool)


def test_a_long_row_is_denoised():
    clean = (np.arange(2000) // 100 % 2 == 0)[None]
    noisy = flip(clean, 0.05)
    assert wrong(lm.denoise(noisy), clean) < wrong(noisy, clean) / 4


@pytest.mark.parametrize("image", [NOISY, GREY], ids=["flips", "grey"])
def test_the_backends_agree(backend, image):
    assert wrong(lm.denoise(image, backend=backend), lm.denoise(image, backend="numpy")) <= 1


@pytest.mark.parametrize(
    "image", [CLEAN, NOISY, np.dstack([GREY] * 3), np.ones((3, 3)), gaussian((40, 40), 0.1)]
)
def test_cupy_in_and_out(cupy, image):
    restored = lm.denoise(cupy.asarray(image), smoothness=1.5)
    assert isinstance(restored, cupy.ndarray)
    assert wrong(restored.get(), lm.denoise(image, smoothness=1.5, backend="numpy")) <= 1


def test_tiles_are_the_same_on_the_gpu(cupy):
    shades = as_bytes(128 + gaussian((700, 700), 30))
    on_gpu = representative_tiles(cupy.asarray(shades))
    assert np.array_equal(on_gpu.shades.get(), representative_tiles(shades).shades)


def test_torch_in_and_out():
    torch = pytest.importorskip("torch")
    restored = lm.denoise(torch.from_numpy(GREY))
    assert restored.dtype == torch.bool
    assert np.array_equal(restored.numpy(), lm.denoise(GREY))


@pytest.mark.parametrize("shape", [(1500, 1100), (1, 600_000), (200_000, 3)])
def test_estimates_use_a_bounded_part_that_stands_for_the_whole(shape):
    shades = np.linspace(0, 255, shape[0] * shape[1]).reshape(shape).astype(np.uint8)
    tiles = representative_tiles(shades)
    assert tiles.shades.size <= MAX_PIXELS
    assert (tiles.shades.min(), tiles.shades.max()) == (0, 255)
    assert tiles.shades.mean(axis=(1, 2)) @ tiles.shares == pytest.approx(shades.mean(), abs=3)


@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        ([0, 1], {}, ValueError, r"noisy must have shape .* not \(2,\)"),
        (np.zeros((0, 4)), {}, ValueError, "none of them 0"),
        (np.zeros((2, 2, 2, 2)), {}, ValueError, "noisy must have shape"),
        ([[0, 1], [np.nan, 1]], {}, ValueError, r"noisy is NaN at index \(1, 0\)"),
        ([[1j]], {}, TypeError, "noisy must hold real numbers"),
        (np.broadcast_to(True, (10**6, 10**6)), {}, ValueError, "GB of memory"),
        (np.broadcast_to(0.5, (10**6, 10**6)), {}, ValueError, "GB of memory"),
        (np.zeros((2, 2, 3)), {"channel_axis": None}, ValueError, "channel_axis"),
        (np.zeros((2, 2, 3)), {"channel_axis": 3}, ValueError, "channel_axis"),
        (CLEAN, {"noise": 0.5}, ValueError, "noise must be"),
        (CLEAN, {"noise": np.nan}, ValueError, "noise must be"),
        (CLEAN, {"smoothness": -1}, ValueError, "smoothness must be"),
        (CLEAN, {"method": "median"}, ValueError, "method must be one of sum_product"),
        (CLEAN, {"rng": "seed"}, TypeError, "rng must be"),
        (CLEAN, {"progress": "no"}, TypeError, "progress must be"),
        (CLEAN, {"backend": "tpu"}, ValueError, "backend must be"),
    ],
)
def test_bad_input_is_named(image, options, error, message):
    with pytest.raises(error, match=message):
        lm.denoise(image, **options)


def test_denoising_imports_nothing_heavy():
    code = (
        "import sys, latticemrf as lm, latticemrf.cli;"
        "lm.denoise([[0, 3, 1, 9, 8, 9]] * 6, noise=0.1, backend='numpy');"
        "print(*{'scipy', 'skimage', 'numba', 'cupy', 'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
