"""Check the two arrays of `refine`, and bring their labels and channels to the last axis."""

import math
from itertools import product

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.grid.last_axis.reductions import reduce_last_axis
from latticemrf.imaging.grey import shape_of
from latticemrf.imaging.masks import fill_left_out
from latticemrf.imaging.refinement.permutohedral import MAX_CHANNELS
from latticemrf.imaging.value_range import DataRange, find_range

# Half precision rounds a sum of probabilities by less than this.
_SLACK = 0.02
# In grey levels. Outliers are drawn in to here, so that their places on the lattice fit an int64.
_FARTHEST_LEVEL = 2.0**24
_NUMBER_RULE = "it must be a number, or left out with mask="
_VOLUME_CURE = "pass channel_axis=None if it is grey, or a spacing of three numbers"


def count_spatial_axes(
    given: Array,
    image: Array,
    channel_axis: int | None,
    spacing: ArrayLike | None,
    mask: ArrayLike | None,
) -> int:
    """Return 3 for volumes. Shapes that would fit a batch of images need an argument to say so."""
    is_volume = (
        shape_of(spacing, "spacing") == (3,)
        or (channel_axis is None and image.ndim > 2)
        or given.ndim == 5
        or (given.ndim == 3 and given.shape == image.shape == shape_of(mask, "mask"))
    )
    n_axes = 3 if is_volume else 2
    if not n_axes <= given.ndim <= n_axes + 2 or 0 in given.shape:
        axes = ", ".join("DHW"[-n_axes:])
        raise ValueError(
            f"probabilities must have shape ({axes}), ({axes}, L) or (B, {axes}, L), none of them "
            f"0, not {given.shape}"
        )
    return n_axes


def label_axis_of(given: Array, label_axis: int, n_spatial: int) -> int:
    """Return `label_axis` as a non-negative axis. For a map, it is an axis of the result."""
    n_axes = max(given.ndim, n_spatial + 1)
    return checks.whole_number(label_axis, "label_axis", -n_axes, n_axes - 1) % n_axes


def image_view(
    image: Array, channel_axis: int | None, given: Array, axis: int | None, n_spatial: int
) -> Array:
    """Return `image` with its channels last, if its size matches the probabilities."""
    pixels, n_axes = _without(given.shape, axis), max(given.ndim, n_spatial + 1)
    if channel_axis is not None:
        channel_axis = checks.whole_number(channel_axis, "channel_axis", -n_axes, n_axes - 1)
    has_channels = image.ndim == n_axes and channel_axis is not None
    image_axis = channel_axis % n_axes if has_channels and channel_axis is not None else None
    if _without(image.shape, image_axis) != pixels:
        causes = _causes(image, image_axis, given, axis, n_spatial)
        raise ValueError(
            f"image has shape {image.shape}, but probabilities of shape {given.shape} cover "
            f"{'×'.join(map(str, pixels))} pixels: "
            + ("; or ".join(causes) or "the two must have the same height, width and batch")
        )
    view = axis_last(image, image_axis)
    if not 0 < view.shape[-1] <= MAX_CHANNELS:
        causes = [
            *_causes(image, image_axis, given, axis, n_spatial),
            "keep its first principal components",
        ]
        raise ValueError(
            f"image must have 1 to {MAX_CHANNELS} channels, not {view.shape[-1]}: "
            + "; or ".join(causes)
        )
    return view


def axis_last(array: Array, axis: int | None) -> Array:
    """Return a view with `axis` last, or with a new last axis for None."""
    return array[..., None] if axis is None else arrays.namespace(array).moveaxis(array, axis, -1)


