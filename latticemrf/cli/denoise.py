"""The ``denoise`` command."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import latticemrf as lm
from latticemrf.cli.output import check_output, write_image
from latticemrf.cli.terminal import decoders_muted, wants_progress
from latticemrf.imaging.denoise import check_parameters
from latticemrf.imaging.methods import METHODS, find_method


def denoise(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A noisy image of two levels or colours.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The file to write. Its extension sets the format."),
    ],
    noise: Annotated[
        float | None,
        typer.Option(help="The share of wrong pixels, below 0.5.", show_default="estimated"),
    ] = None,
    smoothness: Annotated[
        float | None,
        typer.Option(help="The Potts weight, usually 0.7 to 5.", show_default="estimated"),
    ] = None,
    method: Annotated[str, typer.Option(help=f"The solver: {', '.join(METHODS)}.")] = "sum_product",
    backend: Annotated[
        str | None, typer.Option(help="cuda, numba or numpy.", show_default="the fastest")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of a solver that samples.")] = 0,
) -> None:
    """Remove the noise from a two-level image, and write it in black and white."""
    from latticemrf.io import read_image  # slow to import, and `--help` does not need it

    check_parameters(noise, smoothness)
    find_method(method)
    check_output(output, [source])
    with decoders_muted():
        noisy = read_image(source)
    bright = lm.denoise(
        noisy,
        noise=noise,
        smoothness=smoothness,
        method=method,
        rng=seed,
        progress=wants_progress(),
        backend=backend,
    )
    write_image(output, bright * np.uint8(255))
