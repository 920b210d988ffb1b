"""The dense CRF's kernels against the reference steps, and what they cost in launches and waits."""

import re

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.backends.cuda import loader
from latticemrf.backends.memory import TooLargeError
from latticemrf.imaging.refinement import cuda, permutohedral, reference
from latticemrf.imaging.refinement.unrolled import UnrolledField
from tests.emulator.counters import counters


def make_guide(shape, rng):
    """Two flat halves, whose vertices have many pixels, and a noisy first row."""
    guide = np.zeros(shape, np.float32)
    guide[:, :, shape[2] // 2 :] = rng.uniform(-100, 100, shape[-1])
    guide[:, 0] += rng.normal(0, 15, guide[:, 0].shape)
    return guide


def run_field(steps, xp, values, guide, *, logits=False, compatibility=None, n_kernels=2):
    """Return the labels at the start, each update's changes, the labels and the probabilities."""
    guide, table = xp.asarray(guide), None if compatibility is None else xp.asarray(compatibility)
    widths = [(8, 8, *[13] * guide.shape[3]), (2, 3), (5, 1), (1, 4)][:n_kernels]
    items = xp.asarray(0.8 ** np.arange(len(values), dtype=np.float32)[::-1])
    kernels = [(steps.build_lattice(guide, each), items * (1.5 * len(each) - 2)) for each in widths]
    field = steps.start_field(xp.asarray(values), logits, kernels, table)
    first = steps.field_labels(field)
    changes = [steps.update_field(field, check, False) for check in (True, False)]
    assert changes.pop() is None
    results = first, steps.field_labels(field), steps.field_probabilities(field)
    first, labels, probabilities = (each if xp is np else each.get() for each in results)
    return first, changes[0], labels, probabilities


def check_field(cupy, values, guide, **options):
    first, changes, labels, probabilities = run_field(cuda, cupy, values, guide, **options)
    expected = run_field(reference, np, values, guide, **options)
    np.testing.assert_array_equal(first, expected[0], strict=True)
    np.testing.assert_allclose(changes, expected[1], atol=1e-5, strict=True)
    np.testing.assert_allclose(probabilities, expected[3], atol=2e-5, strict=True)
    np.testing.assert_array_equal(labels, probabilities.argmax(axis=3))
    return probabilities


@pytest.mark.parametrize(
    ("shape", "sigmas"),
    [
        ((1, 1, 1, 3), (3, 3, 9, 9, 9)),
        ((2, 9, 19, 3), (3, 2)),
        ((3, 7, 11, 1), (5, 4, 13)),
        ((2, 6, 23, 3), (80, 80, 13, 13, 13)),
        ((1, 5, 9, 3), (0.01,) * 5),
        ((1, 40, 1, 2), (1e9,) * 4),
        ((2, 3, 5, 7, 1), (3, 2, 1.5)),
        ((2, 3, 5, 7, 2), (3, 2, 1.5, 9, 13)),
        ((1, 3, 4, permutohedral.MAX_CHANNELS), (4, 4, *[60] * permutohedral.MAX_CHANNELS)),
    ],
)
def test_the_lattice_and_its_filter_are_the_reference_s(cupy, shape, sigmas):
    rng = np.random.default_rng(0)
    guide = make_guide(shape, rng)
    values = rng.normal(0, 1e6, (*shape[:-1], 3)).astype(np.float32)
    values = values.reshape(shape[0], -1, shape[-2], 3)
    lattice = cuda.build_lattice(cupy.asarray(guide), sigmas)
    expected = reference.build_lattice(guide, sigmas)
    assert lattice.n_vertices == expected.neighbours.shape[2]
    assert (lattice.neighbours.get() >= 0).sum() == (expected.neighbours < lattice.n_vertices).sum()
    assert lattice.weights.get().max() <= 1
    filtered = cuda.gaussian_filter(lattice, cupy.asarray(values)).get()
    np.testing.assert_allclose(filtered, reference.gaussian_filter(expected, values), atol=3)


@pytest.mark.parametrize(("n_labels", "max_blocks"), [(3, 1 << 20), (21, 1)])
def test_the_filter_s_gradients_are_the_reference_s(cupy, monkeypatch, n_labels, max_blocks):
    monkeypatch.setattr(cuda.filtering, "_MAX_BLOCKS", max_blocks)
    rng = np.random.default_rng(0)
    scores, upstream = rng.normal(size=(2, 2, 5, 7, n_labels)).astype(np.float32)
    guide, table = make_guide((2, 5, 7, 2), rng), 1 - np.eye(n_labels, dtype=np.float32)

    def gradients(steps, put):
        sigmas, weights = [(2, 3), (5, 4, 13, 20)], put(np.float32([1, 2]))
        field = UnrolledField(steps, put(scores), put(guide), sigmas, weights, put(table), 2)
        return field.backward(put(1e-9 * upstream))

    pairs = zip(gradients(cuda, cupy.asarray), gradients(reference, np.asarray), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(
            found.get(), expected, atol=1e-3 * abs(expected).max(), strict=True
        )


def test_a_vertex_keeps_to_one_row_of_the_corners(cupy):
    guide = cupy.asarray(make_guide((1, 6, 20, 2), np.random.default_rng(0)))
    lattice = cuda.build_lattice(guide, (3, 3, 20, 20))
    assert sum(len(set(row)) for row in lattice.corners.get()) == lattice.n_vertices


def test_the_largest_sums_do_not_overflow(cupy):
    """Every pixel lies on one vertex, and their number is just short of a power of two."""
    lattice = cuda.build_lattice(cupy.zeros((1, 15, 17, 1), np.float32), (1e12, 1e12))
    values = cupy.full((1, 15, 17, 1), -3, np.float32)
    np.testing.assert_allclose(cuda.gaussian_filter(lattice, values).get(), -3, rtol=1e-5)


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 2, 3, 1), (2, 7, 19, 2), (2, 5, 7, 5), (2, 3, 7, 21), (1, 2, 3, 131)]
)
def test_updates_are_the_reference_s(cupy, shape, has_table):
    rng = np.random.default_rng(1)
    values = rng.dirichlet(np.ones(shape[3]), shape[:3]).astype(np.float32)
    values[0, 0, 0], values[0, 0, 1] = np.eye(shape[3])[-1], 1 / shape[3]
    table = rng.uniform(-0.5, 0.5, (shape[3], shape[3])).astype(np.float32)
    guide = make_guide((*shape[:3], 3), rng)
    check_field(cupy, values, guide, compatibility=table + table.T if has_table else None)


