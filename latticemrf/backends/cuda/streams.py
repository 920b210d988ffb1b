"""Make CuPy launch on torch's current stream."""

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
    cupy, address = runtime.cupy(), sys.modules["torch"].cuda.current_stream(device).cuda_stream
    with cupy.cuda.Device(device.index), _borrow(cupy, device.index, address):
        yield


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
