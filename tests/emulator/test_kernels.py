"""Correct kernels match NumPy and raise no alarm, and every planted fault is caught."""

import platform
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy import int32
from numpy.testing import assert_allclose, assert_array_equal

from tests.emulator import CompileError, Kernel, KernelError
from tests.emulator.fake_cupy import cupy
from tests.emulator.specimens import LINE, SOURCE, specimen

pytestmark = pytest.mark.usefixtures("needs_emulator")

SEEDS = range(5)


def neighbour_sum(fault, shape, seed=0):
    image = np.random.default_rng(0).integers(99, size=shape).astype(np.float32)
    sums = cupy.empty(shape, np.float32)
    grid = (-(-shape[1] // 16), -(-shape[0] // 16))
    arguments = (cupy.asarray(image), sums, *map(int32, shape))
    specimen(f"neighbour_sum<{fault}>")(grid, (16, 16), arguments, seed=seed)
    padded = np.pad(image, 1)
    return sums.get(), padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def total(fault, shared_mem=512, seed=0, portable_fibers=False):
    values = np.random.default_rng(seed).integers(99, size=3 * 4 * 128, dtype=int32)
    result = cupy.zeros(1, int32)
    kernel = specimen(f"total<{fault}>", portable_fibers)
    kernel((4,), (128,), (cupy.asarray(values), result, int32(3)), shared_mem=shared_mem, seed=seed)
    return result.item(), values.sum()


def checkerboard(size, seed=0):
    ring = cupy.arange(size, dtype=np.int8)
    specimen("checkerboard")(((size + 1) // 2,), (1,), (ring, int32(size), int32(0)), seed=seed)
    return ring.get()


def copy_vectors(skip, seed=0):
    copy = cupy.empty(128, np.float32)
    arguments = (cupy.arange(132, dtype=np.float32), copy, int32(skip))
    specimen("copy_vectors")((1,), (32,), arguments, seed=seed)
    return copy.get()


def run_statement(statement, threads=32):
    """Run one statement, with `t` the thread's index and `data` holding 0, 1, 2 and so on."""
    source = f"__global__ void snippet(int* data, int zero) {{ int t = threadIdx.x; {statement} }}"
    data = cupy.arange(threads, dtype=int32)
    Kernel(source, "snippet")((1,), (threads,), (data, int32(0)))
    return data.get()


@pytest.mark.parametrize("seed", SEEDS)
def test_static_shared_memory(seed):
    assert_array_equal(*neighbour_sum("none", (21, 35), seed))


@pytest.mark.parametrize("portable_fibers", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_dynamic_shared_memory_and_atomics(seed, portable_fibers):
    assert_array_equal(*total("none", seed=seed, portable_fibers=portable_fibers))


def test_blocks_may_write_neighbouring_bytes():
    assert_array_equal(checkerboard(6), [6, 1, 4, 3, 8, 5])


def test_shuffles_and_ballots():
    costs = np.random.default_rng(0).integers(99, size=(4, 32)).astype(np.float32)
    least, lanes, sums = cupy.empty(4, "f4"), cupy.empty(4, "i4"), cupy.empty((4, 32), "f4")
    specimen("warp_scan")((1,), (32, 4), (cupy.asarray(costs), least, lanes, sums))
    assert_array_equal(least.get(), costs.min(axis=1))
    assert_array_equal(lanes.get(), costs.argmin(axis=1))
    assert_array_equal(sums.get(), costs.cumsum(axis=1))


def test_a_short_warp_may_use_the_full_mask():
    statement = "int next = data[t ^ 1]; __syncwarp(); data[t] = next;"
    assert_array_equal(run_statement(statement, threads=38), np.arange(38) ^ 1)


def test_barriers_count_votes():
    assert_array_equal(run_statement("data[t] = __syncthreads_count(t % 4 == 0);", 64), 16)


def test_vector_types():
    assert_array_equal(copy_vectors(4), np.arange(4, 132))
    values = cupy.arange(-8, 8, dtype=np.int8)
    specimen("negate_bytes")((1,), (4,), (values,))
    assert_array_equal(values.get(), -np.arange(-8, 8))


def test_arithmetic():
    results, word = cupy.empty(8, "f4"), cupy.full(1, 0xDEADBEEF, "u4")
    specimen("arithmetic")((1,), (1,), (cupy.asarray([-1.5, 4], "f4"), results, word))
    expected = [-1.5, 4, 1.5, -4, np.exp(-1.5), np.log(4), -0.375, 1.5]
    assert_allclose(results.get(), expected, rtol=1e-6)
    assert word.item() == 0xDEADBEEF * 0xD2511F53 >> 32


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 flushes to zero")
def test_subnormals_are_flushed_in_kernels_only():
    values = cupy.full(1, 1e-30, "f4")
    arguments = (values, np.uintp(0), values, np.array((1e-10, 1, 0), LINE), np.float32(1))
    specimen("affine")((1,), (1,), arguments)
    assert values.item() == 0
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_the_seed_shuffles_blocks_and_threads():
    def order(seed):
        threads = cupy.empty(64, int32)
        specimen("record_order")((8,), (8,), (cupy.zeros(1, int32), threads), seed=seed)
        return threads.get()

    assert_array_equal(order(1), order(1))
    assert_array_equal(np.sort(order(1)), np.arange(64))
    assert (order(1) // 8 != order(2) // 8).any()
    assert (order(1) % 8 != order(2) % 8).any()


def test_threads_may_launch_at_once():
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda seed: total("none", seed=seed), range(16)))
        sums = list(pool.map(lambda seed: neighbour_sum("none", (20, 20), seed), range(16)))
    for found, expected in totals + sums:
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("run", "arguments", "message"),
    [
        (neighbour_sum, ("no_barrier", (16, 16)), "unwritten shared|race on shared memory"),
        (neighbour_sum, ("short_fill", (16, 16)), "read of unwritten shared memory"),
        (neighbour_sum, ("early_return", (8, 16)), "128 of 256 threads wait .* never arrive"),
        (neighbour_sum, ("overrun", (16, 15)), "write of 4 bytes, at byte 960 .* in argument 1"),
        (total, ("no_second_barrier",), "race on shared memory"),
        (total, ("no_syncwarp",), "race on shared memory"),
        (total, ("plain_add",), "race on argument 1, .* by another block"),
        (total, ("none", 508), "write beyond the 508 bytes of dynamic shared memory"),
        (checkerboard, (7,), "race on argument 0, .* by another block"),
        (copy_vectors, (1,), "misaligned access"),
        (copy_vectors, (8,), "out-of-bounds read .* in argument 0"),
    ],
)
def test_a_planted_fault_is_caught_in_any_order(run, arguments, message):
    for seed in SEEDS:
        with pytest.raises(KernelError, match=f"^{run.__name__}.*({message})"):
            run(*arguments, seed=seed)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("data[0] = 1;", "race on argument 0, byte 0: write after a write by thread"),
        ("if (t) atomicAdd(data, 1); else data[0] = 0;", "race on argument 0"),
        ("data[t] = __shfl_sync(~0u, data[t ^ 1], t);", "write after a read by thread"),
        ("int x = data[t ^ 16]; __syncwarp(0xffffu << (t & 16)); data[t] = x;", "race"),
        ("if (t) __syncthreads();\nelse __syncthreads();", "divergent barriers at lines . and ."),
        ("if (t < 31) __syncwarp();", "31 of 32 threads wait"),
        ("__syncwarp(1);", "not in its own mask"),
        ("if (t < 16) data[t] = __shfl_sync(0xffff, t, 20);", "lane 20, outside the mask"),
        ("if (t) __syncwarp(); else __ballot_sync(~0u, 1);", "lanes disagree"),
        ("__shared__ int s[31]; s[t] = t; data[t] = s[t];", "index into a fixed-size array"),
        ("int own[4] = {}; data[t] = own[t];", "index into a fixed-size array"),
        ("data[t - 1] = 0;", "at byte -4 of the 128 in argument 0"),
        ("data[t] = (zero ? data : nullptr)[t];", "read through a null pointer"),
        ("data[t] = t / zero;", "division by zero"),
        ("data[t] = 1u << (t + 1);", "shift by"),
        ("data[t] = int(t * 1e9f);", "cast of a float"),
    ],
)
def test_a_faulty_statement_is_caught(statement, message):
    with pytest.raises(KernelError, match=f"^snippet: block .*{message}"):
        run_statement(statement)


def test_overlapping_arguments_race():
    values = cupy.zeros(132, np.float32)
    with pytest.raises(KernelError, match="race on argument 0"):
        specimen("copy_vectors")((1,), (32,), (values[4:], values[:128], int32(0)))


def test_a_write_to_a_const_argument_is_caught():
    kernel = Kernel("__global__ void cheat(const int* data) { *(int*)data = 1; }", "cheat")
    with pytest.raises(KernelError, match="write to argument 0, which is const"):
        kernel((1,), (1,), (cupy.zeros(1, int32),))


@pytest.mark.skipif(shutil.which("addr2line") is None, reason="needs addr2line")
def test_a_fault_names_its_line():
    line = SOURCE[: SOURCE.index("*result += sum")].count("\n") + 1
    with pytest.raises(KernelError, match=rf"at source\.cu:{line}$"):
        total("plain_add")


def test_a_fault_leaves_the_emulator_usable():
    with pytest.raises(KernelError):
        total("no_syncwarp")
    assert_array_equal(*total("none"))


def test_a_compile_error_shows_the_log():
    with pytest.raises(CompileError, match=r"(?s)compile snippet.*source\.cu:1.*INFINITY"):
        run_statement("data[t] = INFINITY;")
