"""The options with which every function here is compiled."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from latticemrf.backends.numba.caching import SafeCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No reference counts (_nrt): they are atomic, so threads that share arrays would contend.
# Compiled code therefore allocates nothing, and takes its scratch space as an argument.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# A child that is forked while another thread compiles would wait for this lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # there is no writable cache folder
        compiled._cache = SafeCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a small function into its callers. Python cannot call it."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
