"""A stand-in for `cupy.ndarray` that refuses what CuPy refuses.

It wraps a NumPy array and is no subclass of one, so NumPy cannot read it by accident.
"""

import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from tests.emulator.counters import counters
from tests.emulator.device import Device, check_reach, claim, home
from tests.emulator.stores import check_store

SCALARS = (bool, int, float, complex, np.number, np.bool_)

# The stand-in's functions by name. As in CuPy, NumPy's own hand device arrays on to them.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class ndarray:
    """An array in the memory of the emulated device."""

    __slots__ = ("__weakref__", "_host")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make device arrays with cupy.empty or cupy.asarray")

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    size = property(lambda self: self._host.size)
    itemsize = property(lambda self: self._host.itemsize)
    nbytes = property(lambda self: self._host.nbytes)
    strides = property(lambda self: self._host.strides)
    T = property(lambda self: wrap(self._host.T))
    real = property(lambda self: wrap(self._host.real))
    imag = property(lambda self: wrap(self._host.imag))
    mT = property(lambda self: wrap(self._host.mT))
    device = property(lambda self: Device(home(self._host)))

    @property
    def data(self) -> SimpleNamespace:
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0)

    @property
    def flags(self) -> "Flags":
        return Flags(self._host.flags)

    def get(self, stream: Any = None, order: str = "C") -> np.ndarray:
        counters.to_host.add(self.nbytes)
        return self._host.copy(order)

    def set(self, arr: np.ndarray) -> None:
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(f"set takes a numpy.ndarray of {self.dtype}")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        counters.to_device.add(self.nbytes)
        self._host[...] = arr

    def item(self) -> Any:
        return self.get().item()

    def tolist(self) -> Any:
        return self.get().tolist()

    def tobytes(self) -> bytes:
        return self.get().tobytes()

    def astype(self, dtype: Any, order: str = "K", *, copy: bool = True) -> "ndarray":
        return compute(np.ndarray.astype, [self], self._host, dtype, order, copy=copy)

    def copy(self, order: str = "C") -> "ndarray":
        """The copy lands on the current device, wherever the array is."""
        counters.operations["copy"] += self.size > 0
        return wrap(self._host.copy(order))

    def view(self, dtype: Any = None) -> "ndarray":
        return wrap(self._host.view(self.dtype if dtype is None else dtype))

    def reshape(self, *shape: Any, order: str = "C") -> "ndarray":
        return compute(np.ndarray.reshape, [], self._host, *shape, order=order)

    def transpose(self, *axes: Any) -> "ndarray":
        return wrap(self._host.transpose(*axes))

    def flatten(self, order: str = "C") -> "ndarray":
        return compute(np.ndarray.flatten, [], self._host, order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> "ndarray":
        return FUNCTIONS["clip"](self, min, max, out)

    def conj(self) -> "ndarray":
        return compute(np.conjugate, [], self._host)

    def sort(self, axis: int = -1) -> None:
        compute(np.ndarray.sort, [], self._host, axis)

    def compress(self, condition: "ndarray", axis: int | None = None) -> "ndarray":
        return self.take(condition.nonzero()[0], axis)

    def put(self, indices: "ndarray", values: "ndarray") -> None:
        """Stricter than CuPy, which wraps indices around and casts the values."""
        if not self.flags.c_contiguous or values.dtype != self.dtype:
            raise TypeError("put takes a contiguous array, and values of its dtype")
        self.reshape(-1)[indices] = values

    def fill(self, value: Any) -> None:
        if np.ndim(value) != 0:
            raise ValueError("non-scalar array cannot be used for fill")
        self[...] = value

    def __getitem__(self, key: Any) -> "ndarray":
        return compute(operator.getitem, [], self._host, _host_index(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, np.ndarray):
            if value.ndim:
                raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
            value = value[()]
        arguments = self._host, _host_index(key), operand(value)
        check_store(*arguments)
        compute(operator.setitem, [], *arguments)

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Iterator["ndarray"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __float__(self) -> float:
        return float(self.get())

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec)

    def __str__(self) -> str:
        return str(self.get())

    def __repr__(self) -> str:
        # Not counted, since pytest calls it to explain a failure.
        return f"device {self._host!r}"

    def __copy__(self) -> "ndarray":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "ndarray":
        with self.device:
            return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return upload, (self.get(order="A"),)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or ufunc.__name__ not in FUNCTIONS:
            return NotImplemented
        if ufunc.__name__ in _COMPARISONS.values():
            # A NumPy scalar on the left of a comparison arrives as a 0-d array.
            inputs = tuple(x[()] if isinstance(x, np.ndarray) else x for x in inputs)
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        return FUNCTIONS[ufunc.__name__](*inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__module__ != "numpy" or function.__name__ not in FUNCTIONS:
            return NotImplemented
        return FUNCTIONS[function.__name__](*args, **kwargs)

    # torch can take the array this way, though it gets a tensor on the CPU.
    def __dlpack__(self, **options: Any) -> Any:
        if any(stride < 0 for stride in self.strides):
            raise BufferError("torch cannot take negative strides")
        return self._host.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._host.__dlpack_device__()


class Flags:
    """The few flags that CuPy has. There is no `writeable`."""

    def __init__(self, flags: Any) -> None:
        self.c_contiguous = flags.c_contiguous
        self.f_contiguous = flags.f_contiguous
        self.owndata = flags.owndata

    def __getitem__(self, name: str) -> bool:
        return vars(self)[name.lower()]


def wrap(host: Any) -> ndarray:
    """Return a device array that shares the memory of `host`. A scalar gives a 0-d array."""
    host = np.asarray(host)
    dtype = host.dtype
    if dtype.char not in "?bhilqBHILQefdFD" or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    claim(host)
    array = object.__new__(ndarray)
    array._host = host
    return array


def upload(host: np.ndarray) -> ndarray:
    """Return a device array that takes over `host`, and count the transfer."""
    array = wrap(host)
    counters.to_device.add(host.nbytes)
    return array


def unwrap(value: Any) -> np.ndarray:
    """Return the NumPy array behind `value`, which must be a device array."""
    if not isinstance(value, ndarray):
        raise TypeError(f"Unsupported type {type(value)}: expected a cupy.ndarray")
    return value._host


def operand(value: Any) -> Any:
    """Like `unwrap`, but let scalars through."""
    return value if isinstance(value, SCALARS) else unwrap(value)


def compute(function: Callable[..., Any], given: list[Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a NumPy function and wrap its result, unless that is one of the arrays `given`."""
    with np.errstate(all="ignore"):  # a GPU does not warn
        result = function(*args, **kwargs)
    if _writes(function, result, args, kwargs):
        check_reach([args, *kwargs.values()])
        counters.operations[function.__name__] += 1
    if result is None:
        return None
    if isinstance(result, tuple | list):
        return tuple(wrap(item) for item in result)
    for array in given:
        if isinstance(array, ndarray) and array._host is result:
            return array
    return wrap(result)


def _writes(function: Any, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Tell whether a call wrote to memory, and did not merely give another view of it."""
    if result is None or isinstance(function, np.ufunc) or kwargs.get("out") is not None:
        return True
    first = result[0] if isinstance(result, tuple | list) else result
    if any(first is output for output in args[1:]):
        return True
    source = args[0] if args else None
    is_view = isinstance(source, np.ndarray) and np.may_share_memory(first, source)
    return np.size(first) > 0 and not is_view


def _host_index(key: Any) -> tuple[Any, ...]:
    """Return `key` for NumPy, which raises for an index out of range where CuPy wraps around."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, list | np.ndarray):
            counters.to_device.add(np.asarray(item).nbytes)
        if isinstance(item, ndarray) and item.dtype == bool:
            counters.synchronisations += 1  # CuPy reads how many entries the mask selects
        items.append(item._host if isinstance(item, ndarray) else item)
    # With an ellipsis, a full index gives a 0-d view and not a scalar.
    return tuple(items) if any(item is ... for item in items) else (*items, ...)


def _forward(function: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: FUNCTIONS[function](*args, **kwargs)


def _add_arithmetic(name: str, function: str) -> None:
    def reflected(self: ndarray, other: Any) -> ndarray:
        return FUNCTIONS[function](other, self)

    def in_place(self: ndarray, other: Any) -> ndarray:
        return FUNCTIONS[function](self, other, out=self)

    setattr(ndarray, f"__{name}__", _forward(function))
    setattr(ndarray, f"__r{name}__", reflected)
    setattr(ndarray, f"__i{name}__", in_place)


_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_METHODS = """
    all any argmax argmin argsort cumprod cumsum diagonal dot max mean min nonzero prod ravel repeat
    round squeeze std sum swapaxes take trace var
"""

for _name, _function in _ARITHMETIC.items():
    _add_arithmetic(_name, _function)
for _name, _function in (_COMPARISONS | _UNARY).items():
    setattr(ndarray, f"__{_name}__", _forward(_function))
for _name in _METHODS.split():
    setattr(ndarray, _name, _forward(_name))
