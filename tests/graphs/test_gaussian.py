"""GaussianMRF against dense algebra, on each of its three solvers."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skimage.data import camera

import latticemrf as lm
from latticemrf.backends.selection import Backend, reference_steps
from latticemrf.graphs import GaussianMRF
from latticemrf.graphs.gaussian import multigrid, unknowns
from latticemrf.graphs.gaussian.factorization import Factorization
from latticemrf.graphs.gaussian.polynomial import Polynomial
from latticemrf.graphs.gaussian.precision import check_precision

STEPS = (0, 1), (1, 0), (1, 1), (1, -1)
METHODS = "Multigrid", "Polynomial", "Factorization"


def dense_weights(shape, weights, periodic=False):
    """Join the pixels one edge at a time."""
    matrix = np.zeros((shape[0] * shape[1],) * 2)
    for (down, right), values in zip(STEPS, weights, strict=False):
        for (y, x), weight in np.ndenumerate(values):
            x += right < 0 and not periodic
            p, q = (
                np.ravel_multi_index(at, shape, "wrap") for at in ((y, x), (y + down, x + right))
            )
            matrix[p, q] += weight * (p != q)
    return matrix + matrix.T


def laplacian(weights):
    return np.diag(weights.sum(axis=1)) - weights


def random_weights(rng, shape, connectivity=4, periodic=False):
    sides = [shape if periodic else (shape[0] - y, shape[1] - abs(x)) for y, x in STEPS]
    return [np.exp(rng.normal(size=side)) for side in sides[: connectivity // 2]]


def dense_posterior(precision, information, values, observed):
    """Return the mean and the covariance, which is 0 where observed."""
    free, covariance = np.ix_(~observed, ~observed), np.zeros(precision.shape)
    covariance[free] = np.linalg.inv(precision[free])
    known = np.where(observed, values.T, 0).T
    return known + covariance @ (information - precision @ known), covariance


def inverse_with_no_subtraction(weights, row_sums):
    """Invert a weighted graph's precision to full relative accuracy, whatever its condition."""
    weights, row_sums, size = weights.copy(), row_sums.copy(), len(weights)
    lower, pivots = np.eye(size), np.zeros(size)
    for k in range(size):
        edges = weights[k, k + 1 :]
        pivots[k] = row_sums[k] + edges.sum()
        weights[k + 1 :, k + 1 :] += np.outer(edges / pivots[k], edges)
        row_sums[k + 1 :] += edges / pivots[k] * row_sums[k]
        lower[k + 1 :] += np.outer(edges / pivots[k], lower[k])
    return lower.T / pivots @ lower


class Basis(np.random.Generator):
    """Its draws are the unit vectors and then 0, so their outer products sum to exactly I."""

    def __init__(self):
        super().__init__(np.random.PCG64(0))
        self.n_drawn = 0

    def standard_normal(self, size):
        self.n_drawn += size[0]
        assert size[1] <= 150
        return np.eye(*size, self.n_drawn - size[0])


@pytest.fixture(params=METHODS)
def case(request, monkeypatch):
    """A conditioned model that is small, but takes a large one's route, and its posterior."""
    monkeypatch.setattr(multigrid, "_COARSEST", 2)
    rng = np.random.default_rng(0)
    weights = dense_weights((6, 7), random_weights(rng, (6, 7)))
    precision = laplacian(weights)
    if request.param == "Polynomial":
        monkeypatch.setattr(unknowns, "SMALL", 0)
        signs = np.triu(rng.choice([-1, 1], weights.shape))
        precision = np.diag(1.3 * weights.sum(axis=1)) + weights * (signs + signs.T)
    elif request.param == "Factorization":
        precision = precision @ precision
    information, values, observed = (
        rng.normal(size=42),
        rng.normal(size=42),
        np.arange(42) % 19 == 0,
    )
    mrf = GaussianMRF(sparse.csr_array(precision), information).condition(values, observed)
    assert type(mrf._field.unknowns.method).__name__ == request.param
    return mrf, *dense_posterior(precision, information, values, observed)


