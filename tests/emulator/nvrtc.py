"""Compile kernels with NVIDIA's own compiler, which needs no GPU, and report what they use."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tests.emulator.build import CompileError

__all__ = ["CompileError", "Resources", "compile_kernels", "unavailable"]

CUPY_OPTIONS = ("--std=c++17", "-ftz=true", "--device-as-default-execution-space")


@dataclass(frozen=True)
class Resources:
    """What one thread of a kernel needs. `spill_bytes` adds the spills' stores and loads."""

    registers: int
    stack_bytes: int
    spill_bytes: int


@functools.cache
def unavailable() -> str | None:
    """Return why NVRTC cannot be used here, or None if it can."""
    try:
        _call("nvrtcVersion")
    except Exception as error:  # each release of the bindings has its own for a missing library
        return f"NVRTC needs the cuda-bindings and nvidia-cuda-nvrtc packages: {error}"
    return None


def compile_kernels(
    source: str, name_expressions: Iterable[str], arch: str | int, options: Iterable[str] = ()
) -> dict[str, Resources]:
    """Compile `source` as CuPy would for `arch`, such as "sm_75" or 75.

    Raises CompileError with the compiler's log if that fails.
    """
    names = list(name_expressions)
    target = f"sm_{str(arch).removeprefix('sm_')}"
    flags = [*CUPY_OPTIONS, *options, f"--gpu-architecture={target}", "--ptxas-options=-v"]
    if tuple(_call("nvrtcVersion")) >= (12, 9):
        flags.append("--no-cache")  # a cached result comes without the assembler's report
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"source.cu", 0, [], [])
    try:
        for name in names:
            _call("nvrtcAddNameExpression", program, name.encode())
        try:
            _call("nvrtcCompileProgram", program, len(flags), [flag.encode() for flag in flags])
        except RuntimeError as error:
            raise CompileError(f"{error} for {target}:\n{_log(program)}") from None
        log = _log(program)
        return {
            name: _resources(log, _call("nvrtcGetLoweredName", program, name.encode())[0].decode())
            for name in names
        }
    finally:
        _call("nvrtcDestroyProgram", program)


def _call(function: str, *args: Any) -> list[Any]:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, function)(*args)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{function} failed with {status.name}")
    return results


def _log(program: Any) -> str:
    (size,) = _call("nvrtcGetProgramLogSize", program)
    log = bytearray(size)
    _call("nvrtcGetProgramLog", program, log)
    return log.rstrip(b"\0").decode(errors="replace")


def _resources(log: str, symbol: str) -> Resources:
    report = re.search(
        rf"Function properties for {re.escape(symbol)}\s.*?(\d+) bytes stack frame, "
        r"(\d+) bytes spill stores, (\d+) bytes spill loads.*?Used (\d+) registers",
        log,
        re.DOTALL,
    )
    if report is None:
        raise RuntimeError(f"the log has no report on {symbol}:\n{log}")
    stack, stores, loads, registers = map(int, report.groups())
    return Resources(registers, stack, stores + loads)
