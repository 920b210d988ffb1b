"""`DenseCRFLayer`: its values and gradients, and how it behaves as a torch module."""

import copy
import doctest
import io

import numpy as np
import pytest

import latticemrf as lm
from latticemrf.backends.selection import failure
from tests.imaging.refinement.oracle import scene

torch = pytest.importorskip("torch")

from latticemrf.torch import DenseCRFLayer, dense_layer  # noqa: E402
from latticemrf.torch.dense_operators import dense_messages  # noqa: E402
from tests.torch.dense_oracle import plain_layer  # noqa: E402


def problem(sides=(5, 7), n_labels=3, n_channels=3, n_items=2, **options):
    """A layer with an uneven table, its two inputs, and the gradient of a loss at its output."""
    torch.manual_seed(0)
    options = {
        "n_iter": 3,
        "spatial_sigma": (1.3, 2.1, 1.7)[: len(sides)],
        "bilateral_sigma": 3.3,
        "intensity_sigma": np.linspace(0.8, 1.2, n_channels),
        "bilateral_weight": 2,
        **options,
    }
    layer = DenseCRFLayer(n_labels, **options)
    layer.compatibility.data += torch.rand(n_labels, n_labels)
    logits = torch.randn(n_items, n_labels, *sides, requires_grad=True)
    image = torch.rand(n_items, n_channels, *sides, requires_grad=True)
    return layer, logits, image, torch.randn_like(logits)


def results(layer, logits, image, upstream, call=None):
    """Return the output, then the gradients of the inputs and of the parameters."""
    output = (layer if call is None else call)(logits, image)
    wanted = [logits, image, *layer.parameters()]
    return [output, *torch.autograd.grad(output, wanted, upstream.to(output))]


def assert_near(found, expected, share=2e-4):
    for ours, theirs in zip(found, expected, strict=True):
        bound = share * float(theirs.detach().abs().max())
        torch.testing.assert_close(ours.cpu().double(), theirs.double(), rtol=0, atol=bound)


def photo(height=24, width=30, n_labels=3):
    given, image, truth = (torch.tensor(each)[None] for each in scene(height, width, n_labels))
    return given.log().movedim(-1, 1), image.movedim(-1, 1), truth


@pytest.mark.parametrize(
    ("sides", "n_labels", "n_channels", "spacing"),
    [((5, 7), 3, 3, None), ((3, 4, 4), 9, 1, (2.5, 1, 1.2))],
)
def test_dense_gradients_are_those_of_plain_torch(backend, sides, n_labels, n_channels, spacing):
    layer, *inputs = problem(sides, n_labels, n_channels, spacing=spacing, backend=backend)

    def plain(logits, image):
        return plain_layer(dict(layer.named_parameters()), logits, image, 3, spacing or 1.0)

    assert_near(results(layer, *inputs), results(layer, *inputs, plain))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_gradients_are_finite_differences(backend):
    layer, logits, image, upstream = problem((4, 5), n_items=1, backend=backend)
    _, *gradients = results(layer, logits, image, upstream)
    for tensor, gradient in zip([logits, image, *layer.parameters()], gradients, strict=True):
        # The step is short, so that no pixel leaves its simplex.
        start, step = tensor.detach().clone(), 5e-4 * gradient / gradient.abs().max()
        losses = []
        with torch.no_grad():
            for sign in (1, -1, 0):
                tensor.copy_(start + sign * step)
                losses.append(float((layer(logits, image).double() * upstream).sum()))
        expected = float((gradient * step).sum())
        assert (losses[0] - losses[1]) / 2 == pytest.approx(expected, rel=0.02, abs=2e-6)


def test_numba_agrees_with_the_reference_across_tiles_whatever_the_threads(monkeypatch):
    layer, *inputs = problem((66, 259), 2, 1, n_iter=2, backend="numba")
    found = results(layer, *inputs)
    monkeypatch.setenv("LATTICEMRF_NUM_THREADS", "1")
    assert_near(results(layer, *inputs), found, 0)
    layer.backend = "numpy"
    assert_near(found, results(layer, *inputs), 2e-3)


def test_it_is_refine_with_the_same_settings():
    logits, image, _ = photo()
    options = {"spatial_sigma": 2, "spatial_weight": 1, "bilateral_sigma": 9, "bilateral_weight": 2}
    values = image.double().flatten(2)
    deviations = values.std(dim=2, correction=0)[0]
    standard = (image - values.mean(dim=2)[..., None, None]) / deviations[:, None, None]
    options_of_refine = {"logits": True, "label_axis": 1, "channel_axis": 1, "data_range": 255}
    expected = lm.refine(logits, standard, intensity_sigma=0.25, **options, **options_of_refine)
    found = DenseCRFLayer(3, **options)(logits, image).exp()
    torch.testing.assert_close(found, expected.probabilities, rtol=0, atol=1e-4)


