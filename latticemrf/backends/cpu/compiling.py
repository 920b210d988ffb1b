"""The options with which every CPU step is compiled.

Some parts of Numba that are used here are private. If one changes, compiling goes on without it.
"""

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
with suppress(ImportError):
    from numba.core.cpu import CPUTargetOptions

    # No reference counts (_nrt): they are atomic, so threads that share arrays would contend.
    # Compiled code therefore allocates nothing, and takes its scratch space as an argument.
    _TUNING = {"_nrt": False, "no_cfunc_wrapper": True}
    _OPTIONS |= {name: value for name, value in _TUNING.items() if hasattr(CPUTargetOptions, name)}

with suppress(ImportError, AttributeError):
    from latticemrf.backends.cpu.pipeline import StepCompiler

    _OPTIONS["pipeline_class"] = StepCompiler

# A child that is forked while another thread compiles would wait for this lock for ever.
with suppress(ImportError, AttributeError):  # Windows has no fork
    from numba.core.compiler_lock import global_compiler_lock

    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    try:
        from latticemrf.backends.cpu.caching import SafeCache

        if not hasattr(compiled, "_cache"):
            raise AttributeError("Numba's functions have no _cache")
        compiled._cache = SafeCache(function)
    except Exception as error:
        _warn_of_no_cache(f"{type(error).__name__}: {error}")
    return cast(Function, compiled)


@functools.cache
def _warn_of_no_cache(reason: str) -> None:
    warnings.warn(
        f"compiled code cannot be kept on disk with Numba {numba.__version__} ({reason}), so each "
        "process compiles it again. Upgrade latticemrf, or install an older Numba",
        stacklevel=1,
    )


def inlined(function: Function) -> Function:
    """Compile a small function into its callers. Python cannot call it."""
    return _helper(function, forceinline=True)


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return _helper(function)


def _helper(function: Function, **options: bool) -> Function:
    compiled = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    with suppress(AttributeError):
        template_for = compiled.get_call_template
        compiled.get_call_template = lambda kinds, named: template_for(widened(kinds), named)
    return cast(Function, compiled)


def widened(kinds: Sequence[Any]) -> tuple[Any, ...]:
    """Make constants and int32 plain integers, so that a helper is not compiled for each."""
    plain = map(numba.types.unliteral, kinds)
    return tuple(numba.intp if kind == numba.int32 else kind for kind in plain)
