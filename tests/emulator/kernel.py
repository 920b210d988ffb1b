"""Load one kernel, and launch it as CuPy's RawKernel does."""

import ctypes
import functools
import math
import struct
import threading
import zlib
from pathlib import Path
from typing import Any

from tests.emulator import arguments, build
from tests.emulator.counters import counters

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
DEFAULT_SHARED_BYTES = 48 << 10
# What sm_75 allows a kernel that opts in. Newer GPUs allow more.
MAX_SHARED_BYTES = 64 << 10

_LAUNCH = struct.Struct("PPNNNQ3I3I")  # as in runtime.h

# The runtime keeps a launch's state in globals.
_launch_lock = threading.Lock()


class KernelError(RuntimeError):
    """A kernel did something that is undefined on a GPU."""


class Kernel:
    """The kernel `name` of the CUDA C++ text `source`; `name` may hold template arguments.

    Of the compiler's `options`, only -D and -U have an effect. `portable_fibers` selects the slow
    fibers that processors other than x86-64 always use.
    """

    def __init__(
        self,
        source: str,
        name: str,
        options: tuple[str, ...] = (),
        *,
        portable_fibers: bool = False,
    ) -> None:
        self.name = name
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES
        runtime = build.runtime_library(portable_fibers)
        self._runtime = _load_runtime(runtime)
        self._path = build.kernel_library(source, name, options, runtime)
        library = ctypes.CDLL(str(self._path))
        library.emulator_signature.restype = ctypes.POINTER(arguments.RawParameter)
        self._signature = arguments.read_signature(library.emulator_signature())
        self._entry_points = [
            ctypes.cast(function, ctypes.c_void_p).value
            for function in (library.emulator_run_thread, library.emulator_touch_shared)
        ]
        self.is_extern_c = hasattr(library, name)

    def __call__(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        args: tuple[Any, ...],
        *,
        shared_mem: int = 0,
        seed: int | None = None,
    ) -> None:
        """Run the kernel to its end. `seed` picks the order of its blocks and threads."""
        grid = self._dimensions("grid", grid, MAX_GRID)
        block = self._dimensions("block", block, MAX_BLOCK)
        if math.prod(block) > MAX_THREADS:
            raise ValueError(f"{self.name}: block {block} has over {MAX_THREADS} threads")
        if shared_mem < 0:
            raise ValueError(f"{self.name}: shared_mem is negative")
        values, arrays = arguments.pack(self.name, self._signature, args)
        if seed is None:
            # Varies with the shape of the launch, and not with which tests ran before.
            seed = zlib.crc32(repr((grid, block)).encode())
        shared_limit = max(self.max_dynamic_shared_size_bytes, DEFAULT_SHARED_BYTES)
        shared_limit = min(shared_limit, MAX_SHARED_BYTES)
        launch = _LAUNCH.pack(
            *self._entry_points, shared_mem, shared_limit, len(arrays), seed, *grid, *block
        )
        with _launch_lock:
            counters.launches[self.name] += 1
            error = self._runtime.emulator_launch(launch, b"".join(arrays), values)
            if error is None:
                return
            offset = self._runtime.emulator_fault_offset()
        lines = "".join(f"\n  at {line}" for line in build.source_lines(self._path, offset))
        raise KernelError(f"{self.name}: {error.decode()}{lines}")

    def _dimensions(self, what: str, sizes: Any, limits: tuple[int, ...]) -> tuple[int, ...]:
        if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
            raise TypeError(f"{self.name}: {what} must be a tuple of 1 to 3 sizes, not {sizes!r}")
        x, y, z = (*sizes, 1, 1)[:3]
        # CuPy turns a size of 0 into 1, which runs a block that nobody asked for.
        if not (1 <= x <= limits[0] and 1 <= y <= limits[1] and 1 <= z <= limits[2]):
            raise ValueError(f"{self.name}: {what} {sizes} is not between 1 and {limits}")
        return x, y, z


@functools.cache
def _load_runtime(path: Path) -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(path))
    runtime.emulator_launch.argtypes = [ctypes.c_char_p] * 3
    runtime.emulator_launch.restype = ctypes.c_char_p
    runtime.emulator_fault_offset.restype = ctypes.c_size_t
    return runtime
