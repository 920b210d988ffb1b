"""Read what a classifier predicted for a photo: its probabilities, or its labels."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latticemrf._picture import Picture, as_rgb, rescaled
from latticemrf.cli import colours
from latticemrf.cli.colours import Colour
from latticemrf.cli.output import ARRAY_SUFFIX
from latticemrf.cli.reading import read_quietly, size_of

_MAX_CLASSES = 256
_MANY_SHADES = 32  # more greys or colours than this are seldom classes
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif")


@dataclass(frozen=True)
class Prediction:
    """`scores` are ``(H, W)`` or ``(H, W, L)``, and class k is written as ``values[k]``.

    With `indexed`, the values are a palette image's indices. Otherwise they are pixels.
    """

    scores: NDArray[Any]
    values: NDArray[Any]
    colours: NDArray[np.uint8]
    indexed: bool


def read_probabilities(path: Path, photo: Picture, *, logits: bool) -> Prediction:
    """Read an array of probabilities or logits, or a grey image that is white on the object."""
    if path.suffix.lower() == ARRAY_SUFFIX:
        scores = _labels_last(_read_array(path), path, photo)
    else:
        scores = _grey_map(_read_beside(path, photo), path, logits)
    if scores.ndim == 2:
        return Prediction(scores, np.array([False, True]), colours.label_palette(1), False)
    n_classes = scores.shape[2]
    return Prediction(scores, np.arange(n_classes), colours.label_palette(n_classes - 1), True)


def read_labels(
    path: Path, photo: Picture, confidence: float, unknown: int | Colour | None
) -> Prediction:
    """Read hard labels. Each gets `confidence`, and the other classes share the rest."""
    picture = _label_picture(path, photo)
    indexed = picture.indices is not None
    shown = picture.on_white()
    keys = _keys(shown) if picture.indices is None else picture.indices
    found, first, labels = np.unique(keys, return_index=True, return_inverse=True)
    pixels = shown.reshape(keys.size, *shown.shape[2:])[first]
    shades = as_rgb(rescaled(pixels[None], np.uint8))[0]
    if isinstance(unknown, int) and not indexed and shown.ndim == 3:
        raise ValueError(f"the labels in {path} are colours, so --unknown must be a colour")
    is_class = found != unknown if isinstance(unknown, int) else (shades != unknown).any(axis=1)
    n_classes = int(is_class.sum())
    _check_classes(path, n_classes, indexed, confidence)

    table = np.full((len(found), n_classes), 1 / n_classes, np.float32)
    if n_classes > 1:
        is_own = np.eye(n_classes, dtype=bool)
        table[is_class] = np.where(is_own, confidence, (1 - confidence) / (n_classes - 1))
    if not indexed and shown.ndim == 2:
        shades = colours.label_palette(len(found))[:-1]
    values = found if indexed else pixels
    return Prediction(table[labels], values[is_class], shades[is_class], indexed)


def _read_array(path: Path) -> NDArray[Any]:
    path.stat()
    try:  # mapped, so a header that promises more than the file holds allocates nothing
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:
        raise ValueError(
            f"cannot read {path}: it is cut short, or is not a NumPy array of numbers"
        ) from error
    return np.asarray(array)


def _labels_last(array: NDArray[Any], path: Path, photo: Picture) -> NDArray[Any]:
    """Find the axis of the classes from the photo's size, and drop axes of one item."""
    size, given = photo.colours.shape[:2], array.shape
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.shape == size:
        return array
    is_last, is_first = (array.ndim == 3 and s == size for s in (array.shape[:2], array.shape[1:]))
    if not (is_last or is_first):
        raise ValueError(
            f"{path} has shape {given}, but the photo needs {size}, alone or with an axis of "
            "classes before or after"
        )
    if is_last and is_first and array.size > 1:
        raise ValueError(f"{path} has shape {given}, so its axis of classes could be either end")
    array = array if is_last else np.moveaxis(array, 0, -1)
    return array[..., 0] if array.shape[2] == 1 else array


def _read_beside(path: Path, photo: Picture) -> Picture:
    picture = read_quietly(path)
    if size_of(picture) != size_of(photo):
        raise ValueError(
            f"{path} has another size than the photo: {size_of(picture)}, not {size_of(photo)}"
        )
    return picture


def _without_colour(image: NDArray[Any]) -> NDArray[Any]:
    """Drop the channels of a grey image that was saved in colour."""
    return image[..., 0] if image.ndim == 3 and (image == image[..., :1]).all() else image


def _grey_map(picture: Picture, path: Path, logits: bool) -> NDArray[Any]:
    grey = _without_colour(picture.colours)
    if grey.ndim == 3 or picture.alpha is not None:
        raise ValueError(
            f"{path} has colours or transparency, and a map of probabilities is plain grey. "
            "If it holds classes, give it as --labels"
        )
    if grey.dtype.kind == "f":
        return grey
    if logits:
        raise ValueError(f"--logits needs {ARRAY_SUFFIX} or a floating-point TIFF, not {path}")
    if grey.dtype != bool and 0 < grey.max() <= _MANY_SHADES:
        warnings.warn(
            f"{path} is nearly black. If its values are classes, give it as --labels", stacklevel=1
        )
    return rescaled(grey, np.float32)


def _label_picture(path: Path, photo: Picture) -> Picture:
    if path.suffix.lower() in _LOSSY_SUFFIXES:
        raise ValueError(f"{path} is a JPEG, which blurs labels. Save them as PNG")
    if path.suffix.lower() != ARRAY_SUFFIX:
        picture = _read_beside(path, photo)
        if picture.colours.dtype.kind == "f":
            raise ValueError(f"{path} is in floating point, so give it as --probabilities")
        if picture.indices is not None:
            return Picture(picture.colours, indices=picture.indices)
        return Picture(_without_colour(picture.on_white()))
    labels = _labels_last(_read_array(path), path, photo)
    if labels.dtype.kind not in "biu" or labels.ndim != 2:
        raise ValueError(f"{path} is not one whole number a pixel, so give it as --probabilities")
    if not 0 <= labels.min() <= labels.max() < 2**16:
        raise ValueError(f"the labels in {path} must lie between 0 and 65535")
    indices = labels.astype(np.uint16)
    return Picture(colours.label_palette(int(indices.max()))[indices], indices=indices)


def _keys(image: NDArray[Any]) -> NDArray[Any]:
    """Give each distinct pixel one number."""
    return image if image.ndim == 2 else image @ (1 << np.array([32, 16, 0], np.int64))


def _check_classes(path: Path, n_classes: int, indexed: bool, confidence: float) -> None:
    hint = "If it holds probabilities or has soft edges, it cannot serve as --labels"
    if n_classes == 0:
        raise ValueError(f"every pixel of {path} is unknown")
    if n_classes > _MAX_CLASSES:
        raise ValueError(f"{path} has {n_classes:,} classes, past {_MAX_CLASSES}. {hint}")
    if n_classes > 1 and confidence <= 1 / n_classes:
        raise ValueError(f"--confidence must be above 1/{n_classes}, for the classes of {path}")
    if n_classes > _MANY_SHADES and not indexed:
        warnings.warn(f"{path} was read as {n_classes} classes. {hint}", stacklevel=1)