def test_means_and_exact_variances(case, backend):
    mrf, mean, covariance = case
    assert_allclose(mrf.mean(backend=backend), mean, atol=1e-7 * abs(mean).max())
    assert_allclose(mrf.variances(backend=backend), covariance.diagonal(), rtol=1e-6)


def test_samples_have_exactly_the_covariance(case, backend):
    mrf, mean, covariance = case
    deviations = mrf.sample(150, rng=Basis(), backend=backend) - mean
    assert_allclose(deviations.T @ deviations, covariance, atol=1e-5 * covariance.max())


def test_samples_are_independent_normals(case):
    mrf, mean, covariance = case
    free, samples = covariance.diagonal() > 0, mrf.sample(4000, rng=0)
    assert (samples[:, ~free] == mean[~free]).all()
    root = np.linalg.cholesky(covariance[np.ix_(free, free)])
    white = np.linalg.solve(root, (samples - mean)[:, free].T)
    assert abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(4000)
    assert abs(np.cov(white) - np.eye(len(white))).max() < 5 / np.sqrt(4000)
    assert abs((white**4).mean() - 3) < 0.1


def test_estimated_variances_have_the_stated_error(case):
    mrf, _, covariance = case
    variances, free = covariance.diagonal(), ~mrf._field.observed
    errors = (mrf.variances(4000, rng=1) - variances)[free]
    stated = (variances - 1 / mrf._field.precision.diagonal)[free] * np.sqrt(2 / 4000)
    assert 0.1 < abs(errors / stated).max() < 4


def test_a_seed_gives_the_same_draws_on_every_backend(case, fast_backend):
    for query in (case[0].sample, case[0].variances):
        found, expected = (query(2, rng=5, tol=1e-9, backend=b) for b in (fast_backend, "numpy"))
        assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def test_a_used_model_can_be_pickled_and_shared_by_threads(case):
    expected = case[0].sample(3, rng=0)
    copy = pickle.loads(pickle.dumps(case[0]))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: copy.sample(3, rng=0), range(4)):
            assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("shape", "connectivity", "periodic"),
    list(itertools.product([(1, 1), (1, 5), (2, 2), (5, 1), (19, 18)], (4, 8), (False, True))),
)
def test_lattices_follow_their_formula(shape, connectivity, periodic):
    rng = np.random.default_rng(1)
    weights = random_weights(rng, shape, connectivity, periodic)
    data, values = rng.normal(size=(2, *shape, 3))
    strengths, observed = rng.random(shape) / 9, rng.random(shape) < 0.05
    data[1:, 1:], strengths[1:, 1:] = np.nan, 0
    options = {"data_precision": strengths, "connectivity": connectivity, "periodic": periodic}
    mrf = GaussianMRF.lattice(data.shape, smoothness=2.5, weights=weights, data=data, **options)
    mrf = mrf.condition(values, observed)
    mean, covariance = dense_posterior(
        laplacian(2.5 * dense_weights(shape, weights, periodic)) + np.diag(strengths.ravel()),
        (np.nan_to_num(data) * strengths[..., None]).reshape(-1, 3),
        values.reshape(-1, 3),
        observed.ravel(),
    )
    assert_allclose(mrf.mean(), mean.reshape(data.shape), atol=1e-6)
    assert_allclose(mrf.variances()[..., 2].ravel(), covariance.diagonal(), rtol=1e-7)


def test_channels_are_drawn_independently():
    samples = GaussianMRF([[4.0]], [[4.0, -8.0]]).sample(5000, rng=0)[:, 0]
    assert_allclose(samples.mean(axis=0), [1, -2], atol=0.03)
    assert_allclose(np.cov(samples.T), np.eye(2) / 4, atol=0.02)


