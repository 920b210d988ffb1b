"""The options with which every function here is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No reference counts (_nrt): they are atomic, so threads that share arrays would contend.
# Compiled code therefore allocates nothing, and takes its scratch space as an argument.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # there is no writable cache folder
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a small function into its callers. Python cannot call it."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
