"""The dense CRF's unrolled mean-field as two torch operators, which `torch.compile` can call.

A lattice's size depends on the data, so it never leaves an operator. The backward pass builds it
again, and only the inputs are kept between the two passes.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from latticemrf.imaging.refinement.unrolled import UnrolledField
from latticemrf.torch.layer_inputs import Handover, hand_over

# Older versions of torch cannot read `list[Tensor]` in an operator's signature.
_FiveTensors = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]


@torch.library.custom_op("latticemrf::dense_messages", mutates_args=())
def dense_messages(
    scores: Tensor,
    guide: Tensor,
    sigmas: Tensor,
    weights: Tensor,
    compatibility: Tensor,
    n_iter: int,
    backend: str | None,
) -> Tensor:
    """Return `UnrolledField.messages`. `sigmas` are the spatial kernel's, then the bilateral's."""
    if not len(scores):
        return scores.new_zeros(scores.shape)
    with hand_over(scores, backend) as on:
        field = _field(on, scores, guide, sigmas, weights, compatibility, n_iter)
        messages = on.tensor(field.messages())
    # The lattice has no place for a NaN, so it is passed on here.
    return messages.add_(0 * guide.sum(dim=tuple(range(1, guide.ndim)), keepdim=True))


@torch.library.custom_op("latticemrf::dense_messages_backward", mutates_args=())
def _gradients(
    upstream: Tensor,
    scores: Tensor,
    guide: Tensor,
    sigmas: Tensor,
    weights: Tensor,
    compatibility: Tensor,
    n_iter: int,
    backend: str | None,
) -> _FiveTensors:
    tensors = scores, guide, sigmas, weights, compatibility
    if not len(scores):
        return cast(_FiveTensors, tuple(each.new_zeros(each.shape) for each in tensors))
    with hand_over(scores, backend) as on, np.errstate(invalid="ignore"):
        gradients = _field(on, *tensors, n_iter).backward(on.array(upstream))
        return cast(_FiveTensors, tuple(map(on.tensor, gradients)))


def _field(
    on: Handover,
    scores: Tensor,
    guide: Tensor,
    sigmas: Tensor,
    weights: Tensor,
    compatibility: Tensor,
    n_iter: int,
) -> UnrolledField:
    widths, n_axes = sigmas.tolist(), guide.ndim - 2
    if not np.isfinite(widths).all():
        raise ValueError(
            "a width of DenseCRFLayer is NaN, so training has diverged: lower the learning rate, "
            "or skip the steps whose gradients are not finite"
        )
    return UnrolledField(
        on.backend.steps("imaging.refinement"),
        on.array(scores),
        on.array(guide.nan_to_num(0, 0, 0)),
        [widths[:n_axes], widths[n_axes:]],
        on.array(weights),
        on.array(compatibility),
        n_iter,
    )


@dense_messages.register_fake
def _(scores: Tensor, *_: Any) -> Tensor:
    return scores.new_empty(scores.shape)


@_gradients.register_fake
def _(upstream: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(each.new_empty(each.shape) for each in inputs[:-2])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:-2])
    ctx.options = inputs[-2:]


def _backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(upstream, *context.saved_tensors, *context.options), None, None


def _refuse(*_: Any) -> None:
    raise RuntimeError("DenseCRFLayer has a first derivative, but no second")


dense_messages.register_autograd(_backward, setup_context=_save)
_gradients.register_autograd(_refuse)
