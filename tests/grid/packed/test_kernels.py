"""The CUDA kernels that split rows into spans or labels into strips, against the reference."""

import re
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.backends.arrays import to_host
from latticemrf.backends.cuda import loader
from latticemrf.backends.cuda.launcher import Kernel
from latticemrf.grid.gibbs import cuda as gibbs
from latticemrf.grid.packed.call import open_packed_call
from latticemrf.grid.packed.cuda import model
from tests.cases import make_case
from tests.grid.packed.test_steps import KEY, Pair


@pytest.fixture
def launched(cupy, monkeypatch):
    """The name of each kernel that was prepared for a launch."""
    monkeypatch.setattr(gibbs, "MAX_TURNS", 0)  # as if no model fitted one block
    names, prepare = [], Kernel.prepare

    def record(kernel, *arguments):
        names.append(kernel.name)
        return prepare(kernel, *arguments)

    monkeypatch.setattr(Kernel, "prepare", record)
    return names


@contextmanager
def paired(case):
    mrf, options = case.mrf(), {"temperature": 1.0, "state_planes": 0}
    with (
        open_packed_call(mrf, "numpy", **options) as reference,
        open_packed_call(mrf, "cuda", **options) as other,
    ):
        yield Pair(reference, other)


def set_fields(pair, **fields):
    pair.lattice = replace(pair.lattice, **fields)
    pair.other.lattice = replace(pair.other.lattice, **fields)


def random_labels(lattice):
    shape = (lattice.batch, *lattice.sides)
    return lattice.pack_labels(np.random.default_rng(0).integers(lattice.n_labels, size=shape))


# Rows end at several places in a word and a span, and columns at every place in a tile.
OPEN = [(1, 32), (2, 31), (3, 25), (2, 4, 26), (5, 59), (3, 7, 64), (6, 449), (36, 483)]
TORI = [(2, 26), (2, 4, 28), (6, 30), (3, 8, 32), (4, 64), (2, 450), (6, 480), (2, 458)]


@pytest.mark.parametrize("strength", [1.0, -0.5])
@pytest.mark.parametrize("shape", OPEN + TORI, ids=str)
def test_spans_draw_the_reference_spins(launched, shape, strength):
    options = {"strength": strength, "periodic": shape in TORI}
    with paired(make_case("binary", shape, forbidden=True, integers=True, **options)) as pair:
        spins = random_labels(pair.lattice)
        for sweep in (1, 2**31 + 5):
            pair.draw(spins, 0.7, sweep)
    assert "draw_spin_spans" in launched


@pytest.mark.parametrize("shape", [(1, 2, 31), (3, 1, 25), (2, 3, 5, 59), (2, 4, 26), (4, 6, 64)])
def test_spans_draw_the_reference_spins_of_a_volume(launched, shape):
    options = {"connectivity": 6, "periodic": shape[-1] % 2 == 0}
    with paired(make_case("binary", shape, integers=True, **options)) as pair:
        set_fields(pair, corner=(4, 2, 8))
        spins = random_labels(pair.lattice)
        pair.draw(spins, 0.7, 1)
    assert "draw_spin_spans" in launched


@pytest.mark.parametrize(
    ("shape", "connectivity"), [((3, 35, 33), 6), ((3, 34, 37), 26), ((4, 34, 2), 26)], ids=str
)
def test_decoding_crosses_tiles_and_slices(launched, shape, connectivity):
    options = {"connectivity": connectivity, "periodic": shape[0] % 2 == 0, "weights": "mixed"}
    with paired(make_case("binary", shape, integers=True, **options)) as pair:
        lattice = pair.lattice
        pair.step("decode", lattice.zeros(connectivity), lattice.zeros(1, np.int8), tolerance=0)
    assert "mend_labels" in launched


@pytest.mark.parametrize("field", [-1e36, -200.0, 200.0, 1e36])
def test_an_overwhelming_field_fixes_every_spin(launched, field):
    with paired(make_case("binary", (4, 32))) as pair:
        pair.other.lattice.costs.fill(field)
        spins = pair.other.backend.asarray(random_labels(pair.lattice))
        gibbs.draw_sweeps(pair.other.lattice, spins, np.ones(1), KEY, range(1, 2), None, None)
        assert_array_equal(pair.lattice.unpack_labels(to_host(spins)), field < 0)
    assert "draw_spin_spans" in launched


GRIDS = {
    "odd": {"shape": (2, 3, 11), "weights": "positive"},
    "torus": {"shape": (2, 2, 6), "periodic": True},
    "odd, eight": {"shape": (3, 5), "connectivity": 8},
    "torus, eight": {"shape": (2, 4, 4), "connectivity": 8, "periodic": True, "weights": "shared"},
    "odd, six": {"shape": (3, 2, 3), "connectivity": 6, "weights": "positive"},
}
# One strip, whole strips, a last strip of one label, and more strips than directions.
many_labels = pytest.mark.parametrize("n_labels", [3, 16, 17, 44])
every_grid = pytest.mark.parametrize("grid", GRIDS)


def spread_case(form, n_labels, **options):
    """Make a model whose cheap labels are few, so that messages must cross several strips."""
    case = make_case(form, n_labels=n_labels, forbidden=True, integers=True, **options)
    rng = np.random.default_rng(1)
    case.unary += 40 * (rng.random(case.unary.shape) < 0.85)
    if n_labels > 16:
        case.unary[..., ::2, 8:16] = np.inf
        case.unary[..., -1] = np.minimum(case.unary[..., -1], 30)
    return case


