"""Read what a classifier predicted for a photo: its probabilities, or its labels."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from latticemrf.cli import colours, volumes
from latticemrf.cli.colours import Colour
from latticemrf.cli.output import ARRAY_SUFFIX
from latticemrf.cli.reading import TRANSPOSED_HINT, read_same_size
from latticemrf.cli.terminal import say
from latticemrf.io.picture import Picture, as_rgb, rescaled
from latticemrf.io.volumes.volume import Volume

_MAX_CLASSES = 256
_MANY_SHADES = 32  # more greys or colours than this are seldom classes
_ARCHIVE_SUFFIXES = (".npz", ".pt", ".pth", ".pkl", ".h5", ".mat")
_VOID = 255  # what data sets such as PASCAL VOC and Cityscapes leave unlabelled
_FEW_LEVELS = 64  # grey levels below this are numbers of classes, not shades

TRANSPARENT: Final = "transparent"
NONE: Final = "none"
Unknown: TypeAlias = int | Colour | Literal["transparent", "none"] | None


@dataclass(frozen=True)
class Prediction:
    """`scores` are a map or end in an axis of classes, and class k is written as ``values[k]``.

    With `indexed`, the values are a palette image's indices. Otherwise they are pixels.
    """

    scores: NDArray[Any]
    values: NDArray[Any]
    colours: NDArray[np.uint8]
    indexed: bool


def read_probabilities(path: Path, photo: Picture, *, logits: bool) -> Prediction:
    """Read an array of probabilities or logits, or a grey image that is white on the object."""
    if path.suffix.lower() == ARRAY_SUFFIX:
        scores = _labels_last(_read_array(path), path, photo.colours.shape[:2])
    else:
        scores = _grey_map(_read_picture(path, photo), path, logits)
    return _scored(scores, 2, path)


def read_volume_probabilities(path: Path, volume: Volume, *, logits: bool) -> Prediction:
    """Read an array or a volume of probabilities or logits. Whole numbers may be grey levels."""
    scores = _volume_values(path, volume)
    if path.suffix.lower() != ARRAY_SUFFIX and scores.dtype.kind != "f" and scores.max() > 1:
        scores = _as_probabilities(scores, path, logits)
    return _scored(scores, 3, path)


def read_volume_labels(
    path: Path, volume: Volume, confidence: float, unknown: Unknown
) -> Prediction:
    """Do what `read_labels` does, for a volume of whole numbers."""
    values = _volume_values(path, volume)
    if not (unknown in (None, NONE) or isinstance(unknown, int)):
        raise ValueError("a volume's labels are numbers, so --unknown must be a number")
    # No label depends on its place, so the slices can be read as one tall image.
    rows = values.reshape(-1, *values.shape[2:])
    tall = _labelled(_numbered(rows, path, unknown), path, confidence, unknown)
    return replace(tall, scores=tall.scores.reshape(*values.shape, -1))


def _volume_values(path: Path, volume: Volume) -> NDArray[Any]:
    if path.suffix.lower() == ARRAY_SUFFIX:
        return _labels_last(_read_array(path), path, volume.voxels.shape[:3])
    return volumes.read_same_grid(path, volume).voxels


def _scored(scores: NDArray[Any], n_axes: int, path: Path) -> Prediction:
    if scores.ndim == n_axes:
        return Prediction(scores, np.array([False, True]), colours.label_palette(1), False)
    n_classes = scores.shape[-1]
    if not n_classes:
        raise ValueError(f"{path} has no classes")
    return Prediction(scores, np.arange(n_classes), colours.label_palette(n_classes - 1), True)


def read_labels(path: Path, photo: Picture, confidence: float, unknown: Unknown) -> Prediction:
    """Read hard labels. Each gets `confidence`, and the other classes share the rest."""
    return _labelled(_label_picture(path, photo, unknown), path, confidence, unknown)


def _labelled(picture: Picture, path: Path, confidence: float, unknown: Unknown) -> Prediction:
    indexed, shown = picture.indices is not None, picture.colours
    keys = _keys(shown) if picture.indices is None else picture.indices
    found, first, labels = np.unique(keys, return_index=True, return_inverse=True)
    pixels = shown.reshape(keys.size, *shown.shape[2:])[first]
    shades = as_rgb(rescaled(pixels[None], np.uint8))[0, :, :3]
    has_numbers = indexed or shown.ndim == 2
    is_clear = np.zeros(len(found), bool)
    if picture.alpha is not None:
        is_clear = picture.alpha.ravel()[first] == 0
    if unknown is None and has_numbers and _ends_in_void(found, indexed):
        unknown = _VOID
        say(f"{path}: {_VOID} marks pixels with no label. If it is a class, add --unknown {NONE}")
    if unknown is None or unknown == NONE:
        is_class = np.ones(len(found), bool)
    elif isinstance(unknown, int):
        if not has_numbers:
            raise ValueError(f"the labels in {path} are colours, so --unknown must be a colour")
        is_class = found != unknown
    elif unknown == TRANSPARENT:
        is_class = ~is_clear
    else:
        is_class = (shades != unknown).any(axis=1) | (is_clear & (not indexed))
    n_classes = int(is_class.sum())
    _check_classes(path, n_classes, indexed, confidence)

    table = np.full((len(found), n_classes), 1 / n_classes, np.float32)
    if n_classes > 1:
        is_given = np.eye(n_classes, dtype=bool)
        table[is_class] = np.where(is_given, confidence, (1 - confidence) / (n_classes - 1))
    if not indexed and (shown.ndim == 2 or picture.alpha is not None):
        shades = colours.label_palette(len(found))[:-1]
    values = found if indexed else pixels
    return Prediction(table[labels], values[is_class], shades[is_class], indexed)


def _ends_in_void(found: NDArray[Any], indexed: bool) -> bool:
    """Tell whether the largest label is 255 and apart from the rest, like a data set's void."""
    limit = _VOID - 1 if indexed else _FEW_LEVELS
    return bool(len(found) > 2 and found[-1] == _VOID and found[-2] < limit)