def test_untrained_it_mends_doubtful_labels_and_keeps_sure_ones():
    logits, image, truth = photo()
    layer = DenseCRFLayer(3)
    before, after = ((each.argmax(1) != truth).sum() for each in (logits, layer(logits, image)))
    assert after < 0.7 * before
    specks = torch.randint(3, truth.shape, generator=torch.manual_seed(0))
    sure = 2.0 * torch.eye(3)[specks].movedim(-1, 1)
    assert torch.equal(layer(sure, image).argmax(1), specks)
    off = DenseCRFLayer(3, spatial_weight=0, bilateral_weight=0)
    torch.testing.assert_close(off(logits, image), logits.log_softmax(1))


def test_descent_recovers_the_widths_of_another_layer():
    generator = torch.manual_seed(0)
    logits = torch.nn.functional.avg_pool2d(
        8 * torch.randn(1, 3, 51, 51, generator=generator), 4, 1
    )
    image = torch.nn.functional.avg_pool2d(torch.rand(1, 1, 56, 56, generator=generator), 9, 1)
    options = {"n_iter": 2, "spatial_weight": 1, "bilateral_weight": 2}
    teacher = DenseCRFLayer(3, spatial_sigma=4, bilateral_sigma=5, intensity_sigma=0.5, **options)
    layer, target = DenseCRFLayer(3, **options), teacher(logits, image).detach()
    names = [name for name, _ in layer.named_parameters() if name.startswith("log_")]
    optimiser = torch.optim.Adam(map(layer.get_parameter, names), lr=0.05, betas=(0.7, 0.99))
    for _ in range(50):
        optimiser.zero_grad()
        (-target.exp() * layer(logits, image)).sum().backward()
        optimiser.step()
    for name in names:  # each began a factor of 2 away
        assert abs(layer.get_parameter(name) - teacher.get_parameter(name)) < 0.15


def test_the_items_of_a_batch_stay_apart_and_it_may_be_empty():
    layer, logits, image, _ = problem()
    torch.testing.assert_close(layer(logits, image)[1:], layer(logits[1:], image[1:]))
    output = layer(logits[:0], image[:0])
    assert output.shape == (0, 3, 5, 7)
    output.sum().backward()
    assert not layer.compatibility.grad.any()


def test_coarse_logits_are_interpolated():
    layer, _, image, upstream = problem((6, 8))
    coarse = torch.randn(2, 3, 3, 2, requires_grad=True)

    def resized(logits, image):
        return layer(torch.nn.functional.interpolate(logits, (6, 8), mode="bilinear"), image)

    inputs = coarse, image, upstream
    assert_near(results(layer, *inputs), results(layer, *inputs, resized))


