"""Show a segmentation on its photo."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from latticemrf.io.picture import Picture

_TINT = 0.45
_PIXELS_PER_LINE_WIDTH = 1000
# Class 0 is darkened, and class 1 is left as it is.
_OBJECT_TINTS = np.array([[0, 0, 0, 0.6], [0, 0, 0, 0]], np.float32)
_OBJECT_OUTLINE = (255, 255, 0)


def overlay_object(photo: Picture, mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Darken the background, and outline the object."""
    labels = mask.astype(np.uint8)
    image = _tinted(photo, labels, _OBJECT_TINTS)
    image[_outlines(labels) & ~mask] = _OBJECT_OUTLINE
    return image


def overlay_classes(
    photo: Picture, labels: NDArray[Any], palette: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Tint and outline each class in its colour."""
    image = _tinted(photo, labels, np.column_stack([palette, np.full(len(palette), _TINT)]))
    outlines = _outlines(labels)
    image[outlines] = palette[labels[outlines]]
    return image


def _tinted(photo: Picture, labels: NDArray[Any], tints: NDArray[Any]) -> NDArray[np.uint8]:
    """Lay each label's tint, a colour and an opacity, over the photo."""
    image = photo.shown().copy()
    for channel in range(3):
        table = np.arange(256) * (1 - tints[:, 3:]) + tints[:, [channel]] * tints[:, 3:]
        image[..., channel] = np.rint(table).astype(np.uint8)[labels, image[..., channel]]
    return image


def _outlines(labels: NDArray[Any]) -> NDArray[np.bool_]:
    from scipy import ndimage  # slow to import, and `--help` does not need it

    size = 3 + 2 * (max(labels.shape) // _PIXELS_PER_LINE_WIDTH)
    return np.asarray(ndimage.maximum_filter(labels, size) != ndimage.minimum_filter(labels, size))
