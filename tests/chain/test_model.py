"""`Chain` against enumeration, closed forms and a one-row grid."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

import latticemrf as lm
from latticemrf.chain import Chain
from tests.chain.oracle import Enumeration

MASK = np.array(
    [[1, 1, 1, 1, 1], [1, 0, 0, 1, 1], [0, 0, 1, 1, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]], bool
)
B, T, L = *MASK.shape, 3
QUERIES = {
    "log_partition": lambda chain, **options: chain.log_partition(**options),
    "marginals": lambda chain, **options: chain.marginals(**options),
    "pair_marginals": lambda chain, **options: chain.pair_marginals(**options),
    "viterbi": lambda chain, **options: chain.viterbi(**options),
    "log_prob": lambda chain, **options: chain.log_prob(np.ones(chain.shape), **options),
    "sample": lambda chain, **options: chain.sample(rng=0, **options),
}


def scores(leading=(), ends=(), dtype=np.float64):
    rng = np.random.default_rng(0)
    shapes = {"emissions": (B, T), "transitions": (*leading, L), "start": ends, "end": ends}
    return {name: rng.normal(size=(*shape, L)).astype(dtype) for name, shape in shapes.items()}


def enumerate_each(given, mask):
    transitions = np.broadcast_to(given["transitions"], (B, T - 1, L, L))
    start, end = (np.broadcast_to(given[name], (B, L)) for name in ("start", "end"))
    return list(map(Enumeration, given["emissions"], transitions, start, end, mask))


def assert_exact(chain, exact, backend, tolerance=1e-10):
    for name in ("log_partition", "marginals", "pair_marginals"):
        wanted = np.array([getattr(each, name) for each in exact])
        found = getattr(chain, name)(backend=backend)
        assert_allclose(found, wanted, atol=tolerance, err_msg=name)
        assert (found[wanted == 0] == 0).all()
    assert_array_equal(chain.viterbi(backend=backend), [each.best_path for each in exact])
    tags = np.array([each.paths[len(each.paths) // 2] for each in exact])
    wanted = [each.log_prob(path) for each, path in zip(exact, tags, strict=True)]
    assert_allclose(chain.log_prob(tags, backend=backend), wanted, atol=tolerance)


def assert_same_answers(first, second, backend="numpy"):
    for name, query in QUERIES.items():
        found, wanted = query(first, backend=backend), query(second, backend=backend)
        assert_array_equal(found, wanted, err_msg=name, strict=True)


@pytest.mark.parametrize(
    ("leading", "ends"), [((), ()), ((T - 1,), (1,)), ((B, 1), (B,)), ((B, T - 1), (B,))]
)
def test_every_query_matches_enumeration(leading, ends, backend):
    given = scores(leading, ends, np.float32)
    assert_exact(Chain(**given, mask=MASK), enumerate_each(given, MASK), backend, 1e-5)


def test_float64_is_worked_in_float64(backend):
    given = scores()
    assert_exact(Chain(**given), enumerate_each(given, np.ones_like(MASK)), backend)


def test_lengths_keep_the_leading_tokens():
    lengths = [5, 0, 1, 3, 2]
    mask = np.arange(T) < np.array(lengths)[:, None]
    assert_exact(Chain(**scores(), lengths=lengths), enumerate_each(scores(), mask), "numpy")


def test_a_hole_joins_its_neighbours():
    given = scores()
    emissions = given.pop("emissions")[0]
    holed = Chain(emissions, **given, mask=[1, 0, 0, 1, 1])
    closed = Chain(emissions[[0, 3, 4]], **given)
    assert holed.log_partition(backend="numpy") == closed.log_partition(backend="numpy")
    first, second, third = closed.viterbi(backend="numpy")
    assert holed.viterbi(backend="numpy").tolist() == [first, -1, -1, second, third]


@pytest.mark.parametrize("filler", [np.nan, np.inf, -np.inf, -100])
def test_padding_may_hold_anything(filler):
    clean, dirty = scores((B, T - 1), (B,)), scores((B, T - 1), (B,))
    dirty["emissions"][~MASK] = dirty["transitions"][~MASK[:, 1:]] = filler
    dirty["transitions"][2, 1] = dirty["start"][4] = dirty["end"][4] = filler
    chain = Chain(**dirty, mask=MASK)
    assert_same_answers(chain, Chain(**clean, mask=MASK))
    found = chain.log_prob(np.where(MASK, 1, filler), backend="numpy")
    assert_array_equal(found, chain.log_prob(np.ones((B, T)), backend="numpy"))


def test_forbidden_choices_have_probability_zero(backend):
    given = scores(dtype=np.float32)
    given["transitions"][:, 2] = given["start"][2] = given["emissions"][0, 2, 0] = -np.inf
    chain = Chain(**given, mask=MASK)
    assert_exact(chain, enumerate_each(given, MASK), backend, 1e-5)
    assert chain.log_prob(np.full((B, T), 2), backend=backend).tolist() == [-np.inf] * 4 + [0]
    drawn = chain.sample(n_samples=20, rng=0, backend=backend)
    assert np.isfinite(chain.log_prob(drawn, backend="numpy")).all()


@pytest.mark.parametrize("query", QUERIES)
def test_a_sequence_with_no_path_is_named(query, backend):
    given = scores(dtype=np.float32)
    given["transitions"][0, 1] = -np.inf
    given["emissions"][1, 0, 1:] = given["emissions"][1, 3, ::2] = -np.inf
    with pytest.raises(ValueError, match="sequence 1 has no allowed path"):
        QUERIES[query](Chain(**given, mask=MASK), backend=backend)


def test_samples_follow_the_joint():
    given = scores()
    drawn = Chain(**given, mask=MASK).sample(n_samples=20_000, rng=0, backend="numpy")
    assert (drawn[:, ~MASK] == -1).all()
    for item, exact in list(enumerate(enumerate_each(given, MASK)))[1:4]:
        counts = (drawn[:, item, None] == exact.paths).all(axis=2).sum(axis=0)
        assert chisquare(counts, len(drawn) * exact.probabilities).pvalue > 1e-3


def test_a_seed_gives_the_same_samples_on_every_backend(fast_backend):
    chain = Chain(**scores(dtype=np.float32), mask=MASK)
    wanted = chain.sample(n_samples=4, rng=1, backend="numpy")
    assert_array_equal(chain.sample(n_samples=4, rng=1, backend=fast_backend), wanted)
    assert (chain.sample(n_samples=4, rng=2, backend=fast_backend) != wanted).any()


def test_it_is_a_grid_of_one_row():
    rng = np.random.default_rng(0)
    emissions, transitions = rng.normal(size=(30, 4)), rng.normal(size=(4, 4))
    chain, grid = Chain(emissions, transitions), lm.GridMRF(-emissions[None], -transitions)
    options = {"max_iter": 40, "tol": 0, "backend": "numpy"}
    beliefs, best = lm.sum_product(grid, **options), lm.max_product(grid, **options)
    log_partition = chain.log_partition(backend="numpy")
    assert_allclose(chain.marginals(backend="numpy"), beliefs.probabilities[0], atol=1e-5)
    assert_allclose(log_partition, beliefs.log_partition, atol=1e-3)
    assert_array_equal(chain.viterbi(backend="numpy"), best.labels[0])
    assert_allclose(chain.log_prob(best.labels[0], backend="numpy"), -best.energy - log_partition)


def test_a_hundred_thousand_steps_of_low_scores_stay_accurate():
    # Transitions that are a sum of a row's term and a column's make the tokens independent.
    rng = np.random.default_rng(0)
    emissions = (rng.normal(size=(100_000, 4)) - 1e5).astype(np.float32)
    leaving, entering = rng.integers(-16, 16, (2, 4)) / 8
    chain = Chain(emissions, leaving[:, None] + entering, start=entering, end=leaving)
    alone = emissions + (leaving + entering)
    normalisers = logsumexp(alone, axis=1)
    assert_allclose(chain.log_partition(backend="numba"), normalisers.sum(), rtol=0, atol=0.05)
    assert_allclose(chain.marginals(backend="numba"), softmax(alone, axis=1), atol=1e-4)
    best = chain.viterbi(backend="numba")
    assert_array_equal(alone[np.arange(len(best)), best], alone.max(axis=1))
    wanted = (alone.max(axis=1) - normalisers).sum()
    assert_allclose(chain.log_prob(best, backend="numba"), wanted, rtol=0, atol=0.05)


def test_scores_near_minus_1e5_are_not_taken_for_forbidden(backend):
    given = {name: value - np.float32(1e5) for name, value in scores(dtype=np.float32).items()}
    assert_exact(Chain(**given, mask=MASK), enumerate_each(given, MASK), backend, 1e-4)


@pytest.mark.parametrize("shape", [(0,), (1,), (2, 0), (2, 1), (0, 4), (0, 0), (1, 2)])
def test_short_and_empty_shapes(shape, backend):
    n_pairs = max(shape[-1] - 1, 0)
    transitions = np.zeros((*shape[:-1], n_pairs, L, L))
    chain = Chain(np.zeros((*shape, L), np.float32), transitions, start=np.zeros((*shape[:-1], L)))
    log_partition = np.full(shape[:-1], shape[-1] * np.log(L))
    wanted = {
        "log_partition": log_partition,
        "marginals": np.full((*shape, L), 1 / L, np.float32),
        "pair_marginals": np.full(transitions.shape, 1 / L**2, np.float32),
        "viterbi": np.zeros(shape, np.int32),
        "log_prob": -log_partition,
    }
    for name, value in wanted.items():
        assert_allclose(QUERIES[name](chain, backend=backend), value, 1e-6, strict=True)
    assert chain.sample(backend=backend).shape == shape
    assert chain.sample(n_samples=0, backend=backend).shape == (0, *shape)


def test_one_sequence_needs_no_batch_axis():
    given = scores((T - 1,))
    batch = Chain(**given, mask=MASK)
    given["emissions"] = given["emissions"][1]
    single = Chain(**given, mask=MASK[1])
    for name in QUERIES.keys() - {"sample"}:
        wanted = QUERIES[name](batch, backend="numpy")[1]
        assert_allclose(QUERIES[name](single, backend="numpy"), wanted, strict=True)
    assert Chain(**given, lengths=2).mask.tolist() == [True, True, False, False, False]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        read_only,
        np.ndarray.tolist,
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: array[::-1].copy()[::-1],
    ],
)
def test_any_layout_gives_the_same_answers(disguise):
    given = scores((B, T - 1), (B,)) | {"mask": MASK.astype(np.int16)}
    odd = {name: disguise(value) for name, value in given.items()}
    assert_same_answers(Chain(**odd), Chain(**given))


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float16, bool])
def test_other_types_are_worked_in_float32(dtype):
    given = {name: abs(3 * value).round().astype(dtype) for name, value in scores().items()}
    single = {name: value.astype(np.float32) for name, value in given.items()}
    assert_same_answers(Chain(**given), Chain(**single))


def test_broadcast_transitions_are_not_expanded():
    table = np.broadcast_to(np.arange(L), (B, T - 1, L, L))
    assert Chain(np.zeros((B, T, L)), table).transitions.tolist() == [[0, 1, 2]] * L


def test_nothing_outside_can_change_a_chain():
    given = scores() | {"mask": MASK.copy()}
    chain = Chain(**given)
    assert_array_equal(given["emissions"], scores()["emissions"])
    for name, value in given.items():
        value[...] = getattr(chain, name)[...] = 1
    assert_same_answers(chain, Chain(**scores(), mask=MASK))


@pytest.mark.parametrize("leading", [(), (T - 1,), (B, 1), (B, T - 1)])
def test_attributes_and_pickle_rebuild_it(leading):
    given = scores(leading, (B,), np.float32)
    chain = Chain(**given, mask=MASK)
    assert_same_answers(Chain(**{name: getattr(chain, name) for name in [*given, "mask"]}), chain)
    assert_same_answers(pickle.loads(pickle.dumps(chain)), chain)


@pytest.mark.parametrize("chosen", [None, "numpy"])
def test_cupy_in_gives_cupy_out(cupy, chosen):
    given = scores(dtype=np.float32)
    on_host = Chain(**given, lengths=[5, 0, 1, 3, 2])
    given["emissions"] = cupy.asarray(given["emissions"])
    chain = Chain(**given, lengths=[5, 0, 1, 3, 2])
    for query in QUERIES.values():
        found = query(chain, backend=chosen)
        assert isinstance(found, cupy.ndarray)
        assert_allclose(found.get(), query(on_host, backend="numpy"), atol=1e-5)
    assert isinstance(chain.transitions, cupy.ndarray)


def test_torch_in_gives_torch_out():
    torch = pytest.importorskip("torch")
    given = {name: torch.tensor(value).bfloat16() for name, value in scores().items()}
    plain = Chain(**{name: value.float().numpy() for name, value in given.items()}, mask=MASK)
    given["emissions"].requires_grad_()
    chain = Chain(**given, mask=torch.tensor(MASK))
    for query in QUERIES.values():
        assert_array_equal(query(chain, backend="numpy").numpy(), query(plain, backend="numpy"))


def holding(value, shape, index):
    array = np.zeros(shape)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"emissions": np.zeros(L)}, r"emissions must have shape \(B, T, L\) or \(T, L\)"),
        ({"emissions": np.zeros((B, T, 0))}, "L at least 1"),
        ({"emissions": holding(np.nan, (B, T, L), (1, 3, 2))}, r"NaN at index \(1, 3, 2\)"),
        ({"emissions": holding(np.inf, (B, T, L), (0, 0, 1))}, r"emissions is inf at index"),
        ({"transitions": np.zeros(L)}, r"transitions must have shape \(L, L\) = \(3, 3\)"),
        ({"transitions": np.zeros((B, L, L))}, r"broadcast to \(B, T - 1\) = \(5, 4\)"),
        ({"transitions": holding(np.nan, (L, L), (2, 0))}, r"transitions is NaN at index \(2, 0\)"),
        ({"transitions": holding(np.inf, (T - 1, L, L), 1)}, r"inf at index \(1, 0, 0\)"),
        ({"transitions": holding(np.nan, (B, 1, L, L), 2)}, r"NaN at index \(2, 0, 0, 0\)"),
        ({"start": np.zeros(L + 1)}, r"start must have shape \(3,\) or \(5, 3\)"),
        ({"end": holding(1e300, L, 1)}, r"end is 1e\+300 at index \(1,\).*range of float32"),
        ({"mask": MASK[0]}, r"mask must have shape \(5, 5\)"),
        ({"mask": holding(-np.inf, (B, T), (0, 2))}, r"mask is -inf at index \(0, 2\)"),
        ({"lengths": [1] * B}, "lengths or mask, not both"),
        ({"mask": None, "lengths": 3}, r"lengths must have shape \(5,\)"),
        ({"mask": None, "lengths": [1, 2, 6, 0, 0]}, r"lengths is 6 at index \(2,\)"),
        ({"mask": None, "lengths": [1, -1, 0, 0, 0]}, r"lengths is -1 at index \(1,\)"),
        ({"mask": None, "lengths": [0.5] * B}, "a length is a whole number from 0 to 5"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        Chain(**scores(dtype=np.float32) | {"mask": MASK} | change)


@pytest.mark.parametrize("tag", [-1, -100, L, 0.5, np.nan, 2**32])
def test_a_bad_tag_at_a_kept_token_is_an_error(tag):
    with pytest.raises(ValueError, match=r"tags is .* at index \(1, 3\)"):
        Chain(**scores(), mask=MASK).log_prob(holding(tag, (B, T), (1, 3)))


def test_bad_options_are_named():
    chain = Chain(**scores())
    with pytest.raises(ValueError, match=r"tags must have shape \(5, 5\), not \(5,\)"):
        chain.log_prob(np.zeros(T))
    with pytest.raises(ValueError, match="n_samples must be from 0"):
        chain.sample(n_samples=-1)
    with pytest.raises(ValueError, match="backend must be"):
        chain.viterbi(backend="gpu")
    with pytest.raises(TypeError, match="emissions must hold real numbers"):
        Chain([["a"]], [[0]])


def test_an_overflow_is_not_returned():
    with pytest.raises(ValueError, match="scores of the sequence overflow float64"):
        Chain(np.full((3, 2), 1e308), np.full((2, 2), 1e308)).log_partition(backend="numpy")


def test_work_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"a copy of emissions needs [\d,.]+ GB"):
        Chain(np.broadcast_to(0.0, (10**7, 10**6, 2)), np.zeros((2, 2)))
    chain = Chain(np.zeros((10**4, 2)), np.zeros((2, 2)))
    with pytest.raises(MemoryError, match="drawing 1,000,000,000 samples needs"):
        chain.sample(n_samples=10**9)
    wide = Chain(np.zeros((10**4, 3000), np.float32), np.zeros((3000, 3000), np.float32))
    with pytest.raises(MemoryError, match="pair_marginals needs"):
        wide.pair_marginals()