def compare_messages(pair, soft):
    lattice, tolerance = pair.lattice, 1e-4 * soft
    messages = lattice.zeros(lattice.n_directions * lattice.planes)
    for damping, changes in ((0.0, None), (0.5, lattice.zeros()), (0.0, lattice.zeros())):
        for colour in lattice.colours:
            pair.step(
                "send_messages", messages, colour, soft, damping, changes, tolerance=tolerance
            )


@many_labels
@every_grid
@pytest.mark.parametrize(
    ("form", "soft", "limit"),
    [("potts", False, None), ("potts", True, None), ("linear", False, 35.5)],
)
def test_strip_messages(launched, form, soft, limit, n_labels, grid):
    with paired(spread_case(form, n_labels, limit=limit, **GRIDS[grid])) as pair:
        compare_messages(pair, soft)
    assert "send_strip_messages" in launched


def test_26_neighbours_share_out_more_labels_than_threads(launched):
    with paired(spread_case("potts", 33, shape=(2, 2, 3), connectivity=26)) as pair:
        compare_messages(pair, soft=False)
        distributions = pair.lattice.zeros(33)
        for colour in pair.lattice.colours:
            pair.step("update_distributions", distributions, colour, pair.lattice.zeros())
    assert {"send_messages", "update_potts_strips"} <= set(launched)


def test_a_strong_edge_does_not_round_the_message_on_a_weak_one(launched):
    case = make_case("linear", (1, 3), 24, strength=2.0, limit=20)
    case.unary[:] = np.inf
    case.unary[0, 0, 0] = case.unary[0, 1, 20] = case.unary[0, 2] = 0
    case.weights = [np.array([[2.0**40, 1]]), np.empty((0, 3))]
    with paired(case) as pair:
        lattice = pair.other.lattice
        messages = lattice.zeros(4 * 24)
        for colour in lattice.colours:
            pair.other.backend.steps("grid.belief_propagation").send_messages(
                lattice, messages, colour, False, 0.0, None
            )
    assert_array_equal(to_host(messages)[0, 0, 1, :24, 0], abs(np.arange(24) - 20))
    assert "send_strip_messages" in launched


@many_labels
@every_grid
@pytest.mark.parametrize("strength", [1.0, -2.0])
def test_potts_distributions_and_draws(launched, strength, n_labels, grid):
    with paired(spread_case("potts", n_labels, strength=strength, **GRIDS[grid])) as pair:
        lattice = pair.lattice
        distributions, labels = lattice.zeros(n_labels), random_labels(lattice)
        for changes, counts in ((None, None), (lattice.zeros(), lattice.zeros(n_labels))):
            for colour in lattice.colours:
                pair.step("update_distributions", distributions, colour, changes)
            pair.draw(labels, 0.1, 3, counts)
    assert {"update_potts_strips", "draw_labels"} <= set(launched)


@pytest.mark.parametrize(("n_labels", "fits"), [(2048, True), (2049, False)])
def test_strips_stop_where_a_site_fills_a_block(launched, n_labels, fits):
    with paired(spread_case("potts", n_labels, shape=(1, 2))) as pair:
        compare_messages(pair, soft=False)
        pair.step("update_distributions", pair.lattice.zeros(n_labels), 0, pair.lattice.zeros())
    assert ("send_strip_messages" in launched) == ("update_potts_strips" in launched) == fits


@pytest.mark.parametrize(
    ("n_labels", "options"),
    [
        (3, {}),
        (7, {"weights": "mixed"}),
        (8, {"strength": 64.0}),
        (model.MAX_SHARED_LABELS, {}),
        (model.MAX_SHARED_LABELS + 1, {}),
    ],
)
def test_a_table_serves_from_shared_memory_while_it_is_small(launched, n_labels, options):
    with paired(make_case("table", (2, 3), n_labels, integers=True, **options)) as pair:
        lattice = pair.lattice
        assert lattice.form.name == "TABLE"
        messages, distributions = lattice.zeros(4 * n_labels), lattice.zeros(n_labels)
        for colour in lattice.colours:
            pair.step("send_messages", messages, colour, False, 0.0, None, tolerance=0)
        for colour in lattice.colours:
            pair.step("send_messages", messages, colour, True, 0.0, None)
            pair.step("beliefs", messages, colour, distributions, lattice.zeros())
            pair.step("update_distributions", distributions, colour, None)
            pair.step("free_energies", distributions, colour, lattice.zeros())
    assert {"send_messages", "beliefs", "update_distributions", "free_energies"} <= set(launched)


def test_a_sweep_is_prepared_once_for_each_colour(launched):
    lm.max_product(make_case("potts", (3, 5)).mrf(), max_iter=6, tol=0, backend="cuda")
    assert launched.count("send_strip_messages") == 2


def test_python_and_cuda_agree_on_the_sizes():
    def constant(file, pattern):
        return int(re.search(pattern + r" (\d+)", loader.source_of(file))[1])

    assert constant("grid/gibbs/spans", "FEW_DIRECTIONS =") == model.FEW_DIRECTIONS
    assert constant("grid/mean_field/updates", "MAX_SHARED_LABELS =") == model.MAX_SHARED_LABELS
    assert constant("grid/gibbs/spans", "SPAN =") == gibbs.SPAN
    assert constant("grid/gibbs/spans", "ROWS =") == gibbs.ROWS
    assert constant("grid/gibbs/updates", r"BATCH = IS_POTTS \?") == gibbs.POTTS_BATCH
    assert (
        constant("grid/belief_propagation/strip_messages", "MAX_STRIP_THREADS =") == model.THREADS
    )
