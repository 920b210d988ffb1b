"""NVRTC's reports show spills and errors."""

import pytest

from tests.emulator.nvrtc import CompileError, compile_kernels
from tests.emulator.specimens import SOURCE

pytestmark = pytest.mark.usefixtures("needs_nvrtc")

# Blocks of 1024 threads leave each 64 registers, and COUNT values must outlive the loop.
CROWDED = """
template <int COUNT>
__global__ void __launch_bounds__(1024) crowded(float* data, int rounds) {
  float values[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) values[i] = data[i * 1024 + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values[i] *= values[(i + 1) % COUNT];
  }
#pragma unroll
  for (int i = 0; i < COUNT; ++i) data[i * 1024 + threadIdx.x] = values[i];
}
"""


@pytest.mark.parametrize("arch", ["sm_75", 90])
def test_the_emulators_specimens_are_real_cuda(arch):
    names = ["affine", "neighbour_sum<none>", "total<none>", "warp_scan"]
    reports = compile_kernels(SOURCE, names, arch)
    assert list(reports) == names
    assert all(report.registers > 0 and report.spill_bytes == 0 for report in reports.values())


def test_a_spill_is_reported_for_its_own_kernel():
    light, heavy = compile_kernels(CROWDED, ["crowded<4>", "crowded<96>"], "sm_75").values()
    assert light.stack_bytes == light.spill_bytes == 0
    assert light.registers < heavy.registers <= 64
    assert heavy.stack_bytes > 0
    assert heavy.spill_bytes > 0


def test_a_compile_error_shows_the_log():
    source = "__global__ void broken(float* out) { *out = INFINITY; }"
    with pytest.raises(CompileError, match=r"(?s)sm_75.*source\.cu\(1\).*INFINITY"):
        compile_kernels(source, ["broken"], "sm_75")
