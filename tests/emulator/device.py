"""The one emulated GPU, behind the names of `cupy.cuda`."""

from dataclasses import dataclass
from typing import Any, Self

from tests.emulator.counters import counters


@dataclass
class Memory:
    """What the device reports. Tests may lower `free`; allocations do not."""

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
    if index != 0:
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")


class Device:
    """As in CuPy, a device that does not exist is refused on use, not on construction."""

    def __init__(self, device: "int | Device | None" = None) -> None:
        self.id = 0 if device is None else int(device)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>"

    def __enter__(self) -> Self:
        return self.use()

    def __exit__(self, *exception: object) -> None:
        pass

    def use(self) -> Self:
        _check_device(self.id)
        return self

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
