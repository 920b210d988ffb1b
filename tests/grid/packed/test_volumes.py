"""The solvers that sweep, on volumes, against the oracle."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import latticemrf as lm
from latticemrf.grid.belief_propagation import pyramid
from latticemrf.grid.gibbs.reference import uniforms
from latticemrf.grid.packed import layout
from latticemrf.grid.packed.call import open_packed_call
from latticemrf.grid.packed.reference.sites import subgrids
from tests.cases import make_case

VOLUMES = [
    {"shape": (3, 2, 3), "connectivity": 6, "weights": "mixed"},
    {"shape": (2, 3, 3), "connectivity": 26, "weights": "mixed"},
    {"shape": (4, 2, 2), "connectivity": 6, "periodic": True, "weights": "positive"},
    {"shape": (2, 2, 4), "connectivity": 26, "periodic": True, "strength": 0.25},
    {"shape": (3, 1, 2), "connectivity": 26},
    {"shape": (1, 3, 2), "connectivity": 6, "strength": -1.0},
    {"shape": (2, 3, 1), "connectivity": 26, "weights": "positive"},
]
# Two labels have steps of their own, so they meet more volumes. The other forms take turns.
CASES = [
    *(("binary", volume) for volume in VOLUMES[:5]),
    *zip(
        ["potts", "edge_tables", "table", "linear", "quadratic", "table", "potts"],
        VOLUMES,
        strict=True,
    ),
]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}, {VOLUMES.index(case[1])}")
def case(request):
    form, volume = request.param
    return make_case(form, n_labels=3, forbidden=True, **volume)


def test_mean_field_follows_the_oracle(case, backend):
    exact = case.oracle()
    found = lm.mean_field(case.mrf(), max_iter=2, tol=0, backend=backend)
    assert_allclose(found.probabilities, exact.mean_field(2), atol=1e-4)
    assert_array_equal(found.labels, found.probabilities.argmax(axis=-1))
    assert_allclose(found.log_partition, exact.mean_field_bound(found.probabilities), atol=1e-3)


def test_messages_follow_the_oracle(case, backend):
    exact, options = case.oracle(), {"max_iter": 2, "tol": 0, "backend": backend}
    found = lm.sum_product(case.mrf(), **options).probabilities
    assert_allclose(found, softmax(-exact.belief_propagation(2)[0], axis=-1), atol=1e-4)
    if not (case.periodic and case.connectivity == 26):  # there some earlier sites do not count
        expected = exact.decode_in_raster_order(exact.belief_propagation(2, soft=False)[1])
        assert_allclose(lm.max_product(case.mrf(), **options).energy, exact.energy(expected))


def test_icm_reaches_a_local_minimum(case, backend):
    exact, found = case.oracle(), lm.icm(case.mrf(), backend=backend)
    assert exact.is_local_minimum(found.labels)
    assert_allclose(found.energy, exact.energy(found.labels))


@pytest.mark.parametrize("connectivity", [6, 26])
@pytest.mark.parametrize("form", ["binary", "table"])
def test_draws_follow_the_joint_distribution(form, connectivity):
    case = make_case(form, (2, 2, 2), 3, connectivity=connectivity, weights="mixed", strength=0.6)
    exact, chains = case.oracle(), np.broadcast_to(case.unary, (200, *case.unary.shape))
    found = lm.gibbs(case.mrf(chains), n_sweeps=100, burn_in=10, rng=0, backend="numba")
    assert_allclose(found.probabilities.mean(axis=0), exact.marginals(), atol=0.02)
    assert_allclose(lm.anneal(case.mrf(), rng=0, backend="numba").energy, exact.minimum())


@pytest.mark.parametrize("shape", [(5, 1, 1), (1, 5, 1), (1, 1, 5), (1, 1, 1)])
@pytest.mark.parametrize(("connectivity", "levels"), [(6, 1), (26, 3)])
def test_messages_are_exact_on_a_line(shape, connectivity, levels):
    case = make_case("table", (2, *shape), 3, connectivity=connectivity, weights="mixed")
    options = {"levels": levels, "backend": "numpy"}
    least, sums = lm.max_product(case.mrf(), **options), lm.sum_product(case.mrf(), **options)
    for item, exact in enumerate(map(case.oracle, range(2))):
        assert_allclose(least.energy[item], exact.minimum())
        assert_allclose(sums.probabilities[item], exact.marginals(), atol=1e-5)
        assert_allclose(sums.log_partition[item], exact.log_partition(), atol=1e-4)


def test_a_volume_of_one_slice_draws_what_its_image_does():
    unary = np.random.default_rng(0).random((5, 9, 3))
    image, volume = (
        lm.sample(lm.GridMRF(costs, lm.Potts(1), connectivity=n), n_sweeps=3, rng=0)
        for costs, n in ((unary, 4), (unary[None], 6))
    )
    assert_array_equal(volume[0], image)


def test_a_tile_has_the_random_numbers_of_its_volume():
    def numbers(shape, corner):
        mrf = lm.GridMRF.ising(shape, connectivity=6)
        with open_packed_call(mrf, "numpy", temperature=1.0, state_planes=0) as call:
            lattice = replace(call.lattice, corner=corner)
        packed = lattice.zeros()
        for sites in (*subgrids(lattice, 0), *subgrids(lattice, 1)):
            sites.at_sites(packed)[...] = uniforms(sites, (7, 2**32 - 3), 1)
        return layout.unpack(packed, lattice.width).reshape(shape)

    whole = numbers((5, 7, 19), (0, 0, 0))
    assert len(np.unique(whole)) == whole.size
    assert_array_equal(numbers((3, 2, 9), (2, 4, 8)), whole[2:, 4:6, 8:17])


def test_mean_field_starts_from_labels_or_probabilities():
    mrf = make_case("potts", (2, 3, 2, 5), connectivity=6).mrf()
    labels = np.random.default_rng(0).integers(4, size=(3, 2, 5))
    for init in (labels, np.eye(4)[labels]):
        found = lm.mean_field(mrf, init=init, max_iter=0, backend="numpy")
        assert_array_equal(found.labels, [labels, labels])
    with pytest.raises(ValueError, match="init must be labels of shape"):
        lm.mean_field(mrf, init=labels[0], backend="numpy")


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (1, 4, 1, 2)])
def test_coarse_energy_is_a_quarter_of_that_on_blocks(shape):
    mrf = make_case("linear", shape, connectivity=6, weights="positive").mrf()
    rng, gaps = np.random.default_rng(0), []
    with open_packed_call(mrf, "numpy", temperature=1.0, state_planes=0) as call:
        fine, call.lattice = call.lattice, pyramid.coarsen(call.lattice)
        for _ in range(5):
            labels = rng.integers(4, size=(shape[0], *call.lattice.sides))
            enlarged = labels.repeat(2, 1).repeat(2, 2).repeat(2, 3)[tuple(map(slice, shape))]
            packed = call.lattice.pack_labels(labels)
            gaps.append(mrf.energy(enlarged) / 4 - call.reduced_energy(packed))
    assert np.ptp(gaps, axis=0).max() < 1e-4
    assert_array_equal(pyramid.upsample_messages(packed, fine), fine.pack_labels(enlarged))


@pytest.mark.parametrize("connectivity", [6, 26])
def test_evidence_crosses_a_deep_blank_in_two_sweeps(connectivity):
    unary = np.zeros((45, 6, 7, 3))
    unary[:4, ..., :2] = np.inf
    mrf = lm.GridMRF(unary, lm.Potts(3.0), connectivity=connectivity)
    assert (lm.sum_product(mrf, levels=4, max_iter=2, backend="numba").labels == 2).all()
    assert (lm.sum_product(mrf, max_iter=2, backend="numba").labels != 2).any()
