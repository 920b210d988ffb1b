"""The stand-in computes what NumPy does, refuses what CuPy refuses, and offers nothing more."""

import copy
import json
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.emulator.counters import Transfers
from tests.emulator.fake_cupy import counters, cupy, memory
from tests.emulator.functions import SIGNATURES

HOST = np.array([[3.0, 1.0, 2.0], [0.0, 5.0, 4.0]], np.float32)


def evaluate(expression, xp):
    return eval(expression, {"np": np, "xp": xp, "x": xp.array(HOST), "host": HOST})


@pytest.mark.parametrize(
    "expression",
    [
        "2 * x - x / np.float32(4) + (-x) ** 2",
        "np.float32(2) * x",
        "np.float32(2) < x",
        "~(x > 1) | (x == 5)",
        "x.astype('u4') << 3 >> 1 ^ 5",
        "x @ x.T",
        "x[1, 2]",
        "x[..., None, ::-1]",
        "x[x > 2]",
        "x[xp.asarray([1, 0]), [0, 2]]",
        "x.sum()",
        "x.sum(axis=0, dtype=np.float64, keepdims=True)",
        "x.argmin(-1)",
        "x.clip(1, 3)",
        "x.view('i4').reshape(3, 2).transpose(1, 0).ravel()",
        "np.exp(x)",
        "np.moveaxis(x, 0, -1)",
        "xp.logaddexp(x, 1, out=xp.empty_like(x))",
        "xp.where(x > 2, x, xp.inf)",
        "xp.broadcast_to(x[0], (4, 3))",
        "xp.concatenate([x, xp.roll(x, 1, axis=1)], axis=1)",
        "xp.stack([xp.flip(x, 0), xp.full_like(x, 7)], -1)",
        "xp.pad(x, ((0, 1), (2, 0)), constant_values=9)",
        "xp.take_along_axis(x, xp.argsort(x, axis=1), axis=1)",
        "xp.einsum('ij,kj->ik', x, x)",
        "xp.unique(x // 2, return_counts=True)[1]",
        "xp.histogram(x, bins=2, range=(0, 6))[0]",
        "xp.bincount(x.ravel().astype(int), minlength=8)",
        "xp.median(x)",
        "xp.count_nonzero(x)",
        "xp.asarray([x[0], x[1]])",
        "xp.full((2,), 3)",
    ],
)
def test_results_are_numpys_on_the_device(expression):
    result = evaluate(expression, cupy)
    assert isinstance(result, cupy.ndarray)
    assert_array_equal(result.get(), np.asarray(evaluate(expression, np)), strict=True)


