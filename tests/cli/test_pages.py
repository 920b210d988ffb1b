"""Multi-page TIFFs: ``denoise`` and ``binarize`` do each page, and the other commands refuse."""

import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import latticemrf as lm
from tests.cli.scenes import BOX, DISC, PHOTO, assert_refused
from tests.imaging.pictures import cells, flip, relabel, shapes

NOISY = flip(shapes(48, 64), 0.1)
CLASSES = relabel(cells(4, 64), 0.15).astype(np.uint8)
COLOURS = np.uint16([[0, 0, 0], [200, 0, 0], [0, 200, 0], [0, 0, 200]])
COLOUR_MAP = np.pad(COLOURS.T * 257, ((0, 0), (0, 252)))


def save(*pages):
    with tifffile.TiffWriter("a.tif") as tiff:
        for pixels, options in pages:
            tiff.write(pixels, metadata=None, **options)


def read(path):
    """Read each page with a reader of its own, since Pillow carries some state between pages."""
    with tifffile.TiffFile(path) as tiff:
        for index, page in enumerate(tiff.pages):
            if page.bitspersample != 1:
                yield page.asarray(), page
                continue
            with Image.open(path) as image:
                image.palette = None
                image.seek(index)
                yield np.asarray(image), page


@pytest.mark.parametrize("command", ["denoise", "binarize"])
def test_each_page_keeps_its_size_and_resolution(run, command):
    grey, wide = NOISY * np.uint8(200), np.hstack([NOISY, NOISY])
    save(
        (~NOISY, {"photometric": "miniswhite", "resolution": (204, 98)}),
        (grey[::2, ::2], {"subfiletype": 1}),
        (wide * np.uint16(60000), {"resolution": (300, 300), "subfiletype": 2}),
        (NOISY, {"subfiletype": 4, "photometric": "mask"}),
        (grey, {"resolution": (204, 196), "extratags": [(274, "H", 1, 6)], "compression": "lzw"}),
        (np.dstack([grey] * 3), {"resolution": (80, 40), "resolutionunit": "centimeter"}),
    )
    expected = [
        (NOISY, (204, 98), 2),
        (wide * np.uint16(60000), (300, 300), 2),
        (np.rot90(grey, -1), (196, 204), 2),
        (np.dstack([grey] * 3), (80, 40), 3),
    ]
    result = run(command, "a.tif", "-o", "out/")
    assert (result.status, result.err) == (0, "")
    for (pixels, page), (given, *resolution) in zip(read("out/a.tif"), expected, strict=True):
        assert np.array_equal(pixels, getattr(lm, command)(given))
        assert [page.resolution, page.resolutionunit] == resolution
        assert page.compression == tifffile.COMPRESSION.CCITTFAX4


def test_class_maps_and_bilevel_pages_share_a_file(run):
    deep, colour = CLASSES.astype(np.int32) - 1, np.uint8(COLOURS[CLASSES])
    save((CLASSES, {"colormap": COLOUR_MAP}), (NOISY, {}), (deep, {}), (colour, {}), (CLASSES, {}))
    assert run("denoise", "a.tif", "-o", "o.tif").status == 0
    clean = lm.denoise_labels(CLASSES)
    pages = list(read("o.tif"))
    assert [pixels.dtype for pixels, _ in pages] == ["u1", "?", "i4", "u1", "u1"]
    assert [page.photometric for _, page in pages] == [3, 1, 1, 2, 1]
    assert np.array_equal(pages[0][0], clean)
    assert np.array_equal(pages[1][0], lm.denoise(~NOISY))  # tifffile writes bool as min-is-white
    assert np.array_equal(pages[2][0], lm.denoise_labels(deep))
    assert np.mean(pages[3][0] == COLOURS[clean]) > 0.99
    assert np.array_equal(pages[4][0], clean)


def test_a_format_with_no_pages_is_refused_before_any_work(run, monkeypatch):
    save((NOISY, {}), (NOISY, {}))
    monkeypatch.setattr(lm, "binarize", None)
    assert_refused(run, ["binarize", "a.tif", "-o", "o.png"], "to hold several pages")


@pytest.mark.parametrize(
    "arguments",
    [
        ("segment", *BOX),
        ("refine", "--labels", "mask.png"),
        ("montage", "a.tif", "--objective", "median"),
    ],
)
def test_the_other_commands_refuse_pages(run, arguments):
    save((PHOTO, {}), (PHOTO, {}))
    Image.fromarray(DISC).save("mask.png")
    assert_refused(run, [*arguments, "a.tif", "-o", "o.tif"], "2 pages")


@pytest.mark.parametrize(
    "arguments",
    [("segment", *BOX), ("refine", "--labels", "mask.png"), ("classify", "--classes", "2")],
)
def test_a_command_that_takes_volumes_says_so_when_it_refuses_pages(run, arguments):
    save((PHOTO, {}), (PHOTO, {}))
    Image.fromarray(DISC).save("mask.png")
    assert_refused(run, [*arguments, "a.tif", "-o", "o.tif"], "2 pages. Add --volume")


@pytest.mark.parametrize("shift", [0, 20, 1000])
def test_a_file_cut_short_loses_no_page_in_silence(run, shift):
    save(*[(PHOTO, {})] * 3)
    with tifffile.TiffFile("a.tif") as tiff:
        end = tiff.pages[2].offset + shift
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:end])
    assert_refused(run, ["binarize", "a.tif", "-o", "o.tif"], "cut short")


def test_errors_and_warnings_name_the_page(run, monkeypatch):
    def binarize(scan, **options):
        if scan.ndim == 3:
            raise ValueError("bad")
        warnings.warn("odd", stacklevel=1)
        return scan

    monkeypatch.setattr(lm, "binarize", binarize)
    save((NOISY, {}), (NOISY, {}))
    assert "warning: page 2: odd" in run("binarize", "a.tif", "-o", "o.tif").err
    save((NOISY, {}), (PHOTO, {}))
    assert_refused(run, ["binarize", "a.tif", "-o", "o.tif"], "page 2: bad")


def test_memory_does_not_grow_with_the_pages(run, monkeypatch):
    monkeypatch.setattr(lm, "binarize", lambda scan, **options: scan > 127)
    page, peaks = np.random.default_rng(0).integers(256, size=(500, 500), dtype=np.uint8), []
    for n_pages in (3, 30):
        save(*[(page, {})] * n_pages)
        tracemalloc.start()
        assert run("binarize", "a.tif", "-o", "o.tif").status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
