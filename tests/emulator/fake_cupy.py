"""`cupy`, a stand-in to put in `sys.modules["cupy"]`, whose kernels run on the emulator.

It offers only names that CuPy has, and where the two differ it is the stricter. `counters` holds
its launches, operations and transfers, and `memory` what its devices report as free.
"""

from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from tests.emulator import creation, device
from tests.emulator.build import CompileError
from tests.emulator.counters import counters
from tests.emulator.device import memory
from tests.emulator.device_array import FUNCTIONS, ndarray
from tests.emulator.functions import make_functions
from tests.emulator.kernel import Kernel

__all__ = ["counters", "cupy", "memory"]

# CuPy takes these from NumPy as they are.
_FROM_NUMPY = """
    bool bool_ broadcast_shapes can_cast complex64 complex128 dtype e euler_gamma finfo float16
    float32 float64 floating generic iinfo inexact inf int8 int16 int32 int64 int_ integer intp
    isscalar issubdtype nan ndindex newaxis number pi promote_types s_ signedinteger uint8 uint16
    uint32 uint64 uintp unsignedinteger
"""


class CUDADriverError(RuntimeError):
    pass


class RawModule:
    """CUDA C++ text. As in CuPy, nothing is compiled until a kernel is asked for."""

    def __init__(
        self,
        *,
        code: str,
        options: tuple[str, ...] = (),
        name_expressions: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(options, tuple):
            raise TypeError(f"options must be a tuple, not {type(options).__name__}")
        self.code = code
        self.options = options
        self.name_expressions = tuple(name_expressions or ())

    def get_function(self, name: str) -> Kernel:
        if name in self.name_expressions:
            return Kernel(self.code, name, self.options)
        if name.isidentifier() and (kernel := Kernel(self.code, name, self.options)).is_extern_c:
            return kernel
        raise CUDADriverError(
            f'CUDA_ERROR_NOT_FOUND: {name} is neither extern "C" nor among the name_expressions'
        )


def _raw_kernel(code: str, name: str, options: tuple[str, ...] = ()) -> Kernel:
    return RawModule(code=code, options=options).get_function(name)


def _get_array_module(*arrays: Any) -> ModuleType:
    return cupy if any(isinstance(array, ndarray) for array in arrays) else np


def _module(name: str, /, **members: Any) -> ModuleType:
    module = ModuleType(name)
    # importlib.util.find_spec raises for a loaded module that has no spec.
    module.__spec__ = ModuleSpec(name, loader=None)
    vars(module).update(members)
    return module


FUNCTIONS.update(make_functions(), **{name: getattr(creation, name) for name in creation.__all__})

cupy = _module(
    "cupy",
    __version__="14.2.0",
    __package__=__name__,  # so that `fake_cupyx` stands for `cupyx`
    ndarray=ndarray,
    RawKernel=_raw_kernel,
    RawModule=RawModule,
    get_array_module=_get_array_module,
    get_default_memory_pool=device.MemoryPool,
    is_available=lambda: True,
    cuda=_module(
        "cupy.cuda",
        Device=device.Device,
        get_current_stream=device.Stream,
        is_available=lambda: True,
        compiler=_module("cupy.cuda.compiler", CompileException=CompileError),
        driver=_module("cupy.cuda.driver", CUDADriverError=CUDADriverError),
        memory=_module("cupy.cuda.memory", OutOfMemoryError=device.OutOfMemoryError),
        runtime=_module(
            "cupy.cuda.runtime",
            CUDARuntimeError=device.CUDARuntimeError,
            deviceSynchronize=device.Device().synchronize,
            driverGetVersion=lambda: 13000,
            getDevice=device.current,
            getDeviceCount=lambda: device.N_DEVICES,
            getDeviceProperties=device.properties,
            memGetInfo=lambda: (memory.free, memory.total),
            runtimeGetVersion=lambda: 13000,
        ),
    ),
    **FUNCTIONS,
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
)
