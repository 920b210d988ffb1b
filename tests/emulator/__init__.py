"""Run CUDA kernels and the code that launches them, without a GPU.

g++ compiles the unchanged .cu text against the headers in `native/`. The runtime there runs a
block's threads as fibers in shuffled order, and checks every load and store for races, bounds,
alignment and unwritten shared memory. `fake_cupy.cupy` offers this behind CuPy's interface, and
`nvrtc` compiles the same text with the real compiler.

Limits
------
- Blocks run one after another and threads switch only where they wait, so a spin-wait hangs.
- There is no `half`, inline PTX, texture, cooperative group or `__threadfence`.
- Dynamic shared memory must be named `smem`, in a kernel outside any namespace.
- A kernel may touch only the arrays among its arguments, not pointers held in a struct.
- A struct is checked by its size alone, and `__launch_bounds__` is not checked.
- Reads of unwritten global memory are not reported; `cupy.empty` poisons it instead.
- An overrun through a pointer, from one array or shared variable into another, is not reported.
- There are two devices, but no streams: every launch has ended when it returns.
- Arithmetic is the host's: no fused multiply-add, and an accurate `__expf` and `__logf`. With
  LATTICEMRF_EMULATOR_ARITHMETIC=card, g++ fuses what it can, which need not be what NVRTC fuses,
  and those two err as far as CUDA documents, though not in a card's own bits.
- On x86-64 subnormal numbers are flushed to zero, doubles included; elsewhere they are kept.
"""

from tests.emulator.build import CompileError, unavailable
from tests.emulator.kernel import Kernel, KernelError

__all__ = ["CompileError", "Kernel", "KernelError", "unavailable"]
