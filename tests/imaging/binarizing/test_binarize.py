import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import latticemrf as lm
from latticemrf.io import read_image
from tests.imaging import pictures

SHAPE = (120, 260)
SHADOW = np.linspace(0.45, 1, SHAPE[1])


def grain(size, blur=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(SHAPE), blur)
    return size * noise / noise.std()


def writing(size=34):
    page = Image.new("L", SHAPE[::-1])
    ImageDraw.Draw(page).text(
        (10, 10), "Markov fields\non a lattice", 255, ImageFont.load_default(size), stroke_width=1
    )
    return np.asarray(page) / 255


def f_measure(paper, ink):
    return 200 * (~paper & ink).sum() / ((~paper).sum() + ink.sum())


INK = writing()
SCAN = np.rint((220 - 160 * INK) * SHADOW + grain(3)).astype(np.uint8)


def test_ink_is_found_in_a_shadow(backend):
    paper = lm.binarize(SCAN, backend=backend)
    assert paper.dtype == bool
    assert f_measure(paper, INK > 0.5) > 93


@pytest.mark.parametrize(
    "scan",
    [
        220 - 40 * INK + grain(2),
        220 - 160 * INK + grain(10),
        220 - 160 * INK - 30 * ndimage.gaussian_filter(INK[::-1, ::-1], 2) + grain(2),
        np.dstack([230 - 200 * INK, 215 - 170 * INK, 170 - 40 * INK]),
    ],
    ids=["faint", "noisy", "shows through", "blue on yellow"],
)
def test_damaged_scans(scan):
    assert f_measure(lm.binarize(scan), INK > 0.5) > 90


def test_a_solid_block_stays_solid():
    ink = np.zeros(SHAPE, bool)
    ink[30:90, 60:200] = True
    assert f_measure(lm.binarize(220 - 180 * ink + grain(4)), ink) > 99


def test_a_black_margin_does_not_hide_faint_writing():
    scan = 220 - 50 * INK + grain(2)
    scan[:, -12:] = 5
    assert f_measure(lm.binarize(scan)[:, :-14], INK[:, :-14] > 0.5) > 90


@pytest.mark.parametrize("table", [0, 40, 120])
def test_a_page_on_a_dark_table_keeps_its_writing(table):
    scan = np.pad(220 - 60 * ndimage.gaussian_filter(INK, 1) + grain(2), 30, constant_values=table)
    assert f_measure(lm.binarize(scan)[33:-33, 33:-33], INK[3:-3, 3:-3] > 0.5) > 88


@pytest.mark.parametrize("zoom", [3, 6])
def test_a_finer_scan_is_as_good(zoom):
    fine = ndimage.zoom(INK, zoom, order=1)[1:, 1:]
    scan = 220 - 120 * ndimage.gaussian_filter(fine, zoom)
    scan += np.random.default_rng(0).normal(0, 3, scan.shape)
    assert f_measure(lm.binarize(scan), fine > 0.5) > 88


@pytest.mark.parametrize("noise", [0, 10])
def test_dense_blurred_writing_is_not_taken_for_grain(noise):
    ink = pictures.grey_text(60, (300, 400)) < 128
    scan = 200 - 120 * ndimage.gaussian_filter(ink * 1.0, 3) + pictures.gaussian(ink.shape, noise)
    assert f_measure(lm.binarize(scan), ink) > 65


@pytest.mark.slow
def test_a_soft_shadow_does_not_shrink_crisp_writing_away():
    ink = np.pad(1 - pictures.grey_text(14, (30, 150), n_lines=1) / 255, ((0, 170), (0, 150)))
    shadow = ndimage.gaussian_filter(1.0 * (abs(np.arange(300) - 230) < 15), 6)
    paper = lm.binarize((220 - 70 * ink) * (1 - shadow / 2))
    assert f_measure(paper[:, :160], ink[:, :160] > 0.5) > 70


