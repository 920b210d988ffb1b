"""Decide what each stroke colour stands for: the object, or one of a montage's photos."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from latticemrf.cli import colours
from latticemrf.cli.strokes import Strokes

Box = tuple[int, int, int, int]
NO_OBJECT = 0  # no label has this value, so every stroke is then background

# How far one colour must lead the other for a rule to decide.
_LEAD_IN_SHARE = 0.3
_LEAD_IN_DEPTH = 0.1  # of the image's side
_N_SAMPLES = 5000


def choose_object(strokes: Strokes, wanted: str | None, box: Box | None) -> tuple[int, str]:
    """Return the object's label, and the reason for it unless the user chose it."""
    labels = list(strokes.colours)
    if wanted is not None:
        is_none = wanted.lower() == "none"
        return NO_OBJECT if is_none else _find(strokes, wanted, "--object"), ""
    if strokes.numbered and set(labels) <= {1, 2}:
        return 1 if 1 in labels else NO_OBJECT, "1 is the object in a label image"
    if len(labels) == 1:
        if box is not None and _share_in_box(strokes.labels == labels[0], box) < 0.5:
            return NO_OBJECT, "it lies outside the box"
        return labels[0], "it is the only colour"
    if len(labels) == 2 and (found := _inner_of_two(strokes, box)):
        return found
    choices = " or ".join(f"--object {strokes.name(label)}" for label in labels)
    raise ValueError(
        f"cannot tell which of {strokes.describe(labels)} in {strokes.path} marks the object. "
        f"Add {choices.replace('#', '')}"
    )


def _inner_of_two(strokes: Strokes, box: Box | None) -> tuple[int, str] | None:
    labels = list(strokes.colours)
    masks = [strokes.labels == label for label in labels]
    first, second = map(_sample_points, masks)
    in_box = [1.0 if box is None else _share_in_box(mask, box) for mask in masks]
    surrounded = _share_in_hull(first, second) - _share_in_hull(second, first)
    depth = _mean_depth(first, masks[0].shape) - _mean_depth(second, masks[0].shape)
    for lead, reason in (
        ((in_box[0] - in_box[1]) / _LEAD_IN_SHARE, "the object's strokes lie in the box"),
        (surrounded / _LEAD_IN_SHARE, "the background's strokes surround the object's"),
        (depth / _LEAD_IN_DEPTH, "the background's strokes lie nearer the image's edges"),
    ):
        if abs(lead) >= 1:
            return labels[0 if lead > 0 else 1], reason
    return None


def _share_in_box(mask: NDArray[np.bool_], box: Box) -> float:
    top, left, bottom, right = box
    return float(mask[top:bottom, left:right].sum() / mask.sum())


def _sample_points(mask: NDArray[np.bool_]) -> NDArray[Any]:
    centres = np.argwhere(mask) + 0.5
    return centres[:: 1 + len(centres) // _N_SAMPLES]


def _share_in_hull(points: NDArray[Any], around: NDArray[Any]) -> float:
    from scipy.spatial import ConvexHull  # slow to import, and `--help` does not need it

    # The pixels' corners have a hull even if their centres lie in a line.
    corners = around[:, None] + [[-0.5, -0.5], [-0.5, 0.5], [0.5, -0.5], [0.5, 0.5]]
    sides = ConvexHull(corners.reshape(-1, 2)).equations
    return float(np.mean((points @ sides[:, :2].T + sides[:, 2]).max(axis=1) <= 0))


def _mean_depth(points: NDArray[Any], shape: tuple[int, ...]) -> float:
    """Return the mean distance from the nearest edge, as a share of the image's side."""
    place = points / shape
    return float(np.minimum(place, 1 - place).min(axis=1).mean())


def choose_photos(strokes: Strokes, order: str | None, n_photos: int) -> dict[int, int]:
    """Return the photo, counted from 1, that each label takes."""
    labels = list(strokes.colours)
    if order is not None:
        return _photos_in_order(strokes, order.split(","), n_photos)
    if strokes.numbered:
        if max(labels) > n_photos:
            raise ValueError(
                f"{strokes.path} has label {max(labels)}, but there are only {n_photos} photos"
            )
        return {label: label for label in labels}
    places = [colours.NAMES.index(colours.name_of(c)) + 1 for c in strokes.colours.values()]
    if len(set(places)) == len(places):
        if len(labels) == n_photos:
            return {label: label for label in labels}
        if max(places) <= n_photos:
            return dict(zip(labels, places, strict=True))
    found = f"{strokes.describe(labels)} in {strokes.path}"
    if len(labels) > n_photos:
        raise ValueError(f"there are more colours than the {n_photos} photos: {found}")
    example = ",".join(map(strokes.name, labels)).replace("#", "")
    raise ValueError(
        f"cannot tell which photos are meant by {found}. List the photos' colours in order, with "
        f"a gap for a photo that has none, as in --stroke-order {example}"
    )


def _photos_in_order(strokes: Strokes, names: list[str], n_photos: int) -> dict[int, int]:
    if len(names) > n_photos:
        raise ValueError(f"--stroke-order has {len(names)} entries for {n_photos} photos")
    photos: dict[int, int] = {}
    for number, name in enumerate(names, 1):
        if name.strip():
            label = _find(strokes, name, "--stroke-order")
            if photos.setdefault(label, number) != number:
                raise ValueError(f"--stroke-order names {strokes.describe([label])} twice")
    if missing := [label for label in strokes.colours if label not in photos]:
        raise ValueError(f"--stroke-order leaves out {strokes.describe(missing)}")
    return photos


def _find(strokes: Strokes, text: str, option: str) -> int:
    label = strokes.find(text)
    if label is None:
        raise ValueError(
            f"{option} {text} does not pick one of the strokes in {strokes.path}, "
            f"which has {strokes.describe(list(strokes.colours))}"
        )
    return label
