"""Read and check the labels of images."""

from typing import Any

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array
from latticemrf.grid.learning.images import Image, as_list

# The class index of an ignored pixel.
HIDDEN = -1


def read_labels(
    y: Any, images: list[Image], axes: str, ignore_label: int | None
) -> list[tuple[Array, Array]]:
    """Return each image's int64 or bool labels on its device, and where they are known."""
    items = as_list(y, "y", axes)
    if len(items) != len(images):
        raise ValueError(f"X has {len(images):,} images, but y has {len(items):,}")
    targets, is_labelled = [], False
    for index, (item, image) in enumerate(zip(items, images, strict=True)):
        with arrays.device_of(image.pixels):
            targets.append(_read(item, f"y[{index}]", image, ignore_label))
            is_labelled = is_labelled or bool(targets[-1][1].any())
    if not is_labelled:
        cause = f"every label is ignore_label={ignore_label}" if images else "it has no images"
        raise ValueError(f"y has no labelled pixel: {cause}")
    return targets


def number_labels(targets: list[tuple[Array, Array]]) -> tuple[Array, list[Array]]:
    """Return the sorted classes, and each pixel's place among them or `HIDDEN`."""
    found, numbered = [], []
    for labels, known in targets:
        with arrays.device_of(labels):
            found.append(arrays.to_host(arrays.namespace(labels).unique(labels[known])))
    classes = np.unique(np.concatenate(found))
    if len(classes) < 2:
        raise ValueError(f"y must have at least two classes, but has only {classes[0]}")
    for labels, known in targets:
        with arrays.device_of(labels):
            xp = arrays.namespace(labels)
            places = xp.searchsorted(
                arrays.beside(classes.astype(np.int64), labels), labels.astype(np.int64, copy=False)
            )
            numbered.append(xp.where(known, places, HIDDEN).astype(np.int32))
    return classes, numbered


def count_known(numbered: Array) -> int:
    """Count the pixels of an image that are not `HIDDEN`."""
    with arrays.device_of(numbered):
        return int((numbered != HIDDEN).sum())


def _read(item: Any, name: str, image: Image, ignore_label: int | None) -> tuple[Array, Array]:
    given, shape = arrays.take_in(item, name)[0], image.pixels.shape
    if given.shape != image.sides:
        raise ValueError(
            f"{name} must have shape {image.sides} to match {image.name}, whose features have "
            f"shape {shape}, not {given.shape}"
        )
    given = arrays.beside(given, image.pixels)
    xp = arrays.namespace(given)
    if not np.can_cast(given.dtype, np.int64):
        wide = given.astype(np.float64)
        whole = (xp.floor(wide) == wide) & (abs(wide) < 2.0**63)
        checks.refuse_where(~whole, given, name, "a label is a whole number that fits in int64")
    # Masks stay bool, or a prediction would index rows where it was meant to select pixels.
    labels = given.astype(bool if given.dtype.kind == "b" else np.int64)
    if ignore_label is None:
        return labels, xp.ones(labels.shape, bool)
    if given.dtype.kind in "iu":
        wrapped = int(np.array(ignore_label).astype(given.dtype))
        if wrapped != ignore_label:
            rule = (
                f"that is what ignore_label={ignore_label} becomes in {given.dtype}. Pass "
                f"ignore_label={wrapped}, or labels of a wider type if it is a class"
            )
            checks.refuse_where(given == wrapped, given, name, rule)
    return labels, labels != np.int64(ignore_label)
