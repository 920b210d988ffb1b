"""`ChainCRFLayer` against enumeration that torch itself differentiates."""

import copy
import doctest
import itertools
import pickle

import numpy as np
import pytest

from latticemrf.backends.selection import Backend, failure
from latticemrf.chain import Chain, TagRules, tag_rules
from latticemrf.io import load, save

torch = pytest.importorskip("torch")

import latticemrf.torch  # noqa: E402
from latticemrf.torch import ChainCRFLayer  # noqa: E402

assert_close = torch.testing.assert_close
MASK = torch.tensor(
    [[1, 1, 1, 1, 1], [1, 0, 0, 1, 1], [0, 0, 1, 1, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]]
)
B, T, L = *MASK.shape, 3
RULES = tag_rules(["O", "B-X", "I-X"])


def problem(backend="numpy", dtype=torch.float32, shape=(B, T), **options):
    torch.manual_seed(0)
    layer = ChainCRFLayer(L, backend=backend, **options).to(dtype)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    emissions = torch.randn(*shape, L, dtype=dtype, requires_grad=True)
    return layer, emissions, torch.randint(L, shape)


def enumerated(layer, emissions, tags, mask):
    """Return each sequence's log-likelihood, from the score of every path."""
    values = []
    for scores, gold, kept in zip(emissions.double(), tags, mask.bool(), strict=True):
        scores, length = scores[kept], int(kept.sum())
        paths = [gold[kept].tolist(), *itertools.product(range(L), repeat=length)]
        paths = torch.tensor(paths, dtype=torch.long)
        totals = (
            scores[torch.arange(length), paths].sum(1)
            + layer.transitions[paths[:, :-1], paths[:, 1:]].double().sum(1)
            + layer.start_transitions[paths[:, :1]].sum(1)
            + layer.end_transitions[paths[:, -1:]].sum(1)
        )
        values.append(totals[0] - totals[1:].logsumexp(0))
    return torch.stack(values)


def with_gradients(values, layer, emissions):
    weights = torch.linspace(-1, 2, values.numel()).reshape(values.shape).to(values)
    return values, *torch.autograd.grad(values, [emissions, *layer.parameters()], weights)


def as_chain(layer, emissions, mask=None):
    ends = {"start": layer.start_transitions, "end": layer.end_transitions}
    return Chain(emissions, layer.transitions, mask=mask, **ends)


def test_values_and_gradients_match_enumeration(backend):
    layer, emissions, tags = problem(backend)
    found = with_gradients(layer(emissions, tags, mask=MASK, reduction="none"), layer, emissions)
    wanted = with_gradients(enumerated(layer, emissions, tags, MASK).float(), layer, emissions)
    assert_close(found, wanted)


def test_decode_and_marginals_are_the_chains(backend):
    layer, emissions, _ = problem(backend)
    chain = as_chain(layer, emissions, MASK)
    assert_close(layer.decode(emissions, mask=MASK), chain.viterbi(backend="numpy").long())
    assert_close(layer.marginals(emissions, mask=MASK), chain.marginals(backend="numpy"))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("constraints", [None, RULES], ids=["free", "constrained"])
def test_gradcheck(backend, constraints):
    layer, emissions, tags = problem(backend, torch.float64, constraints=constraints)
    names, options = dict(layer.named_parameters()), {"mask": MASK, "reduction": "none"}

    def likelihood(emissions, *parameters):
        given = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(layer, given, (emissions, tags % 2), options)

    assert torch.autograd.gradcheck(likelihood, (emissions, *names.values()))


def test_reductions():
    layer, emissions, tags = problem()
    tags[0, 0] = -100
    for reduction, count in {"sum": 1, "mean": B, "token_mean": MASK.sum() - 1}.items():
        found = layer(emissions, tags, mask=MASK, reduction=reduction)
        wanted = enumerated(layer, emissions, tags, MASK * (tags >= 0)).sum().float() / count
        assert_close(*(with_gradients(each, layer, emissions) for each in (found, wanted)))


