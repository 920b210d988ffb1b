"""The ``denoise`` command."""

from pathlib import Path
from typing import Annotated

import typer

import latticemrf as lm
from latticemrf.cli.batch import convert_each
from latticemrf.cli.options import BackendOption, OutputOption, check_backend
from latticemrf.cli.output import write_image
from latticemrf.cli.reading import read_quietly
from latticemrf.cli.terminal import wants_progress
from latticemrf.imaging.denoise import check_parameters
from latticemrf.imaging.methods import METHODS, find_method


def denoise(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Noisy images of two levels or colours."),
    ],
    output: OutputOption,
    noise: Annotated[
        float | None,
        typer.Option(help="The share of wrong pixels, below 0.5.", show_default="estimated"),
    ] = None,
    smoothness: Annotated[
        float | None,
        typer.Option(help="The Potts weight, usually 0.7 to 5.", show_default="estimated"),
    ] = None,
    method: Annotated[str, typer.Option(help=f"The solver: {', '.join(METHODS)}.")] = "sum_product",
    backend: BackendOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of a solver that samples.")] = 0,
) -> None:
    """Remove the noise from two-level images, and write them in black and white."""

    def convert(source: Path, target: Path) -> None:
        bright = lm.denoise(
            read_quietly(source).on_white(),
            noise=noise,
            smoothness=smoothness,
            method=method,
            rng=seed,
            progress=wants_progress(),
            backend=backend,
        )
        write_image(target, bright)

    check_parameters(noise, smoothness)
    find_method(method)
    check_backend(backend)
    convert_each(sources, output, convert)