def test_what_is_transparent_is_paper():
    layer = np.dstack([0 * INK] * 3 + [255 * INK]).round().astype(np.uint8)
    assert_array_equal(lm.binarize(layer), lm.binarize(255 - layer[..., 3]))


def test_a_value_for_no_data_does_not_flatten_the_rest():
    scan = SCAN.astype(np.float32)
    scan[:3] = -9999
    assert f_measure(lm.binarize(scan)[5:], INK[5:] > 0.5) > 93


@pytest.mark.parametrize("job", [lm.binarize, lm.denoise])
def test_channels_first_need_their_axis(job):
    planes = np.stack([SCAN[:20, :30]] * 3)
    with pytest.raises(ValueError, match="pass channel_axis=0"):
        job(planes)
    assert job(planes, channel_axis=2).shape == (3, 20)


@pytest.mark.parametrize(
    "page",
    [
        np.full(SHAPE, 255, np.uint8),
        np.zeros((1, 1)),
        254 + (grain(1) > 0),
        200 + grain(15),
        200 + grain(8, blur=2),
        np.minimum(260 + grain(6), 255),
        (220 + grain(4)) * SHADOW,
        220 - 25 * ndimage.gaussian_filter(INK, 3) + grain(2),
        200 + grain(8, blur=5),
    ],
)
def test_a_blank_page_stays_blank(page):
    assert lm.binarize(page).all()


def test_a_binary_scan_is_unchanged():
    assert_array_equal(lm.binarize(INK < 0.5), INK < 0.5)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (2, 2), (3, 3, 4)])
def test_tiny_scans_keep_their_shape(shape):
    assert lm.binarize(np.random.default_rng(0).random(shape)).shape == shape[:2]


def test_a_stack_of_pages_is_not_taken_for_channels():
    with pytest.raises(ValueError, match="may be a stack of pages"):
        lm.binarize(np.stack([SCAN] * 6))
    bands = np.dstack([SCAN] * 6)
    for settled in ({"channel_axis": 2}, {"mask": np.ones(SCAN.shape)}):
        assert_array_equal(lm.binarize(bands, **settled), lm.binarize(SCAN))


def test_dtype_and_channels_do_not_matter():
    expected = lm.binarize(SCAN)
    for twin in (SCAN / 255, SCAN.astype(">u2") * 257, np.dstack([SCAN] * 3)):
        assert_array_equal(lm.binarize(twin), expected)
    assert_array_equal(lm.binarize(np.stack([SCAN] * 3), channel_axis=0), expected)


def test_cupy_in_gives_cupy_out(cupy):
    corner = SCAN[:50, :70]
    assert_array_equal(lm.binarize(cupy.asarray(corner)).get(), lm.binarize(corner))


def test_nan_is_refused():
    with pytest.raises(ValueError, match=r"scan is NaN at index \(0, 1\)"):
        lm.binarize([[1, np.nan]])


@pytest.mark.slow
def test_dibco_2009(public_data):
    scores = []
    for source in sorted((public_data / "dibco2009").glob("*_source.png")):
        truth = read_image(source.with_name(source.name.replace("source", "target")))
        scores.append(f_measure(lm.binarize(read_image(source)), np.atleast_3d(truth)[..., 0] == 0))
    assert len(scores) == 10
    assert np.mean(scores) >= 94


@pytest.mark.slow
def test_dibco_2011_to_2014(public_data):
    scores = []
    for source in sorted((public_data / "dibco_crops").glob("*_source.png")):
        truth = read_image(source.with_name(source.name.replace("source", "target")))
        scores.append(f_measure(lm.binarize(read_image(source)), np.atleast_3d(truth)[..., 0] == 0))
    assert len(scores) == 16
    assert np.mean(scores) >= 93


