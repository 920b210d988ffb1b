"""Living beside torch, and leaving a GPU that is too small. Streams and torch's CUDA are mocked."""

import dataclasses
import importlib
import inspect
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.backends import memory, public_calls, selection
from latticemrf.backends.arrays import Origin
from latticemrf.backends.cuda import runtime, sharing
from tests.emulator import device, kernel

UNARY = np.random.default_rng(0).random((6, 8, 3), np.float32)


def test_every_public_function_and_method_that_takes_arrays_has_a_scope():
    wrapper, bare = public_calls.public(print).__code__, []
    for package in ("", ".boltzmann", ".chain", ".graphs", ".grid.learning"):
        module = importlib.import_module("latticemrf" + package)
        for name in set(module.__all__) - {"available_backends", "tag_rules"}:
            value = getattr(module, name)
            if dataclasses.is_dataclass(value) or tuple in getattr(value, "__mro__", ()):
                continue
            members = vars(value) if inspect.isclass(value) else {name: value}
            bare += [
                f"{name}.{key}"
                for key, member in members.items()
                if inspect.isfunction(member)
                and not key.startswith("_")
                and member.__code__ is not wrapper
            ]
    assert bare == []


@pytest.fixture
def small_gpu(emulated, monkeypatch):
    assert runtime.failure() is None
    monkeypatch.setattr(selection, "SMALL_JOB", 1)
    monkeypatch.setattr(device.memory, "free", 100)
    return emulated


@pytest.mark.parametrize("refused_in_advance", [True, False])
def test_host_data_that_does_not_fit_the_gpu_runs_on_the_cpu(
    small_gpu, refused_in_advance, monkeypatch
):
    if refused_in_advance:
        monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    mrf = lm.GridMRF(UNARY, lm.Potts(0.3))
    found = lm.mean_field(mrf)
    assert found.backend == "numba"
    np.testing.assert_array_equal(found.labels, lm.mean_field(mrf, backend="numba").labels)
    with pytest.raises(MemoryError):
        lm.mean_field(mrf, backend="cuda")
    monkeypatch.setattr(device.memory, "free", 1 << 30)
    assert lm.mean_field(mrf).backend == "cuda"


def test_a_call_that_has_used_up_an_iterator_is_not_tried_again(small_gpu):
    with pytest.raises(MemoryError):
        lm.photomontage(iter([UNARY, 1 - UNARY]), objective="median")


@pytest.fixture
def torch(emulated, monkeypatch):
    """A torch that has started CUDA, and a CuPy that knows its current stream and allocator."""
    assert runtime.failure() is None
    torch, state = MagicMock(Tensor=type("Tensor", (), {})), SimpleNamespace(allocator=None)
    torch.is_tensor.return_value = False
    torch.state, own, borrowed = state, MagicMock(), MagicMock()
    state.own, state.borrowed, state.stream = own, borrowed, own
    for stream in (own, borrowed):
        stream.use.side_effect = lambda stream=stream: setattr(state, "stream", stream)

    @contextmanager
    def using_allocator(allocator):
        state.allocator = allocator
        yield
        state.allocator = None

    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(sharing, "_borrow", lambda *_: borrowed)
    monkeypatch.setattr(emulated.cuda, "get_current_stream", lambda: state.stream)
    monkeypatch.setattr(emulated.cuda, "using_allocator", using_allocator, raising=False)
    return torch


def test_a_model_of_cuda_tensors_is_solved_on_torchs_stream(emulated, torch, monkeypatch):
    mrf, state, seen = lm.GridMRF(emulated.asarray(UNARY), lm.Potts(0.3)), torch.state, set()
    launch = kernel.Kernel.__call__

    def record(*arguments, **options):
        seen.add((state.stream, state.allocator is not None))
        return launch(*arguments, **options)

    monkeypatch.setattr(kernel.Kernel, "__call__", record)
    lm.mean_field(mrf, max_iter=1)
    assert seen == {(state.own, False)}
    seen.clear()
    mrf._terms = dataclasses.replace(mrf._terms, origin=Origin("torch", "cuda:0"))
    lm.mean_field(mrf, max_iter=1)
    assert seen == {(state.borrowed, True)}
    assert (state.stream, state.allocator) == (state.own, None)
    state.borrowed.wait_event.assert_called_once_with(state.own.record())
    state.own.wait_event.assert_called_once_with(state.borrowed.record())


def test_torchs_idle_blocks_count_as_room_and_cupys_are_given_back(emulated, torch, monkeypatch):
    monkeypatch.setattr(device.memory, "free", 1 << 26)
    torch.cuda.empty_cache.side_effect = lambda: setattr(device.memory, "free", 1 << 30)
    memory.require_memory(emulated, 1 << 29, "this")
    with pytest.raises(MemoryError, match=r"free memory is 1\.1 GB"):
        memory.require_memory(emulated, 1 << 31, "this")
    monkeypatch.setattr(device.MemoryPool, "free_all_blocks", release := MagicMock())
    lm.GridMRF(UNARY, lm.Potts(1))
    release.assert_called_once()


def test_cupy_takes_a_pointer_to_torchs_memory():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    on_host = SimpleNamespace(UntypedStorage=torch.UntypedStorage, device=lambda *_: "cpu")
    names = {name: getattr(cupy.cuda, name) for name in ("MemoryPointer", "UnownedMemory")}
    no_card = SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDevice=int), **names))
    pointer = sharing._allocate(no_card, on_host, 1000)
    assert (pointer.mem.size, pointer.device_id) == (1000, 0)
    assert pointer.ptr == pointer.mem.ptr != 0


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(UserWarning, match="careful") as caught:
        public_calls.public(public_calls.warn)("careful")
    assert caught[0].filename == __file__
