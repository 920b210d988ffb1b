"""A launch that CuPy would let through as silent garbage is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.emulator import Kernel, KernelError
from tests.emulator.fake_cupy import counters, cupy
from tests.emulator.specimens import LINE, SOURCE, specimen

pytestmark = pytest.mark.usefixtures("needs_emulator")


@pytest.fixture
def arguments():
    """Valid arguments of `affine`."""
    line = np.array([(2.0, 3, 1)], LINE)
    return [cupy.arange(4, dtype="f4"), cupy.ones(4, "f4"), cupy.zeros(4, "f4"), line, np.single(5)]


def test_structs_and_scalars_pass_by_value(arguments):
    cupy.RawModule(code=SOURCE).get_function("affine")((1,), (8,), tuple(arguments))
    assert_array_equal(arguments[2].get(), [0, 15, 25, 35])


@pytest.mark.parametrize("absent", [np.uintp(0), cupy.empty(0, "f4")])
def test_zero_and_empty_arrays_are_null_pointers(arguments, absent):
    arguments[1] = absent
    specimen("affine")((1,), (8,), tuple(arguments))
    assert_array_equal(arguments[2].get(), [0, 10, 20, 30])


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, cupy.zeros(4, "i4"), "device array of float32, not a device array of int32"),
        (0, np.zeros(4, "f4"), "not a host array"),
        (0, np.zeros(1, "f4"), "not a host array"),
        (0, cupy.zeros(8, "f4")[::2], "not C-contiguous"),
        (1, None, "not None"),
        (1, 0, "not a Python int, which CuPy passes as int64"),
        (3, np.zeros(1, LINE)[0], "a struct of 16 bytes, .* not void"),
        (3, np.zeros(2, LINE), "of size 2"),
        (3, np.zeros(1, "f4,i4,i4"), "a struct of 16 bytes, .* of 12-byte structs"),
        (3, None, "not None"),
        (4, 5.0, "scalar of float32, not a Python float, which CuPy passes as float64"),
        (4, np.int32(5), "scalar of float32, not int32"),
        (4, cupy.ones((), "f4"), "scalar of float32, not a device array"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, position, value, message):
    arguments[position] = value
    with pytest.raises(TypeError, match=f"affine: argument {position} .*{message}"):
        specimen("affine")((1,), (8,), tuple(arguments))


def test_a_wrong_number_of_arguments_is_refused(arguments):
    with pytest.raises(TypeError, match="affine takes 5 arguments, not 4"):
        specimen("affine")((1,), (8,), tuple(arguments[:-1]))


def test_python_scalars_are_64_bits():
    source = "__global__ void add(double* out, long long a, double b, bool c) { *out = a + b + c; }"
    result = cupy.empty(1)
    Kernel(source, "add")((1,), (1,), (result, 2**40, 0.5, True))
    assert result.item() == 2**40 + 1.5


@pytest.mark.parametrize(
    ("grid", "block", "error", "message"),
    [
        ((0,), (1,), ValueError, r"grid \(0,\) is not between"),
        ((1, 65536), (1,), ValueError, "grid .* is not between"),
        ((1,), (1, 1, 65), ValueError, "block .* is not between"),
        ((1,), (64, 32), ValueError, "block .* over 1024 threads"),
        (1, (1,), TypeError, "grid must be a tuple"),
    ],
)
def test_a_wrong_shape_is_refused(arguments, grid, block, error, message):
    with pytest.raises(error, match=f"affine: {message}"):
        specimen("affine")(grid, block, tuple(arguments))


def test_over_48_kib_of_shared_memory_needs_opting_in(arguments):
    kernel = Kernel(SOURCE, "affine")
    kernel((1,), (1,), tuple(arguments), shared_mem=48 << 10)
    with pytest.raises(KernelError, match="49153 bytes of shared memory exceed"):
        kernel((1,), (1,), tuple(arguments), shared_mem=(48 << 10) + 1)
    kernel.max_dynamic_shared_size_bytes = 64 << 10
    kernel((1,), (1,), tuple(arguments), shared_mem=64 << 10)


def test_static_shared_memory_counts_towards_the_limit():
    arguments = (cupy.ones(1, "f4"), cupy.empty(1, "f4"), np.int32(1), np.int32(1))
    with pytest.raises(KernelError, match="shared memory exceed"):
        specimen("neighbour_sum<none>")((1,), (16, 16), arguments, shared_mem=48 << 10)


def test_a_mangled_kernel_needs_a_name_expression():
    module = cupy.RawModule(code=SOURCE, name_expressions=["total<none>"])
    assert module.get_function("total<none>").name == "total<none>"
    for name in ("total<plain_add>", "checkerboard"):
        with pytest.raises(cupy.cuda.driver.CUDADriverError, match=name):
            module.get_function(name)


def test_options_define_macros():
    source = 'extern "C" __global__ void store(int* out) { *out = VALUE; }'
    result = cupy.empty(1, "i4")
    cupy.RawKernel(source, "store", ("--std=c++17", "-DVALUE=7"))((1,), (1,), (result,))
    assert result.item() == 7


def test_launches_are_counted_by_name(arguments):
    counters.reset()
    for _ in range(3):
        specimen("affine")((1,), (8,), tuple(arguments))
    assert counters.launches == {"affine": 3}
    assert counters.to_device.count == counters.to_host.count == 0