def test_every_way_to_skip_a_token_agrees(backend):
    layer, emissions, tags = problem(backend)
    lengths = torch.tensor([5, 0, 1, 3, 2])
    mask = torch.arange(T) < lengths[:, None]
    wanted = with_gradients(layer(emissions, tags, mask=mask), layer, emissions)
    dirty = emissions.detach().masked_fill(~mask[..., None], torch.nan).requires_grad_()
    for value in (
        layer(dirty, tags.masked_fill(~mask, -100)),
        layer(dirty, tags.masked_fill(~mask, -100), mask=torch.ones(B, T)),
        layer(dirty, tags.masked_fill(~mask, -1), mask=mask.to(torch.uint8)),
        layer(dirty, tags.masked_fill(~mask, 99).tolist(), lengths=lengths.tolist()),
    ):
        assert_close(with_gradients(value, layer, dirty), wanted, rtol=0, atol=0)
    assert_close(layer.decode(dirty, lengths=lengths), layer.decode(emissions, mask=mask))


def test_an_unreachable_label_has_gradients_of_zero(backend):
    layer, emissions, tags = problem(backend)
    with torch.no_grad():
        layer.transitions[:, 2] = layer.start_transitions[2] = -torch.inf
    values = layer(emissions, tags % 2, mask=MASK, reduction="none")
    found = with_gradients(values, layer, emissions)
    assert all((each[..., 2] == 0).all() for each in found[1:])
    wanted = enumerated(layer, emissions, tags % 2, MASK).float()
    assert_close(found, with_gradients(wanted, layer, emissions))


