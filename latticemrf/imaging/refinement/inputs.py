"""Check the two arrays of `refine`, and bring them to ``(B, H, W, L)`` and ``(B, H, W, C)``."""

import math

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array
from latticemrf.backends.permutohedral import MAX_CHANNELS

# Half precision rounds a sum of probabilities by less than this.
_SLACK = 0.02
_LOGITS_HINT = "a probability is from 0 to 1. For a network's raw scores, pass logits=True"


def label_axis_of(given: Array, label_axis: int) -> int | None:
    """Return the axis of the labels, counted from the first, or None for a plain map."""
    if given.ndim not in (2, 3, 4) or 0 in given.shape:
        raise ValueError(
            "probabilities must have shape (H, W), (H, W, L) or (B, H, W, L), none of them 0, "
            f"not {given.shape}"
        )
    n_axes = max(given.ndim, 3)
    axis = checks.whole_number(label_axis, "label_axis", -n_axes, n_axes - 1)
    return None if given.ndim == 2 else axis % n_axes


def image_view(image: Array, channel_axis: int | None, given: Array, axis: int | None) -> Array:
    """Return `image` with its channels last, if it has the pixels of the probabilities."""
    pixels, n_axes = _without(given.shape, axis), max(given.ndim, 3)
    if channel_axis is not None:
        channel_axis = checks.whole_number(channel_axis, "channel_axis", -n_axes, n_axes - 1)
    has_channels = image.ndim == n_axes and channel_axis is not None
    own_axis = channel_axis % n_axes if has_channels and channel_axis is not None else None
    if _without(image.shape, own_axis) != pixels:
        raise ValueError(
            f"image has shape {image.shape}, but probabilities of shape {given.shape} cover "
            f"{'×'.join(map(str, pixels))} pixels: {_mismatch(image, own_axis, given, axis)}"
        )
    view = last(image, own_axis)
    if not 0 < view.shape[-1] <= MAX_CHANNELS:
        raise ValueError(
            f"image must have 1 to {MAX_CHANNELS} channels, not {view.shape[-1]}: "
            "keep its first principal components"
        )
    return view


def last(array: Array, axis: int | None) -> Array:
    """Return a view with `axis` last, or with a new last axis for None."""
    return array[..., None] if axis is None else arrays.namespace(array).moveaxis(array, axis, -1)


def _without(shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return tuple(size for k, size in enumerate(shape) if k != axis)


def _mismatch(image: Array, own_axis: int | None, given: Array, axis: int | None) -> str:
    """Name the likeliest reason why the shapes differ."""
    pixels, found = _without(given.shape, axis), _without(image.shape, own_axis)
    first = max(given.ndim, 3) - 3
    if found[:-2] + found[:-3:-1] == pixels:
        return "the image is transposed, with its rows and columns swapped"
    if axis is not None and _without(given.shape, first) == found:
        return f"the labels seem to come before the rows, so pass label_axis={first}"
    if axis is not None and given.shape[:-1] == found:
        return "the labels seem to come last, so pass label_axis=-1"
    if image.ndim == first + 3:
        if _without(image.shape, first) == pixels:
            return f"the channels seem to come before the rows, so pass channel_axis={first}"
        if image.shape[:-1] == pixels:
            return "the channels seem to come last, so pass channel_axis=-1"
        if axis is not None and _without(image.shape, first) == _without(given.shape, first):
            return f"pass label_axis={first} and channel_axis={first} if they come before the rows"
    if given.ndim == 3 and image.shape[:3] == given.shape:
        return "a batch of maps needs shape (B, H, W, 1)"
    return "the two must have the same height, width and batch"


def label_values(given: Array, axis: int | None, logits: bool) -> Array:
    """Check the values, and return them as contiguous float32 with at least two labels, last."""
    xp, view = arrays.namespace(given), last(given, axis)
    values = xp.ascontiguousarray(_checked_logits(given, view) if logits else view, np.float32)
    if not logits:
        _check_probabilities(given, values, axis)
    if values.shape[-1] > 1:
        return values
    if logits:  # neither label's score is then +inf
        return xp.concatenate([xp.minimum(-values, 0), xp.minimum(values, 0)], axis=-1)
    return xp.concatenate([1 - values, values], axis=-1)


def _checked_logits(given: Array, view: Array) -> Array:
    """Return `view`, less each pixel's largest logit if float32 would blur their differences."""
    xp, low, high = arrays.namespace(given), float(given.min()), float(given.max())
    if math.isnan(high):
        checks.refuse_where(xp.isnan(given), given, "probabilities", "a logit must be a number")
    if view.shape[-1] == 1 or -100 < low <= high < 100:
        return view
    if high == math.inf:
        checks.refuse_where(given == math.inf, given, "probabilities", "a logit cannot be +inf")
    best = view.max(axis=-1)
    checks.refuse_where(best == -math.inf, best, "the largest logit", "no label is allowed")
    return (
        view if np.can_cast(view.dtype, np.float32) else view.astype(np.float64) - best[..., None]
    )


def _check_probabilities(given: Array, values: Array, axis: int | None) -> None:
    xp = arrays.namespace(given)
    if not (float(values.min()) >= -_SLACK and float(values.max()) <= 1 + _SLACK):
        checks.refuse_where(xp.isnan(given), given, "probabilities", "it must be a number")
        rule = _LOGITS_HINT
        if given.dtype.kind != "f":
            rule = "a probability is from 0 to 1. Divide grey levels by 255, or make labels one-hot"
        checks.refuse_where((given < -_SLACK) | (given > 1 + _SLACK), given, "probabilities", rule)
    if values.shape[-1] == 1:
        return
    totals = xp.einsum("...l->...", values)
    if not bool(_is_bad_sum(totals).any()):
        return
    rule = "it must be 1, or 0 where nothing is known"
    for other in range(given.ndim):
        if other != axis and not bool(_is_bad_sum(given.sum(axis=other, dtype=np.float32)).any()):
            rule = f"they sum to 1 along axis {other}, so pass label_axis={other}"
            break
    checks.refuse_where(_is_bad_sum(totals), totals, "the sum of probabilities over labels", rule)


def _is_bad_sum(totals: Array) -> Array:
    return (abs(totals - 1) > _SLACK) & (totals != 0)


def grey_levels(image: Array, view: Array) -> Array:
    """Return `view`, which is of `image`, as contiguous float32 on which white is 255."""
    xp, white = arrays.namespace(image), _white(image)
    if white == 255:
        return xp.ascontiguousarray(view, np.float32)
    return xp.ascontiguousarray(view.astype(np.float64) * (255 / white), np.float32)


def _white(image: Array) -> int:
    """Tell the value of white from the values, and refuse to guess if they fit no usual range."""
    if image.dtype.kind == "b":
        return 1
    if image.dtype == np.uint8:
        return 255
    low, high = float(image.min()), float(image.max())
    if not math.isfinite(high - low):
        checks.require_finite(image, "image")
    is_float = image.dtype.kind == "f"
    # Noise and resampling overshoot a range, but only standardised values centre on 0.
    if low >= -high / 2 or -0.1 < low <= high < 0.1:
        if is_float and high <= 1.5:
            return 1
        if 16 <= high <= 1.5 * 255 and (image.dtype.kind != "u" or high <= 255):
            return 255
        if high <= 65535 and (not is_float or bool((image == image.round()).all())):
            return 255 if high <= 255 else 65535
    raise ValueError(
        f"image runs from {low:.4g} to {high:.4g}, so intensity_sigma has no clear unit: "
        "scale it to 0..1 or 0..255, and undo any standardising"
    )