@pytest.mark.parametrize("darkness", [45, 90])
def test_pale_writing_survives_beside_dark(darkness):
    strength = np.where(np.arange(SHAPE[0]) < 48, 205, darkness)[:, None]
    scan = 220 - ndimage.gaussian_filter(strength * INK, 0.8) + grain(2)
    assert f_measure(lm.binarize(scan)[48:], INK[48:] > 0.5) > 80


@pytest.mark.parametrize("colour", [(255, 80, 200), (0, 200, 255), (255, 140, 0), (90, 220, 60)])
def test_a_highlight_is_paper(colour):
    paper = np.full((*SHAPE, 3), 255.0)
    paper[8:52, 4:240] = colour
    assert f_measure(lm.binarize(paper * (1 - INK[..., None])), INK > 0.5) > 90


@pytest.mark.parametrize(("ground", "ink"), [(10, 240), (60, 130), (150, 255)])
def test_light_writing_is_ink(ground, ink):
    assert f_measure(lm.binarize(ground + (ink - ground) * INK + grain(2)), INK > 0.5) > 90


@pytest.mark.parametrize("level", [20, 110, 190])
def test_white_writing_on_a_bar_stays_readable(level):
    bar = np.pad(level + (250 - level) * INK[:50], ((0, 0), (10, 300)), constant_values=level)
    black_print = np.tile(250 - 240 * INK, (1, 3))[:, :570]
    page = np.pad(np.vstack([bar, np.full((20, 570), 250), black_print]), 20, constant_values=250)
    paper, letters = lm.binarize(page)[22:68, 22:588], bar[2:48, 2:568] > (250 + level) / 2
    # A solid bar stays ink, and a grey one becomes paper.
    assert f_measure(~paper if level == 20 else paper, letters) > 95


def test_a_bold_grey_letter_is_not_taken_for_a_bar():
    ink = np.zeros(SHAPE, bool)
    ink[10:110, 100:150] = True
    ink[25:95, 120:130] = False
    assert f_measure(lm.binarize(220 - 150 * ink + grain(2)), ink) > 95


def test_small_print_keeps_its_thin_strokes():
    ink = 1 - pictures.grey_text(11, (90, 260), n_lines=5) / 255
    assert f_measure(lm.binarize((220 - 170 * ink) * SHADOW), ink > 0.4) > 85


@pytest.mark.parametrize("angle", [0, 4])
def test_a_white_border_changes_next_to_nothing(angle):
    def bordered(image, white):
        padded = np.pad(image, 30, constant_values=white)
        return ndimage.rotate(padded, angle, order=0, cval=white)

    assert f_measure(lm.binarize(bordered(SCAN, 255)), bordered(INK, 0) > 0.5) > 90


def test_left_out_pixels_are_paper_whatever_they_hold():
    mask = np.hypot(*(np.indices(SHAPE).T - (40, 60)).T) > 25
    found = [lm.binarize(np.where(mask, SCAN, value), mask=mask) for value in (np.nan, 0, 1e9)]
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])
    assert f_measure(found[0], mask & (INK > 0.5)) > 93


@pytest.mark.parametrize("factor", [4, 16, 1 / 255])
def test_the_depth_and_a_hot_pixel_do_not_matter(factor):
    scan = SCAN * np.float64(factor)
    scan[3, 200] = 1e6
    assert (lm.binarize(scan) != lm.binarize(SCAN)).mean() < 1e-3


def test_data_range_says_what_black_is():
    found = lm.binarize(SCAN + 30_000.0, data_range=(30_000, 30_255))
    assert_array_equal(found, lm.binarize(SCAN))


def test_a_few_crisp_letters_do_not_make_show_through_of_the_rest():
    fine = ndimage.zoom(INK, 3, order=1)
    is_crisp = np.arange(fine.shape[1]) < 120
    darkness = np.where(
        is_crisp, ndimage.gaussian_filter(fine, 1), 0.85 * ndimage.gaussian_filter(fine, 3.5)
    )
    assert f_measure(lm.binarize(220 - 160 * darkness), fine > 0.5) > 88
