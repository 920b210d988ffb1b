"""segment, extract_foreground and Cutout on volumes whose parts are known."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.imaging.segmentation import sizes
from latticemrf.imaging.segmentation.tiles import tile_rows_over
from latticemrf.imaging.windows import bounds
from tests.imaging.segmentation.test_segmentation import iou


class Scan:
    """A grey egg, with a grey ball apart from it and a bright slab. Seeds lie on one slice."""

    def __init__(self, shape=(30, 36, 40), noise=10):
        z, y, x = np.ix_(*((np.arange(side) + 0.5) / side - 0.5 for side in shape))
        self.egg = np.sqrt((z / 0.3) ** 2 + (y / 0.25) ** 2 + ((x - z / 3) / 0.22) ** 2) < 1
        ball = np.sqrt((z - 0.35) ** 2 + (y - 0.35) ** 2 + (x + 0.35) ** 2) < 0.1
        self.slab = np.broadcast_to(y < -0.38, shape)
        clean = np.select([self.egg | ball, self.slab], [130, 200], 70)
        self.volume = clean + np.random.default_rng(0).normal(0, noise, shape)
        self.seeds = np.zeros(shape, np.uint8)
        middle, row = self.seeds[shape[0] // 2], shape[1] // 2
        middle[row - 1 : row + 1, abs(x.ravel()) < 0.15] = 1
        middle[row // 2 :, 1] = middle[-2] = 2
        middle[1] = 3
        window = bounds(self.egg, 2)
        self.box = [side.start for side in window] + [side.stop for side in window]


SCAN = Scan()
JOBS = {
    "seeds": lambda scan, volume, **more: lm.segment(volume, scan.seeds, **more) == 1,
    "box": lambda scan, volume, **more: lm.extract_foreground(volume, box=scan.box, **more),
    "stroke": lambda scan, volume, **more: lm.extract_foreground(
        volume, foreground=scan.seeds == 1, **more
    ),
}
each_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)


@each_job
@pytest.mark.parametrize(("noise", "least"), [(10, 0.98), (40, 0.85)])
def test_one_slice_or_a_box_finds_the_object(job, noise, least):
    scan = Scan(noise=noise)
    assert iou(job(scan, scan.volume), scan.egg) > least


@each_job
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)], ids=["slices first", "slices last"])
def test_thick_slices(job, order):
    scan, order = Scan((8, 48, 48), noise=20), list(order)
    scan.seeds, scan.box = (
        scan.seeds.transpose(order),
        np.reshape(scan.box, (2, 3))[:, order].ravel(),
    )
    found = job(scan, scan.volume.transpose(order), spacing=np.take((3, 0.5, 0.5), order))
    assert iou(found, scan.egg.transpose(order)) > 0.95


@each_job
def test_outlines_are_cut_again_at_full_size(job, monkeypatch):
    monkeypatch.setattr(sizes, "_VOLUME_FACTOR", 0.4)
    scan = Scan((50, 60, 70))
    assert iou(job(scan, scan.volume), scan.egg) > 0.98


@each_job
def test_a_colour_volume_with_a_mask(job):
    mask = np.indices(SCAN.egg.shape)[0] < 20
    volume = np.where(mask, np.stack([SCAN.volume, 255 - SCAN.volume[::-1, :, ::-1] / 9]), np.nan)
    assert iou(job(SCAN, volume, mask=mask, channel_axis=0), SCAN.egg & mask) > 0.97


def test_every_backend_finds_three_classes(backend):
    truth = np.repeat(np.uint8([3, 200, 90]), 3)[:, None, None] * np.ones((6, 5), np.uint8)
    seeds = np.zeros_like(truth)
    seeds[1::3, 2] = truth[1::3, 2]
    assert_array_equal(lm.segment(truth, seeds, backend=backend), truth, strict=True)


@pytest.mark.parametrize("n_slices", [1, 3])
def test_an_object_may_pass_through_a_thin_stack(n_slices):
    disc = np.broadcast_to(np.hypot(*(np.indices((50, 50)) - 25)) < 12, (n_slices, 50, 50))
    stack = 60 * disc + np.random.default_rng(0).normal(60, 8, disc.shape)
    assert iou(lm.extract_foreground(stack, box=(0, 0, 0, *disc.shape)), disc) > 0.97


def test_a_dab_on_one_slice_corrects_the_others():
    start, dab = SCAN.egg & (np.arange(40) < 21), np.zeros_like(SCAN.egg)
    dab[15, 17:20, 24:26] = True
    cutout = lm.Cutout(SCAN.volume, mask=start)
    assert iou(cutout.correct(foreground=dab), SCAN.egg) > 0.97
    assert_array_equal(cutout.undo(), start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"box": (5, 5, 25, 30)}, "may be a volume: pass channel_axis=None"),
        ({"box": (5, 5, 25, 30), "channel_axis": None}, r"six numbers.*\(front, top, left, back,"),
        ({"box": (9, 5, 5, 9, 20, 20)}, "empty: it needs front < back"),
        ({"box": (0, 0, 0, 40, 36, 30)}, "30 slices, 36 rows and 40 columns. Give z before y"),
        ({"foreground": SCAN.egg[0], "channel_axis": None}, r"size, shape \(30, 36, 40\)"),
        ({"foreground": SCAN.egg, "channel_axis": 2}, "pass channel_axis=None"),
        ({"foreground": SCAN.egg, "background": SCAN.egg}, r"index \(6, \d+, \d+\)"),
        ({"box": SCAN.box, "spacing": (1, 1)}, "spacing must be 3 numbers"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        lm.extract_foreground(SCAN.volume, **arguments)


def test_strokes_in_colour_do_not_make_a_photo_a_volume():
    with pytest.raises(ValueError, match=r"size, shape \(8, 8\)"):
        lm.segment(np.zeros((8, 8, 3)), np.ones((8, 8, 3)))


def test_thick_slices_are_merged_last():
    depth, height, width = sizes.thumbnail_shape((30, 512, 512), (10.0, 1.0, 1.0), 20_000)
    assert (depth, height) == (30, width)
    assert depth * height * width == pytest.approx(240_000, rel=0.03)


@pytest.mark.parametrize("shape", [(50, 31), (3, 70, 33), (61, 32, 40)])
def test_tiles_cover_each_pixel(shape):
    image, copy = np.arange(np.prod(shape)).reshape(shape), np.zeros(shape, int)
    for tile_row in tile_rows_over(np.ones(shape, bool)):
        tile_row.write(tile_row.read(image), copy)
    assert_array_equal(copy, image)
