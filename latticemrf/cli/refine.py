"""The ``refine`` command."""

import re
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli import drawing, volumes
from latticemrf.cli.batch import Companions, convert_each
from latticemrf.cli.colours import parse_colour
from latticemrf.cli.options import (
    BackendOption,
    DataRangeOption,
    OutputOption,
    OverwriteOption,
    check_backend,
)
from latticemrf.cli.output import (
    ARRAY_SUFFIX,
    Target,
    check_exact,
    check_output,
    write_array,
    write_image,
)
from latticemrf.cli.predictions import (
    NONE,
    TRANSPARENT,
    Prediction,
    Unknown,
    read_labels,
    read_probabilities,
    read_volume_labels,
    read_volume_probabilities,
)
from latticemrf.cli.reading import finite_pixels
from latticemrf.cli.terminal import wants_progress
from latticemrf.cli.volumes import SpacingOption, VolumeOption
from latticemrf.io.metadata import Metadata
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster

_CONFIDENCE = 0.7
_BY_SIZE, _BY_CONFIDENCE = "follows the photo's size", "follows the prediction's confidence"
# Phrases in the library's messages, and their wording on the command line.
_FLAGS = {
    r"\b(spatial|bilateral|intensity)_(sigma|weight)\b": r"--\1-\2",
    "logits=True": "--logits",
    "make labels one-hot": "give labels as --labels",
    r"pass label_axis=\d": "the axis of the classes must be the one that the photo lacks",
    "^image ": "the photo ",
}


class Product(StrEnum):
    """What ``refine`` writes."""

    LABELS = "labels"
    OVERLAY = "overlay"
    PROBABILITIES = "probabilities"


def refine(
    sources: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="The photos or volumes.")
    ],
    output: OutputOption,
    probabilities: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="A .npy array of class probabilities, or a grey image that is white on the "
            "object. Or a folder of them, named as the photos.",
        ),
    ] = None,
    logits: Annotated[bool, typer.Option("--logits", help="The array holds logits.")] = False,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A mask or label image, or a folder of them."),
    ] = None,
    confidence: Annotated[
        float | None,
        typer.Option(help="The probability of a given label.", show_default=str(_CONFIDENCE)),
    ] = None,
    unknown: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL",
            help="The number or colour of pixels that have no label, 'transparent' or 'none'.",
            show_default="255, if it stands apart from the other labels",
        ),
    ] = None,
    write: Annotated[Product, typer.Option(help="What to write.")] = Product.LABELS,
    spatial_sigma: Annotated[
        float | None, typer.Option(help="The reach of smoothing, in pixels.", show_default=_BY_SIZE)
    ] = None,
    spatial_weight: Annotated[
        float | None, typer.Option(help="The strength of smoothing.", show_default=_BY_CONFIDENCE)
    ] = None,
    bilateral_sigma: Annotated[
        float | None,
        typer.Option(help="How far like colours attract, in pixels.", show_default=_BY_SIZE),
    ] = None,
    intensity_sigma: Annotated[
        float, typer.Option(help="How near like colours are, in levels of 0 to 255.")
    ] = 13,
    bilateral_weight: Annotated[
        float | None,
        typer.Option(help="How much like colours attract.", show_default=_BY_CONFIDENCE),
    ] = None,
    max_iter: Annotated[int, typer.Option(min=1, help="The steps of mean-field.")] = 5,
    volume: VolumeOption = False,
    spacing: SpacingOption = None,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Snap a classifier's probabilities or labels to the edges of the photo."""
    given = probabilities or labels
    if given is None or (probabilities and labels):
        raise typer.BadParameter("give one of them", param_hint="--probabilities or --labels")
    if logits and labels:
        raise typer.BadParameter("it needs --probabilities", param_hint="--logits")
    if probabilities and (confidence is not None or unknown is not None):
        raise typer.BadParameter("it needs --labels", param_hint="--confidence or --unknown")
    certainty = _CONFIDENCE if confidence is None else confidence
    if not 0 < certainty <= 1:
        raise typer.BadParameter("it must be above 0 and at most 1", param_hint="--confidence")
    unlabelled = _parse_label(unknown)
    options: dict[str, Any] = {
        "spatial_sigma": spatial_sigma,
        "spatial_weight": spatial_weight,
        "bilateral_sigma": bilateral_sigma,
        "intensity_sigma": intensity_sigma,
        "bilateral_weight": bilateral_weight,
        "max_iter": max_iter,
    }
    # Refining one pixel first reports a bad option once, not once per photo.
    _refine(np.zeros((1, 1)), np.zeros((1, 1)), backend="numpy", **options)
    check_backend(backend)
    predictions = Companions(given, "prediction")

    options |= {"data_range": data_range, "logits": logits, "backend": backend}

    def run(prediction: Prediction, image: NDArray[Any], **own: Any) -> tuple[Any, Any]:
        """Return the classes, and probabilities in the shape of the scores."""
        result = _refine(prediction.scores, image, progress=wants_progress(), **own, **options)
        if len(prediction.values) == 1:  # the library reads one class as an object's probability
            return np.zeros_like(result.labels), prediction.scores
        is_map = prediction.scores.ndim == result.labels.ndim
        return result.labels, result.probabilities[..., 1] if is_map else result.probabilities

    def convert_volume(source: Path, target: Target) -> None:
        if write is Product.OVERLAY:
            raise ValueError(f"{source}: --write overlay is for images, and not volumes")
        scan, path = volumes.read_volume(source, spacing), predictions.of(source)
        if labels:
            prediction = read_volume_labels(path, scan, certainty, unlabelled)
        else:
            prediction = read_volume_probabilities(path, scan, logits=logits)
        own = volumes.job_options(scan) | {"spacing": scan.spacing or (1, 1, 1)}
        classes, refined = run(prediction, scan.voxels, **own)
        if write is Product.LABELS:
            palette = _palette(prediction) if prediction.indexed else None
            volumes.write_like(target, prediction.values[classes], scan, palette)
        elif target.suffix == ARRAY_SUFFIX:
            write_array(target, refined)
        else:
            volumes.write_like(target, refined, scan)

    def convert(source: Path, target: Target) -> None:
        if volumes.is_volume(source, volume, spacing):
            convert_volume(source, target)
            return
        photo, path = volumes.read_unless_stack(source), predictions.of(source)
        if labels:
            prediction = read_labels(path, photo, certainty, unlabelled)
        else:
            prediction = read_probabilities(path, photo, logits=logits)
        classes, refined = run(prediction, photo.on_white(), mask=finite_pixels(photo))
        if write is Product.PROBABILITIES:
            write_array(target, refined)
        elif write is Product.OVERLAY:
            write_image(target, Raster(_overlay(photo, classes, prediction), photo.metadata))
        else:
            _write_classes(target, classes, prediction, photo.metadata.without_profile())

    as_array = write is Product.PROBABILITIES
    convert_each(
        sources,
        output,
        convert,
        overwrite=overwrite,
        other_inputs=predictions.files,
        array=as_array,
        volume=volume,
    )


