"""What `refine` computes."""

import numpy as np
import pytest
from scipy.special import logit

import latticemrf as lm
from latticemrf.io import read_image
from tests.imaging.refinement.oracle import PUBLISHED, kernel, mean_field, scene

GENTLE = {"spatial_weight": 1, "bilateral_weight": 2}


def assert_same(first, second, atol=0.0):
    np.testing.assert_allclose(first.probabilities, second.probabilities, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("spatial", "bilateral", "table"),
    [(1, 2, None), (2, 0, None), (0, 2, None), (1, 1, [[0, 1, 3], [1, 0, -1], [1, 1, 0.5]])],
)
def test_it_is_near_mean_field_with_exact_sums(backend, spatial, bilateral, table):
    given, image, _ = scene(20, 26, 3)
    coupling = spatial * kernel(image, (2, 5)) + bilateral * kernel(image, (15, 6), [10, 20, 30])
    costs = 1 - np.eye(3) if table is None else (table + np.transpose(table)) / 2
    expected = mean_field(given, coupling, costs, 3)
    result = lm.refine(
        given,
        image,
        spatial_sigma=(2, 5),
        spatial_weight=spatial,
        bilateral_sigma=(15, 6),
        intensity_sigma=(10, 20, 30),
        bilateral_weight=bilateral,
        compatibility=table,
        max_iter=3,
        backend=backend,
    )
    assert abs(result.probabilities - expected).mean() < 0.03 * abs(given - expected).mean()
    assert np.array_equal(result.labels, result.probabilities.argmax(axis=-1))
    assert (result.n_iter, result.backend, result.log_partition) == (3, backend, None)


@pytest.mark.parametrize(
    ("n_labels", "logits"), [(2, False), (8, True), (21, False), (21, True), (33, False)]
)
def test_numba_agrees_with_the_reference_across_tiles(n_labels, logits):
    given, image, _ = scene(66, 259, n_labels)
    table = np.random.default_rng(0).random((n_labels, n_labels)) if logits else None
    options = {"logits": logits, "compatibility": table, "max_iter": 2, **GENTLE}
    assert_same(*(lm.refine(given, image, backend=b, **options) for b in ("numba", "numpy")), 1e-4)


@pytest.mark.parametrize("logits", [False, True])
def test_numba_s_pass_for_two_labels_is_the_reference_s(logits):
    given, images, _ = map(np.stack, zip(*(scene(9, 261, 2, seed=k) for k in (0, 1)), strict=True))
    given[0, 0, :3] = [[-np.inf, 0], [3e38, -3e38], [7, 7]] if logits else [[0, 1], [1, 0], [0, 0]]

    def run(backend, **options):
        mask = images[..., 0] % 7 > 0
        return lm.refine(given, images, mask=mask, logits=logits, backend=backend, **options)

    for max_iter in (0, 1, 3):
        assert_same(run("numba", max_iter=max_iter), run("numpy", max_iter=max_iter), 2e-4)
    steps = [run("numpy", max_iter=n, **GENTLE).probabilities for n in (2, 3)]
    change = abs(steps[1] - steps[0]).max()
    assert run("numba", max_iter=3, tol=1.01 * change, **GENTLE).converged.all()
    assert not run("numba", max_iter=3, tol=0.99 * change, **GENTLE).converged.all()


@pytest.mark.parametrize("n_labels", [2, 9])
def test_threads_change_nothing(monkeypatch, n_labels):
    given, image, _ = scene(130, 300, n_labels)
    threaded = lm.refine(given, image, backend="numba")
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "1")
    assert_same(threaded, lm.refine(given, image, backend="numba"))


def test_it_gives_the_labels_of_pydensecrf(public_data):
    folder = public_data / "densecrf"
    colours = read_image(folder / "anno1.png")[..., :3] @ [1, 1 << 8, 1 << 16]
    given = np.where(colours[..., None] == np.unique(colours)[1:], 0.7, 0.3)
    given[colours == 0] = 0.5
    expected = np.unique(read_image(folder / "ref_labels1.png"), return_inverse=True)[1]
    labels = lm.refine(given, read_image(folder / "im1.png"), **PUBLISHED).labels
    assert np.mean(labels.ravel() == expected.ravel()) > 0.999


