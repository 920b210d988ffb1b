"""Unrolled sweeps on a grid as two torch operators, which `torch.compile` can call.

Mean-field's states are kept between the two passes. Sum-product's are several times larger, so its
backward pass runs the sweeps again, a few images at a time.
"""

from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor

from latticemrf.backends.arrays import Array
from latticemrf.backends.memory import require_memory
from latticemrf.grid.neighbourhood import with_edge_kinds
from latticemrf.grid.unrolled.layout import layout_of, subgrid_sizes
from latticemrf.grid.unrolled.model import Model
from latticemrf.grid.unrolled.solver import Method, Tape, Unrolling
from latticemrf.torch.layer_inputs import Handover, hand_over


def log_marginals(
    scores: Tensor,
    weights: Tensor,
    tables: Tensor | None,
    method: Method,
    n_iter: int,
    backend: str | None,
) -> Tensor:
    """Return the log marginals that unrolled sweeps find, for the arrays of a `Model`.

    `scores` are ``(B, L, *sides)``, and `weights` are ``(B, kinds, *sides)``.
    """
    trains = scores.requires_grad or weights.requires_grad
    trains = trains or (tables is not None and tables.requires_grad)
    keep = trains and torch.is_grad_enabled() and method == "mean_field"
    beliefs: Tensor = _forward(scores, weights, tables, method, n_iter, backend, keep)[0]
    return beliefs if method == "mean_field" else beliefs.log_softmax(dim=1)


@torch.library.custom_op("latticemrf::grid_beliefs", mutates_args=())
def _forward(
    scores: Tensor,
    weights: Tensor,
    tables: Tensor | None,
    method: str,
    n_iter: int,
    backend: str | None,
    keep: bool,
) -> tuple[Tensor, Tensor]:
    """Return the beliefs, and every sweep's state or none."""
    with hand_over(scores, backend) as on:
        unrolling = _unrolling(on, scores, weights, method, n_iter)
        n_states, beliefs = unrolling.n_states if keep else 0, _empty_like(on, scores)
        _require_memory(unrolling, scores, n_states or 1, whole_batch=keep)
        states = unrolling.blank_states(n_states, len(scores), beliefs.dtype)
        for items, model in _models(on, unrolling, scores, weights, tables):
            found = unrolling.beliefs(model, states[:, items] if keep else None)
            model.layout.unpack(found, beliefs[items])
        return on.tensor(beliefs), on.tensor(states) if states.size else scores.new_empty(
            states.shape
        )


@torch.library.custom_op("latticemrf::grid_beliefs_backward", mutates_args=())
def _backward(
    by_beliefs: Tensor,
    scores: Tensor | None,
    weights: Tensor,
    tables: Tensor | None,
    states: Tensor,
    method: str,
    n_iter: int,
    backend: str | None,
) -> list[Tensor]:
    """Return the gradients by scores, weights and any tables. It takes `scores` or `states`."""
    with hand_over(by_beliefs, backend) as on:
        unrolling = _unrolling(on, by_beliefs, weights, method, n_iter)
        _require_memory(unrolling, by_beliefs, 1 if scores is None else None, whole_batch=False)
        layout, upstream, kept = unrolling.layout, on.array(by_beliefs), None
        if scores is None:
            kept = on.array(states)
        totals = [_empty_like(on, each) for each in (by_beliefs, weights)]
        by_tables: Array = 0 if tables is None else on.array(torch.zeros_like(tables))
        # With its states, the backward pass reads no scores, so the gradient takes their place.
        given = by_beliefs if scores is None else scores
        for items, model in _models(on, unrolling, given, weights, tables):
            if kept is None:
                found = Tape(unrolling, model).backward(layout.pack(upstream[items]))
            else:
                found = Tape(unrolling, model, kept[:, items]).backward(model.scores)
            layout.unpack(found.scores, totals[0][items])
            layout.unpack(found.weights, totals[1][items])
            if tables is not None:
                by_tables += found.tables
        return [on.tensor(each) for each in (totals if tables is None else [*totals, by_tables])]


def _unrolling(
    on: Handover, scores: Tensor, weights: Tensor, method: str, n_iter: int
) -> Unrolling:
    layout = layout_of(with_edge_kinds(weights.shape[1]), tuple(scores.shape[2:]))
    return Unrolling(cast(Method, method), n_iter, layout, scores.shape[1], on.backend)


def _require_memory(
    unrolling: Unrolling, scores: Tensor, n_states: int | None, *, whole_batch: bool
) -> None:
    count = len(scores) if whole_batch else min(len(scores), unrolling.items_at_once)
    n_bytes = count * unrolling.values_per_item(n_states) * scores.element_size()
    purpose = f"GridCRFLayer on logits of shape {tuple(scores.shape)}"
    require_memory(unrolling.backend.xp, n_bytes, purpose)


def _empty_like(on: Handover, tensor: Tensor) -> Array:
    return on.backend.xp.empty(tuple(tensor.shape), f"f{tensor.element_size()}")


def _models(
    on: Handover, unrolling: Unrolling, scores: Tensor, weights: Tensor, tables: Tensor | None
) -> Iterator[tuple[slice, Model]]:
    """Yield spans of the batch, and their models."""
    layout, count = unrolling.layout, unrolling.items_at_once
    shared = None if tables is None else on.array(tables)
    for first in range(0, len(scores), count):
        items = slice(first, first + count)
        packed = (layout.pack(on.array(each[items])) for each in (scores, weights))
        yield items, Model(layout, next(packed), next(packed), shared)


@_forward.register_fake
def _forward_shapes(scores: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    (batch, n_labels, *sides), (weights, _, method, n_iter, _, keep) = scores.shape, arguments
    n_planes = n_labels if method == "mean_field" else 2 * weights.shape[1] * n_labels
    shape = n_iter + 1 if keep else 0, batch, 2 ** len(sides), n_planes, subgrid_sizes(sides)[2]
    return scores.new_empty(scores.shape), scores.new_empty(shape)


@_backward.register_fake
def _backward_shapes(by_beliefs: Tensor, _: Any, *inputs: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in (by_beliefs, *inputs[:2]) if each is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    scores, weights, tables, *ctx.options, keep = inputs
    ctx.save_for_backward(None if keep else scores, weights, tables, output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(context: Any, by_beliefs: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    found = (
        []
        if by_beliefs is None
        else _backward(by_beliefs, *context.saved_tensors, *context.options)
    )
    return *found, *[None] * (7 - len(found))


def _refuse(*_: Any) -> None:
    raise RuntimeError("GridCRFLayer has a first derivative, but no second")


_forward.register_autograd(_differentiate, setup_context=_save)
_backward.register_autograd(_refuse)
