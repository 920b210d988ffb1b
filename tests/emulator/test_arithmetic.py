"""The mode in which the emulator rounds as a card does."""

import numpy as np
import pytest

from tests.emulator import Kernel

SOURCE = """
__global__ void round_some(const float* x, float* out) {
  int i = threadIdx.x, n = blockDim.x;
  float value = x[i], other = x[n - 1 - i];
  out[i] = value * value - 1.f;
  out[n + i] = __fmul_rn(other, other) - 1.f;
  out[2 * n + i] = __expf(-8.f * value);
  out[3 * n + i] = __logf(value);
}
"""
VALUES = np.linspace(0.5, 2, 256, dtype=np.float32)


@pytest.mark.parametrize("mode", ["", "card"])
def test_fusing_and_the_fast_functions(emulated, mode, monkeypatch):
    monkeypatch.setenv("LATTICEMRF_EMULATOR_ARITHMETIC", mode)
    out, exact = emulated.zeros((4, 256), np.float32), VALUES.astype(np.float64)
    Kernel(SOURCE, "round_some")((1,), (256,), (emulated.asarray(VALUES), out))
    out = out.get()
    fused, unfused = (exact**2 - 1).astype(np.float32), VALUES * VALUES - np.float32(1)
    assert (fused != unfused).any()
    np.testing.assert_array_equal(out[0], fused if mode else unfused)
    np.testing.assert_array_equal(out[1], unfused[::-1])
    ulps = abs(out[2] - np.exp(-8 * exact)) / np.spacing(out[2])
    log_errors = abs(out[3] - np.log(exact))
    # The bounds of the CUDA programming guide.
    assert (ulps <= 2 + np.floor(1.173 * 8 * exact)).all()
    assert log_errors.max() <= 2**-21.41
    assert (ulps.max() > 2, log_errors.max() > 2**-23) == (bool(mode),) * 2
