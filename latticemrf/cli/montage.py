"""The ``montage`` command."""

import os
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli.colours import label_palette
from latticemrf.cli.options import BackendOption, DataRangeOption, check_backend
from latticemrf.cli.output import Inputs, Target, check_output, write_image
from latticemrf.cli.photo_stack import in_one_format, shared_metadata
from latticemrf.cli.reading import finite_pixels, read_quietly, size_of
from latticemrf.cli.roles import choose_photos
from latticemrf.cli.strokes import read_strokes
from latticemrf.cli.terminal import say, wants_progress
from latticemrf.imaging.montage.objectives import OBJECTIVES, find_objective
from latticemrf.imaging.options import check_smoothness
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster


def montage(
    sources: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="Photos of one scene and one size.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="The file to write. Its extension sets the format."),
    ],
    objective: Annotated[
        str, typer.Option(help=f"What unmarked pixels prefer: {', '.join(OBJECTIVES)}.")
    ] = "strokes",
    strokes: Annotated[
        Path | None,
        typer.Option(
            help="A label image (k takes photo k), a painted layer or a painted copy of a photo."
        ),
    ] = None,
    stroke_order: Annotated[
        str | None,
        typer.Option(
            metavar="COLOURS",
            help="The stroke colour of each photo in turn. A gap skips a photo, as in red,,blue.",
            show_default="red,green,blue,yellow,...",
        ),
    ] = None,
    blend: Annotated[bool, typer.Option("--blend", help="Hide steps in exposure.")] = False,
    align: Annotated[
        bool, typer.Option("--align", help="Undo small shifts, zooms and turns.")
    ] = False,
    smoothness: Annotated[
        float | None, typer.Option(help="More gives fewer, larger pieces.", show_default="1")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Also write each pixel's photo, counted from 1, here.")
    ] = None,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
) -> None:
    """Combine photos of one scene: stack focus, remove passers-by, or take what strokes mark."""
    if stroke_order is not None and strokes is None:
        raise typer.BadParameter("it needs --strokes", param_hint="--stroke-order")
    find_objective(objective)
    check_smoothness(smoothness)
    check_backend(backend)
    _check_outputs(output, labels, Inputs([*sources, *([strokes] if strokes else [])]))
    pictures = _read_photos(sources)
    masks = _finite_masks(pictures)
    has_gaps = masks is not None or any(picture.alpha is not None for picture in pictures)
    if objective == "strokes" and strokes is None and not has_gaps:
        raise ValueError(
            "nothing says which photo to take where. Give --strokes, or an --objective: "
            + ", ".join(name for name in OBJECTIVES if name != "strokes")
        )
    marks = None if strokes is None else _read_marks(strokes, stroke_order, pictures, sources)
    metadata = shared_metadata(pictures)
    is_bilevel = all(picture.colours.dtype == bool for picture in pictures)
    photos = in_one_format(pictures, sources, metadata.profile)
    del pictures  # converted photos would otherwise be held twice
    result = lm.photomontage(
        photos,
        strokes=marks,
        objective=objective,
        masks=masks,
        data_range=data_range,
        smoothness=smoothness,
        blend=blend,
        align=align,
        progress=wants_progress(),
        backend=backend,
    )
    write_image(
        Target(output), Raster(result.image > 127 if is_bilevel else result.image, metadata)
    )
    if labels is not None:
        palette = label_palette(len(sources))
        write_image(Target(labels), Raster(result.labels + 1, metadata.without_profile(), palette))


def _check_outputs(output: Path, labels: Path | None, inputs: Inputs) -> None:
    check_output(Target(output), inputs)
    if labels is not None:
        check_output(Target(labels), inputs, palette=True)
        if os.path.realpath(labels).casefold() == os.path.realpath(output).casefold():
            raise ValueError(f"cannot write {labels}: it is both --output and --labels")


def _read_photos(sources: list[Path]) -> list[Picture]:
    pictures: list[Picture] = []
    for source in sources:
        pictures.append(read_quietly(source))
        if size_of(pictures[-1]) != size_of(pictures[0]):
            raise ValueError(
                f"the photos must have one size, but {sources[0]} is {size_of(pictures[0])} "
                f"and {source} is {size_of(pictures[-1])}"
            )
    return pictures


def _finite_masks(pictures: list[Picture]) -> list[NDArray[np.bool_]] | None:
    masks = [finite_pixels(picture) for picture in pictures]
    if all(mask is None for mask in masks):
        return None
    whole = np.ones(pictures[0].colours.shape[:2], bool)
    return [whole if mask is None else mask for mask in masks]


def _read_marks(
    path: Path, order: str | None, pictures: list[Picture], sources: list[Path]
) -> NDArray[np.int32]:
    """Return the photo, counted from 1, that each pixel is marked for, and say which is which."""
    strokes = read_strokes(path, pictures)
    photos = choose_photos(strokes, order, len(sources))
    for label, number in photos.items():
        say(f"{path}: {strokes.describe([label])} takes photo {number}, {sources[number - 1]}")
    numbers = np.zeros(max(photos) + 1, np.int32)
    numbers[list(photos)] = list(photos.values())
    return np.asarray(numbers[strokes.labels])
