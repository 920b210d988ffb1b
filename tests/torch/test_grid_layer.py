"""`GridCRFLayer`: its values and gradients, and how it behaves as a torch module."""

import copy
import doctest
import io
import itertools
import math
import warnings

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import latticemrf as lm
from latticemrf.backends import memory
from latticemrf.backends.selection import failure
from latticemrf.grid.unrolled import solver

torch = pytest.importorskip("torch")

from torch.nn.functional import interpolate, nll_loss  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from latticemrf.torch import GridCRFLayer, grid_layer  # noqa: E402

METHODS = ["mean_field", "sum_product"]
FORMS = list(itertools.product(METHODS, ["table", "potts"]))
GRIDS = [(4, (3, 5)), (8, (4, 3)), (6, (2, 3, 3)), (26, (2, 2, 2))]


def problem(method="mean_field", pairwise="table", connectivity=4, sides=(3, 5), **options):
    """Return a layer whose parameters have all moved, and logits, images and edge weights."""
    torch.manual_seed(0)
    options = {"method": method, "pairwise": pairwise, "n_iter": 2} | options
    layer = GridCRFLayer(3, connectivity=connectivity, **options)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    shapes = (2, 3, *sides), (2, 2, *sides), (2, connectivity // 2, *sides)
    return layer, *(torch.randn(shape, requires_grad=True) for shape in shapes)


def with_gradients(function, layer, logits, image, weights):
    result = function(logits, image, weights=weights)
    targets = torch.arange(result.numel(), device=result.device).sin().view_as(result)
    inputs = logits, image, weights, *layer.parameters()
    return result, *torch.autograd.grad((result * targets).sum(), inputs)


def plain_layer(layer, connectivity, spacing, logits, image, *, weights):
    """The documented formulas, one pixel at a time, in torch's own operations."""
    sides, axes = image.shape[2:], tuple(range(2, image.ndim))
    image = (image - image.mean(axes, keepdim=True)) / image.std(axes, correction=0, keepdim=True)
    offsets = lm.GridMRF.ising(sides, connectivity=connectivity).offsets
    pixels = list(itertools.product(*map(range, sides)))
    edges = [
        (p, q, kind, math.hypot(*np.multiply(offset, spacing)))
        for p, (kind, offset) in itertools.product(pixels, enumerate(offsets))
        if (q := tuple(np.add(p, offset).tolist())) in pixels
    ]
    squares = torch.stack([(image[..., *p] - image[..., *q]).square().sum(1) for p, q, *_ in edges])
    alike = torch.exp(-squares / (layer.log_scale.exp() * squares.mean(0)))
    table = 1 - torch.eye(3) if layer.compatibility is None else layer.compatibility
    costs = {p: {} for p in pixels}
    for (p, q, kind, length), own in zip(edges, alike, strict=True):
        weight = (layer.constant_weight + layer.contrast_weight * own) * weights[:, kind, *p]
        weight = weight * 4 / connectivity
        costs[p][q] = costs[q][p] = weight[:, None, None] / length * (table + table.T) / 2
    is_bipartite = connectivity in (4, 6)
    order = sorted(pixels, key=lambda p: sum(p) % 2 if is_bipartite else [x % 2 for x in p])
    totals = {p: logits[..., *p] for p in pixels}
    sent = {(p, q): 0 for p in pixels for q in costs[p]}
    for p in order * layer.n_iter:
        if layer.method == "mean_field":
            expected = (
                (cost * totals[q].softmax(1)[:, None]).sum(2) for q, cost in costs[p].items()
            )
            totals[p] = logits[..., *p] - sum(expected)
            continue
        for q, cost in costs[p].items():
            message = ((totals[p] - sent[q, p])[:, :, None] - cost).logsumexp(1).log_softmax(1)
            totals[q], sent[p, q] = totals[q] - sent[p, q] + message, message
    return torch.stack([totals[p] for p in pixels], dim=2).view_as(logits).log_softmax(1)


def assert_matches_plain_torch(method, pairwise, connectivity, sides, backend):
    spacing = (2.0, 1.0, 1.5)[-len(sides) :]
    layer, *inputs = problem(
        method, pairwise, connectivity, sides, spacing=spacing, backend=backend
    )

    def plain(*given, weights):
        return plain_layer(layer, connectivity, spacing, *given, weights=weights)

    found, expected = (with_gradients(each, layer, *inputs) for each in (layer, plain))
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("method", "pairwise"), FORMS)
def test_values_and_gradients_match_plain_torch(backend, method, pairwise):
    assert_matches_plain_torch(method, pairwise, *GRIDS[0], backend)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("connectivity", "sides"), GRIDS[1:])
