"""What `tiled.solve` takes, refuses and leaves for later."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import latticemrf as lm
from latticemrf import tiled
from tests.tiled import models
from tests.tiled.models import lazy, picture


@pytest.mark.parametrize(
    "solver", [lm.graph_cut, lm.minimize, lm.tree_reweighted, lm.max_product, lm.anneal]
)
def test_other_solvers_come_close_and_claim_nothing(solver):
    image, options = picture((100, 110)), {"rng": 0} if solver is lm.anneal else {}
    solution = tiled.solve(models.contrast, lazy(image, (50, 55)), solver=solver, **options)
    labels, certain = dask.compute(solution.labels, solution.certain)
    mrf = models.contrast(image)
    assert mrf.energy(labels) < 1.01 * solver(mrf, **options).energy
    assert not certain.any()


@pytest.mark.parametrize("options", [{"tol": 1e-3}, {"levels": 2}])
def test_stopping_early_and_coarse_starts_claim_nothing(options):
    solution = tiled.solve(models.ising, lazy(picture()), solver=lm.sum_product, halo=4, **options)
    assert not solution.certain.any().compute()


def test_one_chunk_is_the_whole_image():
    solution = tiled.solve(models.contrast, picture(), solver=lm.minimize)
    assert_array_equal(solution.labels, lm.minimize(models.contrast(picture())).labels)
    assert solution.certain.all().compute()


@pytest.mark.slow
@pytest.mark.parametrize("solver", [lm.graph_cut, lm.mean_field])
def test_only_the_tiles_that_are_asked_for_are_built(solver):
    areas = []

    def build(tile):
        areas.append(tile.size)
        return models.ising(tile)

    image = da.random.default_rng(0).random((50_000, 50_000), chunks=500)
    labels = tiled.solve(build, image, solver=solver, halo=8).labels
    assert sum(areas) < 100
    assert labels[20_100:20_200, 30_100:30_200].compute().shape == (100, 100)
    assert sum(areas) < 540**2


@pytest.mark.parametrize("options", [{"chunks": (32, 24)}, {"chunks": (8, 8), "shards": (32, 24)}])
def test_a_zarr_array_goes_in_and_out(tmp_path, options):
    source = zarr.create_array(tmp_path / "in.zarr", shape=(71, 83), dtype=float, **options)
    source[:] = picture()
    tiled.solve(models.ising, source, halo=30).labels.to_zarr(tmp_path / "out.zarr")
    written = zarr.open_array(tmp_path / "out.zarr")
    assert_array_equal(written[:], lm.graph_cut(models.ising(picture())).labels)


class OnDisk:
    """What an HDF5 data set offers."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, (32, 24)

    def __getitem__(self, index):
        return self.array[index]


@pytest.mark.parametrize("wrap", [lambda array: array, OnDisk])
def test_an_array_on_disk_is_read_only_when_it_is_needed(tmp_path, wrap):
    stored = np.lib.format.open_memmap(tmp_path / "in.npy", "w+", float, (71, 83))
    labels = tiled.solve(models.ising, wrap(stored), halo=30).labels
    stored[8:] = picture()[8:]
    assert_array_equal(labels, lm.graph_cut(models.ising(stored)).labels)


def test_a_long_shard_is_not_one_tile(tmp_path):
    source = zarr.create_array(
        tmp_path / "in.zarr",
        shape=(8192, 8192),
        dtype=float,
        chunks=(512, 512),
        shards=(8192, 8192),
    )
    assert tiled.solve(models.ising, source).labels.chunksize == (2048, 2048)


def test_calls_that_differ_in_anything_share_no_results():
    def sample(coupling=0.4, image=IMAGE, **options):
        def build(tile):
            return lm.GridMRF.ising(tile.shape, coupling=coupling, field=tile - 0.5)

        options = {"n_sweeps": 2, "rng": 0, "backend": "numpy"} | options
        return tiled.solve(build, image, solver=lm.sample, **options).labels

    changes = {"coupling": 0.1, "image": 1 - IMAGE, "rng": 1, "temperature": 3, "halo": 0}
    samples = dask.compute(sample(), *(sample(**{name: to}) for name, to in changes.items()))
    assert len({labels.tobytes() for labels in samples}) == len(samples)