@pytest.mark.parametrize(
    ("expression", "error", "message"),
    [
        ("np.asarray(x)", TypeError, "Implicit conversion"),
        ("np.array([x, x])", TypeError, "Implicit conversion"),
        ("host[xp.asarray([0])]", TypeError, "Implicit conversion"),
        ("host.copy().__setitem__(..., x)", TypeError, "Implicit conversion"),
        ("x + host", TypeError, "Unsupported type"),
        ("host * x", TypeError, "Unsupported type"),
        ("host < x", TypeError, "Unsupported type"),
        ("x + np.array(1.0)", TypeError, "Unsupported type"),
        ("x == [1, 2, 3]", TypeError, "Unsupported type"),
        ("xp.exp(host)", TypeError, "Unsupported type"),
        ("xp.exp(x, out=host.copy())", TypeError, "Unsupported type"),
        ("xp.sum([1, 2])", TypeError, "Unsupported type"),
        ("xp.where(x > 0, x, host)", TypeError, "Unsupported type"),
        ("xp.stack([x, host])", TypeError, "Unsupported type"),
        ("xp.broadcast_to(1.0, (2,))", TypeError, "Unsupported type"),
        ("xp.ascontiguousarray(host)", TypeError, "Unsupported type"),
        ("xp.copyto(x, host)", TypeError, "Unsupported type"),
        ("xp.zeros_like(host)", TypeError, "Unsupported type"),
        ("xp.from_dlpack(host)", TypeError, "Unsupported type"),
        ("x.__setitem__(..., host)", ValueError, "non-scalar numpy.ndarray"),
        ("x.__setitem__(0, [1, 2, 3])", TypeError, "Unsupported type"),
        ("x.sum(where=x > 0)", TypeError, "'where'"),
        ("xp.max(x, initial=0)", TypeError, "'initial'"),
        ("xp.add(x, x, where=x > 0)", TypeError, "'where'"),
        ("xp.asarray(host.astype(host.dtype.newbyteorder()))", ValueError, "Unsupported dtype"),
        ("xp.asarray(['a'])", ValueError, "Unsupported dtype"),
        ("x.astype(np.longdouble)", ValueError, "Unsupported dtype"),
        ("x[xp.asarray([2])]", IndexError, "out of bounds"),
        ("xp.take(x, xp.asarray([6]))", IndexError, "out of bounds"),
        ("range(x.argmax())", TypeError, "integer"),
        ("bool(x)", ValueError, "ambiguous"),
        ("xp.errstate", AttributeError, "errstate"),
        ("xp.minimum.reduce", AttributeError, "reduce"),
        ("x.flags.writeable", AttributeError, "writeable"),
        ("np.insert(x, 0, 1)", TypeError, "no implementation"),
        ("x.cumsum()", ValueError, "differs between runs"),
        ("x.__setitem__(xp.asarray([1, 1]), x + 1)", ValueError, "repeated index"),
        ("x.ravel().__setitem__(slice(1, None), x.ravel()[:-1])", ValueError, "overlap"),
        ("np.from_dlpack(x[::-1])", BufferError, "negative strides"),
        ("xp.cuda.Device(2).synchronize()", cupy.cuda.runtime.CUDARuntimeError, "invalid device"),
    ],
)
def test_refusals(expression, error, message):
    with pytest.raises(error, match=message):
        evaluate(expression, cupy)


def test_views_and_updates_share_memory():
    array = cupy.zeros((2, 2), "i4")
    row, corner = array[0], array[1, 1]
    row += 1
    corner[...] = 7
    assert cupy.multiply(array, 2, out=array) is array
    assert cupy.asarray(array) is cupy.ascontiguousarray(array) is array.astype("i4", copy=False)
    assert array.tolist() == [[2, 2], [0, 14]]
    assert corner.data.ptr == array.data.ptr + 12


@pytest.mark.parametrize(
    ("expression", "is_c_contiguous"),
    [
        ("x.T + 1", True),
        ("x.T.astype('f8')", False),
        ("xp.asarray(host.T)", False),
        ("xp.asarray(host.T[::2])", True),
        ("xp.einsum('ij,kj->ik', x, x)", False),
    ],
)
def test_layouts_are_cupys(expression, is_c_contiguous):
    assert evaluate(expression, cupy).flags.c_contiguous == is_c_contiguous


def test_another_device_s_array_can_be_viewed_and_copied_but_not_used():
    with cupy.cuda.Device(1):
        far = cupy.asarray(HOST) + 1
    results = far, far.T[1:], copy.deepcopy(far), far.copy(), cupy.asarray(far)
    assert [each.device.id for each in results] == [1, 1, 1, 0, 0]
    assert_array_equal(far.get(), HOST + 1)
    for use in (far.sum, lambda: -far, lambda: cupy.stack([far]), lambda: far[[0]]):
        with pytest.raises(ValueError, match=r"resides \(1\)"):
            use()


def test_transfers_copy():
    host = np.zeros(2)
    array = cupy.asarray(host)
    host[0] = 1
    array.get()[1] = 1
    assert array.tolist() == [0, 0]


@pytest.mark.filterwarnings("error")
def test_arithmetic_does_not_warn():
    assert float(cupy.log(cupy.zeros(()))) == -np.inf


def test_empty_is_poisoned():
    assert np.isnan(cupy.empty(3, "f4").get()).all()
    assert (cupy.empty_like(cupy.zeros(3, "i1")).get() > 64).all()


