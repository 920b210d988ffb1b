"""The kernels that work on a model's exact costs, against the reference and the oracle."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.backends.cuda import loader
from latticemrf.backends.selection import Backend
from latticemrf.grid.energy.cuda import exact_costs, pixels
from latticemrf.grid.energy.totals import sum_from_below
from latticemrf.grid.graph_cut.moves import Moves
from tests.cases import FORMS, make_case

# 133 pixels leave a last run of five, and six runs leave a block half empty.
SHAPE = (3, 7, 19)


def both_backends(case):
    terms = case.mrf()._terms
    return [Moves(terms, Backend(name)) for name in ("numpy", "cuda")]


def compare_a_move(case, scales, rng):
    reference, moves = both_backends(case)
    shape, to_device = moves.model.shape, moves.backend.asarray
    current = np.broadcast_to(case.unary.argmin(axis=-1), shape).astype(np.int32)
    proposal = rng.integers(case.unary.shape[-1], size=shape, dtype=np.int32)
    on_device = to_device(current), to_device(proposal)
    expected = reference.backend.steps("grid.graph_cut").cut_move(
        reference.model, current, proposal, scales, None
    )

    # Any flows may be offered. The second cut starts from those that the first left.
    flows = rng.integers(
        -(2**27), 2**27, (shape[0], moves.model.neighbourhood.n_kinds, *shape[1:]), np.int32
    )
    for start in [None, *[to_device(flows)] * 2]:
        found = moves.backend.steps("grid.graph_cut").cut_move(
            moves.model, *on_device, scales, start
        )
        assert_array_equal(found.switched.get(), expected.switched)
        assert_array_equal(found.value, expected.value)
        assert_allclose(found.rounding, expected.rounding, rtol=1e-6)

    switched = (rng.random(shape) < 0.5) & np.isfinite(reference.terms.unary_costs(proposal))
    gains = moves.backend.steps("grid.graph_cut").move_gains(
        moves.model, *on_device, to_device(switched)
    )
    moved = np.where(switched, proposal, current)
    oracles = enumerate(case.oracle(item) for item in range(shape[0]))
    assert_allclose(gains, [each.energy(current[i]) - each.energy(moved[i]) for i, each in oracles])


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(("connectivity", "weights"), [(4, None), (4, "shared"), (8, "mixed")])
@pytest.mark.parametrize("form", FORMS)
def test_a_move_has_the_references_cut_and_the_oracles_gain(form, connectivity, weights):
    case = make_case(form, SHAPE, weights=weights, connectivity=connectivity, forbidden=True)
    # The last scale saturates most arcs.
    compare_a_move(case, np.array([4.0, 2.0**22, 2.0**28]), np.random.default_rng(0))


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize(
    ("form", "connectivity", "weights"),
    [
        ("linear", 6, None),
        ("edge_tables", 6, "shared"),
        ("potts", 26, None),
        ("edge_tables", 26, "mixed"),
    ],
)
def test_a_move_in_a_volume(form, connectivity, weights):
    case = make_case(form, (3, 5, 3, 9), weights=weights, connectivity=connectivity, forbidden=True)
    compare_a_move(case, np.array([4.0, 2.0**20, 2.0**28]), np.random.default_rng(0))


@pytest.mark.parametrize("connectivity", [6, 26])
def test_a_volume_on_the_gpu_is_cut_and_cut_again_as_on_the_host(connectivity, cupy):
    options = {"strength": 2 / connectivity, "weights": "positive", "connectivity": connectivity}
    case = make_case("potts", (5, 3, 9), 3, **options)
    found = lm.graph_cut(case.mrf(cupy.asarray(case.unary)))
    assert_array_equal(found.labels.get(), lm.graph_cut(case.mrf(), backend="numpy").labels)

    case = make_case("binary", (5, 3, 9), **options)
    cut = lm.IncrementalCut(case.mrf(cupy.asarray(case.unary)))
    for index in (np.s_[3:, 1], np.s_[0, :, 4:]):
        cut.solve()
        case.unary[index] = [9, 0]
        cut.update(index, [9, 0])
        expected = lm.graph_cut(case.mrf(), backend="numpy")
        assert_array_equal(cut.solve().labels.get(), expected.labels)
        assert_allclose(cut.solve().energy.get(), expected.energy)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("form", ["edge_tables", "seam"])
def test_each_array_keeps_its_own_precision(form):
    case = make_case(form, SHAPE, weights="positive", integers=True)
    case.weights = [weight.astype(np.float32) for weight in case.weights]
    if form == "seam":
        case.pairwise = replace(case.pairwise, images=case.pairwise.images.astype(np.float32))
    else:
        case.unary = case.unary.astype(np.float32)
    compare_a_move(case, np.full(3, 8.0), np.random.default_rng(1))


@pytest.mark.usefixtures("cupy")
def test_the_flows_that_a_cut_leaves_cross_it_at_capacity():
    case = make_case("binary", (1, 2, 2))
    case.unary[:] = [[9, 0], [0, 9]]
    _, moves = both_backends(case)
    flows = moves.backend.xp.zeros((1, 2, 2, 2), np.int32)
    move = moves.model.constant(0), moves.model.constant(1), np.array([16.0])
    moves.backend.steps("grid.graph_cut").cut_move(moves.model, *move, flows)
    assert_array_equal(flows.get()[0, 0], [[-16, 0], [-16, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kept", [np.s_[:], np.s_[:1, :, :1], np.s_[:, :1, :, :1]], ids=str)
def test_packed_costs_equal_the_references(kept, binary, dtype, cupy):
    unary = make_case("potts", SHAPE, 2 if binary else 5, forbidden=kept == np.s_[:]).unary
    distinct = (1e6 + unary[kept]).astype(dtype)
    expected = (
        Backend("numpy")
        .steps("grid.packed")
        .pack_costs(np.broadcast_to(distinct, unary.shape), 0.3, binary)
    )
    on_device = cupy.broadcast_to(cupy.asarray(distinct), unary.shape)
    costs, floors = Backend("cuda").steps("grid.packed").pack_costs(on_device, 0.3, binary)
    assert_array_equal(costs.get(), expected[0])
    assert_allclose(floors.get(), expected[1], rtol=1e-14)


def test_python_and_cuda_agree_on_the_structs_and_the_enum():
    source = loader.source_of("grid/graph_cut/moves")

    def words(name):
        return re.findall(r"\w+", re.search(rf"(?:struct|enum) {name} {{(.*?);", source, re.S)[1])

    assert words("Grid") == ["int", *pixels.GRID.names]
    assert words("Strides") == ["Offset", *pixels.STRIDES.names]
    assert words("TableKind") == [kind.name for kind in exact_costs.TableKind]


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize(("connectivity", "weights"), [(4, None), (8, "shared"), (8, "mixed")])
@pytest.mark.parametrize("form", FORMS)
def test_the_energy_is_the_oracles(form, connectivity, weights, periodic, cupy):
    options = {"weights": weights, "connectivity": connectivity, "periodic": periodic}
    case = make_case(form, (2, 2, 6, 22), **options)
    labels = np.random.default_rng(3).integers(case.unary.shape[-1], size=(2, 2, 6, 22))
    case.unary[1, 1, 2, 3, labels[1, 1, 2, 3]] = np.inf
    expected = [case.oracle(item).energy(labels[item]) for item in np.ndindex(2, 2)]
    assert_allclose(case.mrf(cupy.asarray(case.unary)).energy(labels).get().ravel(), expected)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize(("connectivity", "weights"), [(6, None), (6, "mixed"), (26, "shared")])
@pytest.mark.parametrize("form", ["quadratic", "table", "edge_tables"])
def test_the_energy_of_a_volume_is_the_oracles(form, connectivity, weights, periodic, cupy):
    options = {"weights": weights, "connectivity": connectivity, "periodic": periodic}
    case = make_case(form, (2, 4, 6, 6), **options)
    labels = np.random.default_rng(3).integers(4, size=(2, 4, 6, 6))
    expected = [case.oracle(item).energy(labels[item]) for item in range(2)]
    assert_allclose(case.mrf(cupy.asarray(case.unary)).energy(labels).get(), expected)


@pytest.mark.parametrize("batch", [(3, 2), (1, 2), (5, 3, 2)], ids=str)
@pytest.mark.parametrize("axis", range(5))
def test_the_energy_of_broadcast_arrays_is_that_on_the_host(axis, batch, cupy):
    case = make_case("table", (3, 2, 4, 5), weights="shared")
    distinct, full = case.unary.take([0], axis), case.unary.shape
    case.weights[0] = np.broadcast_to(case.weights[0][:1], (4, 4))
    labels = np.random.default_rng(4).integers(4, size=(*batch, 4, 5))
    found = case.mrf(cupy.broadcast_to(cupy.asarray(distinct), full)).energy(labels)
    assert_allclose(found.get(), case.mrf(np.broadcast_to(distinct, full)).energy(labels))


@pytest.mark.parametrize("count", [1, 128, 129, 128**2 + 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_from_below_are_below_and_close(count, dtype, cupy):
    rng = np.random.default_rng(2)
    values = (rng.normal(size=(2, 1, count)) * 10.0 ** rng.integers(-8, 8, count)).astype(dtype)
    totals = sum_from_below(cupy.asarray(values))
    assert totals.shape == (2, 1)
    for total, row in zip(totals.ravel(), values[:, 0].tolist(), strict=True):
        assert 0 < math.fsum([*row, -total]) < 1e-14 * math.fsum(map(abs, row))