def test_a_saved_or_copied_layer_answers_alike():
    layer, logits, image, _ = problem(spatial_sigma=3, intensity_sigma=1)
    file, fresh = io.BytesIO(), DenseCRFLayer(3, n_iter=3)
    torch.save(layer.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(torch.load(file, weights_only=True))
    for twin in (fresh, copy.deepcopy(layer)):
        assert torch.equal(twin(logits, image), layer(logits, image))
    with torch.device("meta"):
        late = DenseCRFLayer(3)
        assert late(torch.empty(2, 3, 4, 4), torch.empty(2, 1, 8, 8)).shape == (2, 3, 8, 8)
    late.to_empty(device="cpu").reset_parameters()
    torch.testing.assert_close(late.state_dict(), DenseCRFLayer(3).state_dict())
    assert repr(late) == "DenseCRFLayer(n_labels=3, n_iter=5)"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_precision_and_autocast(dtype):
    layer, logits, image, upstream = problem()
    rounded = logits.detach().to(dtype).requires_grad_()
    expected = results(layer, rounded.float(), image, upstream)
    with torch.autocast("cpu", torch.bfloat16):
        found = results(layer, rounded, image, upstream)
    assert found[0].dtype == torch.promote_types(dtype, torch.float32)
    assert_near(found[:1], expected[:1], 1e-5)
    assert_near(found, expected, 0.01)
    assert_near([layer.to(dtype)(rounded, image.to(dtype))], expected[:1], 0.03)


def test_no_grad_any_strides_and_unchanged_inputs():
    layer, logits, image, _ = problem()
    expected = layer(logits, image)
    inputs = [each.detach().to(memory_format=torch.channels_last) for each in (logits, image)]
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            found = layer(*inputs)
        torch.testing.assert_close(found, expected)
        assert found.is_contiguous()
        assert not found.requires_grad
    torch.testing.assert_close(inputs, [logits, image], rtol=0, atol=0)


def test_forbidden_labels_and_extreme_logits_have_finite_gradients(backend):
    layer, logits, image, upstream = problem((3, 4), n_iter=2, backend=backend)
    logits.data[:, 0, 1], logits.data[:, 1, 2], upstream[:, 0, 1] = -torch.inf, 500, 0
    image.data[0] = 0.5
    output, *gradients = results(layer, logits, image, upstream)
    assert torch.equal(output.isfinite(), logits.isfinite())
    assert all(each.isfinite().all() for each in gradients)


@pytest.mark.parametrize("spoilt", range(3))
def test_an_overflow_reaches_the_gradients_as_a_loss_scaler_expects(backend, spoilt):
    layer, *inputs = problem((3, 4), n_iter=2, backend=backend)
    inputs[spoilt].data[0, 0, 0, 0] = torch.inf
    output, of_logits, *_ = results(layer, *inputs)
    assert not of_logits.isfinite().all()
    assert output.isfinite().all() == (spoilt == 2)


@pytest.mark.slow
def test_it_compiles_to_one_graph():
    layer, logits, image, upstream = problem()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    coarse = logits[..., :3, :4].detach().requires_grad_()
    for inputs in ((logits, image, upstream), (coarse[:1], image[:1], upstream[:1])):
        assert_near(results(layer, *inputs, compiled), results(layer, *inputs))
    shapes = (2, 3, 4, 3), (2, 3, 4, 1), (5,), (2,), (3, 3)
    tensors = [(torch.rand(shape) + 1).requires_grad_() for shape in shapes]
    torch.library.opcheck(dense_messages, (*tensors, 2, None))


def test_a_second_derivative_is_refused():
    layer, logits, image, _ = problem()
    (gradient,) = torch.autograd.grad(layer(logits, image)[:, 0].sum(), logits, create_graph=True)
    with pytest.raises(RuntimeError, match="no second"):
        gradient.square().sum().backward()


@pytest.mark.parametrize(
    ("options", "n_channels", "message"),
    [
        ({"n_labels": 1}, 3, "n_labels must be"),
        ({"n_iter": 0}, 3, "n_iter must be"),
        ({"spatial_sigma": 0}, 3, "spatial_sigma is 0"),
        ({"spatial_sigma": []}, 3, "spatial_sigma must be one number"),
        ({"bilateral_weight": -1}, 3, "bilateral_weight must be from 0"),
        ({"backend": "gpu"}, 3, "backend must be"),
        ({"bilateral_sigma": (1, 2, 3)}, 3, "3 numbers, but image has 2 spatial axes"),
        ({"intensity_sigma": (1, 2)}, 3, "2 numbers, but image has 3 channels"),
        ({"spacing": (1, 2, 3)}, 3, "spacing has 3 numbers"),
        ({"n_labels": 4}, 3, r"logits must have shape \(B, 4, H, W\)"),
        ({}, 33, "1 to 32 channels"),
    ],
)
def test_errors_name_the_cause(options, n_channels, message):
    inputs = torch.zeros(1, 3, 4, 5), torch.zeros(1, n_channels, 4, 5)
    with pytest.raises(ValueError, match=message):
        DenseCRFLayer(**{"n_labels": 3, **options})(*inputs)


def test_a_width_that_has_diverged_is_named():
    layer, logits, image, _ = problem()
    layer.log_bilateral_sigma.data.fill_(torch.nan)
    with pytest.raises(ValueError, match="diverged"):
        layer(logits, image)


def test_the_example_runs():
    assert doctest.testmod(dense_layer).failed == 0


@pytest.mark.kernels
def test_on_cuda_it_follows_torchs_stream():
    if not torch.cuda.is_available() or failure("cuda"):
        pytest.skip("no GPU that both torch and CuPy can use")
    layer, logits, image, upstream = problem()
    expected = results(layer, logits, image, upstream)
    with torch.cuda.stream(torch.cuda.Stream()):
        layer, given, image = layer.cuda(), logits.detach().cuda(), image.cuda()
        late = torch.full_like(given, torch.nan)
        torch.cuda._sleep(10**8)
        found = results(layer, late.copy_(given).requires_grad_(), image, upstream)
        assert all(each.is_cuda for each in found)
        assert_near(found, expected)