def test_conditioning_adds_to_earlier_observations_and_changes_no_model():
    first = GaussianMRF.lattice((1, 5)).condition([[0, np.nan, np.nan, np.nan, 4]])
    second = first.condition([[np.nan, np.nan, 6, np.nan, 8]])
    assert_allclose(second.mean(), [[0, 3, 6, 7, 8]])
    assert_allclose(first.mean(), [[0, 1, 2, 3, 4]])
    known = first.condition(7)
    assert_array_equal(known.sample(2), np.full((2, 1, 5), 7))
    assert not known.variances().any()
    assert first.sample(0).shape == (0, 1, 5)


@pytest.mark.parametrize(
    ("offset", "scale", "smoothness"),
    [(1e9, 1, 1), (0, 1e-200, 1e90), (0, 1e200, 1e-90), (5, 0, 1)],
)
def test_units_do_not_change_the_accuracy(offset, scale, smoothness):
    ramp = np.tile(np.linspace(0, 1, 40), (30, 1))
    mrf = GaussianMRF.lattice(ramp.shape, smoothness=smoothness)
    mean = mrf.condition(offset + scale * ramp, ramp % 1 == 0).mean()
    assert_allclose(mean - offset, scale * ramp, rtol=0, atol=1e-6 * scale + 1e-15 * offset)


@pytest.mark.parametrize("least", [1e-6, 1e-14, 1e-22, 1e-30, 1e-44])
def test_tiny_weights_give_the_right_answer_or_an_error(least):
    rng = np.random.default_rng(0)
    regions = np.kron(np.arange(16).reshape(4, 4), np.ones((5, 5)))
    weights = [np.where(np.diff(regions, axis=axis), least, 1) for axis in (1, 0)]
    weights = [each * rng.uniform(1, 2, each.shape) for each in weights]
    data, strengths = rng.random((20, 20)), np.zeros((20, 20))
    strengths[0, 0] = strengths[-1, -1] = strengths[7, 12] = 1
    mrf = GaussianMRF.lattice((20, 20), weights=weights, data=data, data_precision=strengths)
    covariance = inverse_with_no_subtraction(dense_weights((20, 20), weights), strengths.ravel())
    for query, expected, tolerance in (
        (mrf.mean, covariance @ (data * strengths).ravel(), 1e-6),
        (mrf.variances, covariance.diagonal(), 1e-6),
        (partial(mrf.variances, 200, rng=0), covariance.diagonal(), 0.4),
    ):
        try:
            found = query(max_iter=50 if least < 1e-14 else 500)  # a refusal uses them all
        except RuntimeError as error:
            refusal = str(error)
        else:
            assert_allclose(found.ravel(), expected, rtol=tolerance)
            continue
        assert least < 1e-14
        assert "add a small constant" in refusal


@pytest.mark.parametrize("least", [1, 1e-3, 1e-6, 1e-12])
def test_edges_in_an_image_do_not_slow_the_solver(least):
    image = np.kron(camera()[120:248, 130:258] / 255, np.ones((2, 2)))
    weights = [each + least for each in lm.contrast_weights(image)]
    observed = np.random.default_rng(0).random(image.shape) < 0.01
    mean = (
        GaussianMRF.lattice(image.shape, weights=weights)
        .condition(image, observed)
        .mean(max_iter=35)
    )
    right, down = (each * np.diff(mean, axis=1 - k) for k, each in enumerate(weights))
    forces = np.diff(right, prepend=0, append=0) + np.diff(down, axis=0, prepend=0, append=0)
    assert abs(forces[~observed]).max() < 1e-7


@pytest.mark.parametrize("graph", ["complete", "star", "random", "no edges", "rising chain"])
def test_any_graph_coarsens(graph):
    rng, weights = np.random.default_rng(0), np.zeros((400, 400))
    if graph == "star":
        weights[0] = 1
    elif graph == "rising chain":
        weights = np.diag(1.02 ** np.arange(399), 1)
    elif graph != "no edges":
        weights += rng.random(weights.shape) < (1 if graph == "complete" else 0.02)
    weights = np.triu(weights, 1) + np.triu(weights, 1).T
    precision = laplacian(weights) + np.diag(0.01 + 0.1 * weights.sum(axis=1))
    information = rng.normal(size=400)
    expected = np.linalg.solve(precision, information)
    assert_allclose(GaussianMRF(precision, information).mean(), expected, atol=1e-6)