def _without(shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return tuple(size for k, size in enumerate(shape) if k != axis)


def _causes(
    image: Array, image_axis: int | None, given: Array, axis: int | None, n_spatial: int
) -> list[str]:
    """Name each common mistake that would explain the shapes."""
    pixels, found = _without(given.shape, axis), _without(image.shape, image_axis)
    first, causes = max(given.ndim - n_spatial - 1, 0), []
    if found != pixels and found[:-2] + found[:-3:-1] == pixels:
        causes.append("the image is transposed, with its rows and columns swapped")
    ends = {first: first, first + n_spatial: -1}
    for labels, channels in product(
        [None] if axis is None else ends, ends if image.ndim == first + n_spatial + 1 else [None]
    ):
        fits = channels is None or 0 < image.shape[channels] <= MAX_CHANNELS
        if fits and _without(image.shape, channels) == _without(given.shape, labels):
            tried = ("label_axis", labels, axis), ("channel_axis", channels, image_axis)
            options = [f"{n}={ends[k]}" for n, k, used in tried if k is not None and k != used]
            causes.append(f"the axes seem to be in another order, so pass {' and '.join(options)}")
    if (
        n_spatial == 2
        and given.ndim == 3
        and given.shape in (image.shape[:3], _without(image.shape, 1))
    ):
        causes.append("a batch of maps needs shape (B, H, W, 1)")
        causes.append(f"for a volume, {_VOLUME_CURE}")
    return causes


def label_values(given: Array, axis: int | None, logits: bool, mask: Array | None) -> Array:
    """Check the values, and return them as contiguous float32 with at least two labels, last.

    Left-out pixels get the same value for every label.
    """
    if mask is None:
        return _label_values(given, axis, logits)
    mask = arrays.beside(mask, given)
    return fill_left_out(_label_values(fill_left_out(given, mask, 0, axis), axis, logits), mask, 0)


def _label_values(given: Array, axis: int | None, logits: bool) -> Array:
    xp, view = arrays.namespace(given), axis_last(given, axis)
    values = xp.ascontiguousarray(_checked_logits(given, view) if logits else view, np.float32)
    if not logits:
        _check_probabilities(given, values, axis)
    if values.shape[-1] > 1:
        return values
    if logits:  # neither label's score is then +inf
        return xp.concatenate([xp.minimum(-values, 0), xp.minimum(values, 0)], axis=-1)
    return xp.concatenate([1 - values, values], axis=-1)


def _checked_logits(given: Array, view: Array) -> Array:
    """Return `view`, minus each pixel's largest logit if float32 would blur their differences."""
    xp, low, high = arrays.namespace(given), float(given.min()), float(given.max())
    if math.isnan(high):
        checks.refuse_where(xp.isnan(given), given, "probabilities", _NUMBER_RULE)
    if view.shape[-1] == 1 or -100 < low <= high < 100:
        return view
    if high == math.inf:
        checks.refuse_where(given == math.inf, given, "probabilities", "a logit cannot be +inf")
    best = reduce_last_axis(view, "max")
    checks.refuse_where(best == -math.inf, best, "the largest logit", "no label is allowed")
    return (
        view if np.can_cast(view.dtype, np.float32) else view.astype(np.float64) - best[..., None]
    )


def _check_probabilities(given: Array, values: Array, axis: int | None) -> None:
    xp = arrays.namespace(given)
    if not (float(values.min()) >= -_SLACK and float(values.max()) <= 1 + _SLACK):
        checks.refuse_where(xp.isnan(given), given, "probabilities", _NUMBER_RULE)
        rule = f"a probability is from 0 to 1. {_remedy(given)}"
        checks.refuse_where((given < -_SLACK) | (given > 1 + _SLACK), given, "probabilities", rule)
    if values.shape[-1] == 1:
        return
    totals = reduce_last_axis(values, "sum")
    if not bool(_is_bad_sum(totals).any()):
        return
    rule = "it must be 1, or 0 where nothing is known. Divide unnormalised scores by their sum"
    if given.ndim == 3:
        rule += f". For an object's probability in a volume, {_VOLUME_CURE}"
    for other in range(given.ndim):
        if other != axis and not bool(_is_bad_sum(given.sum(axis=other, dtype=np.float32)).any()):
            rule = f"they sum to 1 along axis {other}, so pass label_axis={other}"
            break
    checks.refuse_where(_is_bad_sum(totals), totals, "the sum of probabilities over labels", rule)


def _remedy(given: Array) -> str:
    """Say how to fix values out of range. Any values are valid logits, so that advice is last."""
    low, high = float(given.min()), float(given.max())
    logits = "For a network's raw scores, pass logits=True"
    if given.dtype.kind != "f" or (low >= 0 and high > 1.5):
        return f"Divide grey levels by 255, or make labels one-hot. {logits}"
    if low > -0.5 and high < 1.5:
        return f"Clip and renormalise what overshot in resizing, or resize bilinearly. {logits}"
    return logits


def _is_bad_sum(totals: Array) -> Array:
    return (abs(totals - 1) > _SLACK) & (totals != 0)


def grey_levels(view: Array, mask: Array | None, data_range: DataRange | None) -> Array:
    """Return the image as contiguous float32, with black at 0 and white at 255."""
    xp = arrays.namespace(view)
    # Bytes can have no other range, so no sample of them need leave the GPU.
    if view.dtype == np.uint8 and mask is None and data_range is None and int(view.max()) > 1:
        return xp.ascontiguousarray(view, np.float32)
    found = find_range(view, mask, data_range)
    found.require_clear("image", "intensity_sigma has no clear unit")
    view = fill_left_out(view, mask, 0)
    if (found.black, found.white) == (0, 255) and view.dtype.itemsize <= 2:
        return xp.ascontiguousarray(view, np.float32)
    with np.errstate(over="ignore", under="ignore"):
        levels = view.astype(np.float64)
        levels -= found.black
        levels *= 127.5 / (found.white / 2 - found.black / 2)  # the whole span may overflow
        xp.clip(levels, -_FARTHEST_LEVEL, _FARTHEST_LEVEL, out=levels)
        return xp.ascontiguousarray(levels, np.float32)
