"""The ``denoise`` command."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import latticemrf as lm
from latticemrf.cli import stores
from latticemrf.cli.batch import convert_each
from latticemrf.cli.class_maps import clean_class_map, hides_classes, in_two_levels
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
from latticemrf.imaging.denoising.class_maps import ClassMapError
from latticemrf.imaging.denoising.methods import DEFAULT_METHOD, METHODS
from latticemrf.imaging.denoising.restoration import Options, check_options
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster


def denoise(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", help="Two-level images or class maps, or one Zarr array."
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
    method: Annotated[
        str, typer.Option(help=f"The solver: {', '.join(METHODS)}.")
    ] = DEFAULT_METHOD,
    labels: Annotated[
        bool, typer.Option("--labels", help="Take every input for a class map.")
    ] = False,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of a solver that samples.")] = 0,
    channel_axis: Annotated[
        int | None,
        typer.Option(help="The axis of a Zarr array's channels.", show_default="the last"),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Remove the noise from two-level images and class maps."""
    method = method.replace("-", "_")  # as `bench` spells solvers
    options: dict[str, Any] = {
        "noise": noise,
        "smoothness": smoothness,
        "method": method,
        "data_range": data_range,
        "rng": seed,
        "backend": backend,
    }

    def clean(picture: Picture, source: Path, target: Target) -> Raster:
        if not (labels or (hides_classes(picture) and not has_options)):
            with suppress(ClassMapError):
                bright = lm.denoise(
                    picture.on_white(),
                    mask=finite_pixels(picture),
                    progress=wants_progress(),
                    **options,
                )
                return in_two_levels(bright, picture)
        if has_options:
            raise ValueError(f"{source}: a class map takes no --noise, --smoothness or --method")
        return clean_class_map(picture, source, target, backend)

    def convert(source: Path, target: Target) -> None:
        convert_pages(source, target, lambda picture: clean(picture, source, target))

    has_options = check_options(noise, smoothness, method) != Options()
    if any(map(stores.is_store, sources)) or Path(output).suffix.lower() == stores.SUFFIX:
        if len(sources) > 1 or not stores.is_store(sources[0]):
            raise ValueError("a Zarr store is made from one Zarr store, with no other inputs")
        if Path(output).suffix.lower() != stores.SUFFIX:
            raise ValueError(f"cannot write {output}: a Zarr store's name must end in .zarr")
        if labels:
            raise typer.BadParameter("it is not for a Zarr store", param_hint="--labels")
        axis = -1 if channel_axis is None else channel_axis
        stores.denoise_store(sources[0], Path(output), axis, options)
        return
    if channel_axis is not None:
        raise typer.BadParameter("it is for a Zarr store", param_hint="--channel-axis")
    check_backend(backend)
    convert_each(sources, output, convert, overwrite=overwrite)
