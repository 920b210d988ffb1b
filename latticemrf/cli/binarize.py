"""The ``binarize`` command."""

from pathlib import Path
from typing import Annotated

import typer

import latticemrf as lm
from latticemrf.cli.batch import convert_each
from latticemrf.cli.options import BackendOption, OutputOption, check_backend
from latticemrf.cli.output import write_image
from latticemrf.cli.reading import read_quietly
from latticemrf.cli.terminal import wants_progress


def binarize(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SCAN...", help="Grey or colour scans of pages.")
    ],
    output: OutputOption,
    backend: BackendOption = None,
) -> None:
    """Turn scans into black ink on white paper."""

    def convert(source: Path, target: Path) -> None:
        scan = read_quietly(source).on_white()
        write_image(target, lm.binarize(scan, progress=wants_progress(), backend=backend))

    check_backend(backend)
    convert_each(sources, output, convert)
