"""Edge weights that follow an image's contrast."""

import math
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.public_calls import public
from latticemrf.grid.neighbourhood import Neighbourhood, check_spacing, require_even_sides
from latticemrf.grid.outliers import find_content, is_near


@public
def contrast_weights(
    image: ArrayLike,
    *,
    connectivity: int = 4,
    spacing: ArrayLike | None = None,
    scale: float | None = None,
    periodic: bool = False,
    channel_axis: int | None = -1,
) -> tuple[ArrayLike, ...]:
    """Return edge weights that are low across an image's edges.

    The weight between pixels p and q is ``exp(-d**2 / scale) / length``, where d is the
    Euclidean distance between their values and `length` is that between their centres, in units
    of a pixel's shortest side.

    Parameters
    ----------
    image : array_like of shape (H, W) or (..., H, W, C)
        Any real dtype. Leading axes are a batch. A volume is ``(D, H, W)`` or
        ``(..., D, H, W, C)``.
    connectivity : {4, 8, 6, 26}
        The number of neighbours. 6 and 26 take a volume.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit. The default is all equal.
    scale : float, optional
        In the image's own units, squared. The default is the mean of ``d**2`` over each
        image's edges, without those at hot pixels or padding. A flat image gives ``1 / length``.
    periodic : bool
        Whether the grid wraps around.
    channel_axis : int or None
        The axis of the channels if `image` has more than its spatial axes, or None for a batch of
        grey images.

    Returns
    -------
    tuple of float32 arrays
        The `weights` of a `GridMRF` with the same `connectivity` and `periodic`.

    Examples
    --------
    >>> import latticemrf as lm
    >>> right, down = lm.contrast_weights([[0, 0, 2], [0, 0, 2]], scale=4)
    >>> right[0].round(2)
    array([1.  , 0.37], dtype=float32)
    """
    neighbourhood = Neighbourhood.of(connectivity)
    n_axes, axes = neighbourhood.n_axes, neighbourhood.axis_names
    sides = check_spacing(spacing, n_axes)
    if scale is not None:
        scale = checks.positive_number(scale, "scale")
    image, origin = arrays.take_in(image, "image")
    if image.ndim < n_axes or 0 in image.shape:
        raise ValueError(f"image must have shape ({axes}) or (..., {axes}, C), not {image.shape}")
    xp = arrays.namespace(image)
    with arrays.device_of(image), np.errstate(over="ignore", under="ignore"):
        checks.require_finite(image, "image")
        if image.ndim == n_axes or channel_axis is None:
            channels = image[None]
        else:
            axis = checks.whole_number(channel_axis, "channel_axis", -image.ndim, image.ndim - 1)
            channels = xp.moveaxis(image, axis, 0)
        if checks.flag(periodic, "periodic"):
            require_even_sides(*channels.shape[-n_axes:])
        planes = (channel.astype(np.float64) for channel in channels)
        squares = squared_differences(planes, neighbourhood, periodic)
        divisor: ArrayLike = scale
        if scale is None:
            usual = edges_within(_usual_pixels(channels, n_axes), neighbourhood, periodic)
            divisor = _mean_square(squares, usual, n_axes)
        weights = weights_of(squares, divisor, neighbourhood, spacing=sides)
        return tuple(origin.give_back(weight) for weight in weights)


def squared_differences(
    channels: Iterable[Array], neighbourhood: Neighbourhood, periodic: bool = False
) -> list[Array]:
    """Return d² for each kind of edge, summed over channels of shape ``(..., H, W)``."""
    squares: list[ArrayLike] = [0.0 for _ in neighbourhood.kinds]
    for channel in channels:
        for kind in neighbourhood.kinds:
            first, second = neighbourhood.edge_ends(channel, kind, periodic)
            squares[kind] += (first - second) ** 2
    return squares


def edges_within(
    mask: Array | None, neighbourhood: Neighbourhood, periodic: bool = False
) -> list[Array] | None:
    """Mark the edges of each kind that have both ends in `mask`. None stands for all."""
    if mask is None:
        return None
    ends = (neighbourhood.edge_ends(mask, kind, periodic) for kind in neighbourhood.kinds)
    return [first & second for first, second in ends]


def _usual_pixels(channels: Array, n_axes: int) -> Array | None:
    """Mark the pixels of ``(C, ..., H, W)`` that are no outliers, or return None if all are."""
    xp, usual = arrays.namespace(channels), None
    images = xp.moveaxis(channels, 0, -1)
    for item in np.ndindex(images.shape[: -1 - n_axes]):
        values, outliers = find_content([(images[item], None)])
        if len(outliers):
            usual = xp.ones(images.shape[:-1], bool) if usual is None else usual
            usual[item] = is_near(images[item], values[0], values[-1]).all(axis=-1)
    return usual


def _mean_square(squares: list[Array], usual: list[Array] | None, n_axes: int) -> Array:
    """Return each image's mean over the `usual` edges, or 1 if that is 0."""
    xp = arrays.namespace(squares[0])

    def total_of(values: Iterable[Array]) -> Array:
        return sum(each.sum(axis=tuple(range(-n_axes, 0)), keepdims=True) for each in values)

    if usual is None:
        total = total_of(squares)
        mean = total / max(sum(math.prod(square.shape[-n_axes:]) for square in squares), 1)
    else:
        total = total_of(map(xp.where, usual, squares, repeat(0.0)))
        mean = total / xp.maximum(total_of(usual), 1)
    checks.require_finite(total, "the sum of the image's squared differences")
    return xp.where(total > 0, mean, 1.0)


def weights_of(
    squares: list[Array],
    scale: ArrayLike,
    neighbourhood: Neighbourhood,
    floor: float = 0.0,
    spacing: tuple[float, ...] | None = None,
) -> list[Array]:
    """Return float32 ``(exp(-d² / scale) + floor) / length`` for each kind of edge."""
    xp, weights = arrays.namespace(squares[0]), []
    for kind, square in enumerate(squares):
        weight = xp.exp((square / -scale).astype(np.float32, copy=False))
        if floor:
            weight += floor
        if (length := neighbourhood.edge_length(kind, spacing)) > 1:
            weight *= 1 / length
        weights.append(weight)
    return weights
