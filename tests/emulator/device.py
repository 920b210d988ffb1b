"""The two emulated GPUs, behind the names of `cupy.cuda`."""

import threading
import weakref
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tests.emulator.counters import counters

N_DEVICES = 2


@dataclass
class Memory:
    """What each device reports. Tests may lower `free`; allocations do not."""

    free: int = 4 << 30
    total: int = 4 << 30


memory = Memory()


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    def __init__(self, size: int, total: int, limit: int = 0) -> None:
        super().__init__(
            f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes)."
        )


def check_allocation(size: int) -> None:
    if size > memory.free:
        raise OutOfMemoryError(size, memory.total - memory.free)


def _check_device(index: int) -> None:
    if index not in range(N_DEVICES):
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")


class _Thread(threading.local):
    """As in CUDA, each thread has its own current device, which starts as the first."""

    def __init__(self) -> None:
        self.devices = [0]


_thread = _Thread()
# The device of each allocation, by the id of the NumPy array that owns it.
_homes: dict[int, int] = {}


def current() -> int:
    return _thread.devices[-1]


def _owner(host: np.ndarray) -> np.ndarray:
    while isinstance(host.base, np.ndarray):
        host = host.base
    return host


def claim(host: np.ndarray) -> None:
    """Put the memory of `host` on the current device, unless it is on one already."""
    owner = _owner(host)
    if id(owner) not in _homes:
        _homes[id(owner)] = current()
        weakref.finalize(owner, _homes.pop, id(owner))


def home(host: np.ndarray) -> int:
    """Return the device that holds `host`. Host memory can be read from the current one."""
    return _homes.get(id(_owner(host)), current())


def check_reach(value: Any) -> None:
    """Refuse arrays on another device. CuPy does so unless the two are linked, and then warns."""
    if isinstance(value, list | tuple):
        for item in value:
            check_reach(item)
    elif isinstance(value, np.ndarray) and home(value) != current():
        raise ValueError(
            f"The device where the array resides ({home(value)}) is different from the current "
            f"device ({current()})."
        )


class Device:
    """As in CuPy, a device that does not exist is refused on use, not on construction."""

    def __init__(self, device: "int | Device | None" = None) -> None:
        self.id = current() if device is None else int(device)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"

    def __enter__(self) -> Self:
        _check_device(self.id)
        _thread.devices.append(self.id)
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.devices.pop()

    def synchronize(self) -> None:
        _check_device(self.id)
        counters.synchronisations += 1

    @property
    def mem_info(self) -> tuple[int, int]:
        _check_device(self.id)
        return memory.free, memory.total

    @property
    def compute_capability(self) -> str:
        return "75"


class Stream:
    """Launches end before they return, so there is never anything to wait for."""

    def synchronize(self) -> None:
        counters.synchronisations += 1


class MemoryPool:
    """A pool that keeps nothing."""

    def free_bytes(self) -> int:
        return 0

    def free_all_blocks(self) -> None:
        pass


def properties(index: int) -> dict[str, Any]:
    _check_device(index)
    return {
        "name": b"CUDA emulator",
        "major": 7,
        "minor": 5,
        "multiProcessorCount": 2,
        "totalGlobalMem": memory.total,
        "warpSize": 32,
        "maxThreadsPerBlock": 1024,
        "sharedMemPerBlock": 48 << 10,
        "sharedMemPerBlockOptin": 64 << 10,
    }