def _refine(scores: NDArray[Any], photo: NDArray[Any], **options: Any) -> lm.Marginals:
    """Call the library, and reword its errors and warnings."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            result = lm.refine(scores, photo, **options)
    except ValueError as error:
        raise ValueError(_with_flags(str(error))) from error
    for warning in caught:
        warnings.warn(_with_flags(str(warning.message)), warning.category, stacklevel=1)
    return result


def _with_flags(message: str) -> str:
    for pattern, flag in _FLAGS.items():
        message = re.sub(pattern, flag, message)
    return message


def _parse_label(text: str | None) -> Unknown:
    if text is None:
        return None
    if text.lower() == TRANSPARENT:
        return TRANSPARENT
    if text.lower() == NONE:
        return NONE
    digits = text.removeprefix("-")
    label = int(text) if digits.isdecimal() and len(digits) <= 5 else parse_colour(text)
    if label is None:
        raise typer.BadParameter(f"{text} is not a number or a colour", param_hint="--unknown")
    return label


def _overlay(photo: Picture, classes: NDArray[Any], prediction: Prediction) -> NDArray[np.uint8]:
    if prediction.scores.ndim == 2:
        return drawing.overlay_object(photo, classes == 1)
    return drawing.overlay_classes(photo, classes, prediction.colours)


def _write_classes(
    target: Target, classes: NDArray[Any], prediction: Prediction, metadata: Metadata
) -> None:
    if not prediction.indexed:
        if (prediction.values.shape[1:] == (4,)) and not prediction.values[:, 3].all():
            check_output(target, alpha=True)
        check_exact(target, prediction.values.dtype)
        write_image(target, Raster(prediction.values[classes], metadata))
        return
    write_image(target, Raster(prediction.values[classes], metadata, _palette(prediction)))


def _palette(prediction: Prediction) -> NDArray[np.uint8]:
    palette = np.zeros((int(prediction.values.max()) + 1, 3), np.uint8)
    palette[prediction.values] = prediction.colours
    return palette