def test_a_large_thin_plate_is_factorised():
    second = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(68, 70))
    precision = sparse.kronsum(second.T @ second, second.T @ second)
    y, x = np.indices((70, 70)).reshape(2, -1)
    mrf = GaussianMRF(precision)
    with pytest.raises(ValueError, match="positive definite"):
        mrf.mean()
    plane = 3 + x - 2 * y
    assert_allclose(mrf.condition(plane, (x % 69 == 0) & (y % 69 == 0)).mean(), plane, atol=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.coo_matrix,
        sparse.dia_array,
        sparse.lil_array,
        np.ndarray.tolist,
        lambda x: x.astype(">f4"),
        lambda x: np.asfortranarray(x, np.float16),
        lambda x: sparse.csc_array(x, dtype=np.int8),
    ],
)
def test_any_kind_of_matrix(convert):
    precision = np.array([[3.0, -1, 0], [-1, 3, 2], [0, 2, 3]])
    assert_allclose(GaussianMRF(convert(precision), precision @ [1, 2, 3]).mean(), [1, 2, 3])


def test_an_inverted_covariance_counts_as_symmetric():
    covariance = np.cov(np.random.default_rng(0).normal(size=(30, 33)))
    assert_allclose(GaussianMRF(np.linalg.inv(covariance)).variances(), covariance.diagonal())


def test_cupy_arrays_come_back_on_the_gpu(cupy):
    rng = np.random.default_rng(0)
    data, observed = rng.random((18, 19)), rng.random((18, 19)) < 0.02
    weights = random_weights(rng, data.shape)

    def answers(place):
        mrf = GaussianMRF.lattice(data.shape, weights=[place(each) for each in weights])
        mrf = mrf.condition(place(data), place(observed))
        return mrf.mean(), mrf.sample(rng=0), GaussianMRF(place(2 * np.eye(2) + 1)).variances()

    with reference_steps():
        fallback = answers(cupy.asarray)
    for found, expected in zip(
        answers(cupy.asarray) + fallback, 2 * answers(np.array), strict=True
    ):
        assert isinstance(found, cupy.ndarray)
        assert_allclose(found.get(), expected, atol=1e-5)


def test_a_sparse_matrix_on_the_gpu(cupy):
    host = sparse.csr_array([[2.0, -1], [-1, 2]])
    # The stand-in for CuPy has no sparse matrices, so this has what is used of one.
    matrix = SimpleNamespace(data=cupy.asarray(host.data), get=lambda: host, tocsr=lambda: matrix)
    assert_allclose(GaussianMRF(matrix, [3, 0]).mean().get(), [2, 1])


def test_tensors_come_back_as_tensors():
    torch = pytest.importorskip("torch")
    mean = GaussianMRF.lattice((1, 3)).condition(torch.tensor([[0, torch.nan, 2]])).mean()
    assert isinstance(mean, torch.Tensor)
    assert_allclose(mean.numpy(), [[0, 1, 2]])


@pytest.mark.parametrize("size", [30, 5000])
@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("least", [-0.1, -1e-7, 0, 1e-7])
def test_the_sign_of_the_least_eigenvalue_decides(size, sign, least):
    ring = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    precision = (2 + least) * sparse.eye_array(size) + sign * (ring + ring.T)
    information = precision @ np.sin(np.arange(size))
    if least > 0:
        assert_allclose(
            GaussianMRF(precision, information).mean(), np.sin(np.arange(size)), atol=1e-6
        )
    else:
        with pytest.raises(ValueError, match="positive definite"):
            GaussianMRF(precision, information).mean()


