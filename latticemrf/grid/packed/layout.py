"""The memory layout that the checkerboard steps share.

A packed array has shape ``(batch, rows, 2, planes, pitch)``, and holds plane k of pixel
(z, y, x) at ``[item, z * height + y, x & 1, k, x >> 1]``. The pixels of one colour in one row are
then adjacent in memory, and so are their neighbours in any one direction. Padding stays zero.
"""

import numpy as np
from numpy.typing import DTypeLike

from latticemrf.backends.arrays import Array, aligned_zeros, namespace


def half_width(width: int, parity: int) -> int:
    """Count the even (0) or the odd (1) columns."""
    return (width + 1 - parity) >> 1


def pitch_for(width: int) -> int:
    """Return the padded length of a half row: a multiple of 4, or of 32 if that costs little."""
    count = half_width(width, 0)
    multiple = 4 if count < 224 else 32
    return -(-count // multiple) * multiple


def pack(array: Array, dtype: DTypeLike = np.float32) -> Array:
    """Turn ``(batch, rows, width, planes)`` into a packed array."""
    batch, rows, width, planes = array.shape
    packed = aligned_zeros(namespace(array), (batch, rows, 2, planes, pitch_for(width)), dtype)
    for parity in (0, 1):
        columns = array[:, :, parity::2].swapaxes(2, 3)
        packed[:, :, parity, :, : half_width(width, parity)] = columns
    return packed


def unpack(packed: Array, width: int, dtype: DTypeLike = np.float32) -> Array:
    """Turn a packed array into ``(batch, rows, width, planes)``."""
    batch, rows, _, planes, _ = packed.shape
    array = namespace(packed).empty((batch, rows, width, planes), dtype)
    for parity in (0, 1):
        columns = packed[:, :, parity, :, : half_width(width, parity)]
        array[:, :, parity::2] = columns.swapaxes(2, 3)
    return array
