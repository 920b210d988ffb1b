"""Share a GPU with torch: its current stream, and its pool of memory."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from latticemrf.backends.cuda import runtime


@contextmanager
def torch_stream(device: Any) -> Iterator[None]:
    """Queue CuPy's work with torch's on a torch device. Off CUDA, do nothing."""
    if device.type != "cuda" or runtime.failure() is not None:
        yield
        return
    with runtime.cupy().cuda.Device(device.index), beside_torch(device.index, linked=False):
        yield


@contextmanager
def beside_torch(gpu: int, *, linked: bool) -> Iterator[None]:
    """Use torch's stream on a GPU, and its allocator. The current device does not change.

    If `linked`, that work waits for what CuPy's own stream holds, and the other way round after.
    """
    cupy, torch = runtime.cupy(), sys.modules["torch"]
    with cupy.cuda.Device(gpu):
        before = cupy.cuda.get_current_stream()
        stream = _borrow(cupy, gpu, torch.cuda.current_stream(gpu).cuda_stream)
        if linked:
            stream.wait_event(before.record())
        stream.use()
    try:
        with cupy.cuda.using_allocator(functools.partial(_allocate, cupy, torch)):
            yield
    finally:
        with cupy.cuda.Device(gpu):
            before.use()
            if linked:
                before.wait_event(stream.record())


def _allocate(cupy: Any, torch: Any, size: int) -> Any:
    gpu = cupy.cuda.runtime.getDevice()
    # Not torch.empty, which a tracing or deterministic mode would fake or fill.
    owner = torch.UntypedStorage(size, device=torch.device("cuda", gpu))
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(owner.data_ptr(), size, owner, gpu), 0)


def torch_on_gpu() -> Any:
    """Return torch if it has started CUDA, and else None."""
    torch = sys.modules.get("torch")
    return torch if hasattr(torch, "cuda") and torch.cuda.is_initialized() else None  # type: ignore[union-attr]


def release_pool_for_torch() -> None:
    """Give CuPy's idle memory back to the driver, if torch may need it."""
    if "cupy" in sys.modules and torch_on_gpu() and runtime.failure() is None:
        runtime.cupy().get_default_memory_pool().free_all_blocks()


@dataclass(frozen=True)
class _Foreign:
    """The CUDA stream protocol, which the streams of older versions of torch lack."""

    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


# Every wrapper is kept, so that no finaliser of CuPy can destroy the stream. torch takes its
# streams from a small pool.
_borrowed: dict[tuple[Any, int, int], Any] = {}
_lock = threading.Lock()


def _borrow(cupy: Any, device: int, address: int) -> Any:
    with _lock:
        key = cupy, device, address
        if key not in _borrowed:
            _borrowed[key] = cupy.cuda.Stream.from_external(_Foreign(address))
        return _borrowed[key]
