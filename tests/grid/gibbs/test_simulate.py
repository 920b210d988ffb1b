"""What `simulate` records, its temperatures, and its autocorrelation time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import latticemrf as lm
from latticemrf.grid.gibbs import chains
from latticemrf.grid.gibbs.autocorrelation import integrated_time
from latticemrf.grid.packed import traces
from tests.cases import make_case

MODELS = {
    "binary": lambda: make_case("binary", (2, 5, 37), weights="positive", forbidden=True).mrf(),
    "potts": lambda: make_case("potts", (4, 34), connectivity=8, periodic=True).mrf(),
    "volume": lambda: make_case("binary", (3, 2, 5), connectivity=26, strength=0.2).mrf(),
    "ising": lambda: lm.GridMRF.ising((5, 67), coupling=0.4, field=-0.2),
    "torus": lambda: lm.GridMRF.ising((2, 4, 6), coupling=0.2, connectivity=6, periodic=True),
    "antiferromagnet": lambda: lm.GridMRF.ising((2, 3, 5), coupling=-0.3, field=0.1),
    "table": lambda: make_case("table", (3, 7), weights="mixed", forbidden=True).mrf(),
}
RUNS = [(name, "heat_bath") for name in MODELS] + [(name, "cluster") for name in [*MODELS][:5]]


@pytest.mark.parametrize(("model", "method"), RUNS)
def test_the_record_is_that_of_the_sampled_labels(model, method, backend, monkeypatch):
    # On a GPU, some of the models then take one block, and the others a launch for each colour.
    monkeypatch.setattr("latticemrf.grid.gibbs.cuda.MAX_TURNS", 2)
    mrf, seen = MODELS[model](), []
    options = {"method": method, "temperature": 1.3, "rng": 2, "backend": backend}
    lm.sample(mrf, n_sweeps=7, callback=lambda n, labels: seen.append(labels), **options)
    run = lm.simulate(mrf, n_sweeps=5, burn_in=2, **options)
    assert_array_equal(run.labels, seen[-1])
    energies = np.stack([mrf.energy(labels) for labels in seen[2:]], axis=-1)
    assert_allclose(run.energies, energies, rtol=1e-6, atol=2e-5)
    flat = np.stack(seen[2:], axis=run.energies.ndim - 1).reshape(*run.energies.shape, -1, 1)
    assert_array_equal(run.label_counts, (flat == np.arange(mrf.n_labels)).sum(axis=-2))
    assert (run.label_counts.dtype, run.backend) == (np.int64, backend)


@pytest.mark.parametrize("max_turns", [0, 16])
@pytest.mark.parametrize(("form", "shape"), [("binary", (33, 70)), ("potts", (19, 30))])
def test_many_blocks_record_what_one_does(form, shape, max_turns, cupy, monkeypatch):
    monkeypatch.setattr("latticemrf.grid.gibbs.cuda.MAX_TURNS", max_turns)
    mrf = make_case(form, shape, weights="mixed").mrf()
    expected, found = (
        lm.simulate(mrf, n_sweeps=3, burn_in=1, temperature=[1, 3], rng=0, backend=backend)
        for backend in ("numpy", "cuda")
    )
    assert_array_equal(found.labels, expected.labels)
    assert_array_equal(found.label_counts, expected.label_counts)
    assert_allclose(found.energies, expected.energies, rtol=1e-6)


@pytest.mark.parametrize(("model", "method"), RUNS)
def test_groups_of_sweeps_leave_no_mark(model, method, monkeypatch):
    options = {"n_sweeps": 11, "burn_in": 0, "method": method, "rng": 0, "backend": "numba"}
    expected = lm.simulate(MODELS[model](), **options)
    monkeypatch.setattr(chains, "_MOST_SWEEPS_PER_CALL", 5)
    monkeypatch.setattr(traces, "_MAX_PARTS", 40)
    found = lm.simulate(MODELS[model](), **options)
    assert_array_equal(found.label_counts, expected.label_counts)
    assert_allclose(found.energies, expected.energies, rtol=1e-6, atol=2e-5)


@pytest.mark.parametrize("method", ["heat_bath", "cluster"])
@pytest.mark.parametrize("form", ["ising", "binary", "potts"])
def test_each_temperature_gives_its_own_mean_energy(form, method):
    case = make_case("potts" if form == "potts" else "binary", (2, 3), 3, weights="positive")
    if form == "ising":
        case.unary, case.weights = np.broadcast_to([0, 0.25], (2, 3, 2)), None
    temperatures, truth = np.array([0.6, 1.0, 5.0]), case.oracle()
    run = lm.simulate(case.mrf(), n_sweeps=20_000, method=method, temperature=temperatures, rng=0)
    exact = [truth.joint(each) @ truth.energy(truth.labelings()) for each in temperatures]
    errors = run.energies.std(axis=-1) * np.sqrt(2 * run.autocorrelation_time / 20_000)
    assert (abs(run.energies.mean(axis=-1) - exact) < 4 * errors).all()
    assert errors.max() < 0.05


@pytest.mark.parametrize("method", ["heat_bath", "cluster"])
@pytest.mark.parametrize("model", ["binary", "potts", "ising"])
def test_temperatures_broadcast_with_the_batch(model, method, backend):
    mrf, temperatures = MODELS[model](), np.array([[0.5], [1.0], [4.0]])
    options = {"n_sweeps": 2, "burn_in": 1, "method": method, "rng": 0}
    run = lm.simulate(mrf, temperature=temperatures, backend=backend, **options)
    assert run.energies.shape == (*np.broadcast_shapes(mrf.shape[:-2], (3, 1)), 2)
    assert_allclose(run.energies[..., -1], mrf.energy(run.labels), rtol=1e-6, atol=2e-5)
    for index, temperature in enumerate(temperatures):
        alike = lm.simulate(
            mrf, temperature=np.full((3, 1), temperature), backend="numpy", **options
        )
        assert_array_equal(run.labels[index], alike.labels[index])


def test_a_huge_cost_at_the_start_does_not_round_later_energies(backend):
    case = make_case("potts", (4, 5))
    case.unary[1, 2, 0] = 1e20
    options = {"n_sweeps": 4, "burn_in": 0, "init": np.zeros((4, 5)), "rng": 0, "backend": backend}
    seen, mrf = [], case.mrf()
    lm.simulate(mrf, callback=lambda n, labels: seen.append(mrf.energy(labels)), **options)
    assert_allclose(lm.simulate(mrf, **options).energies, seen, rtol=1e-6)


def test_a_callback_can_cut_the_record_short():
    run = lm.simulate(
        MODELS["ising"](), callback=lambda n, labels: n == 3, backend="numpy", burn_in=0
    )
    assert (run.energies.shape, run.label_counts.shape) == ((3,), (3, 2))


def test_progress_is_drawn_on_request(capsys):
    lm.simulate(MODELS["table"](), n_sweeps=3, burn_in=0, progress=True, backend="numpy")
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["heat_bath", "cluster"])
def test_cupy_in_gives_cupy_out(method, cupy):
    case = make_case("potts", (2, 2))
    mrf = case.mrf(cupy.asarray(case.unary))
    run = lm.simulate(mrf, n_sweeps=3, burn_in=0, method=method, temperature=cupy.ones(2), rng=0)
    with pytest.warns(UserWarning, match="raise n_sweeps"):
        results = run.energies, run.label_counts, run.labels, run.autocorrelation_time
    assert all(isinstance(each, cupy.ndarray) for each in results)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"temperature": [1, -1]}, ValueError, r"temperature is -1.0 at index \(1,\)"),
        ({"temperature": np.nan}, ValueError, "temperature is NaN"),
        ({"temperature": []}, ValueError, "at least one"),
        ({"temperature": [1, 2, 3]}, ValueError, r"does not broadcast .* \(2,\)"),
        ({"temperature": [1, 1e-40]}, ValueError, "temperature goes down to 1e-40"),
        ({"temperature": 1e300}, ValueError, "energies would round to 0"),
        ({"temperature": "hot"}, TypeError, "temperature"),
        ({"n_sweeps": 0}, ValueError, "n_sweeps"),
        ({"burn_in": -1}, ValueError, "burn_in"),
        ({"n_sweeps": 2**31 - 1, "temperature": np.ones((999, 1))}, MemoryError, "recording"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        lm.simulate(lm.GridMRF.ising((2, 2, 2)), backend="numpy", **options)


@pytest.mark.parametrize("memory", [0.0, 0.5, 0.9])
def test_the_time_of_an_autoregressive_series(memory):
    series = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(2, 100_000)))
    assert_allclose(integrated_time(series), (1 + memory) / (2 - 2 * memory), rtol=0.1)


def test_clusters_forget_much_sooner_at_the_critical_point():
    mrf = lm.GridMRF.ising((16, 16), coupling=np.arcsinh(1) / 2, periodic=True)
    slow = lm.simulate(mrf, n_sweeps=200_000, rng=0).autocorrelation_time
    fast = lm.simulate(mrf, n_sweeps=5000, method="cluster", rng=0).autocorrelation_time
    assert 2 < fast < 5
    assert slow > 100


def test_a_frozen_chain_has_no_autocorrelation_time():
    run = lm.simulate(
        lm.GridMRF.ising((2, 2), field=np.inf), n_sweeps=5, burn_in=0, backend="numpy"
    )
    assert np.isnan(run.autocorrelation_time)
