"""Count what the sweep kernels ask of an H100, from their machine code. Nothing is run or timed.

It needs no GPU: ``pip install cuda-bindings nvidia-cuda-nvrtc nvidia-cuda-nvdisasm``.
"""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_binary_utility

from latticemrf.backends.cuda.loader import source_of
from latticemrf.grid.packed.cuda.model import THREADS

CUPY_FLAGS = "--std=c++17 -ftz=true --device-as-default-execution-space"
# An H100 SXM has 132 SMs, each issuing for 128 threads a cycle at up to 1.98 GHz.
SLOTS_PER_NANOSECOND = 132 * 128 * 1.98
# Instructions that do not use the half-rate pipe for integers, logic and comparisons.
OTHER_PIPES = re.compile(r"FADD|FMUL|FFMA|HFMA|IMAD|MUFU|LD|ST|U|S2|B")


class Case(NamedTuple):
    title: str
    file: str
    kernel: str
    threads_per_site: float
    compulsory_bytes: float
    target: float | None  # sites a nanosecond
    unused: str = "weights"  # the parameters that are null or 0
    trips: int = 1  # of each innermost loop, on average over the threads
    dynamic_shared_bytes: int = 0


UNDAMPED = "weights changes damping"
MESSAGES = "grid/belief_propagation/strip_messages"
CASES = [
    Case(
        *("Uniform Ising", "grid/gibbs/bit_planes/sweeps", "draw_bits<4>", 1 / 32, 0.25, 900),
        unused="counts tallies",
        trips=3,
    ),
    Case("Binary Gibbs, field", "grid/gibbs/spans", "draw_spin_spans<4>", 1 / 64, 6, 250),
    Case(
        *("Potts Gibbs, 16 labels", "grid/gibbs/updates", "draw_labels<4, true>", 1, 68, None),
        unused="weights counts",
        trips=2,
        dynamic_shared_bytes=4 * 16 * THREADS,
    ),
    Case(
        *("Mean-field, 16 labels", "grid/mean_field/updates", "update_potts_strips<4>", 2, 192, 9),
        unused="weights changes",
    ),
    Case(
        "Sum-product, 32 labels",
        MESSAGES,
        "send_strip_messages<4, true>",
        4,
        1152,
        1.5,
        UNDAMPED,
        4,
    ),
    Case(
        "Min-sum, 32 labels", MESSAGES, "send_strip_messages<4, false>", 4, 1152, 1.5, UNDAMPED, 4
    ),
    Case(
        *("Min-sum, 128 labels", MESSAGES, "send_strip_messages<4, false>", 16, 4608),
        *(750 * 900 / 2e6, UNDAMPED, 4),
    ),
]


def call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(nvrtc, f"nvrtc{function}")(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"nvrtc{function} failed with {status.name}")
    return results[0] if results else None


def disassemble(source: str, kernel: str) -> tuple[str, str]:
    """Return the assembler's report and the SASS for sm_90."""
    nvdisasm = shutil.which("nvdisasm") or find_nvidia_binary_utility("nvdisasm")
    if nvdisasm is None:
        raise SystemExit("nvdisasm is missing: pip install nvidia-cuda-nvdisasm")
    flags = f"{CUPY_FLAGS} -arch=sm_90 --ptxas-options=-v --no-cache".encode().split()
    program = call("CreateProgram", source.encode(), b"source.cu", 0, [], [])
    call("AddNameExpression", program, kernel.encode())
    call("CompileProgram", program, len(flags), flags)
    log, cubin = (bytearray(call(f"Get{part}Size", program)) for part in ("ProgramLog", "CUBIN"))
    call("GetProgramLog", program, log)
    call("GetCUBIN", program, cubin)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "kernel.cubin").write_bytes(cubin)
        return log.decode(), subprocess.check_output([nvdisasm, "--print-code", path], text=True)


def count_instructions(sass: str, trips: int) -> Counter[str]:
    """Count both sides of every branch, and the body of each innermost loop `trips` times."""
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    counts, last_loop_end = Counter[str](), 0
    for line in sass.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(opcodes)
        elif match := re.match(
            r"\s+/\*\w+\*/\s+(?:@\S+ )?(?!NOP)([A-Z][\w.]+)(?:.*`\((.+)\))?", line
        ):
            opcodes.append(match[1])
            if match[1] == "BRA" and labels.get(match[2], -1) >= last_loop_end:
                counts.update(opcodes[labels[match[2]] :] * (trips - 1))
                last_loop_end = len(opcodes)
    return counts + Counter(opcodes)


def issue_slots(counts: Counter[str]) -> int:
    """Return the load on the busiest of the scheduler, the logic pipe and the multiplier."""
    logic = sum(n for name, n in counts.items() if not OTHER_PIPES.match(name))
    products = sum(
        n * (1 + ("WIDE" in name or "HI" in name)) for name, n in counts.items() if "IMAD" in name
    )
    return max(counts.total(), 2 * logic, 2 * products)


def requested_bytes(case: Case) -> int:
    """Add up a thread's global loads and stores, with the unused options compiled out."""
    pins = "".join(f"{name} = 0;" for name in case.unused.split())
    opening = rf"(void {case.kernel.split('<')[0]}\([^{{]*{{)"
    _, sass = disassemble(re.sub(opening, rf"\1{pins}", source_of(case.file)), case.kernel)
    return sum(
        n * int((re.findall(r"\d+", name) or [32])[0]) // 8
        for name, n in count_instructions(sass, case.trips).items()
        if name.startswith(("LDG", "STG"))
    )


def describe(case: Case) -> list[object]:
    log, sass = disassemble(source_of(case.file), case.kernel)
    registers, spilled, shared = (
        sum(map(int, re.findall(rf"(\d+) {what}", log)))
        for what in ("registers", "bytes spill", "bytes smem")
    )
    shared += case.dynamic_shared_bytes
    # An SM has 64 K registers, given out in eights, 228 KiB of shared memory and 2048 threads.
    by_registers = 65536 // (-(-registers // 8) * 8 * THREADS)
    blocks = min(by_registers, (228 << 10) // (shared + 1024), 2048 // THREADS)
    counts = count_instructions(sass, case.trips)
    return [
        *(case.title, registers, spilled, f"{shared:,}", blocks * THREADS // 32),
        *(f"{n * case.threads_per_site:,.0f}" for n in (counts.total(), issue_slots(counts))),
        f"{SLOTS_PER_NANOSECOND / case.target:,.0f}" if case.target else "no target",
        f"{round(requested_bytes(case) * case.threads_per_site, 1):,}",
        f"{case.compulsory_bytes:,}",
    ]


def main() -> None:
    print("NVRTC {}.{}, sm_90. Static counts, not timings.\n".format(*nvrtc.nvrtcVersion()[1:]))
    header = ["Kernel", "Registers", "Spills", "Shared bytes", "Warps per SM", "Instructions"]
    header += ["Slots", "Slots at target", "Bytes requested", "Compulsory bytes"]
    for row in (header, ["---"] * len(header), *map(describe, CASES)):
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
