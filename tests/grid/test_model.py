import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import latticemrf as lm
from latticemrf.grid.pairwise import recognise
from tests import oracle
from tests.cases import FORMS, make_case, small_cases


@pytest.mark.parametrize("form", FORMS)
@given(data=st.data())
def test_energy_of_every_labeling(form, data):
    case = data.draw(small_cases(form))
    labelings = case.oracle().labelings()
    assert_allclose(case.mrf().energy(labelings), case.oracle().energy(labelings), atol=1e-12)


def test_energy_keeps_small_costs_beside_a_large_offset():
    mrf = lm.GridMRF(np.array([[[0.25, 0], [0, 0.125]]]) + 1e9, lm.Potts(1e-3))
    assert mrf.energy([[0, 1]]) - 2e9 == pytest.approx(0.376, abs=1e-6)


def test_a_tables_row_is_the_upper_or_left_pixel():
    table = [[0, 1], [10, 0]]
    assert lm.GridMRF(np.zeros((1, 2, 2)), table).energy([[0, 1]]) == 1
    assert lm.GridMRF(np.zeros((2, 1, 2)), table).energy([[1], [0]]) == 10
    assert lm.GridMRF(np.zeros((2, 2, 2)), table, connectivity=8).energy([[0, 0], [1, 0]]) == 12


@pytest.mark.parametrize("field", [0.0, 0.3, np.linspace(-1, 1, 4)])
def test_ising_drops_no_constant(field, backend):
    spins = np.random.default_rng(0).choice([-1, 1], (2, 4))
    pairs = sum((spins * np.roll(spins, 1, axis)).sum() for axis in (0, 1))
    mrf = lm.GridMRF.ising((2, 4), coupling=0.7, field=field, periodic=True)
    assert mrf.energy(spins > 0) == pytest.approx(-0.7 * pairs - (field * spins).sum())

    unary = np.multiply.outer(np.broadcast_to(field, (1, 4)), [1, -1])
    truth = oracle.grid(unary, np.array([[0.7, -0.7], [-0.7, 0.7]]))
    result = lm.sum_product(lm.GridMRF.ising((1, 4), coupling=-0.7, field=field), backend=backend)
    assert result.log_partition == pytest.approx(truth.log_partition(), abs=1e-5)
    assert_allclose(result.probabilities, truth.marginals(), atol=1e-5)


def test_a_scalar_field_is_not_expanded():
    tracemalloc.start()
    mrf = lm.GridMRF.ising((4096, 4096), field=0.5)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert mrf.shape == (4096, 4096)
    assert peak < 100_000


def test_an_infinite_field_pins_a_spin():
    mrf = lm.GridMRF.ising((1, 3), coupling=0.1, field=[np.inf, 0, -np.inf])
    assert lm.sum_product(mrf).probabilities[0, ::2, 1].tolist() == [1, 0]


def test_broadcast_arrays_equal_their_copies(backend):
    case = make_case("edge_tables", (2, 3, 4), weights="mixed")

    def solve(convert):
        def flatten(array, *axes):
            return convert(np.broadcast_to(array.mean(axes, keepdims=True), array.shape))

        weights = [flatten(weight, 0, 2) for weight in case.weights]
        models = [
            lm.GridMRF(flatten(case.unary, 1), lm.Potts(-1), weights=weights),
            lm.GridMRF(
                flatten(case.unary, 3), lm.EdgeTables(*(flatten(t, 1, 3) for t in case.table))
            ),
        ]
        return [
            [lm.icm(mrf, backend=backend).energy, lm.mean_field(mrf, backend=backend).log_partition]
            for mrf in models
        ]

    assert_allclose(solve(np.asarray), solve(np.array), rtol=1e-6)


@pytest.mark.parametrize("form", ["potts", "linear", "quadratic"])
@pytest.mark.parametrize("strength", [1.5, -1.5])
def test_a_table_with_a_fast_form_is_recognised(form, strength):
    case = make_case(form, (1, 4), 5, strength=strength)
    table = case.table + 3
    result = lm.sum_product(lm.GridMRF(case.unary, table))
    assert recognise(table) is not None
    assert result.log_partition == pytest.approx(oracle.grid(case.unary, table).log_partition())
    table[2, 1] += 1e-6
    assert recognise(table) is None


def with_value(shape, index, value):
    array = np.zeros(shape)
    array[index] = value
    return array