SQUARE = GaussianMRF.lattice((2, 2), data_precision=1)
CUT = np.zeros((2, 1)), np.ones((1, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianMRF([[2, 1], [0, 2]]), r"not symmetric: it is 1.0 at index \(0, 1\)"),
        (lambda: GaussianMRF([[1, 2], [2, 1]]), r"2.0 at index \(0, 1\).*positive definite"),
        (lambda: GaussianMRF([[-1]]), "positive definite"),
        (lambda: GaussianMRF(1.6 * np.eye(3) - 0.6), "indefinite"),
        (lambda: GaussianMRF(np.ones((2, 2))).sample(), "singular"),
        (lambda: GaussianMRF(np.diag([1, 0])).variances(), "variable 1"),
        (lambda: GaussianMRF([[1, np.nan], [0, 1]]), r"nan at index \(0, 1\)"),
        (lambda: GaussianMRF(np.ones((2, 3))), r"shape \(n, n\)"),
        (lambda: GaussianMRF(sparse.eye_array(2) * 1j), "real numbers"),
        (lambda: GaussianMRF(np.eye(2), [1, 2, 3]), "information must have shape"),
        (lambda: GaussianMRF(np.eye(2), [1, np.inf]), "information is inf"),
        (lambda: GaussianMRF.lattice(5), "shape must be a tuple"),
        (lambda: GaussianMRF.lattice((5, 0)), "each side of shape"),
        (lambda: GaussianMRF.lattice((10**6, 10**6)), "GB of memory"),
        (lambda: GaussianMRF.lattice((2, 2), smoothness=0), "smoothness"),
        (lambda: GaussianMRF.lattice((2, 2), weights=[CUT[0], -CUT[1]]), r"weights \(down\)"),
        (lambda: GaussianMRF.lattice((3, 2), weights=CUT), "weights"),
        (lambda: GaussianMRF.lattice((2, 2), data=np.nan), "data is NaN"),
        (lambda: GaussianMRF.lattice((2, 2), data_precision=-1), "data_precision"),
        (lambda: GaussianMRF.lattice((2, 2), data=1e200, data_precision=1e200), "data times"),
        (lambda: GaussianMRF.lattice((2, 2)).mean(), "Condition on a value"),
        (
            lambda: GaussianMRF.lattice((2, 2), weights=CUT).condition(1, [[1, 0], [0, 0]]).mean(),
            r"pixel \(0, 1\)",
        ),
        (lambda: GaussianMRF.lattice((1, 1, 2)).condition([[[1, np.nan]]]), "values is NaN"),
        (lambda: SQUARE.condition(np.ones(4)), "values must have shape"),
        (lambda: SQUARE.condition(0, [[0, 1], [2, 3]]), "it must be a mask"),
        (lambda: SQUARE.sample(-1), "n_samples"),
        (lambda: SQUARE.sample(2 * 10**9), "GB of memory"),
        (lambda: SQUARE.variances(0), "n_samples"),
        (lambda: SQUARE.mean(tol=0), "tol"),
        (lambda: SQUARE.sample(tol=20), "tol is relative"),
        (lambda: SQUARE.condition(0, [[0, 255], [128, 0]]), r"128.0 at index \(1, 0\)"),
        (lambda: SQUARE.condition(1e308, np.eye(2)).mean(), "too large for float64"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_an_unfinished_solve_is_an_error():
    mrf = GaussianMRF.lattice((30, 30), data=np.eye(30), data_precision=1e-3)
    with pytest.raises(RuntimeError, match=r"did not converge.*max_iter=2.*pixel"):
        mrf.mean(max_iter=2)


def path_precision(size, ridge):
    differences = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    return differences.T @ differences + sparse.diags_array(np.broadcast_to(ridge, size))


@pytest.mark.parametrize("ridge", [2.4e-7, -2.4e-7])
def test_float32_row_sums_near_rounding_still_count(ridge):
    precision = path_precision(300, np.append(1e-2, np.full(299, ridge))).astype(np.float32)
    covariance = np.linalg.inv(precision.toarray().astype(float))
    mrf = GaussianMRF(precision, np.ones(300))
    assert_allclose(mrf.mean(), covariance.sum(axis=1), rtol=1e-6)
    assert_allclose(mrf.variances(), covariance.diagonal(), rtol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("stiffness", "size"), [(1e-24, 1e12), (1e-12, 1e12), (1, 1e20)])
def test_each_connected_part_is_accurate_at_its_own_scale(sign, stiffness, size):
    block, x = path_precision(5000, 0.01), np.random.default_rng(0).normal(size=5001)
    precision = sparse.block_diag([block if sign > 0 else abs(block), [[stiffness]]])
    scales = np.append(np.ones(5000), size)
    mean = GaussianMRF(precision, precision @ (scales * x)).mean()
    assert_allclose(mean / scales, x, atol=1e-6)


def test_variables_may_have_any_units(fast_backend):
    ridge, x = np.full(5000, 0.01), np.random.default_rng(0).normal(size=5000)
    ridge[0], x[0] = 1e12, 1e-6  # this variable settles first, and is the largest in its units
    precision, units = path_precision(5000, ridge), sparse.diags_array(1 / ridge)
    mrf = GaussianMRF(units @ precision @ units, units @ (precision @ x))
    assert_allclose(units @ mrf.mean(backend=fast_backend), x, atol=1e-6)


@pytest.mark.parametrize("branches", [2, 150_000])
def test_a_large_tree_or_hub_is_factorised(branches):
    children = np.arange(1, 150_000)
    edges = sparse.coo_array((np.ones(149_999), ((children - 1) // branches, children)))
    edges.resize(150_000, 150_000)
    precision = edges + edges.T + sparse.diags_array((edges + edges.T).sum(axis=1) + 1e-6)
    x = np.random.default_rng(0).normal(size=150_000)
    factors = Factorization(check_precision(precision)[0])
    assert_allclose(factors.solver(Backend("numpy"), None)((precision @ x)[None])[0], x, atol=1e-5)


def test_masks_as_people_make_them():
    rng = np.random.default_rng(0)
    photo, known = rng.random((5, 6, 3)), rng.random((5, 6)) < 0.5
    prior, colour = GaussianMRF.lattice(photo.shape), np.dstack([known] * 3)
    for mask in (known * 1.0, known * np.uint8(255), colour, colour * np.uint8(255)):
        assert_array_equal(
            prior.condition(photo, mask).mean(), prior.condition(photo, known).mean()
        )
    colour[1, 2, 1] ^= True
    with pytest.raises(ValueError, match=r"\(1, 2, 1\).*same in every channel"):
        prior.condition(photo, colour)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["to_sparse_coo", "to_sparse_csr"])
def test_a_sparse_tensor(layout):
    torch = pytest.importorskip("torch")
    precision = getattr(torch.tensor([[2.0, -1], [-1, 2]]), layout)()
    assert_allclose(GaussianMRF(precision, [3, 0]).mean().numpy(), [2, 1])


def test_one_soft_direction_does_not_stop_sampling():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(60, 60)))[0]
    block = axes * [1.5e-5, *np.ones(58), 20] @ axes.T
    samples = GaussianMRF(sparse.block_diag([block, path_precision(5000, 1.0)])).sample(200, rng=0)
    assert_allclose((samples[:, :60] @ axes[:, 0]).var(), 1 / 1.5e-5, rtol=0.4)


def test_a_hub_does_not_inflate_the_bound_on_eigenvalues():
    precision = np.eye(400)
    precision[0, 1:] = precision[1:, 0] = 0.04
    largest = np.linalg.eigvalsh(precision)[-1]
    assert largest <= Polynomial(check_precision(precision)[0]).ceiling < 1.01 * largest
