"""The tree-reweighted steps: the reference against textbook loops, and its twins against it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latticemrf as lm
from latticemrf.backends import arrays
from latticemrf.backends.cpu import threads
from latticemrf.backends.cuda import loader
from latticemrf.grid.call import open_call
from latticemrf.grid.tree_reweighted import cuda as tree_cuda
from latticemrf.grid.tree_reweighted.chains import with_label_planes
from latticemrf.grid.tree_reweighted.cpu import decoding as tree_decoding
from latticemrf.grid.tree_reweighted.cpu import messages as tree_reweighted
from latticemrf.grid.tree_reweighted.solver import TreeMessages
from tests import oracle
from tests.cases import FORMS, make_case
from tests.emulator import nvrtc
from tests.grid.solvers import assert_same


def trace(mrf, backend, n_sweeps=2):
    """Return every kind's bound after each step, and the labels after each sweep."""
    bounds, labels = [], []
    with open_call(mrf, backend) as unpacked:
        call = TreeMessages.pack_call(unpacked)
        steps, lattice = call.backend.steps("grid.tree_reweighted"), with_label_planes(call.lattice)
        chains = steps.open_chains(lattice)
        for _ in range(n_sweeps):
            for kind in chains.kinds:
                steps.sweep_chains(chains, kind)
                following = chains.kinds[(kind + 1) % len(chains.kinds)]
                bounds.append(arrays.to_host(steps.bound_chains(chains, following)).sum(axis=1))
            packed = lattice.zeros(1, np.uint16)
            steps.decode_chains(chains, packed)
            labels.append(arrays.to_host(lattice.unpack_labels(packed)))
    return np.array(bounds), np.array(labels)


def assert_agrees(case, backend, n_sweeps=2):
    """The case has either no ties, or small integer costs and so exact messages."""
    bounds, labels = trace(case.mrf(), backend, n_sweeps)
    expected_bounds, expected_labels = trace(case.mrf(), "numpy", n_sweeps)
    assert_allclose(bounds, expected_bounds, rtol=1e-5, atol=1e-4)
    assert_array_equal(labels, expected_labels)


def textbook_messages(grid, n_sweeps):
    """Return messages[edge, end], the one into that end."""
    messages = np.zeros((len(grid.edges), 2, grid.unary.shape[-1]))
    offsets = oracle.offsets(grid.connectivity)
    for offset in offsets * n_sweeps:
        family = [i for i, (p, q, _) in enumerate(grid.edges) if (*np.subtract(q, p),) == offset]
        for end, edges in ((0, family), (1, family[::-1])):
            for edge in edges:
                pixel, table = grid.edges[edge][end], grid.edges[edge][2]
                belief = grid.unary[pixel] + sum(messages[e, n] for e, n, *_ in grid.ends(pixel))
                values = belief / len(offsets) - messages[edge, end]
                sent = (values[:, None] + (table.T if end else table)).min(axis=0)
                messages[edge, 1 - end] = sent - sent.min()
    return messages


@pytest.mark.parametrize(
    ("form", "connectivity"),
    [*itertools.product(FORMS, [4, 8]), ("potts", 6), ("table", 6), ("edge_tables", 26)],
)
def test_the_reference_follows_the_textbook(form, connectivity):
    shape = (5, 6) if connectivity in (4, 8) else (3, 2, 4)
    case = make_case(form, shape, weights="mixed", forbidden=True, connectivity=connectivity)
    grid = case.oracle()
    for n_sweeps, labels in enumerate(trace(case.mrf(), "numpy", 3)[1], 1):
        expected = grid.decode_in_raster_order(textbook_messages(grid, n_sweeps))
        assert_array_equal(labels[0], expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((18, 35), {"n_labels": 3}),
        ((2, 5, 19), {"n_labels": 5, "connectivity": 8, "weights": "mixed", "forbidden": True}),
        ((2, 34, 3), {"n_labels": 3, "connectivity": 8, "weights": "shared"}),
        ((3, 1, 17), {"strength": -1}),
        ((17, 1), {"connectivity": 8}),
    ],
    ids=["plain", "wide", "tall", "row", "column"],
)
def test_steps_agree_with_the_reference(form, shape, options, fast_backend):
    assert_agrees(make_case(form, shape, integers=True, **options), fast_backend)


@pytest.mark.parametrize(
    ("form", "shape", "options"),
    [
        *((form, (2, 3, 7, 4), {"connectivity": 6, "weights": "mixed"}) for form in FORMS[:-1]),
        ("potts", (3, 2, 35), {"connectivity": 6}),
        ("potts", (5, 3, 18), {"connectivity": 26, "strength": 0.1}),
        ("edge_tables", (2, 3, 4, 3), {"connectivity": 26, "weights": "shared"}),
        ("table", (2, 34, 2), {"connectivity": 26, "weights": "mixed", "forbidden": True}),
        ("linear", (4, 1, 5), {"connectivity": 26, "strength": 0.2}),
        ("potts", (19, 1, 1), {"connectivity": 6, "strength": -1}),
    ],
    ids=str,
)
def test_steps_agree_on_volumes(form, shape, options, fast_backend):
    assert_agrees(make_case(form, shape, 3, **options), fast_backend)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "n_labels"), [((3, 33, 34), 2), ((2, 2, 2), 130)])
