"""The image formats that can be written, and what each can hold."""

from typing import Any

import numpy as np

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg")
PNM_SUFFIXES = (".pbm", ".pgm", ".ppm")
SUFFIXES = (".png", *TIFF_SUFFIXES, ".bmp", ".gif", ".webp", *PNM_SUFFIXES, *JPEG_SUFFIXES)
WITH_ALPHA = (".png", *TIFF_SUFFIXES, ".webp")
WITH_PALETTE = (".png", *TIFF_SUFFIXES, ".bmp")
_WITH_16_BITS = (".png", ".pgm", ".ppm")


def is_tiff(header: bytes) -> bool:
    """Tell whether a file's first bytes are those of a TIFF or a BigTIFF."""
    return header.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def stored_dtype(dtype: np.dtype[Any], suffix: str) -> np.dtype[Any]:
    """Return the dtype that a format gives to samples of `dtype`."""
    if suffix in TIFF_SUFFIXES:
        return dtype
    return np.dtype(np.uint16 if dtype.itemsize > 1 and suffix in _WITH_16_BITS else np.uint8)