def test_transfers_are_counted():
    counters.reset()
    array = cupy.asarray(HOST)
    total = (cupy.asarray(array) + 1).sum()
    assert (counters.to_device, counters.to_host) == (Transfers(1, 24), Transfers(0, 0))
    assert (float(total), bool(total > 0), cupy.asnumpy(array).size) == (21, True, 6)
    assert counters.to_host == Transfers(3, 4 + 1 + 24)


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        ("x[1:].T.swapaxes(0, 1), x.reshape(-1), xp.broadcast_to(x, (2, 2, 3))", 0),
        ("xp.empty(3), xp.empty_like(x), xp.asarray(x), x.astype('f4', copy=False)", 0),
        ("xp.zeros(3), xp.ones(3), xp.full_like(x, 2), xp.arange(3)", 4),
        ("x.copy(), x.T.reshape(-1), x.astype('f8'), x[[1, 0]]", 4),
        ("(2 * x + 1).sum()", 3),
        ("xp.concatenate([x, x[:, :1]], axis=1)", 1),
        ("xp.add(x, 1, out=x), x.clip(0, 1, x), x.fill(0), xp.copyto(x, 1), x.sort()", 5),
    ],
)
def test_operations_are_counted_and_views_are_not(expression, count):
    counters.reset()
    evaluate(expression, cupy)
    assert counters.operations.total() == count


def test_waits_are_synchronisations_and_copies_to_the_host():
    counters.reset()
    cupy.cuda.get_current_stream().synchronize()
    cupy.cuda.Device().synchronize()
    cupy.asarray(HOST).get()
    assert counters.waits == 3


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        ("x[x > 2]", 1),
        ("x.__setitem__(x > 2, 0)", 1),
        ("xp.nonzero(x), xp.unique(x), x.compress(x[0] > 1, axis=1)", 3),
        ("xp.bincount(xp.arange(3))", 2),
        ("xp.where(x > 2, x, 0), x.take(xp.arange(2))", 0),
    ],
)
def test_results_whose_size_depends_on_the_values_wait(expression, count):
    counters.reset()
    evaluate(expression, cupy)
    assert counters.waits == count


def test_free_memory_can_be_lowered(monkeypatch):
    monkeypatch.setattr(memory, "free", 100)
    with cupy.cuda.Device() as device:
        assert device.mem_info == (100, memory.total)
        assert cupy.empty(100, "u1").device == device
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="101 bytes"):
        cupy.empty(101, "u1")


# Runs in another process, since this one may hold the stand-in as its `cupy`.
FIND_MISSING = """
import inspect, json, operator, sys
try:
    import cupy
except ImportError:
    sys.exit(print("null"))
names, signatures = json.load(sys.stdin)
missing = []
for name in names:
    try:
        operator.attrgetter(name)(cupy)
    except AttributeError:
        missing.append(name)
for name, keywords in signatures.items():
    try:
        real = inspect.signature(getattr(cupy, name)).parameters
    except ValueError:
        continue
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in real.values()):
        missing += [f"{name}({keyword}=)" for keyword in keywords if keyword not in real]
print(json.dumps(missing))
"""


def public_names(owner, prefix=""):
    for name, member in vars(owner).items():
        if not name.startswith("_"):
            yield prefix + name
            if isinstance(member, ModuleType):
                yield from public_names(member, f"{prefix}{name}.")


def test_real_cupy_has_every_name_and_keyword():
    names = [
        *public_names(cupy),
        *public_names(cupy.add, "add."),
        *public_names(cupy.ndarray, "ndarray."),
        *public_names(cupy.cuda.Device, "cuda.Device."),
        *public_names(cupy.RawModule, "RawModule."),
        *public_names(type(cupy.cuda.get_current_stream()), "cuda.Stream."),
        *public_names(type(cupy.get_default_memory_pool()), "cuda.MemoryPool."),
    ]
    signatures = {
        name: [word.lstrip("@~+") for word in signature.split() if word != "*"]
        for name, signature in SIGNATURES.items()
    }
    result = subprocess.run(
        [sys.executable, "-c", FIND_MISSING],
        input=json.dumps(
            [[*names, "errstate"], signatures | {"sum": [*signatures["sum"], "where"]}]
        ),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    missing = json.loads(result.stdout)
    if missing is None:
        pytest.skip("CuPy is not installed")
    assert missing == ["errstate", "sum(where=)"]  # the two planted above