def test_steps_agree_on_26_neighbours_with_many_tiles_or_labels(shape, n_labels, fast_backend):
    case = make_case("potts", shape, n_labels, strength=0.2, weights="mixed", connectivity=26)
    assert_agrees(case, fast_backend, 1)


@pytest.mark.parametrize(
    ("form", "n_labels", "options"),
    [
        ("potts", 1, {}),
        ("potts", 70, {"weights": "mixed"}),
        ("linear", 33, {"limit": 11, "strength": 0.125}),
        ("linear", 20, {"limit": 6, "weights": "mixed"}),
        ("quadratic", 256, {"limit": 40, "strength": 0.125}),
        ("quadratic", 260, {"limit": np.inf, "strength": 2.0**-12}),
        ("table", 35, {}),
    ],
)
def test_steps_agree_for_any_number_of_labels(form, n_labels, options, fast_backend):
    case = make_case(form, (2, 3), n_labels, integers=True, **options)
    case.unary += np.random.default_rng(0).integers(0, 40, case.unary.shape)
    assert_agrees(case, fast_backend, 1)


def swept_messages(mrf, backend):
    with open_call(mrf, backend) as unpacked:
        call = TreeMessages.pack_call(unpacked)
        steps = call.backend.steps("grid.tree_reweighted")
        chains = steps.open_chains(with_label_planes(call.lattice))
        for kind in chains.kinds * 2:
            steps.sweep_chains(chains, kind)
    return np.stack([arrays.to_host(chains.held), arrays.to_host(chains.sums)])


@pytest.mark.parametrize(
    ("form", "shape", "n_labels", "options"),
    [
        ("potts", (2, 3, 131), 2, {"weights": "mixed"}),
        ("linear", (151, 2), 37, {"limit": 9, "strength": 40}),
        ("table", (61, 59), 3, {"connectivity": 8, "forbidden": True}),
        ("potts", (70, 2, 3), 3, {"connectivity": 6, "strength": 5}),
        ("potts", (2, 31, 3), 2, {"connectivity": 26, "weights": "mixed"}),
    ],
    ids=str,
)
def test_chains_in_segments_give_the_messages_of_whole_ones(
    cupy, monkeypatch, form, shape, n_labels, options
):
    mrf, found = make_case(form, shape, n_labels, **options).mrf(), []
    count = tree_cuda._count_segments
    monkeypatch.setattr(
        tree_cuda, "_count_segments", lambda *a: found.append(count(*a)) or found[-1]
    )
    messages, expected = (swept_messages(mrf, backend) for backend in ("cuda", "numpy"))
    assert max(found) >= 4
    assert_allclose(messages, expected, rtol=1e-5, atol=2e-6 * expected.max())


@pytest.mark.parametrize(("blocks", "least"), [(750, 4096), (47, 1500)])
def test_the_rows_of_a_stereo_pair_fill_more_of_a_gpu(blocks, least):
    assert blocks * tree_cuda._count_segments(900, 26, blocks) >= least


@pytest.mark.parametrize(
    ("form", "shape", "connectivity"),
    [("potts", (2, 40, 50), 8), ("quadratic", (2, 40, 50), 8), ("potts", (7, 5, 19), 26)],
)
def test_neither_threads_nor_pauses_change_anything(form, shape, connectivity, monkeypatch):
    mrf = make_case(form, shape, weights="positive", connectivity=connectivity).mrf()
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "1")
    expected = lm.tree_reweighted(mrf, max_iter=5, backend="numba")
    monkeypatch.setattr(threads, "thread_count", lambda: 5)
    monkeypatch.setattr(threads, "LEAST_SHARE", 1)
    monkeypatch.setattr(tree_reweighted, "_VALUES_PER_CALL", 2500)
    monkeypatch.setattr(tree_decoding, "_VALUES_PER_CALL", 1)
    found = lm.tree_reweighted(mrf, max_iter=5, backend="numba")
    assert_same(found, expected)
    assert_array_equal(found.lower_bound, expected.lower_bound)


@pytest.mark.slow
@pytest.mark.usefixtures("needs_nvrtc")
def test_a_block_of_512_decoding_threads_has_enough_registers():
    names = [f"round_labels<{n_directions}>" for n_directions in (4, 8, 6, 26)]
    report = nvrtc.compile_kernels(
        loader.source_of("grid/tree_reweighted/messages"), names, "sm_90"
    )
    assert max(used.registers for used in report.values()) <= 65536 // 512


def test_an_interrupt_is_answered_inside_a_strip(monkeypatch):
    visits = []

    def interrupt(*arguments):
        visits.append(arguments[-4] - arguments[-5])
        raise KeyboardInterrupt

    monkeypatch.setattr(tree_reweighted, "_visit_bundles", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lm.tree_reweighted(make_case("table", (1, 100), 600).mrf(), backend="numba")
    assert len(visits) == 1
    assert visits[0] < 100