@pytest.mark.parametrize("solver", [lm.graph_cut, lm.icm])
def test_a_build_that_reads_a_changed_variable_is_caught(solver):
    def build(tile):
        return lm.GridMRF.ising(tile.shape, coupling=coupling, field=tile - 0.5)

    coupling = 0.5
    solution = tiled.solve(build, IMAGE, solver=solver)
    coupling = 0.1
    with pytest.warns(UserWarning, match="other costs than when solve was called"):
        assert not solution.certain.any().compute()


def test_build_may_change_its_tile():
    def build(tile):
        tile -= 0.5
        return lm.GridMRF.ising(tile.shape, coupling=0.45, field=tile)

    image = picture()
    assert_array_equal(
        tiled.solve(build, lazy(image).persist(), halo=30).labels,
        lm.graph_cut(models.ising(image)).labels,
    )


def own_scale(tile):
    unary = models.costs(tile, np.array([0.3, 0.7]))
    return lm.GridMRF(unary, lm.Potts(1.0), weights=lm.contrast_weights(tile))


@pytest.mark.parametrize("solver", [lm.graph_cut, lm.icm])
@pytest.mark.parametrize("build", [own_scale, lambda tile: models.ising(tile / tile.max())])
def test_costs_that_depend_on_the_tile_are_caught(build, solver):
    solution = tiled.solve(build, lazy(picture(), (40, 45)), solver=solver, halo=4)
    with pytest.warns(UserWarning, match="different costs in different tiles"):
        assert solution.certain.mean().compute() < 0.3


def test_an_image_thinner_than_its_margins_is_checked_too():
    solution = tiled.solve(own_scale, lazy(picture()[:3], (3, 40)), halo=4, margin=2)
    with pytest.warns(UserWarning, match="different costs in different tiles"):
        assert not solution.certain.any().compute()


def test_a_bad_cost_is_named_with_its_tile():
    image = picture()
    image[60, 70] = np.nan
    solution = tiled.solve(models.table, lazy(image, (40, 48)), solver=lm.icm, halo=2)
    with pytest.raises(ValueError, match=r"(?s)\(22, 30, 0\).*the tile \[38:71, 40:83\]"):
        solution.labels.compute()


def periodic(tile):
    return lm.GridMRF.ising(tile.shape, coupling=0.1, periodic=True)


IMAGE = lazy(picture())


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((models.ising(picture()), IMAGE), {}, TypeError, "build must be a function"),
        ((models.ising,), {}, TypeError, "at least one array"),
        ((models.ising, "scan.zarr"), {}, TypeError, "zarr.open_array"),
        ((models.ising, IMAGE[0]), {}, ValueError, r"array 0 must have shape \(H, W"),
        ((models.ising, IMAGE * 1j), {}, TypeError, "real numbers"),
        ((models.ising, IMAGE[IMAGE[:, 0] > 0]), {}, ValueError, "unknown size"),
        ((models.ising, IMAGE, IMAGE.T), {}, ValueError, r"array 1 has shape \(83, 71\)"),
        ((models.ising, IMAGE), {"init": IMAGE[1:]}, ValueError, "init has shape"),
        ((models.costs, IMAGE), {}, TypeError, "must return a GridMRF, not ndarray"),
        ((lambda tile: models.ising(tile[1:]), IMAGE), {}, ValueError, "its pixels' shape"),
        ((periodic, IMAGE), {"solver": lm.icm}, ValueError, "periodic"),
        ((models.ising, IMAGE), {"solver": "icm"}, TypeError, "solver must be one of lm."),
        ((models.ising, IMAGE), {"sweeps": 3}, TypeError, "graph_cut has no option 'sweeps'"),
        ((models.ising, IMAGE), {"progress": True}, ValueError, "Dask's progress bar"),
        ((models.ising, IMAGE), {"backend": "gpu"}, ValueError, "backend must be"),
        ((models.ising, IMAGE), {"halo": 0}, ValueError, "halo"),
        ((models.ising, IMAGE), {"solver": lm.sample, "method": "cluster"}, ValueError, "span"),
        ((models.ising, IMAGE), {"margin": -1}, ValueError, "margin"),
        ((models.ising, IMAGE), {"solver": lm.gibbs, "temperature": 0}, ValueError, "temperature"),
    ],
)
def test_bad_calls_fail_before_anything_is_computed(arguments, options, error, message):
    with pytest.raises(error, match=message):
        tiled.solve(*arguments, **options)


def test_without_dask_the_import_says_what_to_install():
    code = "import sys; sys.modules['dask'] = None; import latticemrf; import latticemrf.tiled"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "dask' in result.stderr.splitlines()[-1]
