"""Read an input file for a command."""

import warnings
from pathlib import Path

from latticemrf._picture import Picture
from latticemrf.cli.terminal import decoders_muted


def read_quietly(path: Path) -> Picture:
    """Read a picture, and drop the decoders' remarks about its metadata."""
    from latticemrf._decoding import read_picture  # slow to import, and `--help` does not need it

    with decoders_muted(), warnings.catch_warnings(action="ignore"):
        return read_picture(path)


def size_of(picture: Picture) -> str:
    """Give the size as a viewer does, width first."""
    height, width = picture.colours.shape[:2]
    return f"{width}×{height}"
