"""The CUDA minimum cut, against SciPy's maximum flow and against enumeration."""

import math

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from latticemrf.backends.cuda import loader
from latticemrf.grid.neighbourhood import NEIGHBOURHOODS
from latticemrf.maxflow import cuda as module
from latticemrf.maxflow.cuda import min_cut
from tests.emulator import nvrtc
from tests.emulator.counters import counters

OFFSETS = {each.n_directions: each.offsets for each in NEIGHBOURHOODS}
both_connectivities = pytest.mark.parametrize("n_directions", [4, 8])
both_in_a_volume = pytest.mark.parametrize("n_directions", [6, 26])


def at_neighbour(array, offset):
    """Give each pixel its neighbour's value, or 0 where it has none."""
    padded = np.pad(array, [(0, 0)] * (array.ndim - len(offset)) + [(1, 1)] * len(offset))
    return padded[(..., *(slice(1 + step, step - 1 or None) for step in offset))]


def arcs_within(mask, n_directions):
    return np.stack([mask & at_neighbour(mask, step) for step in OFFSETS[n_directions]], axis=1)


def random_network(rng, shape, n_directions, terminal=9, capacity=6):
    arcs = arcs_within(np.ones(shape, bool), n_directions)
    terminals = rng.integers(-terminal, terminal + 1, shape)
    return terminals, arcs * rng.integers(0, capacity + 1, arcs.shape)


