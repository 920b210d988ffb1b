"""The ``classify`` command."""

import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli import volumes
from latticemrf.cli.batch import Companions, convert_each
from latticemrf.cli.colours import label_palette
from latticemrf.cli.options import (
    BackendOption,
    DataRangeOption,
    OutputOption,
    OverwriteOption,
    check_backend,
)
from latticemrf.cli.output import ARRAY_SUFFIX, Target, check_output, write_array, write_image
from latticemrf.cli.reading import finite_pixels, read_same_size
from latticemrf.cli.terminal import say, wants_progress
from latticemrf.cli.volumes import SpacingOption, VolumeOption
from latticemrf.imaging.options import check_smoothness
from latticemrf.io.raster import Raster


class Product(StrEnum):
    """What the command writes."""

    LABELS = "labels"
    PROBABILITIES = "probabilities"


def classify(
    sources: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Grey or colour images or volumes.")
    ],
    output: OutputOption,
    classes: Annotated[int, typer.Option(min=2, max=255, help="How many classes to find.")],
    mask: Annotated[
        Path | None,
        typer.Option(
            help="A file that is not 0 where pixels count, or a folder with one for each."
        ),
    ] = None,
    ignore: Annotated[
        float | None,
        typer.Option(metavar="VALUE", help="Leave out this value, such as the 0 around a brain."),
    ] = None,
    bias_field: Annotated[
        bool, typer.Option("--bias-field", help="Allow for a coil's bias, or for uneven light.")
    ] = False,
    smoothness: Annotated[
        float, typer.Option(help="Multiplies the estimated cost of boundaries.")
    ] = 1.0,
    write: Annotated[Product, typer.Option(help="What to write.")] = Product.LABELS,
    volume: VolumeOption = False,
    spacing: SpacingOption = None,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Split images and volumes into classes, with no strokes."""

    def find(source: Path, values: NDArray[Any], counted: list[Any], **geometry: Any) -> Any:
        """Return the product. Each of `counted` is a mask, or None."""
        if ignore is not None:
            counted = [*counted, _in_any_channel(values != ignore, geometry["channel_axis"])]
        given = [each for each in counted if each is not None]
        found = lm.segment_classes(
            values,
            classes,
            mask=np.logical_and.reduce(given) if given else None,
            data_range=data_range,
            bias_field=bias_field,
            smoothness=smoothness,
            progress=wants_progress(),
            backend=backend,
            **geometry,
        )
        if not found.converged:
            warnings.warn("the classes did not settle, so --classes may be too high", stacklevel=1)
        say(f"{source}: the means of classes 1 to {classes} are {_in_words(found.means)}")
        return found.labels.astype(np.uint8) if wants_labels else found.probabilities

    def convert_volume(source: Path, target: Target) -> None:
        scan = volumes.read_volume(source, spacing)
        geometry = volumes.job_options(scan)
        counted = [geometry.pop("mask")]
        if masks is not None:
            layer = volumes.read_same_grid(masks.of(source), scan).voxels
            counted.append(_in_any_channel(abs(layer) > 0, 3 if layer.ndim == 4 else None))
        product = find(source, scan.voxels, counted, **geometry)
        if target.suffix == ARRAY_SUFFIX:
            write_array(target, product)
        else:
            volumes.write_like(target, product, scan, palette)

    def convert(source: Path, target: Target) -> None:
        if volumes.is_volume(source, volume, spacing):
            convert_volume(source, target)
            return
        check_output(target, palette=wants_labels, array=not wants_labels)
        picture = volumes.read_unless_stack(source)
        counted = [finite_pixels(picture)]
        if masks is not None:
            layer = read_same_size(masks.of(source), picture).colours
            counted.append(_in_any_channel(abs(layer) > 0, 2 if layer.ndim == 3 else None))
        pixels = picture.on_white()
        product = find(source, pixels, counted, channel_axis=2 if pixels.ndim == 3 else None)
        if wants_labels:
            write_image(target, Raster(product, picture.metadata, palette))
        else:
            write_array(target, product)

    check_smoothness(smoothness)
    check_backend(backend)
    wants_labels = write == Product.LABELS
    palette = label_palette(classes) if wants_labels else None
    masks = None if mask is None else Companions(mask, "mask")
    convert_each(
        sources,
        output,
        convert,
        overwrite=overwrite,
        other_inputs=() if masks is None else masks.files,
        array=not wants_labels,
        volume=volume,
    )


def _in_any_channel(flags: NDArray[np.bool_], channel_axis: int | None) -> Any:
    return flags if channel_axis is None else flags.any(axis=channel_axis)


def _in_words(means: NDArray[np.float64]) -> str:
    rows = (" ".join(f"{value:.5g}" for value in np.atleast_1d(mean)) for mean in means)
    return ", ".join(rows)
