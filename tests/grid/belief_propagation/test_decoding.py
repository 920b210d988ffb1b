"""The CUDA decoder guesses and mends, and must still give the labels of raster order."""

import numpy as np
import pytest

from latticemrf.backends.cuda import loader
from latticemrf.grid.belief_propagation.cuda import decoding
from latticemrf.grid.packed.cuda.model import THREADS
from latticemrf.grid.packed.cuda.wavefronts import TILE
from tests.cases import make_case
from tests.emulator.counters import counters
from tests.grid.packed.test_kernels import paired


def compare_decodings(case, spread):
    """Decode messages that are too weak to outweigh the neighbours, so that guesses go wrong."""
    with paired(case) as pair:
        lattice = pair.lattice
        shape = (lattice.batch, lattice.rows, 2, lattice.n_directions * lattice.planes)
        messages = np.random.default_rng(0).integers(spread, size=(*shape, lattice.pitch))
        labels = lattice.zeros(1, lattice.label_dtype)
        pair.step("decode", messages.astype(np.float32), labels, tolerance=0)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("n_revisions", [1, 8])
@pytest.mark.parametrize(
    ("form", "shape", "n_labels", "options"),
    [
        ("potts", (34, 37), 3, {}),
        ("potts", (34, 36), 3, {"periodic": True, "connectivity": 8}),
        ("linear", (2, 3, 35), 17, {"connectivity": 8, "weights": "mixed"}),
        ("potts", (20, 21), 17, {}),  # more stale rows than teams
        ("table", (2, 34), 70, {"periodic": True}),
        ("binary", (2, 34, 66), 2, {"periodic": True}),
        ("binary", (35, 40), 2, {"connectivity": 8}),
    ],
)
def test_wrong_guesses_are_mended(monkeypatch, form, shape, n_labels, options, n_revisions):
    monkeypatch.setattr(decoding, "_MAX_REVISIONS", n_revisions)
    case = make_case(form, shape, n_labels, integers=True, strength=8.0, **options)
    compare_decodings(case, spread=3)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("connectivity", [4, 8])
def test_one_pixel_decides_every_tie(connectivity):
    case = make_case("potts", (3, 70), 3, integers=True, connectivity=connectivity)
    case.unary[:] = 0
    case.unary[0, 0] = 1, 1, 0
    compare_decodings(case, spread=1)


def test_the_guesses_take_at_most_nine_launches(emulated):
    counters.reset()
    compare_decodings(make_case("binary", (1, 10 * TILE), integers=True), spread=3)
    assert counters.launches["guess_labels<4, Spin>"] == 9
    assert counters.launches["mend_labels<4, Spin>"] == 10


def test_python_and_cuda_agree_on_the_sizes():
    source = loader.source_of("grid/belief_propagation/decode")
    assert f"TILE = {TILE}, GUESS_THREADS = {THREADS};" in source
