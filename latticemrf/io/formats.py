"""The image formats that can be written, and what each can hold."""

from pathlib import Path
from typing import Any

import numpy as np

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg")
PNM_SUFFIXES = (".pbm", ".pgm", ".ppm")
SUFFIXES = (".png", *TIFF_SUFFIXES, ".bmp", ".gif", ".webp", *PNM_SUFFIXES, *JPEG_SUFFIXES)
WITH_ALPHA = (".png", *TIFF_SUFFIXES, ".webp")
WITH_PALETTE = (".png", *TIFF_SUFFIXES, ".bmp")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
VOLUME_SUFFIXES = (*TIFF_SUFFIXES, *NIFTI_SUFFIXES)
_WITH_16_BITS = (".png", ".pgm", ".ppm")


def suffix_of(path: Path) -> str:
    """Return the extension that sets the format, in lower case."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def is_nifti(path: Path) -> bool:
    return suffix_of(path) in NIFTI_SUFFIXES


def is_tiff(header: bytes) -> bool:
    """Tell whether a file's first bytes are those of a TIFF or a BigTIFF."""
    return header.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))


def stored_dtype(dtype: np.dtype[Any], suffix: str) -> np.dtype[Any]:
    """Return the dtype that a format gives to samples of `dtype`."""
    if suffix in TIFF_SUFFIXES:
        return dtype
    return np.dtype(np.uint16 if dtype.itemsize > 1 and suffix in _WITH_16_BITS else np.uint8)