RIGHT, DOWN = np.ones((3, 3)), np.ones((2, 4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unary": with_value((3, 4, 2), (1, 2, 0), np.nan)}, r"unary is NaN at index \(1, 2, 0\)"),
        ({"unary": with_value((3, 4, 2), (2, 0, 1), -np.inf)}, r"-inf at index \(2, 0, 1\)"),
        ({"unary": with_value((3, 4, 2), (1, 3), np.inf)}, r"every label of pixel \(1, 3\)"),
        ({"unary": np.zeros((3, 4))}, r"unary must have shape \(..., H, W, L\)"),
        ({"unary": np.zeros((0, 4, 2))}, "none of them 0"),
        ({"unary": np.zeros((3, 4, 2), complex)}, "unary must hold real numbers"),
        ({"unary": [[[0, 1], [0]]]}, "unary is not a rectangular array"),
        ({"unary": np.ma.masked_equal(np.zeros((3, 4, 2)), 0)}, "unary has masked entries"),
        ({"unary": np.zeros((1, 1, 70_000))}, "the limit is 65,536"),
        ({"pairwise": np.zeros((3, 3))}, r"pairwise .* \(2, 2\)"),
        ({"pairwise": 2.0}, r"Potts\(weight\)"),
        ({"pairwise": "potts"}, "pairwise must hold real numbers"),
        ({"pairwise": [[0, np.inf], [1, 0]]}, r"pairwise is inf at index \(0, 1\)"),
        ({"pairwise": lm.EdgeTables(RIGHT, DOWN)}, r"EdgeTables \(right\) .* \(3, 3, 2, 2\)"),
        ({"pairwise": lm.Seam(np.zeros((3, 4, 2)))}, r"Seam's images .* \(2, 3, 4\)"),
        (
            {"pairwise": lm.Seam(with_value((2, 3, 4), (1, 0, 2), np.nan))},
            r"NaN at index \(1, 0, 2\)",
        ),
        ({"pairwise": lm.EdgeTables(RIGHT, None, down_left=DOWN)}, "must be 2 arrays"),
        ({"weights": (DOWN, RIGHT)}, r"weights \(right\) must have shape \(3, 3\)"),
        ({"weights": (RIGHT, DOWN * np.nan)}, r"weights \(down\) is NaN at index \(0, 0\)"),
        ({"weights": (RIGHT, np.ones((5, 2, 4)))}, r"weights \(down\) must have shape"),
        ({"weights": (RIGHT, DOWN), "connectivity": 8}, "weights must be 4 arrays"),
        ({"weights": 2.0}, "weights must be 2 arrays"),
        ({"connectivity": 5}, "connectivity must be 4 or 8"),
        ({"connectivity": 6}, "connectivity=6 makes a volume"),
        ({"periodic": True}, "even sides, not 3×4"),
    ],
)
def test_a_bad_model_is_refused_with_the_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lm.GridMRF(**{"unary": np.zeros((3, 4, 2)), "pairwise": lm.Potts(1)} | arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lm.Potts(np.nan), "weight must be finite"),
        (lambda: lm.Potts([1, 2]), "weight must be one number"),
        (lambda: lm.TruncatedLinear(1, -1), "limit must be at least 0"),
        (lambda: lm.TruncatedQuadratic(np.inf, 1), "weight must be finite"),
        (lambda: lm.GridMRF.ising(8), "shape must be"),
        (lambda: lm.GridMRF.ising((2, 2), field=[1, 2, 3]), "field has shape"),
        (lambda: lm.GridMRF.ising((2, 2), field=[0, np.nan]), r"field is NaN at index \(1,\)"),
        (lambda: lm.GridMRF.ising((2, 3)).energy(np.zeros((3, 2))), "labels must have shape"),
        (lambda: lm.GridMRF.ising((1, 2)).energy([[1, -1]]), r"labels is -1 at index \(0, 1\)"),
        (lambda: lm.icm(np.zeros((2, 2, 2))), "mrf must be a GridMRF"),
        (lambda: lm.icm(lm.GridMRF.ising((2, 2), coupling=1e35)), r"the limit is 1e\+30"),
    ],
)
def test_other_bad_arguments_are_refused_with_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize(
    ("name", "energy"), [("tsukuba", 369_279), ("teddy", 1_344_017), ("penguin", 15_349_017)]
)
def test_energies_of_the_middlebury_benchmark(name, energy, public_data):
    problem = np.load(public_data / "middlebury" / f"{name}.npz")
    weights = (problem["right"], problem["down"])
    mrf = lm.GridMRF(problem["unary"], problem["table"], weights=weights)
    assert mrf.energy(problem["labels"]) == energy
