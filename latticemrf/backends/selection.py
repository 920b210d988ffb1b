"""Choose the backend that runs a call."""

import functools
import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from latticemrf.backends import arrays, public_calls
from latticemrf.backends.arrays import Array, Origin
from latticemrf.backends.cuda import runtime

NAMES = ("cuda", "numba", "numpy")
# Below this many values, starting CUDA and launching kernels costs more than it saves.
SMALL_JOB = 1 << 19

_STEP_MODULES = {"cuda": "cuda", "numba": "cpu", "numpy": "reference"}
_reference_only = ContextVar("reference_only", default=False)


@dataclass(frozen=True)
class Backend:
    """A working backend, and the GPU that it uses if it is `cuda`."""

    name: str
    gpu: int | None = None

    @property
    def xp(self) -> Any:
        """NumPy or CuPy."""
        return runtime.cupy() if self.name == "cuda" else np

    def steps(self, solver: str) -> ModuleType:
        """Return this backend's steps in a solver's folder, such as "grid.gibbs".

        The folder's `reference` defines them, and serves a backend that has none of its own.
        """
        return _steps(solver, "reference" if _reference_only.get() else _STEP_MODULES[self.name])

    def asarray(self, array: Array) -> Array:
        """Return `array` where this backend works."""
        return arrays.to_gpu(array, self.gpu) if self.name == "cuda" else arrays.to_host(array)

    def synchronize(self) -> None:
        """Wait for the work that has been started."""
        if self.name == "cuda":
            self.xp.cuda.get_current_stream().synchronize()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make the GPU current, and let NumPy saturate as the kernels do."""
        device = self.xp.cuda.Device(self.gpu) if self.name == "cuda" else nullcontext()
        with device, np.errstate(over="ignore", under="ignore"):
            yield


@functools.cache
def _steps(solver: str, module: str) -> ModuleType:
    folder = f"latticemrf.{solver}"
    return importlib.import_module(
        f"{folder}.{module if find_spec(f'{folder}.{module}') else 'reference'}"
    )


@contextmanager
def reference_steps() -> Iterator[None]:
    """Make the calls that this thread starts run the reference steps on their backend's arrays."""
    token = _reference_only.set(True)
    try:
        yield
    finally:
        _reference_only.reset(token)


def choose_backend(name: str | None, origin: Origin, size: int) -> Backend:
    """Return the backend for a job of `size` values whose data came from `origin`."""
    argument, scope = "backend", public_calls.current.get()
    origin.follow()
    if name is None:
        argument, name = "LATTICEMRF_BACKEND", os.environ.get("LATTICEMRF_BACKEND") or None
    if name is None and origin.gpu is not None:
        name = "cuda"
    if name is None:
        may_use_gpu = size >= SMALL_JOB and (scope is None or scope.may_choose_gpu)
        name = next(each for each in NAMES[0 if may_use_gpu else 1 :] if failure(each) is None)
        if name == "cuda" and scope is not None:
            scope.chose_gpu = True
        if name == "numpy":
            _warn_of_fallback(failure("numba"))
    if not isinstance(name, str) or name not in NAMES:
        raise ValueError(f"{argument} must be 'cuda', 'numba' or 'numpy', not {name!r}")
    if reason := failure(name):
        raise RuntimeError(f"the {name} backend is not available: {reason}")
    return Backend(name, origin.gpu if name == "cuda" else None)


@functools.cache
def _warn_of_fallback(reason: str | None) -> None:
    warnings.warn(
        f"latticemrf is running on NumPy, which can be 100 times slower, because Numba does not "
        f"work: {reason}. To use NumPy with no warning, set LATTICEMRF_BACKEND=numpy",
        stacklevel=1,
    )


def available_backends() -> list[str]:
    """List the backends that work on this machine, fastest first.

    Each is tried with a small kernel, once per process. ``latticemrf info`` says why
    the others do not work.

    Returns
    -------
    list of str
        Some of ``"cuda"`` and ``"numba"``, then ``"numpy"``.

    Examples
    --------
    >>> import latticemrf as lm
    >>> lm.available_backends()[-1]
    'numpy'
    """
    return [name for name in NAMES if failure(name) is None]


def failure(name: str) -> str | None:
    """Say in one line why a backend does not work, or return None if it does."""
    if name == "cuda":
        return runtime.failure()
    return _numba_failure() if name == "numba" else None


@functools.cache
def _numba_failure() -> str | None:
    try:
        importlib.import_module("latticemrf.backends.cpu.probe").probe()
    except Exception as error:  # a broken install can raise anything
        if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
            return "its steps run only when compiled. Unset NUMBA_DISABLE_JIT"
        return f"{runtime.one_line(error)}. Install it with: pip install --upgrade numba"
    return None
