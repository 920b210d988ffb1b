import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf.maxflow.cpu import bands as min_cut
from latticemrf.maxflow.cpu import hybrid
from tests.cases import FORMS, make_case, small_cases


def submodular(case):
    """Swap the columns of each table that prefers unequal labels."""
    if isinstance(case.pairwise, lm.EdgeTables | np.ndarray):
        for table in case.table if isinstance(case.table, list) else [case.table]:
            repels = table[..., 0, 1] + table[..., 1, 0] < table[..., 0, 0] + table[..., 1, 1]
            table[...] = np.where(repels[..., None, None], table[..., ::-1], table)
    return case


def binary_cases(form, **fixed):
    weights = st.sampled_from([None, "positive"])
    return weights.flatmap(
        lambda w: small_cases(form, n_labels=2, strength=1.0, weights=w, periodic=False, **fixed)
    ).map(submodular)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@given(data=st.data())
def test_integer_costs_give_the_smallest_optimum_and_no_gap(form, backend, data):
    case = data.draw(binary_cases(form, integers=True))
    labelings = case.oracle().labelings()
    energies = case.oracle().energy(labelings)
    result = lm.graph_cut(case.mrf(), backend=backend)
    assert_array_equal(result.labels, labelings[energies == energies.min()].min(axis=0))
    assert result.lower_bound == result.energy == energies.min()
    assert result.converged


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@given(data=st.data())
def test_real_costs_give_the_optimum_within_the_bound(form, backend, data):
    case = data.draw(binary_cases(form))
    result, least = lm.graph_cut(case.mrf(), backend=backend), case.oracle().minimum()
    assert result.lower_bound <= least + 1e-14
    assert result.energy - result.lower_bound < 1e-5


def test_the_bound_allows_for_a_difference_that_rounding_hides(backend):
    mrf = lm.GridMRF([[[1.0, 0], [0, 1 - 1e-10]]], lm.Potts(5))
    result = lm.graph_cut(mrf, backend=backend)
    assert result.energy - 1e-6 < result.lower_bound <= 1 - 1e-10


@pytest.mark.parametrize("connectivity", [4, 8])
def test_integers_near_the_limit_stay_exact(connectivity, backend):
    case = make_case("binary", (3, 3), integers=True, weights="positive", connectivity=connectivity)
    rng = np.random.default_rng(0)
    case.weights = [(2**24 - rng.integers(1, 9, w.shape)) * (w > 0) for w in case.weights]
    case.unary = case.unary * 2**25 + rng.integers(9, size=case.unary.shape)
    case.unary[0, 0, 0] = case.unary[2, 2, 1] = 2.0**50
    result = lm.graph_cut(case.mrf(), backend=backend)
    assert result.lower_bound == result.energy == case.oracle().minimum()


@pytest.mark.parametrize("n_labels", [2, 3])
def test_one_huge_weight_does_not_round_the_rest_away(n_labels, backend):
    case = make_case("potts", (3, 3), n_labels, strength=0.2, weights="positive")
    case.weights[0][1, 1] = 1e20
    result = lm.graph_cut(case.mrf(), backend=backend)
    assert result.energy == pytest.approx(case.oracle().minimum())


def test_a_total_flow_beyond_int32(backend):
    unary = np.zeros((12, 20, 2))
    unary[:, ::2, 0] = unary[:, 1::2, 1] = 2**22
    unary[5, 4, 0] += 1
    result = lm.graph_cut(lm.GridMRF(unary, lm.Potts(2**23)), backend=backend)
    assert result.labels.all()
    assert result.lower_bound == result.energy == 120 * 2**22


def seeded(shape, connectivity):
    rng = np.random.default_rng(1)
    unary = np.zeros((*shape, 2))
    unary[..., 2:4, 2:5, 0] = unary[..., -4:, -6:-2, 1] = np.inf
    image = rng.random((*shape, 1))
    weights = lm.contrast_weights(image, connectivity=connectivity)
    return lm.GridMRF(unary, lm.Potts(1), weights=weights, connectivity=connectivity)


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("problem", ["seeds", "weak", "strong", "expansion"])
def test_backends_give_the_labels_of_scipys_flow(problem, connectivity, fast_backend, monkeypatch):
    # Many bands and short budgets exercise the merging and the resuming of searches.
    monkeypatch.setattr(min_cut, "thread_count", lambda: 5)
    monkeypatch.setattr(min_cut, "_LEAST_BAND", 1)
    monkeypatch.setattr(hybrid, "_BUDGET", 50)
    options = {"connectivity": connectivity, "weights": "positive", "integers": True}
    mrf = {
        "seeds": lambda: seeded((2, 37, 41), connectivity),
        "weak": lambda: make_case("binary", (2, 37, 41), strength=0.25, **options).mrf(),
        "strong": lambda: make_case("binary", (37, 41), strength=1, **options).mrf(),
        "expansion": lambda: make_case("linear", (2, 13, 35), strength=0.5, **options).mrf(),
    }[problem]()
    expected, found = (lm.graph_cut(mrf, backend=name) for name in ("numpy", fast_backend))
    assert_array_equal(found.labels, expected.labels)


