"""The ``segment`` command."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli import cutouts, drawing, volumes
from latticemrf.cli.batch import Companions, convert_each, list_images
from latticemrf.cli.boxes import Boxes, check_box
from latticemrf.cli.options import (
    BackendOption,
    DataRangeOption,
    OutputOption,
    OverwriteOption,
    check_backend,
)
from latticemrf.cli.output import Target, write_image
from latticemrf.cli.reading import finite_pixels
from latticemrf.cli.roles import NO_OBJECT, Box, choose_object
from latticemrf.cli.strokes import Strokes, read_strokes
from latticemrf.cli.terminal import say, wants_progress
from latticemrf.cli.volume_seeds import VOLUME_BOX_FLAG, VolumeBox, segment_volume
from latticemrf.cli.volumes import Spacing, SpacingOption, VolumeOption
from latticemrf.imaging.options import check_smoothness
from latticemrf.io.picture import Picture
from latticemrf.io.raster import Raster


class Product(StrEnum):
    """What ``segment`` writes."""

    MASK = "mask"
    CUTOUT = "cutout"
    OVERLAY = "overlay"


def segment(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="PHOTO...", help="The photos or volumes, or a folder of them."),
    ],
    output: OutputOption,
    box: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(
            metavar="TOP LEFT BOTTOM RIGHT",
            help="A box around the object, in pixels. A volume's is "
            "FRONT TOP LEFT BACK BOTTOM RIGHT.",
        ),
    ] = None,
    volume_box: Annotated[VolumeBox | None, typer.Option(VOLUME_BOX_FLAG, hidden=True)] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV",
            help="A box for each photo, in columns name, top, left, bottom and right, "
            "or name, x, y, width and height.",
        ),
    ] = None,
    strokes: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="A label image (1 object, 2 background), a painted layer or a painted copy of "
            "the photo. A volume's seeds are a label volume. Or a folder of them, named as the "
            "photos.",
        ),
    ] = None,
    wanted: Annotated[
        str | None,
        typer.Option(
            "--object",
            metavar="COLOUR",
            help="The colour or label of the object's strokes, or none. The rest are background.",
            show_default="the inner of two colours",
        ),
    ] = None,
    write: Annotated[Product, typer.Option(help="What to write.")] = Product.MASK,
    hard: Annotated[
        bool, typer.Option("--hard", help="Give a cut-out the mask's edge, not a soft one.")
    ] = False,
    smoothness: Annotated[
        float | None, typer.Option(help="More gives a simpler outline.", show_default="1")
    ] = None,
    volume: VolumeOption = False,
    spacing: SpacingOption = None,
    data_range: DataRangeOption = None,
    backend: BackendOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Cut out an object from a box or strokes, or split photos into the strokes' classes."""
    if (box or volume_box or boxes or strokes) is None:
        raise typer.BadParameter("give at least one", param_hint="--boxes, --box or --strokes")
    if (box or volume_box) is not None and boxes is not None:
        raise typer.BadParameter("give only one of them", param_hint="--box or --boxes")
    if hard and write is not Product.CUTOUT:
        raise typer.BadParameter("it needs --write cutout", param_hint="--hard")
    if wanted is not None and strokes is None:
        raise typer.BadParameter("it needs --strokes", param_hint="--object")
    check_smoothness(smoothness)
    check_backend(backend)
    marks = None if strokes is None else Companions(strokes, "file of strokes")
    table = None if boxes is None else Boxes(boxes, list_images(sources))
    if table is not None:
        table.report_unused()
    options = {"data_range": data_range, "progress": wants_progress(), "backend": backend}
    job = _Job(table or box, marks, wanted, write, hard, smoothness, options)

    def convert(source: Path, target: Target) -> None:
        if volumes.is_volume(source, volume, spacing):
            job.run_volume(source, target, volume_box, spacing)
        elif volume_box is not None:
            raise ValueError(f"{source}: an image's --box has four numbers. Is --volume missing?")
        else:
            job.run(source, target)

    convert_each(
        sources,
        output,
        convert,
        overwrite=overwrite,
        other_inputs=[*(marks.files if marks else []), *([boxes] if boxes else [])],
        alpha=write is Product.CUTOUT,
        volume=volume,
    )


