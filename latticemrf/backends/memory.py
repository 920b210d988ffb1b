"""Refuse work that cannot fit in memory, before it starts."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from latticemrf.backends.cuda.sharing import torch_on_gpu

# Jobs under this many bytes are not checked, since asking the system would take longer.
_ALWAYS_FITS = 1 << 26
_MEMINFO = Path("/proc/meminfo")
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class TooLargeError(MemoryError, ValueError):
    """The input asks for more memory than there is."""


class GPUTooSmallError(TooLargeError):
    """The host may still have room."""


def is_of_gpu(error: MemoryError) -> bool:
    """Tell whether it is a GPU's memory that is short. CuPy's error is known by its name."""
    return isinstance(error, GPUTooSmallError) or type(error).__name__ == "OutOfMemoryError"


def require_memory(xp: Any, n_bytes: float, purpose: str) -> None:
    """Raise unless `n_bytes` can fit on the host, or on the current GPU if `xp` is CuPy."""
    if n_bytes < _ALWAYS_FITS:
        return
    if xp is np:
        room, place, error = _host_bytes(), "the free memory is", TooLargeError
    else:
        room, place, error = _gpu_bytes(xp, n_bytes), "the GPU's free memory is", GPUTooSmallError
    if n_bytes > room:
        raise error(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB of memory, but {place} {room / 1e9:,.1f} GB"
        )


def _gpu_bytes(cupy: Any, wanted: float) -> float:
    # Neither library can use the other's idle blocks, so when room is short both give them up.
    if wanted > cupy.cuda.Device().mem_info[0] and (torch := torch_on_gpu()):
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
    return float(cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes())


def _host_bytes() -> float:
    if not hasattr(os, "sysconf"):  # Windows does not overcommit, so allocation fails at once
        return np.inf
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if _MEMINFO.exists():
        spare = re.findall(r"(?:MemAvailable|SwapFree): +(\d+) kB", _MEMINFO.read_text())
        physical = 1024 * sum(map(int, spare)) or physical
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(physical, int(limit)) if limit.isdigit() else physical