def _read_array(path: Path) -> NDArray[Any]:
    path.stat()
    try:  # mapped, so a header that promises more than the file holds allocates nothing
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:
        raise ValueError(
            f"cannot read {path}: it is cut short, or is not a NumPy array of numbers"
        ) from error
    return np.asarray(array)


def _labels_last(array: NDArray[Any], path: Path, size: tuple[int, ...]) -> NDArray[Any]:
    """Find the axis of the classes from the photo's size, and drop axes of one item."""
    given = array.shape
    if array.ndim == len(size) + 2 and len(array) == 1:
        array = array[0]
    if array.shape == size:
        return array
    is_last, is_first = array.shape[:-1] == size, array.shape[1:] == size
    if not (is_last or is_first):
        is_transposed = len(size) == 2 and size[::-1] in (array.shape[:2], array.shape[1:])
        raise ValueError(
            f"{path} has shape {given}, but the photo needs {size}, alone or with an axis of "
            "classes before or after" + (TRANSPOSED_HINT if is_transposed else "")
        )
    if is_last and is_first and array.size > 1:
        raise ValueError(f"{path} has shape {given}, so its axis of classes could be either end")
    array = array if is_last else np.moveaxis(array, 0, -1)
    return array[..., 0] if array.shape[-1] == 1 else array


def _read_picture(path: Path, photo: Picture) -> Picture:
    if path.suffix.lower() in _ARCHIVE_SUFFIXES:
        raise ValueError(f"cannot read {path}: save its one array as {ARRAY_SUFFIX}, by numpy.save")
    return read_same_size(path, photo)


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
    return grey if grey.dtype.kind == "f" else _as_probabilities(grey, path, logits)


def _as_probabilities(grey: NDArray[Any], path: Path, logits: bool) -> NDArray[Any]:
    if logits:
        raise ValueError(f"--logits needs {ARRAY_SUFFIX} or a floating-point TIFF, not {path}")
    probabilities = rescaled(grey, np.float32)
    if 0 < 255 * probabilities.max() < _MANY_SHADES + 0.5:
        warnings.warn(
            f"{path} is nearly black. If its values are classes, give it as --labels", stacklevel=1
        )
    return probabilities


def _label_picture(path: Path, photo: Picture, unknown: Unknown) -> Picture:
    """Read labels. Unless they are indices, any alpha is also the last channel of the colours."""
    if path.suffix.lower() == ARRAY_SUFFIX:
        return _numbered(
            _labels_last(_read_array(path), path, photo.colours.shape[:2]), path, unknown
        )
    picture = _read_picture(path, photo)
    if picture.lossy:
        raise ValueError(
            f"{path} is a JPEG or other lossy file, which blurs labels. Save them as PNG"
        )
    if picture.indices is not None:
        return picture
    if picture.colours.dtype not in (np.bool_, np.uint8, np.uint16):  # no PNG has such levels
        return _numbered(_without_colour(picture.colours), path, unknown)
    if picture.alpha is None:
        return Picture(_without_colour(picture.colours))
    # Keep alpha, or white paint would merge with the bare layer. Colours under alpha 0 are ignored.
    seen = as_rgb(picture.colours) * (picture.alpha > 0)[..., None]
    return Picture(np.dstack([seen, picture.alpha]), picture.alpha)


def _numbered(labels: NDArray[Any], path: Path, unknown: Unknown) -> Picture:
    """Take whole numbers as the indices of a palette image."""
    kind = labels.dtype.kind
    if labels.ndim != 2 or not (
        kind in "biu" or (kind == "f" and (labels == labels.round()).all())
    ):
        raise ValueError(f"{path} is not one whole number per pixel, so give it as --probabilities")
    is_unknown = labels == unknown if isinstance(unknown, int) else np.zeros(labels.shape, bool)
    known = np.where(is_unknown, 0, labels)
    if not 0 <= float(known.min()) <= float(known.max()) < 2**16:
        raise ValueError(f"the labels in {path} must lie between 0 and 65535, or be --unknown")
    numbers = known.astype(np.int32)
    shown = colours.label_palette(int(numbers.max()))[numbers]
    return Picture(shown, indices=np.where(is_unknown, labels, numbers).astype(np.int32))


def _keys(image: NDArray[Any]) -> NDArray[Any]:
    """Give each distinct pixel one number."""
    if image.ndim == 2:
        return image
    return np.asarray(image @ (1 << np.array([48, 32, 16, 0][: image.shape[2]], np.uint64)))


def _check_classes(path: Path, n_classes: int, indexed: bool, confidence: float) -> None:
    hint = "If it holds probabilities or has soft edges, it cannot serve as --labels"
    if n_classes == 0:
        raise ValueError(f"every pixel of {path} is unknown")
    if n_classes > _MAX_CLASSES:
        raise ValueError(f"{path} has {n_classes:,} classes, more than {_MAX_CLASSES}. {hint}")
    if n_classes > 1 and confidence <= 1 / n_classes:
        raise ValueError(f"--confidence must be above 1/{n_classes}, for the classes of {path}")
    if n_classes > _MANY_SHADES and not indexed:
        warnings.warn(f"{path} was read as {n_classes} classes. {hint}", stacklevel=1)