def test_every_neighbourhood_matches_plain_torch(method, connectivity, sides):
    assert_matches_plain_torch(method, "table", connectivity, sides, "numba")


@pytest.mark.parametrize(("method", "pairwise"), FORMS)
def test_gradients_match_finite_differences(method, pairwise):
    layer, logits, image, weights = problem(method, pairwise)
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def function(logits, image, weights, *parameters):
        state = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(layer, state, (logits, image), {"weights": weights})

    inputs = logits[..., :2, :3], image, weights, *parameters
    inputs = [each.detach().double().requires_grad_() for each in inputs]
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("method", METHODS)
def test_weights_alone_give_the_solvers_marginals(method):
    layer, logits, _, weights = problem(method, "potts", n_iter=4)
    with torch.no_grad():
        weights[:, 0, :, -1] = weights[:, 1, -1] = torch.nan  # these edges leave the grid
        edges = weights[:, 0, :, :-1], weights[:, 1, :-1]
        mrf = lm.GridMRF(-logits.movedim(1, -1), lm.Potts(1.0), weights=edges)
    expected = getattr(lm, method)(mrf, max_iter=4, tol=0, backend="numpy").probabilities
    assert_close(layer(logits, weights=weights).exp().movedim(1, -1), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_is_its_images_however_it_is_split(method, monkeypatch):
    layer, logits, image, weights = problem(method, n_iter=5)
    expected = with_gradients(layer, layer, logits, image, weights)
    monkeypatch.setattr(solver, "_HOST_VALUES", 1)
    assert_close(with_gradients(layer, layer, logits, image, weights), expected)
    assert_close(layer(logits[1:], image[1:], weights=weights[1:]), expected[0][1:])
    layer(logits[:0], image[:0]).sum().backward()
    assert not any(parameter.grad.any() for parameter in layer.parameters())


@pytest.mark.parametrize("sides", [(1, 1), (1, 4), (6, 8), (1, 3, 1), (4, 6, 8)])
def test_one_default_layer_takes_images_volumes_and_coarse_logits(sides):
    torch.manual_seed(0)
    layer, image = GridCRFLayer(3), torch.rand(2, 1, *sides)
    logits = torch.randn(2, 3, *((side + 1) // 2 for side in sides))
    fine = interpolate(logits, sides, mode="bilinear" if len(sides) == 2 else "trilinear")
    found = layer(logits, image)
    assert_close(found, layer(fine, image))
    assert_close(found.logsumexp(1), torch.zeros(2, *sides))


def test_the_image_s_range_does_not_matter():
    layer, logits, *_ = problem()
    image = torch.randint(256, (2, 3, 3, 5), dtype=torch.uint8)
    spread, mean = torch.tensor([[0.229, 0.224, 0.225], [0.485, 0.456, 0.406]])[..., None, None]
    for other in (image / 255, 1e30 * image, (image / 255 - mean) / spread, image.half()):
        assert_close(layer(logits, other), layer(logits, image))
    flat = torch.full((2, 1, 3, 5), 0.1, requires_grad=True)
    found = with_gradients(layer, layer, logits, flat, torch.ones(2, 2, 3, 5, requires_grad=True))
    assert all(each.isfinite().all() for each in found)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("sides", "connectivity"), [((48, 64), 4), ((48, 64), 8), ((12, 20, 20), 6), ((12, 20, 20), 26)]
)
@pytest.mark.parametrize("confidence", [1, 4, 20])
def test_untrained_it_does_no_harm(method, sides, connectivity, confidence):
    rng, smooth = np.random.default_rng(0), (0, *[3] * len(sides))
    truth = gaussian_filter(rng.normal(size=(4, *sides)), smooth).argmax(axis=0)
    truth[..., 10, :] = 0  # a hairline
    image = torch.tensor(rng.random((3, 4))[:, truth] + rng.normal(0, 0.02, (3, *sides)))[None]
    exact = torch.tensor(np.eye(4, dtype=np.float32)[:, truth])[None]
    noisy = exact + torch.tensor(rng.normal(0, 0.4, exact.shape), dtype=torch.float32)
    layer = GridCRFLayer(4, method=method, connectivity=connectivity)

    def errors(scores):
        return int((scores.argmax(1)[0].numpy() != truth).sum())

    assert errors(layer(confidence * exact, image)) == 0
    assert errors(layer(confidence * noisy, image)) < errors(noisy)
    idle = GridCRFLayer(4, method=method, constant_weight=0, contrast_weight=0)
    assert_close(idle(noisy, image), noisy.log_softmax(1))


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_to_smooth_within_regions(method):
    torch.manual_seed(0)
    truth = (torch.arange(24)[:, None] // 6 + torch.arange(24) // 8)[None] % 3
    image = truth[:, None] + 0.05 * torch.randn(1, 1, 24, 24)
    logits = torch.eye(3)[truth].movedim(-1, 1) + torch.randn(1, 3, 24, 24)
    layer = GridCRFLayer(3, method=method, constant_weight=0, contrast_weight=0)
    optimiser = torch.optim.Adam(layer.parameters(), 0.05)
    for _ in range(30):
        optimiser.zero_grad()
        nll_loss(layer(logits, image), truth).backward()
        optimiser.step()
    assert nll_loss(layer(logits, image), truth) < 0.5 * nll_loss(logits.log_softmax(1), truth)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_and_autocast_work_in_float32(method, dtype):
    layer, *inputs = problem(method)
    halves = [each.detach().to(dtype).requires_grad_() for each in inputs]
    expected = with_gradients(layer, layer, *(each.float() for each in halves))
    with torch.autocast("cpu", dtype):
        found = with_gradients(layer, layer, *halves)
    assert_close(found[0], expected[0])
    assert_close(found[1:4], [each.to(dtype) for each in expected[1:4]])
    assert_close(found[4:], expected[4:])
    halved = layer.to(dtype)(*halves[:2], weights=halves[2])
    assert_close(halved, expected[0], atol=0.1, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_modes_layouts_and_a_second_backward_pass_change_nothing(method):
    layer, logits, image, _ = problem(method)
    expected = layer(logits, image)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.equal(layer(logits, image), expected)
    last = (each.contiguous(memory_format=torch.channels_last) for each in (logits, image))
    assert_close(layer(*last), expected)
    loss = expected[:, 0].sum()
    first, second = (torch.autograd.grad(loss, logits, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)
    with pytest.raises(RuntimeError, match="no second"):
        torch.autograd.grad(loss, logits, create_graph=True)[0].square().sum().backward()


@pytest.mark.parametrize("pairwise", ["table", "potts"])
def test_state_dict_pickle_and_reset(pairwise):
    (layer, logits, image, _), file = problem(pairwise=pairwise), io.BytesIO()
    names = {"constant_weight", "contrast_weight", "log_scale"}
    assert set(layer.state_dict()) == names | ({"compatibility"} if pairwise == "table" else set())
    fresh = GridCRFLayer(3, pairwise=pairwise, n_iter=2)
    untrained = fresh(logits, image)
    fresh.load_state_dict(layer.state_dict())
    torch.save(layer, file)
    file.seek(0)
    for other in (fresh, copy.deepcopy(layer), torch.load(file, weights_only=False)):
        assert torch.equal(other(logits, image), layer(logits, image))
    with torch.device("meta"):
        empty = GridCRFLayer(3, pairwise=pairwise, n_iter=2)
        assert empty(logits.to("meta"), image.to("meta")).shape == logits.shape
    empty.to_empty(device="cpu").reset_parameters()
    assert torch.equal(empty(logits, image), untrained)
    assert repr(pairwise) in repr(layer)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "pairwise"), [FORMS[0], FORMS[3]])
def test_it_compiles_as_one_graph(method, pairwise):
    layer = problem(method, pairwise)[0]
    torch.compiler.reset()
    compiled = torch.compile(
        layer, fullgraph=True, backend="aot_eager", dynamic=method == METHODS[0]
    )
    logits, image, weights = problem(sides=(6, 9))[1:]
    inputs = logits[..., :4, :5].detach().requires_grad_(), image, weights
    assert_close(with_gradients(compiled, layer, *inputs), with_gradients(layer, layer, *inputs))


@pytest.mark.parametrize(("method", "pairwise"), FORMS)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_nan_passes_through_and_stays_in_its_image(backend, method, pairwise, place):
    layer, *inputs = problem(method, pairwise, backend=backend)
    expected = layer(*inputs[:2], weights=inputs[2])
    with torch.no_grad():
        inputs[place][0, 0, 1, 1] = torch.nan
    found, by_logits, *_ = with_gradients(layer, layer, *inputs)
    assert found[0].isnan().any()
    assert torch.equal(found[1], expected[1])
    assert by_logits[1].isfinite().all()


@pytest.mark.parametrize("method", METHODS)
def test_minus_infinity_forbids_a_label(method):
    layer, logits, image, _ = problem(method)
    found = layer(logits.index_fill(1, torch.tensor([2]), -torch.inf), image)
    assert not found[:, 2].exp().any()
    nll_loss(found, torch.zeros(2, 3, 5, dtype=torch.long)).backward()
    assert all(each.grad.isfinite().all() for each in (logits, image, *layer.parameters()))


@pytest.mark.parametrize(
    "option",
    [
        *({"n_labels": 1}, {"method": "bp"}, {"pairwise": lm.Potts(1)}, {"n_iter": 0}),
        *({"connectivity": 5}, {"contrast_weight": np.nan}, {"constant_weight": "a"}),
        *({"spacing": (1, 0)}, {"spacing": (1, 1), "connectivity": 6}, {"backend": "gpu"}),
    ],
)
def test_bad_options_are_refused_by_name(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        GridCRFLayer(**{"n_labels": 3} | option)


LOGITS, IMAGE = torch.zeros(2, 3, 4, 5), torch.zeros(2, 1, 4, 5)


@pytest.mark.parametrize(
    ("logits", "image", "weights", "message"),
    [
        (LOGITS.numpy(), IMAGE, None, "logits must be a torch.Tensor"),
        (LOGITS.long(), IMAGE, None, "logits must be floating-point"),
        (LOGITS[0], IMAGE, None, r"logits must have shape \(B, 3, H, W\)"),
        (LOGITS[:, :1], IMAGE, None, "For a sigmoid's logits"),
        (LOGITS.to_sparse(), IMAGE, None, "dense tensor"),
        (LOGITS, IMAGE.to("meta"), None, "image is on meta, but the layer is on cpu"),
        (LOGITS, IMAGE[:, 0], None, r"image must have shape \(2, C, H, W\)"),
        (LOGITS, IMAGE.movedim(1, -1), None, "its channels before its sides"),
        (LOGITS, 1j * IMAGE, None, "image must hold real numbers"),
        (LOGITS, None, None, "needs an image, weights or both"),
        (LOGITS, IMAGE, IMAGE, r"weights must have shape \(2, 2, 4, 5\), with"),
        (LOGITS, None, LOGITS[:, :2, 1:], r"\(2, 2, 4, 5\) or longer sides"),
        (LOGITS, None, (IMAGE, IMAGE), "weights must be a torch.Tensor"),
        (LOGITS[:, :, None], IMAGE[:, :, None], None, "is that of an image"),
    ],
)
def test_bad_inputs_are_refused_by_name(logits, image, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        GridCRFLayer(3, connectivity=4)(logits, image, weights=weights)


def test_too_many_sweeps_are_refused_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(memory, "_host_bytes", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"GridCRFLayer on logits of shape \(2, 3, 4, 5\) needs"):
        GridCRFLayer(3, n_iter=10**6)(LOGITS, IMAGE)


@pytest.mark.parametrize("name", ["unary", "pairwise", "weights"])
@pytest.mark.parametrize("per_edge", [False, True])
def test_a_model_warns_that_it_drops_gradients(name, per_edge):
    def make(shape, owner):
        return torch.ones(shape, requires_grad=owner == name)

    shapes = (2, 2), (1, 3)
    tables = lm.EdgeTables(*(make((*shape, 2, 2), "pairwise") for shape in shapes))
    given = make((2, 3, 2), "unary"), tables if per_edge else make((2, 2), "pairwise")
    weights = [make(shape, "weights") for shape in shapes]
    with pytest.warns(UserWarning, match=f"{name} requires a gradient.*GridCRFLayer") as caught:
        lm.GridMRF(*given, weights=weights)
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="error"), torch.no_grad():
        lm.GridMRF(*given, weights=weights)


@pytest.mark.parametrize("method", METHODS)
def test_on_cuda_it_follows_torchs_stream(method):
    if not torch.cuda.is_available() or failure("cuda"):
        pytest.skip("no GPU that both torch and CuPy can use")
    layer, *inputs = problem(method)
    expected = with_gradients(layer, layer, *inputs)
    with torch.cuda.stream(torch.cuda.Stream()):
        layer, given = layer.cuda(), [each.detach().cuda() for each in inputs]
        late = [torch.full_like(each, torch.nan) for each in given]
        torch.cuda._sleep(10**8)
        late = [own.copy_(each).requires_grad_() for own, each in zip(late, given, strict=True)]
        found = with_gradients(layer, layer, *late)
        assert all(each.is_cuda for each in found)
        assert_close(found, expected, check_device=False, rtol=1e-4, atol=1e-4)


def test_the_docstring_example():
    assert doctest.testmod(grid_layer) == (0, 5)
