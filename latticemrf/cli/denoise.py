"""The ``denoise`` command."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli import stores, volumes
from latticemrf.cli.batch import convert_each
from latticemrf.cli.class_maps import (
    clean_class_map,
    clean_class_volume,
    hides_classes,
    in_own_values,
    in_two_levels,
)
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
from latticemrf.cli.volumes import SpacingOption, VolumeOption
from latticemrf.imaging.denoising.class_maps import ClassMapError
from latticemrf.imaging.denoising.methods import DEFAULT_METHOD, METHODS
from latticemrf.imaging.denoising.restoration import Options, check_options
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster
from latticemrf.io.volumes.volume import Volume


def denoise(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", help="Two-level images, volumes or class maps, or one Zarr array."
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
    volume: VolumeOption = False,
    spacing: SpacingOption = None,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of a solver that samples.")] = 0,
    channel_axis: Annotated[
        int | None,
        typer.Option(help="The axis of a Zarr array's channels.", show_default="the last"),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Remove the noise from two-level images, volumes and class maps."""
    method = method.replace("-", "_")  # as `bench` spells solvers
    options: dict[str, Any] = {
        "noise": noise,
        "smoothness": smoothness,
        "method": method,
        "data_range": data_range,
        "rng": seed,
        "backend": backend,
    }

    def refuse_options(source: Path) -> None:
        if has_options:
            raise ValueError(f"{source}: a class map takes no --noise, --smoothness or --method")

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
        refuse_options(source)
        return clean_class_map(picture, source, target, backend)

    def clean_volume(noisy: Volume, source: Path) -> NDArray[Any]:
        if not labels:
            with suppress(ClassMapError):
                own = volumes.job_options(noisy)
                bright = lm.denoise(noisy.voxels, progress=wants_progress(), **own, **options)
                return in_own_values(bright, noisy.voxels)
        refuse_options(source)
        return clean_class_volume(noisy, backend)

    def convert(source: Path, target: Target) -> None:
        if volumes.is_volume(source, volume, spacing):
            noisy = volumes.read_volume(source, spacing)
            volumes.write_like(target, clean_volume(noisy, source), noisy, noisy.palette)
        else:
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
        volume = volumes.is_volume(sources[0], volume, spacing)
        stores.denoise_store(sources[0], Path(output), axis, volume, options | {"spacing": spacing})
        return
    if channel_axis is not None:
        raise typer.BadParameter("it is for a Zarr store", param_hint="--channel-axis")
    check_backend(backend)
    convert_each(sources, output, convert, overwrite=overwrite, volume=volume)
