"""Refuse the assignments that NumPy orders and a GPU does not."""

from typing import Any

import numpy as np


def check_store(target: np.ndarray, key: tuple[Any, ...], value: Any) -> None:
    """Raise if the result of ``target[key] = value`` depends on which thread comes first."""
    if np.ndim(value) == 0:
        return
    if any(isinstance(item, list | np.ndarray) for item in key):
        trial = target.copy()
        trial[key] = value
        wanted = np.empty_like(trial[key])
        wanted[...] = value
        if trial[key].tobytes() != wanted.tobytes():
            raise ValueError("a repeated index is given several values, and a GPU keeps any one")
        return
    # CuPy guards its kernels against overlap, but not the assignments that are a plain memcpy.
    part = target[key]
    is_memcpy = part.flags.c_contiguous and part.strides == value.strides
    if is_memcpy and np.may_share_memory(part, value) and part.ctypes.data != value.ctypes.data:
        raise ValueError("the source and the target of a copy overlap")