@pytest.mark.parametrize("form", ["potts", "linear", "seam"])
@given(data=st.data())
def test_no_expansion_improves_the_result_under_a_metric(form, backend, data):
    case = data.draw(small_cases(form, n_labels=3, strength=1, weights="positive", periodic=False))
    result = lm.graph_cut(case.mrf(), tol=1e-12, backend=backend)
    subsets = np.reshape(
        list(itertools.product([0, 1], repeat=result.labels.size)), (-1, *result.labels.shape)
    )
    for label in range(3):
        assert (
            case.oracle().energy(np.where(subsets, label, result.labels)).min()
            > result.energy - 1e-6
        )
    assert result.converged
    assert result.lower_bound is None


@pytest.mark.parametrize("form", ["potts", "quadratic", "table", "edge_tables"])
@pytest.mark.parametrize("seed", range(3))
def test_expansion_never_raises_the_energy_and_stops(form, seed, backend):
    case = make_case(form, (3, 4), 3, seed=seed, weights="mixed")
    mrf, init = case.mrf(), case.unary.argmax(axis=-1)
    energies = [mrf.energy(init)]
    result = lm.graph_cut(
        mrf,
        init=init,
        callback=lambda n, labels: energies.append(mrf.energy(labels)),
        backend=backend,
    )
    assert result.converged
    assert np.diff(energies).max() <= 0
    assert result.energy == energies[-1] < energies[0]


def test_a_model_that_is_not_submodular_is_refused(backend):
    right, down = np.ones((2, 3, 3)), np.ones((2, 4))
    right[1, 2, 0] = -1e-9
    mrf = lm.GridMRF(np.zeros((2, 3, 4, 2)), lm.Potts(1), weights=(right, down))
    with pytest.raises(ValueError, match=r"submodular.*right edge at index \(1, 2, 0\).*minimize"):
        lm.graph_cut(mrf, backend=backend)
    with pytest.raises(ValueError, match="submodular"):
        lm.graph_cut(lm.GridMRF.ising((2, 1), coupling=-1), backend=backend)


def test_a_neutral_table_is_accepted_despite_its_rounding():
    table = np.add.outer([0.1, 0.7], [0.2, 0.1])
    assert (table[0, 1] - table[0, 0]) + (table[1, 0] - table[1, 1]) != 0
    for sign in (1, -1):
        result = lm.graph_cut(lm.GridMRF(np.zeros((1, 2, 2)), sign * table))
        assert result.energy == (sign * table).min()


def test_a_cut_takes_at_most_48_bytes_a_pixel():
    mrf = make_case("binary", (512, 512), weights="positive").mrf()
    lm.graph_cut(mrf, backend="numba")
    tracemalloc.start()
    lm.graph_cut(mrf, backend="numba")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= 48 * 512**2


def test_bishops_figure(public_data):
    from latticemrf.io import read_image

    noisy = np.atleast_3d(read_image(public_data / "denoise" / "bayes_noisy.png"))[..., 0] > 0
    result = lm.graph_cut(lm.GridMRF.ising(noisy.shape, field=np.where(noisy, 2.1, -2.1)))
    assert result.energy == pytest.approx(-484_632.4, abs=1e-6)
    assert result.energy - result.lower_bound < 0.01


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("line", [np.s_[0], np.s_[1], np.s_[:, 0], np.s_[:, 1]], ids=str)
def test_a_huge_row_or_column_does_not_erase_the_rest_of_its_table(line, seed, backend):
    case = submodular(make_case("edge_tables", (2, 3), 2, seed=seed))
    table = case.table[0][0, 1]
    table[line] = 1e20
    if (table[0, 1] - table[1, 1]) + (table[1, 0] - table[0, 0]) < 0 or (
        table[0, 1] - table[0, 0]
    ) + (table[1, 0] - table[1, 1]) < 0:
        table[table < 1e20] = table[table < 1e20][::-1]
    result, least = lm.graph_cut(case.mrf(), backend=backend), case.oracle().minimum()
    assert result.lower_bound <= least + 1e-14
    assert result.energy == pytest.approx(least, abs=1e-6)
