"""Turn each page of an input into a page of its output."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from latticemrf.cli.output import Target, check_output, write_image, write_pages
from latticemrf.cli.reading import quietly, read_quietly
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster


def convert_pages(source: Path, target: Target, convert: Callable[[Picture], Raster]) -> None:
    """Write what `convert` makes of each page. If one page fails, nothing is written."""
    from latticemrf.io import decoding  # slow to import, and `--help` does not need it

    with quietly():
        n_pages = decoding.count_pages(source)
    if n_pages == 1:
        write_image(target, convert(read_quietly(source)))
        return
    check_output(target, pages=True)
    pages = decoding.read_pages(source)
    write_pages(target, (_convert_next(pages, n, convert) for n in range(1, n_pages + 1)))


def _convert_next(
    pages: Iterator[Picture], number: int, convert: Callable[[Picture], Raster]
) -> Raster:
    """Convert the next page, and name it in errors and warnings."""
    try:
        with quietly():
            picture = next(pages)
        with warnings.catch_warnings(record=True) as caught:
            raster = convert(picture)
    except ValueError as error:
        raise ValueError(f"page {number}: {error}") from error
    for warning in caught:
        warnings.warn(f"page {number}: {warning.message}", warning.category, stacklevel=1)
    return raster
