"""The ``denoise`` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import latticemrf as lm
from latticemrf.cli import stores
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
        typer.Argument(
            metavar="INPUT...", help="Noisy images of two levels or colours, or one Zarr array."
        ),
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
    channel_axis: Annotated[
        int | None,
        typer.Option(help="The axis of a Zarr array's channels.", show_default="the last"),
    ] = None,
) -> None:
    """Remove the noise from two-level images, and write them in black and white."""
    method = method.replace("-", "_")  # as `bench` spells solvers
    options: dict[str, Any] = {
        "noise": noise,
        "smoothness": smoothness,
        "method": method,
        "rng": seed,
        "backend": backend,
    }

    def convert(source: Path, target: Path) -> None:
        noisy = read_quietly(source).on_white()
        write_image(target, lm.denoise(noisy, progress=wants_progress(), **options))

    check_parameters(noise, smoothness)
    find_method(method)
    if any(map(stores.is_store, sources)) or Path(output).suffix.lower() == stores.SUFFIX:
        if len(sources) > 1 or not stores.is_store(sources[0]):
            raise ValueError("a Zarr store is made from one Zarr store, with no other inputs")
        if Path(output).suffix.lower() != stores.SUFFIX:
            raise ValueError(f"cannot write {output}: a Zarr store's name must end in .zarr")
        axis = -1 if channel_axis is None else channel_axis
        stores.denoise_store(sources[0], Path(output), axis, options)
        return
    if channel_axis is not None:
        raise typer.BadParameter("it is for a Zarr store", param_hint="--channel-axis")
    check_backend(backend)
    convert_each(sources, output, convert)