@pytest.mark.parametrize("n_kernels", [0, 1, 2, 4])
def test_logits_may_be_huge_or_forbid_a_label(cupy, n_kernels):
    rng = np.random.default_rng(2)
    values = rng.normal(size=(1, 4, 5, 6)).astype(np.float32)
    values[:, 1], values[:, 2, :, :3], values[:, 3, :, 4] = 3e38, -3e38, -np.inf
    guide = make_guide((1, 4, 5, 1), rng)
    probabilities = check_field(cupy, values, guide, logits=True, n_kernels=n_kernels)
    assert not probabilities[:, 3, :, 4].any()


def test_labels_too_many_for_shared_memory(cupy):
    rng = np.random.default_rng(3)
    values = rng.normal(0, 3, (1, 1, 3, 1600)).astype(np.float32)
    check_field(cupy, values, make_guide((1, 1, 3, 1), rng), logits=True, n_kernels=1)


def test_neither_launch_shapes_nor_the_batch_change_a_bit(cupy, monkeypatch):
    rng = np.random.default_rng(4)
    values, guide = rng.random((2, 7, 11, 5), np.float32), make_guide((2, 7, 11, 3), rng)
    table = 1 - np.eye(5, dtype=np.float32)
    together = run_field(cuda, cupy, values, guide, compatibility=table)
    monkeypatch.setattr(cuda.filtering, "_MAX_BLOCKS", 1)
    monkeypatch.setattr(cuda.field, "_MAX_ROW_BYTES", 0)
    for module in (cuda.field, cuda.filtering, cuda.lattice):
        monkeypatch.setattr(module, "BLOCK", 64)
    alone = run_field(cuda, cupy, values[1:], guide[1:], compatibility=table)
    for part, whole in zip(alone, together, strict=True):
        np.testing.assert_array_equal(part, whole[1:])


@pytest.mark.parametrize("n_labels", [1, 4])
def test_refine_takes_a_network_s_layout_on_the_device(cupy, n_labels):
    rng = np.random.default_rng(5)
    logits, images = rng.normal(size=(2, n_labels, 6, 9)), rng.random((2, 3, 6, 9))
    options = {"logits": True, "label_axis": 1, "channel_axis": 1, "max_iter": 2}
    result = lm.refine(cupy.asarray(logits), cupy.asarray(images), **options)
    expected = lm.refine(logits, images, backend="numpy", **options)
    assert result.backend == "cuda"
    np.testing.assert_allclose(result.probabilities.get(), expected.probabilities, atol=1e-4)
    np.testing.assert_array_equal(result.labels.get(), expected.labels)


def test_launches_do_not_grow_with_the_batch_nor_waits_with_the_iterations(emulated):
    def cost(n_items, max_iter):
        rng = np.random.default_rng(6)
        logits = emulated.asarray(rng.normal(size=(n_items, 3, 4, 2)))
        images = emulated.asarray(rng.integers(256, size=(n_items, 3, 4, 3), dtype=np.uint8))
        counters.reset()
        lm.refine(logits, images, logits=True, max_iter=max_iter)
        assert counters.to_host.bytes < 64
        return counters.launches.total() + counters.operations.total(), counters.waits

    cost(1, 1)  # the first call probes the device
    launches, waits = cost(1, 1)
    assert cost(3, 1) == (launches, waits)
    # Each lattice is cleared, splatted and blurred along its 3 or 6 axes. One launch does the rest.
    assert cost(1, 3) == (launches + 2 * 14, waits)


def test_more_entries_than_can_be_numbered_are_refused(cupy):
    guide = cupy.broadcast_to(cupy.zeros(3, np.float32), (400, 1000, 1000, 3))
    with pytest.raises(TooLargeError, match=r"at most 357,913,941 pixels .* split the batch"):
        cuda.build_lattice(guide, (1,) * 5)


def test_python_and_cuda_agree_on_the_constants():
    constants = dict(
        re.findall(r"(\w+_BITS) = (\d+)", loader.source_of("imaging/refinement/lattice"))
    )
    assert int(constants["FRACTION_BITS"]) == permutohedral.FRACTION_BITS
    assert int(constants["AXIS_BITS"]) >= (permutohedral.MAX_CHANNELS + 2).bit_length()
