"""Segment a volume from a label volume of seeds, or from a box of six numbers."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typer.core import TyperCommand

import latticemrf as lm
from latticemrf.cli import colours, volumes
from latticemrf.cli.output import Target
from latticemrf.cli.roles import NO_OBJECT
from latticemrf.cli.terminal import say
from latticemrf.io.volumes.volume import Volume

VolumeBox = tuple[int, int, int, int, int, int]
VOLUME_BOX_FLAG = "--volume-box"
_MAX_LABEL = 255


class TwoBoxes(TyperCommand):
    """Let ``--box`` take four numbers or six. An option has one length, so six go to another."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def has_six(at: int) -> bool:
            return sum(bool(re.fullmatch(r"-?\d+", word)) for word in args[at + 1 : at + 7]) == 6

        words = [
            VOLUME_BOX_FLAG if w == "--box" and has_six(at) else w for at, w in enumerate(args)
        ]
        return super().parse_args(ctx, words)


def segment_volume(
    volume: Volume,
    target: Target,
    box: VolumeBox | None,
    seeds: Path | None,
    wanted: str | None,
    **options: Any,
) -> None:
    """Write the object's mask, or the classes of seeds that are not just 1 and 2."""
    options |= volumes.job_options(volume)
    if seeds is None:
        volumes.write_like(target, lm.extract_foreground(volume.voxels, box=box, **options), volume)
        return
    labels = _read_seeds(seeds, volume)
    used = np.unique(labels[labels != 0]).tolist()
    listed = ", ".join(map(str, used))
    if len(used) > 1 and used != [1, 2] and box is None and wanted is None:
        classes = lm.segment(volume.voxels, labels, **options)
        volumes.write_like(target, classes, volume, colours.label_palette(used[-1]))
        say(f"{seeds}: the classes are {listed}")
        return
    label = _object_label(used, wanted)
    if label is None:
        raise ValueError(f"name the object's label in {seeds} with --object: one of {listed}")
    if label == NO_OBJECT and box is None:
        raise ValueError(f"there is no object seed in {seeds}. Add one of label 1, or give --box")
    foreground = (labels == label) & (labels != 0)
    marks = {"foreground": foreground, "background": (labels != 0) & ~foreground}
    mask = lm.extract_foreground(volume.voxels, box=box, **marks, **options)
    volumes.write_like(target, mask, volume)
    role = "every seed is background" if label == NO_OBJECT else f"the object is label {label}"
    say(f"{seeds}: {role}")


def _read_seeds(path: Path, volume: Volume) -> NDArray[np.uint8]:
    values = volumes.read_same_grid(path, volume).voxels
    is_in_range = values.ndim == 3 and 0 <= values.min() <= values.max() <= _MAX_LABEL
    if not is_in_range or (values != values.astype(np.uint8)).any():
        raise ValueError(
            f"{path} must hold a whole number from 0 to {_MAX_LABEL} for each voxel, with 0 where "
            "there is no seed"
        )
    if not values.any():
        raise ValueError(f"there are no seeds in {path}")
    return values.astype(np.uint8)


def _object_label(used: list[int], wanted: str | None) -> int | None:
    """Follow the rules of a label image, or return None if they leave a choice."""
    if wanted is not None:
        return {"none": NO_OBJECT, **{str(label): label for label in used}}.get(wanted.lower())
    if set(used) <= {1, 2}:
        return 1 if 1 in used else NO_OBJECT
    return used[0] if len(used) == 1 else None