@pytest.mark.parametrize("n_channels", [1, 3, 12])
def test_it_recovers_the_regions(n_channels):
    given, image, truth = scene(30, 40, 4, n_channels)
    assert np.mean(given.argmax(axis=-1) == truth) < 0.8
    assert np.mean(lm.refine(given, image.squeeze()).labels == truth) > 0.99


def test_a_hard_mask_moves_to_the_edge_and_unknown_pixels_are_filled(backend):
    image = np.zeros((16, 30), np.uint8)
    image[:, 15:] = 200
    mask = np.roll(image > 0, 1, axis=1)
    labels = lm.refine(mask, image, bilateral_sigma=80, bilateral_weight=20, backend=backend).labels
    assert np.array_equal(labels, image > 0)
    strokes = np.zeros((16, 30, 2))
    strokes[:, :3, 0] = strokes[:, -3:, 1] = 1
    assert np.array_equal(lm.refine(strokes, image, backend=backend).labels, image > 0)


def test_maps_and_logits_mean_their_probabilities():
    given, image, _ = scene(12, 14, 2)
    expected = lm.refine(given, image, **GENTLE)
    assert_same(lm.refine(given[..., 1], image, **GENTLE), expected, 1e-5)
    assert_same(lm.refine(given[..., 1:], image, **GENTLE), expected, 1e-5)
    logs = np.log(given, dtype=float)
    for scores in (logit(given[..., 1]), logs, logs - 1e9, logs + 1e9):
        assert_same(lm.refine(scores, image, logits=True, **GENTLE), expected, 1e-5)


def test_extreme_logits_and_weights_stay_probabilities(backend):
    scores, image = np.zeros((4, 5, 3), np.float32), np.zeros((4, 5))
    scores[..., 0], scores[1, 2, 0], scores[3, 3] = 9, -np.inf, (-3e38, 3e38, 0)
    result = lm.refine(scores, image, logits=True, bilateral_weight=1e6, backend=backend)
    assert result.probabilities[1, 2, 0] == 0
    assert result.labels[3, 3] == 1
    np.testing.assert_allclose(result.probabilities.sum(axis=-1), 1, rtol=1e-6)
    sure = lm.refine([[np.inf, -np.inf]], [[0, 0]], logits=True, backend=backend)
    assert sure.probabilities.tolist() == [[[0, 1], [1, 0]]]


@pytest.mark.parametrize("options", [{"max_iter": 0}, {"spatial_weight": 0, "bilateral_weight": 0}])
def test_with_nothing_to_do_the_probabilities_come_back(backend, options):
    given, image, _ = scene(5, 6, 3)
    result = lm.refine(given, image, backend=backend, **options)
    np.testing.assert_allclose(result.probabilities, given, atol=1e-6)
    assert not np.shares_memory(result.probabilities, given)


def test_the_items_of_a_batch_stay_apart(backend):
    given, images, _ = map(np.stack, zip(*(scene(7, 9, 3, seed=k) for k in range(3)), strict=True))
    batch = lm.refine(given, images, backend=backend, **GENTLE)
    assert batch.n_iter.tolist() == [5] * 3
    for k in range(3):
        alone = lm.refine(given[k], images[k], backend=backend, **GENTLE)
        np.testing.assert_allclose(batch.probabilities[k], alone.probabilities, atol=1e-5)


def test_tol_bounds_each_items_last_change(backend):
    given, image, _ = scene(7, 9, 3)
    both, images = np.stack([given, np.full_like(given, 1 / 3)]), np.stack([image, image])

    def run(**options):
        return lm.refine(both, images, backend=backend, **GENTLE, **options)

    change = abs(run(max_iter=2).probabilities - run(max_iter=1).probabilities).max()
    assert run(max_iter=2, tol=0.99 * change).converged.tolist() == [False, True]
    assert run(max_iter=2, tol=1.01 * change).converged.tolist() == [True, True]
    assert run(max_iter=99, tol=1e-3).n_iter[0] < 50


def test_a_callback_sees_the_labels_and_can_stop(backend):
    given, image, _ = scene(7, 9, 3)
    seen = []

    def watch(n_iter, labels):
        seen.append(labels)
        return n_iter == 2

    result = lm.refine(given, image, callback=watch, backend=backend)
    assert result.n_iter == 2
    assert_same(result, lm.refine(given, image, max_iter=2, backend=backend))
    assert np.array_equal(seen[0], lm.refine(given, image, max_iter=1, backend=backend).labels)
