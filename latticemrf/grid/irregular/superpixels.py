"""The graph of an image's superpixels."""

import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.grid.neighbourhood import Neighbourhood
from latticemrf.grid.terms import require_valid_unary

_SPARE_NUMBERS = 1 << 16  # how far the numbers may run past the count of pixels


def adjacency_graph(
    unary: Array, superpixels: ArrayLike, image: ArrayLike | None
) -> tuple[Array, Array, Array]:
    """Return the unary costs, the edges and the weights that `from_superpixels` describes."""
    nodes = _check_superpixels(superpixels, unary.shape)
    require_valid_unary(unary)
    n_nodes, neighbourhood = int(nodes.max()) + 1, Neighbourhood.of(2 * nodes.ndim)
    keys = []
    for kind in neighbourhood.kinds:
        first, second = neighbourhood.edge_ends(nodes, kind)
        first, second = first[first != second], second[first != second]
        keys.append(np.minimum(first, second) * n_nodes + np.maximum(first, second))
    borders, lengths = np.unique(np.concatenate(keys), return_counts=True)
    edges, weights = np.stack(np.divmod(borders, n_nodes), axis=1), lengths.astype(np.float64)
    if image is not None:
        sizes = np.bincount(nodes.ravel()).clip(1)
        means = _sums(nodes, _check_image(image, nodes.shape)) / sizes[:, None]
        squares = np.square(means[edges[:, 0]] - means[edges[:, 1]]).sum(axis=1)
        if squares.any():
            weights *= np.exp(-squares / np.average(squares, weights=lengths))
    return _sums(nodes, unary), edges, weights


def _sums(nodes: Array, values: Array) -> Array:
    planes = (plane.astype(np.float64) for plane in np.moveaxis(values, -1, 0))
    return np.stack([np.bincount(nodes.ravel(), plane.ravel()) for plane in planes], axis=1)


def _check_superpixels(value: ArrayLike, unary_shape: tuple[int, ...]) -> Array:
    nodes = arrays.to_host(arrays.take_in(value, "superpixels")[0])
    if nodes.ndim not in (2, 3) or nodes.shape != unary_shape[:-1] or 0 in unary_shape:
        raise ValueError(
            "unary and superpixels must have shapes (H, W, L) and (H, W), or (D, H, W, L) and "
            f"(D, H, W), not {unary_shape} and {nodes.shape}"
        )
    most = nodes.size + _SPARE_NUMBERS
    is_bad = ~((nodes >= 0) & (nodes <= np.int64(most)) & (nodes == np.floor(nodes)))
    rule = f"a superpixel's number is whole, from 0 to {most:,}. np.unique can number them afresh"
    checks.refuse_where(is_bad, nodes, "superpixels", rule)
    return nodes.astype(np.int64)


def _check_image(value: ArrayLike, shape: tuple[int, ...]) -> Array:
    image = arrays.to_host(arrays.take_in(value, "image")[0])
    if shape not in (image.shape, image.shape[:-1]) or not image.size:
        raise ValueError(
            f"image must have shape {shape}, and perhaps channels last, not {image.shape}"
        )
    checks.require_finite(image, "image")
    return image.reshape(*shape, -1)
