"""Read an input file for a command."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from latticemrf.cli.terminal import decoders_muted
from latticemrf.io.picture import Picture

TRANSPOSED_HINT = ". It seems transposed, or was made without the photo's EXIF rotation"


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the decoders' warnings about a file's metadata."""
    with decoders_muted(), warnings.catch_warnings(action="ignore"):
        yield


def read_quietly(path: Path) -> Picture:
    """Read a file that must hold one picture."""
    from latticemrf.io.decoding import read_picture  # slow to import, and `--help` does not need it

    with quietly():
        return read_picture(path)


def read_same_size(path: Path, photo: Picture) -> Picture:
    """Read a picture that must have the size of `photo`."""
    picture = read_quietly(path)
    if size_of(picture) != size_of(photo):
        is_transposed = picture.colours.shape[1::-1] == photo.colours.shape[:2]
        raise ValueError(
            f"{path} has another size than the photo: {size_of(picture)}, not {size_of(photo)}"
            + (TRANSPOSED_HINT if is_transposed else "")
        )
    return picture


def finite_pixels(picture: Picture) -> NDArray[np.bool_] | None:
    """Return the `mask=` that leaves out NaN and infinite pixels, or None if there are none."""
    if picture.colours.dtype.kind != "f":
        return None
    finite = np.atleast_3d(np.isfinite(picture.on_white())).all(axis=2)
    if not finite.any():
        raise ValueError("every pixel is NaN or infinite")
    return None if finite.all() else np.asarray(finite)


def size_of(picture: Picture) -> str:
    """Give the size as a viewer does, width first."""
    height, width = picture.colours.shape[:2]
    return f"{width}×{height}"
