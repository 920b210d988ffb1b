"""Tell a class map from a two-level image under grey noise.

Both may have few values, and flat regions. But a class's neighbours may be any other class, while
a grey mostly borders the greys next to it. Classes also tend to have small whole numbers.
"""

import numpy as np

from latticemrf.backends.arrays import Array, namespace
from latticemrf.backends.public_calls import warn

_BLOCK = 8
# With fewer equal neighbours than this, an image has no flat regions.
_LEAST_FLAT_SHARE = 0.2
# As many values as a 4-bit scan has, and as a small palette has.
_FEW_VALUES, _SEVERAL_VALUES = 16, 64
# A picture whose values were all below this would look black.
_SMALL_NUMBER = 32


class ClassMapError(ValueError):
    """An image has more than two levels that each cover regions of their own."""


def rank_colours(pixels: Array) -> tuple[Array, Array]:
    """Return the distinct colours of ``(..., C)`` in order, and each pixel's index among them."""
    flat = pixels.reshape(-1, pixels.shape[-1])
    _, places, ranks = np.unique(flat[:, 0], return_index=True, return_inverse=True)
    for channel in flat.T[1:]:  # much faster than the unique rows
        values, own = np.unique(channel, return_inverse=True)
        _, places, ranks = np.unique(
            ranks * len(values) + own, return_index=True, return_inverse=True
        )
    return flat[places], ranks.reshape(pixels.shape[:-1])


def check_for_classes(pixels: Array, counted: Array, may_refuse: bool) -> None:
    """Raise for a clear class map, and warn of a possible one.

    `pixels` are tiles ``(n, h, w, C)`` from an image that has more than two values. Only their
    `counted` pixels ``(n, h, w)`` are looked at.
    """
    flat_share = _flat_share(pixels, counted)
    if flat_share < _LEAST_FLAT_SHARE:
        return
    # Each of the other pixels has a negative rank of its own, so none is like its neighbour.
    ranks = -1 - namespace(counted).arange(counted.size).reshape(counted.shape)
    values, ranks[counted] = rank_colours(pixels[counted])
    classes = _leading_a_block(ranks)
    if len(values) <= _FEW_VALUES:
        classes = np.union1d(classes, _mostly_beside_themselves(ranks))
    numbers = values.astype(np.float64)
    is_small = ((abs(numbers) < _SMALL_NUMBER) & (numbers == numbers[:, :1].round())).all(axis=1)
    is_unordered = _borders_are_unordered(ranks, len(values))
    is_clear = len(classes) >= 3 and (
        (is_small[classes].sum() >= 3 and (len(values) <= _SEVERAL_VALUES or flat_share > 0.9))
        or is_unordered
        or 2 * len(classes) >= len(values) > _SEVERAL_VALUES
        or (len(classes) == len(values) and flat_share > 0.98)
    )
    advice = "Clean a class map with denoise_labels, or the command's --labels"
    if is_clear and may_refuse:
        raise ClassMapError(
            f"noisy seems to be a class map: {len(classes):,} of its values cover regions of their "
            f"own. {advice}. To get two levels, threshold it first"
        )
    # If the tiles hold only two values, a third lies elsewhere.
    is_few = len(values) <= 2 or (len(classes) >= 3 and len(values) <= _FEW_VALUES // 2)
    if is_clear or is_few or (is_small.all() and (is_unordered or flat_share > 0.5)):
        warn(f"noisy may be a class map, but was given two levels. {advice}")


def _pairs(tiles: Array) -> list[tuple[Array, Array]]:
    """Return the two ends of the vertical edges, and of the horizontal ones."""
    return [(tiles[:, 1:], tiles[:, :-1]), (tiles[:, :, 1:], tiles[:, :, :-1])]


def _flat_share(pixels: Array, counted: Array) -> float:
    """Return the share of neighbouring pixels that are equal."""
    edges = zip(_pairs(pixels), _pairs(counted), strict=True)
    equal = np.concatenate([(a == b).all(axis=3)[np.logical_and(*ends)] for (a, b), ends in edges])
    return float(equal.sum() / max(len(equal), 1))


def _borders_are_unordered(ranks: Array, n_values: int) -> bool:
    """Tell whether unequal neighbours are far apart in rank nearly as often as chance has it."""
    gaps = abs(np.concatenate([(a - b)[(a >= 0) & (b >= 0)] for a, b in _pairs(ranks)]))
    near = max(1, n_values // 10)
    chance = (n_values - near) * (n_values - near - 1) / max(n_values * (n_values - 1), 1)
    return bool((gaps > near).sum() > 0.65 * chance * (gaps > 0).sum())


def _leading_a_block(ranks: Array) -> Array:
    """Return the values that are three times as common as any other in some block."""
    rows, columns = (side // _BLOCK for side in ranks.shape[1:])
    if not rows * columns:
        return namespace(ranks).zeros(0, ranks.dtype)
    blocks = ranks[:, : rows * _BLOCK, : columns * _BLOCK]
    blocks = blocks.reshape(len(ranks), rows, _BLOCK, columns, _BLOCK).swapaxes(2, 3)
    blocks = np.sort(blocks.reshape(-1, _BLOCK**2))
    # Sorted, equal values form runs, which are numbered so that they can be counted.
    runs: Array = np.cumsum(np.diff(blocks, prepend=blocks[:, :1]) > 0, axis=1)
    numbers = namespace(blocks).arange(len(blocks))
    runs += _BLOCK**2 * numbers[:, None]
    sizes = np.bincount(runs.ravel(), minlength=runs.size)
    second, first = np.sort(sizes.reshape(runs.shape))[:, -2:].T
    leaders = blocks[numbers, sizes[runs].argmax(axis=1)]
    return np.unique(leaders[first >= 3 * np.maximum(second, _BLOCK)])


def _mostly_beside_themselves(ranks: Array) -> Array:
    """Return the values that most of their neighbours share, as in a stripe three pixels wide."""
    corners = np.stack([ranks[:, 1:, 1:], ranks[:, 1:, :-1], ranks[:, :-1, 1:], ranks[:, :-1, :-1]])
    corners = corners[:, (corners >= 0).all(axis=0)]
    n_alike = sum(corners == corner for corner in corners) - 1
    n_pixels = np.bincount(corners.ravel())
    alike = np.bincount(corners.ravel(), np.ravel(n_alike).astype(np.float64)) / 3
    return np.flatnonzero((alike >= 0.62 * n_pixels) & (n_pixels >= _BLOCK**2))
