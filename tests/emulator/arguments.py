"""Check a launch's arguments against the kernel's C++ signature, and pack them.

CuPy checks neither their number nor their types, and ignores strides. Each mistake refused here
would be silent garbage on a GPU.
"""

import ctypes
import itertools
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.emulator.device import check_reach
from tests.emulator.device_array import ndarray, unwrap

_POINTER = struct.Struct("P")
_ARRAY_ARGUMENT = struct.Struct("PNNN")  # as in runtime.h
_PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


class RawParameter(ctypes.Structure):
    """A Parameter of entry.h."""

    _fields_ = (
        ("kind", ctypes.c_char),
        ("is_pointer", ctypes.c_bool),
        ("is_const", ctypes.c_bool),
        ("size", ctypes.c_uint),
    )


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel. A struct's `dtype` is plain bytes, and `void*` has none."""

    dtype: np.dtype | None
    is_pointer: bool
    is_const: bool

    def __str__(self) -> str:
        if self.is_pointer:
            return "a device array" + ("" if self.dtype is None else f" of {self.dtype}")
        if self.dtype.kind == "V":
            return f"a struct of {self.dtype.itemsize} bytes, as a structured array of size 1"
        return f"a scalar of {self.dtype}"


def read_signature(raw: Any) -> list[Parameter]:
    """Return the parameters in the list that `emulator_signature` points to."""
    return [
        Parameter(
            np.dtype(f"{item.kind.decode()}{item.size}") if item.size else None,
            item.is_pointer,
            item.is_const,
        )
        for item in itertools.takewhile(lambda item: item.kind != b"\0", raw)
    ]


def pack(name: str, signature: list[Parameter], arguments: Any) -> tuple[bytes, list[bytes]]:
    """Return the arguments' bytes back to back, and an ArrayArgument for each device array."""
    if len(arguments) != len(signature):
        raise TypeError(f"{name} takes {len(signature)} arguments, not {len(arguments)}")
    values, arrays = [], []
    for position, (parameter, argument) in enumerate(zip(signature, arguments, strict=True)):
        if not _fits(parameter, argument):
            raise TypeError(
                f"{name}: argument {position} must be {parameter}, not {_describe(argument)}"
            )
        if not parameter.is_pointer:
            values.append(_by_value(argument).tobytes())
        elif not isinstance(argument, ndarray) or argument.size == 0:
            values.append(_POINTER.pack(0))
        elif argument.flags.c_contiguous:
            check_reach(unwrap(argument))
            start = argument.data.ptr
            values.append(_POINTER.pack(start))
            arrays.append(
                _ARRAY_ARGUMENT.pack(start, argument.nbytes, position, parameter.is_const)
            )
        else:
            raise TypeError(f"{name}: argument {position} is not C-contiguous")
    return b"".join(values), arrays


def _by_value(argument: Any) -> np.generic | np.ndarray | None:
    """Return what CuPy would copy into the kernel's parameter, or None if it copies nothing."""
    if convert := _PYTHON_SCALARS.get(type(argument)):
        return convert(argument)
    if isinstance(argument, np.number | np.bool_):
        return argument
    return argument if isinstance(argument, np.ndarray) and argument.size == 1 else None


def _fits(parameter: Parameter, argument: Any) -> bool:
    wanted = parameter.dtype
    if parameter.is_pointer:
        if not isinstance(argument, ndarray):
            # Not None, which some releases of CuPy turn into a stray address.
            return isinstance(argument, np.uintp) and argument == 0
        return wanted is None or argument.dtype == wanted
    value = _by_value(argument)
    if value is None:
        return False
    if wanted.kind == "V":
        found = value.dtype
        return found.names is not None and found.isnative and found.itemsize == wanted.itemsize
    return value.dtype == wanted


def _describe(argument: Any) -> str:
    if isinstance(argument, ndarray):
        return f"a device array of {argument.dtype}"
    if isinstance(argument, np.ndarray):
        item = f"{argument.itemsize}-byte structs" if argument.dtype.names else argument.dtype
        return f"a host array of {item} of size {argument.size}"
    if convert := _PYTHON_SCALARS.get(type(argument)):
        return f"a Python {type(argument).__name__}, which CuPy passes as {np.dtype(convert)}"
    return "None" if argument is None else type(argument).__name__