def seeded_network(rng, height, width, n_directions):
    """Contrast weights, with terminals only at two strokes that lie far apart."""
    image = ndimage.gaussian_filter(rng.normal(size=(1, height, width)), 3)
    image = (image > 0) + 0.3 * rng.normal(size=image.shape)
    contrast = np.stack([image - at_neighbour(image, d) for d in OFFSETS[n_directions]], axis=1)
    arcs = arcs_within(np.ones(image.shape, bool), n_directions)
    terminals = np.zeros(image.shape, int)
    terminals[:, 4 : height // 2, 3:6] = 10**5
    terminals[:, height // 2 : -4, -6:-3] = -(10**5)
    return terminals, arcs * np.rint(1000 * np.exp(-2 * contrast**2)).astype(int)


def corridor_network(height, width, n_directions):
    """One path that winds from the first pixel to the last row, whose height must be odd."""
    path = np.zeros((1, height, width), bool)
    path[:, ::2] = path[:, 1::4, -1] = path[:, 3::4, 0] = True
    terminals = np.zeros(path.shape, int)
    terminals[0, 0, 0], terminals[0, -1, width // 2] = 50, -50
    return terminals, 7 * arcs_within(path, n_directions)


def cut_value(terminals, capacities, sink_side):
    value = np.maximum(np.where(sink_side, terminals, -terminals), 0)
    for d, step in enumerate(OFFSETS[capacities.shape[1]]):
        value = value + capacities[:, d] * (~sink_side & at_neighbour(sink_side, step))
    return value.sum(axis=tuple(range(1 - terminals.ndim, 0)))


def scipy_sink_side(terminals, capacities):
    pixels = np.arange(terminals.size).reshape(terminals.shape)
    source, sink = pixels.size, pixels.size + 1
    arcs = [(np.full_like(pixels, source), pixels, terminals)]
    arcs += [(pixels, np.full_like(pixels, sink), -terminals)]
    steps = OFFSETS[len(capacities)]
    arcs += [(pixels, at_neighbour(pixels, steps[d]), room) for d, room in enumerate(capacities)]
    tails, heads, room = (np.ravel(column).astype(np.int32) for column in zip(*arcs, strict=True))
    used = room > 0
    graph = sparse.csr_array((room[used], (tails[used], heads[used])), (sink + 1, sink + 1))
    residual = (graph - csgraph.maximum_flow(graph, source, sink).flow) > 0
    return np.isin(pixels, csgraph.breadth_first_order(residual.T, sink)[0])


def solve(cupy, terminals, capacities):
    """Return the sink side, having checked that the residual network proves it minimal."""
    on_device = [
        cupy.asarray(array.astype(np.int32, order="C")) for array in (terminals, capacities)
    ]
    sink_side = min_cut(*on_device, OFFSETS[capacities.shape[1]]).get()
    assert (sink_side.dtype, sink_side.shape) == (bool, terminals.shape)
    excess, residual = (array.get().astype(np.int64) for array in on_device)
    flow = capacities - residual
    assert residual.min() >= 0
    for d, step in enumerate(OFFSETS[flow.shape[1]]):
        np.testing.assert_array_equal(flow[:, d], -at_neighbour(flow[:, d ^ 1], step))
    np.testing.assert_array_equal(excess, terminals - flow.sum(axis=1))
    absorbed = np.minimum(excess, 0) - np.minimum(terminals, 0)
    assert absorbed.min() >= 0
    np.testing.assert_array_equal(
        absorbed.reshape(len(flow), -1).sum(axis=1), cut_value(terminals, capacities, sink_side)
    )
    return sink_side


def check(cupy, terminals, capacities):
    expected = [scipy_sink_side(*item) for item in zip(terminals, capacities, strict=True)]
    np.testing.assert_array_equal(solve(cupy, terminals, capacities), expected)


@pytest.mark.parametrize(
    ("shape", "n_directions"),
    [(shape, n) for shape in [(1, 1), (1, 5), (4, 1), (3, 3)] for n in (4, 8)]
    + [(shape, n) for shape in [(3, 1, 1), (2, 2, 2)] for n in (6, 26)],
)
def test_tiny_grids_get_the_smallest_of_the_tied_optima(cupy, shape, n_directions):
    rng, n_pixels = np.random.default_rng(0), math.prod(shape)
    terminals, capacities = random_network(rng, (25, *shape), n_directions, 2, 1)
    sides = (np.arange(2**n_pixels)[:, None] >> np.arange(n_pixels) & 1).astype(bool)
    sides = sides.reshape(-1, 1, *shape)
    values = cut_value(terminals, capacities, sides)
    is_optimal = (values == values.min(axis=0)).reshape(*values.shape, *[1] * len(shape))
    expected = (sides | ~is_optimal).all(axis=0)
    np.testing.assert_array_equal(solve(cupy, terminals, capacities), expected)


@both_connectivities
@pytest.mark.parametrize("shape", [(31, 33), (32, 32), (33, 31), (65, 66), (1, 200), (200, 1)])
def test_asymmetric_arcs_at_sizes_around_the_tile(cupy, shape, n_directions):
    check(cupy, *random_network(np.random.default_rng(1), (1, *shape), n_directions))


@both_connectivities
def test_unit_capacities_with_many_ties(cupy, n_directions):
    check(cupy, *random_network(np.random.default_rng(2), (2, 40, 45), n_directions, 1, 1))


@both_connectivities
def test_a_batch_of_easy_and_hard_items(cupy, n_directions):
    rng = np.random.default_rng(3)
    noise, arcs = random_network(rng, (1, 45, 70), n_directions)
    few_deficits = np.where(rng.random(noise.shape) < 0.01, -40, abs(noise) // 4)
    items = [(terminals, arcs) for terminals in (0 * noise, abs(noise), -abs(noise), few_deficits)]
    items += [seeded_network(rng, 45, 70, n_directions), (noise, 0 * arcs)]
    check(cupy, *(np.concatenate(arrays) for arrays in zip(*items, strict=True)))


@both_connectivities
def test_a_winding_corridor_with_a_narrow_place(cupy, n_directions):
    terminals, capacities = corridor_network(37, 40, n_directions)
    capacities[0, :, 24, 20] //= 2
    check(cupy, terminals, capacities)


@pytest.mark.parametrize("direction", range(4, 8))
def test_flow_crosses_the_corner_between_tiles(cupy, direction):
    dy, dx = OFFSETS[8][direction]
    y, x = 31 + (dy < 0), 31 + (dx < 0)
    terminals, capacities = np.zeros((1, 34, 34), int), np.zeros((1, 8, 34, 34), int)
    terminals[0, y, x], terminals[0, y + dy, x + dx], capacities[0, direction, y, x] = 2, -5, 3
    check(cupy, terminals, capacities)


@pytest.mark.parametrize(
    ("shape", "n_directions"), [((35, 36), 4), ((35, 36), 8), ((9, 9, 5), 6), ((5, 9, 5), 26)]
)
def test_capacities_at_the_limit(cupy, shape, n_directions):
    rng = np.random.default_rng(4)
    signs, capacities = random_network(rng, (1, *shape), n_directions, 1, 2**30 // n_directions - 1)
    capacities[rng.random(capacities.shape) < 0.2] //= 2**26
    steps = OFFSETS[n_directions]
    incoming = sum(at_neighbour(capacities[:, d ^ 1], step) for d, step in enumerate(steps))
    check(cupy, signs * (2**31 - 1 - incoming - capacities.sum(axis=1)), capacities)


@pytest.mark.parametrize(
    ("shape", "n_directions"),
    [
        ((1, 9, 17, 18), 6),
        ((2, 17, 2, 3), 6),
        ((1, 9, 10, 9), 26),
        ((2, 1, 17, 3), 26),
        ((1, 2, 3, 17), 26),
    ],
    ids=str,
)
def test_asymmetric_arcs_in_several_bricks(cupy, shape, n_directions):
    network = random_network(np.random.default_rng(8), shape, n_directions, 3 * n_directions)
    check(cupy, *network)


@both_in_a_volume
def test_flow_travels_between_far_corners_of_a_volume(cupy, n_directions):
    terminals, capacities = random_network(
        np.random.default_rng(9), (1, 10, 9, 17), n_directions, 0
    )
    capacities *= np.random.default_rng(10).random(capacities.shape) < 4 / n_directions
    terminals[:, :2, :3, :3], terminals[:, -2:, -3:, -3:] = 40, -40
    check(cupy, terminals, capacities)


def test_flow_crosses_every_face_edge_and_corner_between_bricks(cupy):
    terminals, capacities = np.zeros((26, 5, 9, 9), int), np.zeros((26, 26, 5, 9, 9), int)
    for d, step in enumerate(np.array(OFFSETS[26])):
        tail = np.array([3, 7, 7]) + (step < 0)
        terminals[d][tuple(tail)], terminals[d][tuple(tail + step)] = 2, -5
        capacities[d, d][tuple(tail)] = 3
    check(cupy, terminals, capacities)


def test_other_neighbours_are_refused(cupy):
    network = cupy.zeros((1, 2, 2), np.int32), cupy.zeros((1, 4, 2, 2), np.int32)
    with pytest.raises(ValueError, match="no variant"):
        min_cut(*network, OFFSETS[8][4:])


@pytest.mark.slow
@pytest.mark.usefixtures("needs_nvrtc")
def test_a_block_of_512_threads_has_enough_registers():
    names = [f"push_relabel<{n_directions}>" for n_directions in (4, 6)]
    report = nvrtc.compile_kernels(loader.source_of("maxflow/push_relabel"), names, "sm_75")
    assert max(used.registers for used in report.values()) <= 65536 // 512


def test_one_arc_may_take_the_whole_range(cupy):
    terminals, capacities = np.zeros((2, 1, 33), int), np.zeros((2, 4, 1, 33), int)
    terminals[:, 0, 31:] = [[1, -2], [2**30 - 1, 1 - 2**30]]
    capacities[:, 0, 0, 31] = [2**31 - 3, 2**30]
    check(cupy, terminals, capacities)


@both_connectivities
def test_the_settings_of_huge_inputs(cupy, n_directions, monkeypatch):
    monkeypatch.setattr(module, "_MAX_BLOCKS", 3)
    monkeypatch.setattr(module, "_CROSSING", 1)
    check(cupy, *random_network(np.random.default_rng(5), (2, 34, 70), n_directions))


@both_connectivities
def test_the_residual_network_does_not_depend_on_the_launch_shape(cupy, n_directions, monkeypatch):
    network, residuals = random_network(np.random.default_rng(6), (1, 66, 66), n_directions), []
    for blocks in (1, 100):
        monkeypatch.setattr(module, "_MAX_BLOCKS", blocks)
        terminals, capacities = (cupy.asarray(array.astype(np.int32)) for array in network)
        min_cut(terminals, capacities, OFFSETS[capacities.shape[1]])
        residuals.append(capacities.get())
    np.testing.assert_array_equal(*residuals)


def test_a_seeded_cut_takes_few_launches_and_reads_back_only_a_count(emulated):
    network = seeded_network(np.random.default_rng(7), 96, 128, 4)
    terminals, capacities = (emulated.asarray(array.astype(np.int32)) for array in network)
    counters.reset()
    sink_side = min_cut(terminals, capacities, OFFSETS[capacities.shape[1]])
    assert counters.launches.total() <= 80
    assert counters.to_host.count <= 10
    assert counters.to_host.bytes == 8 * counters.to_host.count
    assert counters.to_device.count == 0
    np.testing.assert_array_equal(sink_side.get()[0], scipy_sink_side(*(a[0] for a in network)))
