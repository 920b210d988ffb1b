"""`denoise` obeys the rules of every public call."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import latticemrf as lm
from latticemrf.backends.selection import Backend
from latticemrf.imaging.denoising import network
from latticemrf.imaging.denoising.tiles import MAX_PIXELS, representative_tiles
from latticemrf.imaging.network import solver as unet
from tests.imaging.pictures import (
    as_bytes,
    cells,
    flip,
    gaussian,
    grey_text,
    relabel,
    shapes,
    wrong,
)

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


def test_a_given_noise_smooths_stripes():
    stripes = np.indices((12, 12))[1] % 4 > 0
    assert lm.denoise(stripes, noise=0.3, smoothness=2)[:, 2:].all()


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


def test_the_network_keeps_data_on_the_gpu(cupy):
    restored = lm.denoise(cupy.asarray(NOISY))
    assert isinstance(restored, cupy.ndarray)
    assert wrong(restored.get(), lm.denoise(NOISY, backend="numpy")) <= 1


@pytest.mark.parametrize("shape", [(203, 170), (3, 3000)])
def test_blocks_give_the_log_odds_of_the_whole_image(monkeypatch, shape):
    monkeypatch.setattr(unet, "_BLOCK_SIDE", 60)
    evidence, run = (
        gaussian(shape, 1).astype(np.float32),
        network.Network(Backend("numba")).log_odds,
    )
    joined, cover = np.full(shape, np.nan), list(network.ARCHITECTURE.blocks(shape))
    for core, seen, inner in cover:
        joined[core] = run(evidence[seen])[inner]
    assert len(cover) > 4
    assert np.array_equal(joined, run(evidence))


def test_swapping_the_levels_swaps_the_result():
    assert np.array_equal(lm.denoise(~NOISY), ~lm.denoise(NOISY))


def test_the_weights_are_small():
    assert Path(network.__file__).with_name("weights.npy").stat().st_size < 200_000


def _with_a_road():
    labels = shapes().astype(np.uint8)
    labels[80:83] = 2
    return labels


CLASS_MAPS = {
    "numbers": lambda: cells(3),
    "with a void": lambda: np.array([0, 1, 2, 65535], np.uint16)[cells(4)],
    "floats": lambda: cells(7).astype(np.float32),
    "noisy": lambda: relabel(cells(5), 0.4),
    "few of many": lambda: np.where(flip(cells(3) < 0, 0.2), relabel(cells(21), 1), 9 * cells(3)),
    "objects": lambda: cells(100, 256),
    "colours": lambda: np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200]])[relabel(cells(3), 0.1)],
    "a thin class": _with_a_road,
    "the first of many": lambda: np.where(
        flip(cells(3) < 0, 0.01), relabel(cells(150), 1), cells(3)
    ),
    "spread greys": lambda: relabel(60 * cells(5), 0.1),
    "clean stripes of grey": lambda: np.indices((200, 400))[1] // 100 * 85,
    "a fourth channel": lambda: np.dstack([*np.full((3, 128, 128), 65535), 1000 * cells(4)]),
}


@pytest.mark.parametrize("name", CLASS_MAPS)
def test_a_class_map_is_not_made_black_and_white(name):
    with pytest.raises(ValueError, match="denoise_labels"):
        lm.denoise(CLASS_MAPS[name]())


@pytest.mark.parametrize("n_greys", [3, 4, 16, 256])
@pytest.mark.parametrize("sigma", [0, 5, 40])
def test_a_scan_with_few_greys_is_no_class_map(n_greys, sigma):
    soft = grey_text(30)
    scan = np.rint(as_bytes(20 + 0.85 * soft + gaussian(soft.shape, sigma)) / 255 * (n_greys - 1))
    assert wrong(lm.denoise(scan * 255 / (n_greys - 1)), soft > 127) < 0.04 * soft.size


@pytest.mark.filterwarnings("ignore:noisy may be a class map")
@pytest.mark.parametrize("n_greys", [4, 16, 64])
def test_a_real_scan_with_few_greys_is_not_refused(n_greys):
    scan = np.asarray(Image.fromarray(data.page()).quantize(n_greys).convert("L"))
    assert lm.denoise(scan).dtype == bool


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("region", [np.s_[60, :], np.s_[100:140, 100:140]], ids=["line", "patch"])
def test_a_class_that_is_easy_to_miss_is_not_lost_without_a_word(region):
    labels = np.zeros((700, 700), np.uint8)
    labels[:, 500:], labels[region] = 2, 1
    with pytest.raises((ValueError, UserWarning), match="denoise_labels"):
        lm.denoise(labels)


def test_a_described_noise_gives_a_class_map_two_levels_with_a_warning():
    with pytest.warns(UserWarning, match="denoise_labels") as caught:
        assert lm.denoise(cells(3), noise=0).dtype == bool
    assert caught[0].filename == __file__


@pytest.mark.parametrize("depth", [5, 40])
def test_a_volume_is_not_flattened_unless_it_is_said_to_have_channels(depth):
    volume = flip(np.dstack([CLEAN] * depth), 0.05)
    with pytest.raises(ValueError, match="may be a volume"):
        lm.denoise(volume)
    assert wrong(lm.denoise(volume, channel_axis=2), CLEAN) < 5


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
        (np.zeros((2,) * 5), {}, ValueError, "noisy must have shape"),
        ([[0, 1], [np.nan, 1]], {}, ValueError, r"noisy is NaN at index \(1, 0\)"),
        ([[1j]], {}, TypeError, "noisy must hold real numbers"),
        (np.broadcast_to(True, (10**6, 10**6)), {}, ValueError, "GB of memory"),
        (np.broadcast_to(0.5, (10**6, 10**6)), {}, ValueError, "GB of memory"),
        (np.zeros((2, 2, 2, 3)), {"channel_axis": None}, ValueError, "channel_axis"),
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
