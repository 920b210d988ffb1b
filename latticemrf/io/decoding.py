"""Turn an image file into a `Picture` for each page, or refuse it in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import tifffile

from latticemrf.io.formats import is_tiff
from latticemrf.io.picture import Picture
from latticemrf.io.pillow_reading import read_only_image
from latticemrf.io.refusals import explained, require_one_page
from latticemrf.io.tiff_reading import find_pages, read_page

_HEADER_SIZE = 12


def read_picture(path: Path) -> Picture:
    """Read a file of one page upright, with its alpha, indices and metadata. See `read_image`."""
    with opened(path) as (file, header):
        if not is_tiff(header):
            return read_only_image(file, header)
        with tifffile.TiffFile(file) as tiff:
            indices = find_pages(tiff)
            require_one_page(len(indices))
            return read_page(tiff, path, indices[0])


def count_pages(path: Path) -> int:
    """Count a TIFF's pages without decoding them. Any other file counts as one."""
    with opened(path) as (file, header):
        if not is_tiff(header):
            return 1
        with tifffile.TiffFile(file) as tiff:
            return len(find_pages(tiff))


def read_pages(path: Path) -> Iterator[Picture]:
    """Read a TIFF's pages one at a time, each as `read_picture` would read it alone."""
    with opened(path) as (file, _), tifffile.TiffFile(file) as tiff:
        for index in find_pages(tiff):
            yield read_page(tiff, path, index)


@contextmanager
def opened(path: Path) -> Iterator[tuple[BinaryIO, bytes]]:
    """Open a file and give its first bytes. A failure to decode it becomes one line."""
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE)
        with explained(path, header):
            file.seek(0)
            yield file, header
