"""The ``binarize`` command."""

from pathlib import Path
from typing import Annotated

import typer

import latticemrf as lm
from latticemrf.cli.batch import convert_each
from latticemrf.cli.options import (
    BackendOption,
    DataRangeOption,
    OutputOption,
    OverwriteOption,
    check_backend,
)
from latticemrf.cli.output import Target
from latticemrf.cli.pages import convert_pages
from latticemrf.cli.reading import finite_pixels
from latticemrf.cli.terminal import wants_progress
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster


def binarize(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SCAN...", help="Grey or colour scans of pages.")
    ],
    output: OutputOption,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Turn scans into black ink on white paper."""

    def clean(scan: Picture) -> Raster:
        paper = lm.binarize(
            scan.on_white(),
            mask=finite_pixels(scan),
            data_range=data_range,
            progress=wants_progress(),
            backend=backend,
        )
        return Raster(paper, scan.metadata)

    def convert(source: Path, target: Target) -> None:
        convert_pages(source, target, clean)

    check_backend(backend)
    convert_each(sources, output, convert, overwrite=overwrite)
