"""A small photo, strokes on it, and the ways in which people save strokes."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

SHAPE = (96, 128)
ROWS, COLUMNS = np.indices(SHAPE)
DISC = np.hypot(ROWS - 48, COLUMNS - 64) < 26
BOX = ("--box", "16", "32", "80", "96")
RED, GREEN, BLUE = (237, 28, 36), (34, 177, 76), (0, 0, 255)

_texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 25, (*SHAPE, 3)), (1, 1, 0))
PHOTO = np.uint8(np.where(DISC[..., None], [200, 170, 110], [70, 90, 100]) + _texture)

MARKS = np.zeros(SHAPE, np.uint8)
MARKS[44:51, 50:78] = 1
MARKS[6:13, 10:118] = MARKS[84:91, 10:118] = 2


def paint(backdrop, marks=MARKS, colours=(RED, BLUE), softness=0.0, opacity=1.0):
    image = np.broadcast_to(backdrop, (*SHAPE, 3)).astype(float)
    for label, colour in enumerate(colours, 1):
        cover = opacity * ndimage.gaussian_filter((marks == label) * 1.0, softness)
        image += cover[..., None] * (colour - image)
    return Image.fromarray(np.uint8(image.round()))


def layer(marks=MARKS, colours=(RED, BLUE), softness=0.0, opacity=255):
    table = np.uint8([(0, 0, 0, 0), *[(*colour, opacity) for colour in colours]])
    return Image.fromarray(table[marks]).filter(ImageFilter.GaussianBlur(softness))


def with_palette(marks=MARKS, colours=((255, 255, 207), (219, 0, 0), BLUE)):
    image = Image.fromarray(marks)
    image.putpalette(np.uint8([(0, 0, 0), *colours]).tobytes())
    return image


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(run, arguments, message):
    before = files()
    result = run(*arguments)
    assert result.status != 0
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert message in result.err
    assert files() == before
