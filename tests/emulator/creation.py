"""CuPy's functions that make device arrays, or copy between the host and the device."""

from typing import Any

import numpy as np

from tests.emulator.counters import counters
from tests.emulator.device import check_allocation, current
from tests.emulator.device_array import compute, ndarray, operand, unwrap, upload, wrap

__all__ = [
    "array",
    "asarray",
    "asnumpy",
    "empty",
    "empty_like",
    "from_dlpack",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

_POISON_BYTE = 0x5A


def array(
    obj: Any, dtype: Any = None, copy: bool | None = True, order: str = "K", *, ndmin: int = 0
) -> ndarray:
    if isinstance(obj, ndarray):
        if obj.device.id != current():
            obj, copy = _from_other_device(obj, order), None
        return compute(np.array, [obj], unwrap(obj), dtype, copy=copy, order=order, ndmin=ndmin)
    if isinstance(obj, list | tuple) and obj and isinstance(obj[0], ndarray):
        return wrap(np.array([unwrap(item) for item in obj], dtype, order=order, ndmin=ndmin))
    if order == "K":  # of a host array's layouts, only Fortran's survives the upload
        order = "F" if isinstance(obj, np.ndarray) and obj.flags.fnc else "C"
    with np.errstate(all="ignore"):
        host = np.array(obj, dtype, order=order, ndmin=ndmin)
    check_allocation(host.nbytes)
    return upload(host)


def asarray(a: Any, dtype: Any = None, order: str | None = None) -> ndarray:
    return array(a, dtype, copy=None, order=order or "K")


def asnumpy(a: Any, stream: Any = None, order: str = "C") -> np.ndarray:
    return a.get(order=order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def from_dlpack(array: Any) -> ndarray:
    """Only device arrays are taken, since nothing else lives on the emulated device."""
    return wrap(unwrap(array).view())


def empty(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    """The pool of a GPU hands out used memory, so this one is filled with unlikely values."""
    return _poison(_allocate(shape, dtype, order))


def zeros(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    counters.operations["zeros"] += 1
    return _allocate(shape, dtype, order)


def ones(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    return _filled(_allocate(shape, dtype, order), 1)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> ndarray:
    dtype = np.asarray(operand(fill_value)).dtype if dtype is None else dtype
    return _filled(_allocate(shape, dtype, order), fill_value)


def empty_like(
    prototype: ndarray, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> ndarray:
    return _poison(_allocate_like(prototype, dtype, order, shape))


def zeros_like(a: ndarray, dtype: Any = None, order: str = "K", *, shape: Any = None) -> ndarray:
    counters.operations["zeros"] += 1
    return _allocate_like(a, dtype, order, shape)


def ones_like(a: ndarray, dtype: Any = None, order: str = "K", *, shape: Any = None) -> ndarray:
    return full_like(a, 1, dtype, order, shape=shape)


def full_like(
    a: ndarray, fill_value: Any, dtype: Any = None, order: str = "K", *, shape: Any = None
) -> ndarray:
    return _filled(_allocate_like(a, dtype, order, shape), fill_value)


def _from_other_device(source: ndarray, order: str) -> ndarray:
    with source.device:
        flags = source.astype(source.dtype, order, copy=False).flags
    if not (flags.c_contiguous or flags.f_contiguous):
        raise NotImplementedError("CuPy cannot copy non-contiguous array between devices.")
    return source.copy(order)


def _allocate(shape: Any, dtype: Any, order: str) -> ndarray:
    check_allocation(np.broadcast_to(np.zeros((), dtype), shape).nbytes)
    return wrap(np.zeros(shape, dtype, order))


def _allocate_like(a: ndarray, dtype: Any, order: str, shape: Any) -> ndarray:
    host = np.zeros_like(unwrap(a), dtype, order, shape=shape)
    check_allocation(host.nbytes)
    return wrap(host)


def _filled(result: ndarray, value: Any) -> ndarray:
    result[...] = value
    return result


def _poison(result: ndarray) -> ndarray:
    kind = result.dtype.kind
    if kind in "iu":
        unwrap(result).fill(int.from_bytes(bytes([_POISON_BYTE] * result.itemsize)))
    else:
        unwrap(result).fill(True if kind == "b" else np.nan)
    return result
