"""Read image files."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from latticemrf._decoding import read_picture

__all__ = ["read_image"]


def read_image(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read an image file as a viewer shows it on a white page.

    EXIF rotation is applied, palettes and CMYK become RGB, larger values are brighter, and
    a pixel of opacity a becomes ``a * colour + (1 - a) * white``. Colour profiles and gamma
    are not applied.

    Parameters
    ----------
    path : str or path-like
        A local file: PNG, JPEG, TIFF, GIF, BMP, WebP, PNM or another that Pillow reads.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        bool for a 1-bit file and otherwise uint8, except that a 16-bit PNG or PGM is uint16
        and a TIFF of more than 8 bits keeps its dtype.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is not an image, is damaged, has several pages or frames, or has more than
        600 megapixels.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a path, not {type(path).__name__}")
    return read_picture(Path(path)).on_white()
