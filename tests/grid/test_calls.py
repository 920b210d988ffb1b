"""The rules that every solver's call obeys."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from tests.cases import make_case
from tests.grid.solvers import assert_same, labels_of, those

CUTS = (lm.graph_cut, lm.minimize)  # these make a cut for every label
every_solver = pytest.mark.parametrize(**those())


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


DISGUISES = [
    lambda array: array.astype(np.float16),
    lambda array: array.astype(np.uint8),
    lambda array: array.astype(">f8"),
    lambda array: array.astype(">i2"),
    lambda array: array.T.copy().T,
    lambda array: array[::-1].copy()[::-1],
    np.ndarray.tolist,
    read_only,
]


@every_solver
@pytest.mark.parametrize("form", ["binary", "table"])
def test_any_dtype_or_layout_gives_the_result_of_a_clean_array(solver, form, backend):
    case = make_case(form, (3, 4), integers=True, weights="positive")
    table = case.table + 1
    init = case.unary.argmax(axis=-1)
    expected = solver(lm.GridMRF(case.unary, table, weights=case.weights), backend, init=init)
    for disguise in DISGUISES:
        weights = [disguise(weight) for weight in case.weights]
        mrf = lm.GridMRF(disguise(case.unary), disguise(table), weights=weights)
        assert_same(solver(mrf, backend, init=disguise(init)), expected)


@every_solver
def test_inputs_are_neither_changed_nor_watched(solver, backend):
    case = make_case("table", (3, 4), weights="mixed")
    init = np.zeros((3, 4), np.int32)
    inputs = [case.unary, case.table, *case.weights, init]
    copies, mrf = [array.copy() for array in inputs], case.mrf()
    expected = solver(mrf, backend, init=init)
    for array, copy in zip(inputs, copies, strict=True):
        assert_array_equal(array, copy)
    for array in inputs[:-1]:
        array[...] = np.nan
    assert_same(solver(pickle.loads(pickle.dumps(mrf)), backend, init=init), expected)


@pytest.mark.slow
@every_solver
@pytest.mark.parametrize("form", ["binary", "linear", "table"])
@pytest.mark.parametrize("factor", [2.0**-170, 2.0**-20, 2.0**40])
def test_scaling_every_cost_changes_no_label(solver, form, factor, backend):
    case, scaled = (make_case(form, (4, 5), strength=s, seed=3) for s in (1, factor))
    options = {} if solver.result is lm.Labeling else {"temperature": factor}
    found = solver(scaled.mrf(case.unary * factor), backend, **options)
    assert_array_equal(labels_of(found), labels_of(solver(case.mrf(), backend)))


@every_solver
@pytest.mark.parametrize("form", ["binary", "table"])
def test_a_large_offset_changes_no_label(solver, form, backend):
    case = make_case(form, (4, 5), seed=4)
    found = solver(lm.GridMRF(case.unary + 1e9, case.table + 1e6), backend)
    assert_array_equal(labels_of(found), labels_of(solver(case.mrf(), backend)))


@every_solver
@pytest.mark.parametrize("form", ["binary", "potts"])
@pytest.mark.parametrize("huge", [1e20, 1e300])
def test_one_huge_cost_acts_as_infinity(solver, form, huge, backend):
    case = make_case(form, (4, 5))
    results = []
    for cost in (huge, np.inf):
        case.unary[1, 2, 0] = cost
        results.append(solver(case.mrf(), backend))
    assert_same(*results)


@pytest.mark.slow
@every_solver
@pytest.mark.parametrize(
    ("form", "n_labels"), [("potts", 256), ("quadratic", 300), ("linear", 3200)]
)
def test_many_labels(solver, form, n_labels, backend):
    case = make_case(form, (2, 2), min(n_labels, 300) if solver.function in CUTS else n_labels)
    n_labels = case.unary.shape[-1]
    case.unary[..., -2] = -50
    result = solver(case.mrf(), backend, **solver.exactly(1))
    assert (labels_of(result) == n_labels - 2).all()


@every_solver
def test_the_callback_sees_each_sweep_and_can_stop(solver, backend):
    mrf, seen = make_case("potts", (3, 4), strength=2).mrf(), []

    def callback(n_iter, labels):
        seen.append((n_iter, labels.shape, labels.dtype))
        labels[...] = 0  # the solver's own state is not this array
        return n_iter == 3

    result = solver(mrf, backend, callback=callback, **solver.exactly(9))
    assert seen == [(n_iter, (3, 4), np.int32) for n_iter in (1, 2, 3)]
    assert getattr(result, "n_iter", 3) == 3
    assert_same(solver(mrf, backend, callback=lambda *_: None), solver(mrf, backend))


@pytest.mark.parametrize(**those(steps="max_iter"))
def test_a_tol_of_zero_runs_every_iteration(solver, backend):
    mrf = make_case("potts", (2, 2), strength=0).mrf()
    assert solver(mrf, backend, max_iter=11, tol=0).n_iter == 11
    stopped = solver(mrf, backend, max_iter=11)
    assert stopped.converged is True
    assert stopped.n_iter < 11


def test_a_batch_stops_when_all_its_items_have_converged(backend):
    case = make_case("potts", (2, 1, 40), strength=20)
    case.unary[0] = 0
    early = lm.sum_product(case.mrf(), max_iter=4, backend=backend)
    assert early.converged.tolist() == [True, False]
    assert lm.sum_product(case.mrf(), backend=backend).converged.all()


@every_solver
def test_progress_is_drawn_only_on_request(solver, capsys):
    mrf = make_case("binary", (2, 2)).mrf()
    solver(mrf, "numpy")
    assert capsys.readouterr() == ("", "")
    solver(mrf, "numpy", progress=True, **solver.exactly(2))
    assert "100%" in capsys.readouterr().err


@every_solver
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"init": [[0, 0], [0, 1]]}, ValueError, r"init is 1 at index \(1, 1\): unary forbids"),
        ({"init": [[0, 3], [0, 0]]}, ValueError, r"init is 3 at index \(0, 1\)"),
        ({"init": [[0, 0], [-1, 0]]}, ValueError, r"init is -1 at index \(1, 0\)"),
        ({"init": [[0.5, 0], [0, 0]]}, ValueError, r"init is 0.5 at index \(0, 0\)"),
        ({"init": [[0, 0]]}, ValueError, r"init must .* shape \(2, 2\)"),
        ({"callback": 3}, TypeError, "callback"),
        ({"progress": "no"}, TypeError, "progress"),
    ],
)
def test_bad_options_are_named(solver, options, error, message):
    unary = np.zeros((2, 2, 3))
    unary[1, 1, 1] = np.inf
    with pytest.raises(error, match=message):
        solver(lm.GridMRF(unary, lm.Potts(1)), "numpy", **options)


@pytest.mark.parametrize(
    ("solve", "name", "value"),
    [
        (lm.sample, "n_sweeps", -1),
        (lm.sample, "n_sweeps", 2.5),
        (lm.sample, "rng", "seed"),
        (lm.sample, "rng", -1),
        (lm.sample, "temperature", 0),
        (lm.sample, "temperature", 1e-40),
        (lm.gibbs, "n_sweeps", 0),
        (lm.gibbs, "burn_in", -1),
        (lm.mean_field, "temperature", np.nan),
        (lm.mean_field, "tol", -1),
        (lm.sum_product, "damping", 1),
        (lm.max_product, "damping", -0.1),
        (lm.icm, "max_iter", None),
        (lm.icm, "backend", "gpu"),
        (lm.anneal, "start_temperature", -1),
    ],
)
def test_bad_numbers_are_named(solve, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        solve(lm.GridMRF.ising((2, 2)), **{name: value})


@every_solver
def test_work_too_large_for_memory_is_refused_with_its_size(solver, backend):
    with pytest.raises(MemoryError, match=r"1000000×1000000×2 model needs [\d,.]+ GB"):
        solver(lm.GridMRF.ising((10**6, 10**6)), backend)


@every_solver
def test_torch_in_gives_torch_out(solver, backend):
    torch = pytest.importorskip("torch")
    case = make_case("table", (2, 3, 4), integers=True)
    unary = torch.tensor(case.unary, dtype=torch.bfloat16, requires_grad=True)
    with pytest.warns(UserWarning, match="unary requires a gradient"):
        found = solver(lm.GridMRF(unary, torch.tensor(case.table)), backend)
    assert labels_of(found).dtype == torch.int32
    for name in {"energy", "probabilities", "converged"} & set(dir(found)):
        assert isinstance(getattr(found, name), torch.Tensor)
    assert_same(found, solver(case.mrf(), backend))


@every_solver
@pytest.mark.parametrize("form", ["binary", "table", "edge_tables"])
@pytest.mark.parametrize("name", [None, "numpy"])
def test_cupy_in_gives_cupy_out(solver, form, name, cupy):
    case = make_case(
        form, (3, 4), weights="positive" if form == "binary" else "mixed", forbidden=True
    )
    init = case.unary.argmin(axis=-1)
    expected = solver(case.mrf(), name or "cuda", init=init)
    found = solver(case.mrf(cupy.asarray(case.unary)), name, init=cupy.asarray(init))
    assert isinstance(labels_of(found), cupy.ndarray)
    assert_array_equal(labels_of(found).get(), labels_of(expected))
    for field in ("energy", "probabilities", "log_partition"):
        if getattr(found, field, None) is not None:
            assert found.backend == (name or "cuda")
            assert_allclose(getattr(found, field).get(), getattr(expected, field), rtol=1e-6)


@every_solver
def test_data_on_the_gpu_stays_there(solver, emulated):
    from tests.emulator.fake_cupy import counters

    case = make_case("linear", (40, 40), weights="positive")
    case.weights = [emulated.asarray(weight) for weight in case.weights]
    unary = emulated.asarray(case.unary)
    counters.reset()
    solver(case.mrf(unary))
    assert counters.launches
    assert counters.to_host.bytes + counters.to_device.bytes < 40 * 40  # under a byte a pixel


@pytest.mark.parametrize(("answer", "n_iter"), [(np.True_, 1), (7, 3), (np.ones(2, bool), 3)])
def test_only_true_from_a_callback_stops(answer, n_iter):
    result = lm.icm(lm.GridMRF.ising((2, 2)), max_iter=3, tol=0, callback=lambda *_: answer)
    assert result.n_iter == n_iter