@dataclass(frozen=True)
class _Job:
    """The settings that all photos share. `options` are passed to the library."""

    boxes: Boxes | Box | None
    strokes: Companions | None
    wanted: str | None
    product: Product
    hard: bool
    smoothness: float | None
    options: dict[str, Any]

    def run(self, source: Path, target: Target) -> None:
        photo = volumes.read_unless_stack(source)
        shape = photo.colours.shape[:2]
        box = self.boxes.of(source, shape) if isinstance(self.boxes, Boxes) else self.boxes
        if box is not None:
            check_box(box, shape)
        if self.strokes is None:
            self._write_object(photo, target, box)
            return
        strokes = read_strokes(self.strokes.of(source), [photo])
        needs_object = box or self.wanted is not None or self.product is Product.CUTOUT
        if len(strokes.colours) > 2 and not needs_object:
            self._write_classes(photo, strokes, target)
            listed = ", ".join(f"{k} for {strokes.name(k)}" for k in strokes.colours)
            classes = strokes.describe(list(strokes.colours)) if strokes.numbered else listed
            say(f"{source}: the classes are {classes}")
            return
        label, reason = choose_object(strokes, self.wanted, box)
        others = [other for other in strokes.colours if other != label]
        if label == NO_OBJECT and box is None:
            raise ValueError(
                f"there is no object stroke in {strokes.path}, only {strokes.describe(others)} "
                "for the background. Add one, or give --box"
            )
        foreground = (strokes.labels == label) & (strokes.labels != 0)
        background = (strokes.labels != label) & (strokes.labels != 0)
        self._write_object(photo, target, box, foreground=foreground, background=background)
        roles = [] if label == NO_OBJECT else [f"the object is {strokes.describe([label])}"]
        roles += [f"the background is {strokes.describe(others)}"] if others else []
        why = f", since {reason}. --object changes this" if reason else ""
        say(f"{source}: {' and '.join(roles)}{why}")

    def run_volume(
        self, source: Path, target: Target, box: VolumeBox | None, spacing: Spacing | None
    ) -> None:
        if self.boxes is not None:
            raise ValueError(f"{source}: a volume needs --box FRONT TOP LEFT BACK BOTTOM RIGHT")
        if self.product is not Product.MASK:
            raise ValueError(f"{source}: --write {self.product} is for images, and not volumes")
        volume = volumes.read_volume(source, spacing)
        seeds = None if self.strokes is None else self.strokes.of(source)
        options = {"smoothness": self.smoothness, **self.options}
        segment_volume(volume, target, box, seeds, self.wanted, **options)

    def _write_object(self, photo: Picture, target: Target, box: Box | None, **marks: Any) -> None:
        mask = lm.extract_foreground(
            photo.on_white(),
            box=box,
            **marks,
            mask=finite_pixels(photo),
            smoothness=self.smoothness,
            **self.options,
        )
        if self.hard:
            write_image(target, Raster(cutouts.hard_cutout(photo, mask), photo.metadata))
        elif self.product is Product.CUTOUT:
            cutout = cutouts.soft_cutout(photo, mask, _settled(mask, box, marks), **self.options)
            write_image(target, Raster(cutout, photo.metadata))
        elif self.product is Product.OVERLAY:
            write_image(target, Raster(drawing.overlay_object(photo, mask), photo.metadata))
        else:
            write_image(target, Raster(mask, photo.metadata.without_profile()))

    def _write_classes(self, photo: Picture, strokes: Strokes, target: Target) -> None:
        labels = lm.segment(
            photo.on_white(),
            strokes.labels,
            mask=finite_pixels(photo),
            smoothness=self.smoothness,
            **self.options,
        )
        palette = np.zeros((max(strokes.colours) + 1, 3), np.uint8)
        palette[list(strokes.colours)] = list(strokes.colours.values())
        if self.product is Product.OVERLAY:
            overlay = drawing.overlay_classes(photo, labels, palette)
            write_image(target, Raster(overlay, photo.metadata))
        else:
            write_image(target, Raster(labels, photo.metadata.without_profile(), palette))


def _settled(mask: NDArray[np.bool_], box: Box | None, marks: dict[str, Any]) -> NDArray[np.bool_]:
    """Mark what the user has decided: the strokes, and the background outside the box."""
    top, left, bottom, right = box or (0, 0, *mask.shape)
    settled = ~mask
    settled[top:bottom, left:right] = False
    for strokes in marks.values():
        settled |= strokes
    return settled
