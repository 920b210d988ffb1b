"""What the torch layer does on a GPU, tried with no torch."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from latticemrf.backends import arrays
from latticemrf.backends.cuda import runtime
from latticemrf.backends.cuda.sharing import torch_stream
from latticemrf.chain.borrowed import BorrowedChains, gradients

RNG = np.random.default_rng(0)
EMISSIONS, TABLE, WEIGHTS = (RNG.standard_normal(s, np.float32) for s in [(2, 5, 3), (5, 3), 2])
MASK = np.array([[1, 0, 0, 1, 1], [0, 1, 1, 1, 0]])
TAGS = np.array([[0, -1, 7, 2, -100], [0, 1, 1, 2, 0]])
KINDS_OF_TAGS = pytest.mark.parametrize(
    ("tags", "unlabelled"),
    [(TAGS, None), (np.where(TAGS == 1, -1, TAGS), -1), (TAGS[..., None] != np.arange(3), None)],
    ids=["whole", "partial", "candidates"],
)


def train_and_decode(emissions, table, weights, mask, tags, backend=None, unlabelled=None):
    origin = arrays.take_in(emissions, "emissions")[1]
    chains = BorrowedChains(emissions, table, None, mask, origin, backend)
    values, _, *saved = chains.log_likelihood(tags, unlabelled)
    yield values
    options = {"origin": origin, "backend": backend, "with_table": True}
    yield from gradients(emissions, table, weights, *saved, **options)
    yield chains.decode()
    yield chains.marginals()


@KINDS_OF_TAGS
def test_device_arrays_give_the_hosts_answers(cupy, tags, unlabelled):
    given = EMISSIONS, TABLE, WEIGHTS, MASK, tags
    on_device = train_and_decode(*map(cupy.asarray, given), None, unlabelled)
    for found, wanted in zip(on_device, train_and_decode(*given, "numpy", unlabelled), strict=True):
        np.testing.assert_allclose(found.get(), wanted, atol=1e-5)


@KINDS_OF_TAGS
def test_a_call_waits_once_and_its_backward_pass_never(emulated, tags, unlabelled):
    from tests.emulator.counters import counters

    given = list(map(emulated.asarray, (EMISSIONS, TABLE, WEIGHTS, MASK, tags)))
    assert runtime.failure() is None
    counters.reset()
    assert [counters.waits for _ in train_and_decode(*given, None, unlabelled)] == [1, 1, 1, 2, 3]
    assert counters.to_device.count == 0


def test_a_bad_tag_on_the_device_is_located(cupy):
    given = map(cupy.asarray, (EMISSIONS, TABLE, WEIGHTS, np.ones((2, 5)), TAGS))
    with pytest.raises(ValueError, match=r"tags is -1 at index \(0, 1\)"):
        next(train_and_decode(*given))


def test_cupy_enters_torchs_stream_on_its_device(monkeypatch):
    cupy, torch = MagicMock(), MagicMock()
    monkeypatch.setattr(runtime, "failure", lambda: None)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "torch", torch)
    torch.cuda.current_stream.return_value.cuda_stream = 1234
    for _ in range(2):
        with torch_stream(SimpleNamespace(type="cuda", index=1)):
            used = [call[0] for call in cupy.mock_calls if call[0].endswith(".use")]
            assert used[-1] == "cuda.Stream.from_external().use"
        assert cupy.cuda.get_current_stream().use.called
    cupy.cuda.Device.assert_called_with(1)
    (wrapped,) = cupy.cuda.Stream.from_external.call_args_list
    assert wrapped.args[0].__cuda_stream__() == (0, 1234)


def test_only_the_layer_needs_torch():
    script = "import sys; sys.modules['torch'] = None; import latticemrf.chain, latticemrf.torch"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "latticemrf.torch needs PyTorch" in run.stderr
    assert run.stderr.endswith("pip install torch\n")
