"""`cupyx.scipy.ndimage`, with CuPy's signatures, precision, dtypes and waits."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

from tests.emulator.counters import counters
from tests.emulator.device_array import compute, ndarray, unwrap

__all__ = [
    "affine_transform",
    "distance_transform_edt",
    "find_objects",
    "gaussian_filter",
    "grey_closing",
    "label",
    "map_coordinates",
    "maximum_filter",
    "minimum_filter",
    "uniform_filter",
]

_PADDINGS = {"reflect": "symmetric", "nearest": "edge", "constant": "constant"}


def uniform_filter(
    input: ndarray, size: int = 3, output: Any = None, mode: str = "reflect", *, axes: Any = None
) -> ndarray:
    return compute(_correlate, [], unwrap(input), [np.full(size, 1 / size)], output, mode, axes)


def gaussian_filter(
    input: ndarray, sigma: Any, *, mode: str = "reflect", truncate: float = 4.0, axes: Any = None
) -> ndarray:
    filters = []
    for width in np.ravel(sigma):
        radius = int(truncate * width + 0.5)
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
        counters.to_device.add(weights.nbytes)
        filters.append(weights / weights.sum())
    return compute(_correlate, [], unwrap(input), filters, None, mode, axes)


def _correlate(
    values: np.ndarray, filters: list[np.ndarray], output: Any, mode: str, axes: Any
) -> Any:
    """SciPy sums in float64. CuPy sums in float32, unless the input needs more."""
    dtype = output or values.dtype
    for axis, weights in zip(
        range(values.ndim) if axes is None else axes, itertools.cycle(filters)
    ):
        exact = np.promote_types(values.dtype, np.float32)
        lines = np.moveaxis(values, axis, 0).astype(exact)
        rim = len(weights) // 2, (len(weights) - 1) // 2
        padded = np.pad(lines, [rim, *[(0, 0)] * (lines.ndim - 1)], _PADDINGS[mode])
        total = sum(w * padded[k : k + len(lines)] for k, w in enumerate(weights.astype(exact)))
        values = np.moveaxis(total, 0, axis).astype(dtype, order="C")
    return values


def map_coordinates(
    input: ndarray, coordinates: ndarray, *, order: int, cval: float = 0.0
) -> ndarray:
    return compute(_interpolate, [], unwrap(input), unwrap(coordinates), order, cval)


def affine_transform(
    input: ndarray, matrix: ndarray, offset: Any = 0.0, *, order: int, cval: float = 0.0
) -> ndarray:
    """CuPy works the coordinates out in the precision of the input."""
    places = np.indices(input.shape, input.dtype).T @ unwrap(matrix).astype(input.dtype).T
    coordinates = (places + np.asarray(offset, input.dtype)).T
    return compute(_interpolate, [], unwrap(input), coordinates, order, cval)


def _interpolate(values: np.ndarray, coordinates: np.ndarray, order: int, cval: float) -> Any:
    """Unlike SciPy, CuPy skips a neighbour whose weight is 0, so its NaN does not spread."""
    if order != 1:
        raise NotImplementedError("the stand-in interpolates only linearly")
    known, reach = (
        ndimage.map_coordinates(each, coordinates, order=1, cval=outside)
        for each, outside in ((np.nan_to_num(values), cval), (np.isnan(values) * 1.0, 0))
    )
    return np.where(reach > 0, np.nan, known)


def _by_rank(function: Callable[..., np.ndarray]) -> Callable[..., ndarray]:
    def call(input: ndarray, size: int, *, mode: str = "reflect", axes: Any = None) -> ndarray:
        chosen = {} if axes is None else {"axes": axes}
        return compute(function, [], unwrap(input), size, mode=mode, **chosen)

    return call


maximum_filter = _by_rank(ndimage.maximum_filter)
minimum_filter = _by_rank(ndimage.minimum_filter)
grey_closing = _by_rank(ndimage.grey_closing)


def label(input: ndarray, structure: np.ndarray | None = None) -> tuple[ndarray, int]:
    pieces = compute(_label, [], unwrap(input), structure)
    counters.to_host.add(4)  # the count
    return pieces, int(unwrap(pieces).max(initial=0))


def _label(values: np.ndarray, structure: np.ndarray | None) -> np.ndarray:
    return ndimage.label(values, structure)[0]


def find_objects(input: ndarray) -> list[tuple[slice, ...] | None]:
    boxes = ndimage.find_objects(unwrap(input))
    counters.operations["find_objects"] += 1
    counters.to_host.add(input.itemsize)  # the largest label
    counters.to_host.add(8 * input.ndim * len(boxes))
    return boxes


def distance_transform_edt(
    image: ndarray, *, return_distances: bool = True, return_indices: bool = False
) -> ndarray:
    if return_distances or not return_indices or image.ndim != 2:
        raise NotImplementedError("the stand-in gives only the indices, for two axes")
    return compute(_nearest, [], unwrap(image))


def _nearest(image: np.ndarray) -> np.ndarray:
    """CuPy's indices are int16, and its ties need not fall as SciPy's do."""
    flipped = ndimage.distance_transform_edt(
        image[::-1, ::-1], return_distances=False, return_indices=True
    )
    last = np.reshape(image.shape, (2, 1, 1)) - 1
    return (last - flipped[:, ::-1, ::-1]).astype(np.int16)