@pytest.mark.parametrize("shape", [(0,), (1,), (4,), (2, 0), (2, 1), (0, 3)])
def test_short_and_empty_shapes(shape, backend):
    layer, emissions, tags = problem(backend, shape=shape)
    found = with_gradients(layer(emissions, tags, reduction="none"), layer, emissions)
    assert found[0].shape == shape[:-1]
    assert layer.decode(emissions).shape == shape
    assert layer.marginals(emissions).shape == emissions.shape
    if tags.numel():
        tags = tags.reshape(-1, shape[-1])
        wanted = enumerated(layer, emissions.reshape(*tags.shape, L), tags, torch.ones_like(tags))
        assert_close(found, with_gradients(wanted.reshape(shape[:-1]).float(), layer, emissions))
    else:
        assert not any(each.any() for each in found)
        assert [layer(emissions, tags, reduction=r) for r in ("mean", "token_mean")] == [0, 0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_at_length_512_lose_nothing(dtype):
    layer, emissions, tags = problem("numba", dtype, shape=(2, 512))
    found = with_gradients(layer(emissions, tags, reduction="none"), layer, emissions)
    assert [each.dtype for each in found] == [torch.float32] + 4 * [dtype]
    layer, emissions = copy.deepcopy(layer).double(), emissions.double()
    wanted = with_gradients(layer(emissions, tags, reduction="none"), layer, emissions)
    assert_close(found, [exact.to(each) for exact, each in zip(wanted, found, strict=True)])


def test_autocast_leaves_the_layer_in_float32():
    layer, features, tags = problem()
    network = torch.nn.Linear(L, L)
    with torch.autocast("cpu", torch.bfloat16):
        emissions = network(features)
        value, decoded = layer(emissions, tags), layer.decode(emissions)
        value.backward()
    assert emissions.dtype == torch.bfloat16
    assert_close(value, enumerated(layer, emissions, tags, torch.ones(B, T)).sum().float())
    assert_close(decoded, layer.decode(emissions.float()))
    assert network.weight.grad.abs().sum() > 0


def test_strided_inputs_give_the_same():
    layer, emissions, tags = problem("numba")
    wanted = with_gradients(layer(emissions, tags, mask=MASK), layer, emissions)
    strided = [
        each.transpose(0, 1).contiguous().transpose(0, 1) for each in (emissions, tags, MASK)
    ]
    found = with_gradients(layer(*strided[:2], mask=strided[2]), layer, emissions)
    assert_close(found, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_emissions_and_their_gradient_are_not_copied(dtype, monkeypatch):
    steps, seen = Backend("numpy").steps("chain"), []

    def backward(sequences, *rest, step=steps.backward):
        found = step(sequences, *rest)
        seen.extend([sequences.emissions.ctypes.data, found[0].ctypes.data])
        return found

    monkeypatch.setattr(steps, "backward", backward)
    layer, emissions, tags = problem(dtype=dtype)
    gradient = with_gradients(layer(emissions, tags), layer, emissions)[1]
    assert seen == [emissions.data_ptr(), gradient.data_ptr()]


def test_later_changes_to_tags_and_mask_do_not_reach_the_gradient():
    layer, emissions, tags = problem()
    tags, mask = tags.int(), MASK.bool()
    wanted = with_gradients(layer(emissions, tags, mask=mask), layer, emissions)
    value = layer(emissions, tags, mask=mask)
    tags[:], mask[:] = 99, True
    assert_close(with_gradients(value, layer, emissions), wanted)


def test_either_side_may_be_frozen():
    layer, emissions, tags = problem()
    _, by_emission, *by_parameter = with_gradients(-layer(emissions, tags), layer, emissions)
    found = torch.autograd.grad(layer(emissions.detach(), tags), list(layer.parameters()))
    assert_close(list(found), by_parameter)
    layer.requires_grad_(False)
    assert_close(torch.autograd.grad(layer(emissions, tags), emissions)[0], by_emission)


def test_a_second_derivative_is_refused():
    layer, emissions, tags = problem()
    (gradient,) = torch.autograd.grad(layer(emissions, tags), emissions, create_graph=True)
    with pytest.raises(RuntimeError, match="ChainCRFLayer has no second derivative"):
        (gradient.square().sum() + emissions.sum()).backward()


def test_training_under_constraints_keeps_the_parameters_finite():
    layer, emissions, _ = problem(constraints=RULES)
    with torch.inference_mode():
        tags = layer.decode(-emissions).tolist()
    optimizer = torch.optim.AdamW([emissions, *layer.parameters()], lr=0.5)
    for _ in range(20):
        optimizer.zero_grad()
        (-layer(emissions, tags)).backward()
        optimizer.step()
    assert layer.decode(emissions).tolist() == tags
    assert all(parameter.isfinite().all() for parameter in layer.parameters())
    assert (layer.marginals(emissions)[:, 0, 2] == 0).all()
    assert (
        layer.decode(torch.tensor([0.0, 0, 99]).expand(4, L)) == torch.tensor([1, 2, 2, 2])
    ).all()


@pytest.mark.parametrize(
    ("path", "place", "cause"),
    [
        ([2, 0, 0, 0, 0], 0, "no sequence may start with it"),
        ([0, -100, 1, 2, 2], 4, "no sequence may end with it"),
        ([0, 0, -100, 2, 0], 3, "it may not follow the tag before it"),
        ([0, 1, 0, 0, 0], 1, "emissions forbid it there"),
    ],
)
def test_tags_of_probability_zero_are_located(path, place, cause):
    layer, emissions, tags = problem(constraints=RULES._replace(end=np.array([0, 0, -np.inf])))
    emissions, tags = emissions.detach(), 0 * tags
    tags[2], emissions[2, 1, 1] = torch.tensor(path), -torch.inf
    with pytest.raises(
        ValueError, match=rf"tags is {path[place]} at index \(2, {place}\): {cause}"
    ):
        layer(emissions, tags)


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("tags", (1, 3), -1, r"tags is -1 at index \(1, 3\): .* or -100 to skip"),
        ("tags", (0, 0), 2**32, r"tags is 4294967296 at index \(0, 0\)"),
        ("emissions", (1, 4, 2), torch.nan, r"emissions is NaN at index \(1, 4, 2\)"),
        ("emissions", (0, 1, 0), torch.inf, r"emissions is inf at index \(0, 1, 0\)"),
        ("emissions", (2, 3), -torch.inf, "sequence 2 has no allowed path"),
        ("mask", (3, 0), 2, r"mask is 2 at index \(3, 0\)"),
        ("transitions", (1, 2), torch.nan, r"^transitions is NaN at index \(1, 2\)"),
        ("end_transitions", 1, torch.inf, r"end_transitions is inf at index \(1,\)"),
    ],
)
def test_bad_values_are_located(name, index, value, message, backend):
    layer, emissions, tags = problem(backend)
    given = {"emissions": emissions, "tags": tags, "mask": MASK.clone()}
    with torch.no_grad():
        (given | layer.state_dict())[name][index] = value
    with pytest.raises(ValueError, match=message):
        layer(**given)
    for query in () if name == "tags" else (layer.decode, layer.marginals):
        with pytest.raises(ValueError, match=message):
            query(emissions, mask=given["mask"])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"emissions": np.zeros((B, T, L))}, TypeError, "must be a torch.Tensor, not ndarray"),
        ({"emissions": torch.zeros(B, T, L) * 1j}, TypeError, "must hold real numbers"),
        ({"emissions": torch.zeros(B, T, L).to_sparse()}, TypeError, "must be a dense"),
        ({"emissions": torch.zeros(L).expand(10**6, 10**6, L)}, MemoryError, "copy of emissions"),
        ({"emissions": torch.tensor([3e38, 0, 0]).expand(B, T, L)}, ValueError, "overflow float32"),
        ({"emissions": torch.zeros(B, L, T)}, ValueError, r"shape \(B, T, 3\) or \(T, 3\)"),
        ({"emissions": torch.zeros(B, T, L, device="meta")}, ValueError, "the layer is on cpu"),
        ({"tags": torch.zeros(T)}, ValueError, r"tags must have shape \(5, 5\)"),
        ({"tags": torch.ones(B, T, L)}, TypeError, "or else be booleans"),
        ({"tags": torch.zeros(B, T, L).bool()}, ValueError, r"\(0, 0\): .* needs a candidate"),
        ({"mask": MASK[:2]}, ValueError, r"mask must have shape \(5, 5\)"),
        ({"lengths": [9] * B}, ValueError, r"lengths is 9 at index \(0,\)"),
        ({"reduction": "max"}, ValueError, "reduction must be one of"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    layer, emissions, tags = problem()
    with pytest.raises(error, match=message):
        layer(**{"emissions": emissions, "tags": tags} | change)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_labels": 0}, ValueError, "n_labels must be from 1"),
        ({"n_labels": 10**8}, MemoryError, "100,000,000 labels needs"),
        ({"unlabelled": 0}, ValueError, "unlabelled must not be one of the labels"),
        ({"unlabelled": "?"}, TypeError, "unlabelled must be an integer"),
        ({"backend": "gpu"}, ValueError, "backend must be"),
        ({"constraints": ["O", "B", "I"]}, TypeError, "what tag_rules returns"),
        ({"constraints": tag_rules(["O"])}, ValueError, r"transitions must have shape \(3, 3\)"),
        ({"constraints": RULES._replace(end=[0, np.nan, 0])}, ValueError, "end is NaN"),
        ({"constraints": TagRules(*(each == 0 for each in RULES))}, TypeError, "not booleans"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        ChainCRFLayer(**{"n_labels": L} | options)


def marginalised(layer, emissions, allowed, mask, rules=None):
    """Return the log of each sequence's total probability of the paths that are allowed."""
    values = []
    for scores, permitted, kept in zip(emissions, allowed, mask.bool(), strict=True):
        steps = torch.arange(int(kept.sum()))
        paths = torch.tensor(list(itertools.product(range(L), repeat=len(steps))), dtype=torch.long)
        transitions, start, end = layer.transitions, layer.start_transitions, layer.end_transitions
        if rules is not None:
            transitions = transitions + torch.tensor(rules.transitions)
            start = start + torch.tensor(rules.start)
        totals = (
            scores[kept][steps, paths].sum(1)
            + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
            + start[paths[:, :1]].sum(1)
            + end[paths[:, -1:]].sum(1)
        )
        agrees = permitted[kept][steps, paths].all(1)
        values.append(totals[agrees].logsumexp(0) - totals.logsumexp(0))
    return torch.stack(values)


PARTIAL = torch.tensor(
    [[0, -1, 2, -1, -1], [-1, 0, 0, 2, 1], [0, 0, -1, -1, 0], [9, 9, 9, 1, 9], [-1, 0, 0, 0, 0]]
)
ALLOWED = (PARTIAL[..., None] == torch.arange(L)) | (PARTIAL[..., None] == -1)


@pytest.mark.parametrize("rules", [None, RULES], ids=["free", "constrained"])
def test_partial_tags_match_enumeration(backend, rules):
    layer, emissions, _ = problem(backend, unlabelled=-1, constraints=rules)
    candidates = ALLOWED.clone()
    candidates[0, 3, 1] = candidates[1, 0, 0] = False
    for tags, allowed in ((PARTIAL, ALLOWED), (candidates, candidates)):
        found = layer(emissions, tags, mask=MASK, reduction="none")
        wanted = marginalised(layer, emissions, allowed, MASK, rules)
        assert_close(*(with_gradients(each, layer, emissions) for each in (found, wanted)))


def test_a_sequence_with_no_labels_gives_exactly_zero():
    layer, emissions, _ = problem("numba", shape=(T,), unlabelled=-1)
    found = with_gradients(layer(emissions, [-1] * T, reduction="token_mean"), layer, emissions)
    assert not any(each.any() for each in found)


@pytest.mark.parametrize("shape", [(0,), (1,), (2, 0), (0, 3), (B, T)])
def test_a_marker_that_is_not_used_changes_nothing(shape):
    layer, emissions, tags = problem(shape=shape)
    wanted = with_gradients(layer(emissions, tags), layer, emissions)
    layer, *_ = problem(unlabelled=-1)
    assert_close(with_gradients(layer(emissions, tags), layer, emissions), wanted)


def test_minus_100_skips_unless_it_is_the_marker():
    layer, emissions, _ = problem(unlabelled=-1)
    wanted = marginalised(layer, emissions, ALLOWED, MASK).sum() / 5  # the labelled tokens
    dirty = emissions.detach().masked_fill(MASK[..., None] == 0, torch.nan)
    found = layer(dirty, PARTIAL.masked_fill(MASK == 0, -100), reduction="token_mean")
    assert_close(found, wanted)
    layer, tags = problem(unlabelled=-100)[0], PARTIAL.masked_fill(PARTIAL == -1, -100)
    assert_close(layer(dirty, tags, mask=MASK, reduction="token_mean"), wanted)
    with pytest.raises(ValueError, match=r"-1 at index \(0, 1\): .* -100 for a token with no"):
        layer(dirty, PARTIAL, mask=MASK)


def test_partial_tags_of_probability_zero_are_located():
    rules = tag_rules(["O", "B-X", "E-X"], scheme="BIOES")
    layer, emissions, _ = problem(shape=(3,), unlabelled=-1, constraints=rules)
    assert layer(emissions, [0, -1, 2]).isfinite()
    with pytest.raises(ValueError, match=r"2 at index \(2,\): it may not follow any tag that"):
        layer(emissions, [1, -1, 2])
    with pytest.raises(ValueError, match=r"one of \[1, 2\] at index \(2,\): no sequence may end"):
        layer(emissions, torch.tensor([[1, 0, 0], [1, 0, 0], [0, 1, 1]]).bool())


def test_partial_tags_with_frozen_parameters_and_later_changes():
    layer, emissions, _ = problem()
    wanted = torch.autograd.grad(marginalised(layer, emissions, ALLOWED, MASK).sum(), emissions)
    allowed = ALLOWED.clone()
    value = layer.requires_grad_(False)(emissions, allowed, mask=MASK)
    allowed[:] = True
    assert_close(torch.autograd.grad(value, emissions), wanted)


def test_the_marker_is_saved_and_compiles(tmp_path):
    layer, emissions, _ = problem(unlabelled=-1)
    save(layer, tmp_path / "layer.npz")
    loaded = torch.compile(load(tmp_path / "layer.npz"), backend="eager")
    assert loaded(emissions, PARTIAL, mask=MASK) == layer(emissions, PARTIAL, mask=MASK)


def test_it_pickles_and_loads_into_an_empty_layer():
    layer, emissions, tags = problem(constraints=RULES)
    wanted = layer(emissions, tags % 2)
    with torch.device("meta"):
        empty = ChainCRFLayer(L, constraints=RULES, backend="numpy")
    empty.to_empty(device="cpu").load_state_dict(layer.state_dict())
    for other in (pickle.loads(pickle.dumps(layer)), empty):
        assert other(emissions, tags % 2) == wanted
    layer.reset_parameters()
    assert not any(parameter.any() for parameter in layer.parameters())


def test_the_state_dict_has_pytorch_crfs_names():
    shapes = {
        name: value.shape for name, value in problem(constraints=RULES)[0].state_dict().items()
    }
    assert shapes == {"start_transitions": (L,), "end_transitions": (L,), "transitions": (L, L)}


def test_it_runs_inside_a_compiled_function():
    layer, emissions, tags = problem()

    def step(emissions):
        return layer(2 * emissions, tags, mask=MASK), layer.decode(emissions)

    found, wanted = torch.compile(step, backend="eager")(emissions), step(emissions)
    assert_close(found, wanted)
    assert_close(*(with_gradients(each[0], layer, emissions) for each in (found, wanted)))


def test_constraints_compile_in_inference_mode_and_then_train():
    layer, emissions, tags = problem(constraints=RULES)
    compiled, tags = torch.compile(layer, backend="eager"), 0 * tags
    with torch.inference_mode():
        first = compiled(emissions, tags)
    found, wanted = (
        with_gradients(f(emissions, tags), layer, emissions) for f in (compiled, layer)
    )
    assert_close(found, wanted)
    assert first == wanted[0]


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")
def test_tracing_is_refused():
    layer, emissions, tags = problem()
    for call in (lambda x: layer.decode(x), lambda x: layer(x, tags)):
        with pytest.raises(RuntimeError, match="cannot be traced"):
            torch.jit.trace(call, emissions)


def test_saved_tensors_may_come_back_with_other_strides(backend):
    layer, emissions, tags = problem(backend)
    wanted = with_gradients(layer(emissions, tags, mask=MASK), layer, emissions)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda saved: saved.transpose(0, -1).contiguous(), lambda kept: kept.transpose(0, -1)
    ):
        value = layer(emissions, tags, mask=MASK)
    assert_close(with_gradients(value, layer, emissions), wanted)


def test_on_cuda_it_follows_torchs_stream():
    if not torch.cuda.is_available() or failure("cuda"):
        pytest.skip("no GPU that both torch and CuPy can use")
    layer, emissions, tags = problem(None)
    wanted = with_gradients(layer(emissions, tags, mask=MASK), layer, emissions)
    with torch.cuda.stream(torch.cuda.Stream()):
        layer, late = layer.cuda(), torch.full_like(emissions, torch.nan, device="cuda")
        given = emissions.detach().cuda(), tags.cuda(), MASK.cuda()
        torch.cuda._sleep(10**8)
        late.copy_(given[0]).requires_grad_()
        found = with_gradients(layer(late, given[1], mask=given[2]), layer, late)
        assert all(each.is_cuda for each in found)
        assert_close(found, wanted, check_device=False)


def test_the_docstring_example():
    assert doctest.testmod(latticemrf.torch.chain_layer) == (0, 7)
