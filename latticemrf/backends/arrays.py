"""Take NumPy, CuPy and torch arrays in, and give the same kind back."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from latticemrf.backends.cuda import runtime
from latticemrf.backends.public_calls import follow_torch

# A NumPy or CuPy array. The two share no static type.
Array: TypeAlias = Any
# What users pass and get back: an Array, a torch tensor, a number or nested lists.
ArrayLike: TypeAlias = Any


@dataclass(frozen=True)
class Origin:
    """The library and the device that a caller's array came from."""

    library: Literal["numpy", "cupy", "torch"] = "numpy"
    device: str = "cpu"

    @property
    def gpu(self) -> int | None:
        """The index of the CUDA device, or None for data elsewhere."""
        kind, _, index = self.device.partition(":")
        return int(index) if kind == "cuda" else None

    def follow(self) -> None:
        """Have the rest of the call work on the stream that the caller's library is using."""
        if self.library == "torch" and self.gpu is not None and runtime.failure() is None:
            follow_torch(self.gpu)

    def give_back(self, array: Array) -> ArrayLike:
        """Return `array` as the caller's kind of array, on the caller's device."""
        if self.library == "numpy":
            return to_host(array)[()]
        if self.library == "cupy":
            return to_gpu(array, self.gpu)
        torch = sys.modules["torch"]
        tensor = torch.from_dlpack(array) if on_gpu(array) else torch.as_tensor(np.asarray(array))
        if self.device.startswith("mps") and tensor.dtype == torch.float64:
            return tensor  # Apple's GPUs have no float64
        return tensor.to(self.device)


def take_in(value: ArrayLike, name: str) -> tuple[Array, Origin]:
    """Return `value` as a real NumPy or CuPy array, which may share its memory, and its origin."""
    torch = sys.modules.get("torch")
    if on_gpu(value):
        array, origin = value, Origin("cupy", f"cuda:{value.device.id}")
    elif torch is not None and isinstance(value, torch.Tensor):
        array, origin = _from_torch(value), Origin("torch", str(value.device))
    elif np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill them first")
    else:
        try:
            array, origin = np.asarray(value), Origin()
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        found = type(value).__name__ if array.dtype.kind == "O" else f"dtype {array.dtype}"
        raise TypeError(f"{name} must hold real numbers, not {found}")
    return array, origin


def _from_torch(tensor: Any) -> Array:
    tensor = tensor.detach()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16
    if tensor.is_cuda and runtime.failure() is None:
        follow_torch(tensor.device.index)
        with runtime.cupy().cuda.Device(tensor.device.index):
            return runtime.cupy().from_dlpack(tensor)
    return tensor.numpy(force=True)


def on_gpu(array: ArrayLike) -> bool:
    """Tell whether `array` is a CuPy array, without importing CuPy."""
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def namespace(array: Array) -> Any:
    """Return the module, NumPy or CuPy, whose functions take `array`."""
    return runtime.cupy() if on_gpu(array) else np


def device_of(array: Array) -> AbstractContextManager[Any]:
    """Return a context in which new arrays land on the device of `array`."""
    return runtime.cupy().cuda.Device(array.device.id) if on_gpu(array) else nullcontext()


def to_host(array: Array) -> Array:
    """Return `array` as a NumPy array, copying only from the GPU."""
    return array.get() if on_gpu(array) else np.asarray(array)


def to_gpu(array: Array, device: int | None = None) -> Array:
    """Return `array` as a CuPy array on `device`, or on the current one."""
    cupy = runtime.cupy()
    if not on_gpu(array):
        is_long = array.dtype.char == "g"  # GPUs have no long double
        array = np.asarray(array, np.float64 if is_long else array.dtype.newbyteorder("="))
    with cupy.cuda.Device(device):
        return cupy.asarray(array)


def beside(array: Array, other: Array) -> Array:
    """Return `array` on the device that holds `other`."""
    return to_gpu(array, other.device.id) if on_gpu(other) else to_host(array)


def first_index(mask: Array) -> tuple[int, ...] | None:
    """Return the index of the first True in `mask`, or None if there is none."""
    if not bool(mask.any()):
        return None
    return tuple(int(i) for i in np.unravel_index(int(mask.argmax()), mask.shape))


def sum_items(values: Array) -> Array:
    """Sum ``(batch, rows, ...)`` over all but the batch, in float64.

    CuPy gives each output of a reduction just one block, so two stages keep the GPU busy.
    """
    rows = values.reshape(*values.shape[:2], math.prod(values.shape[2:]))
    return rows.sum(axis=2, dtype=np.float64).sum(axis=1)


_CACHE_LINE = 64


def aligned_zeros(xp: Any, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Return zeros that start on a cache line, as CuPy's always do and NumPy's do not."""
    if xp is not np:
        return xp.zeros(shape, dtype)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _CACHE_LINE)
