"""The chain's log-likelihood as a torch function, with a backward pass of its own."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from latticemrf.backends import arrays
from latticemrf.backends.arrays import ArrayLike, Origin
from latticemrf.backends.cuda.sharing import torch_stream
from latticemrf.chain.borrowed import BorrowedChains, gradients


def borrow(
    emissions: Tensor,
    table: Tensor,
    lengths: ArrayLike | None,
    mask: ArrayLike | None,
    backend: str | None,
) -> tuple[BorrowedChains, Origin]:
    """Return chains that share the tensors' memory. Call it inside `torch_stream`."""
    array, origin = arrays.take_in(emissions, "emissions")
    scores, _ = arrays.take_in(table, "transitions")
    return BorrowedChains(array, scores, lengths, mask, origin, backend), origin


class LogLikelihood(torch.autograd.Function):
    """Each sequence's log-likelihood, and the mask of its labelled tokens."""

    @staticmethod
    def forward(
        context: Any,
        emissions: Tensor,
        table: Tensor,
        tags: ArrayLike,
        lengths: ArrayLike | None,
        mask: ArrayLike | None,
        unlabelled: int | None,
        backend: str | None,
    ) -> tuple[Tensor, Tensor]:
        with torch_stream(emissions.device):
            chains, origin = borrow(emissions, table, lengths, mask, backend)
            found = chains.log_likelihood(tags, unlabelled)
            values, labelled, *saved = map(origin.give_back, found)
        context.save_for_backward(emissions, table, *saved)
        context.mark_non_differentiable(labelled)
        context.origin, context.backend = origin, backend
        return values, labelled

    @staticmethod
    def backward(context: Any, weights: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        emissions, table, *saved = context.saved_tensors
        found = _Gradients.apply(context, emissions, table, weights, *saved)  # type: ignore[no-untyped-call]
        return *found, None, None, None, None, None


class _Gradients(torch.autograd.Function):
    """The backward pass, as a function that refuses a second derivative.

    Unlike `once_differentiable`, it also refuses when only the inputs need a gradient.
    """

    @staticmethod
    def forward(_: Any, first: Any, *tensors: Tensor) -> tuple[Tensor | None, ...]:
        with torch_stream(tensors[0].device):
            # A saved-tensor hook may give any strides back, and the steps trust them.
            found = gradients(
                *(arrays.take_in(tensor.contiguous(), "a gradient")[0] for tensor in tensors),
                origin=first.origin,
                backend=first.backend,
                with_table=first.needs_input_grad[1],
            )
            return tuple(None if each is None else first.origin.give_back(each) for each in found)

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise RuntimeError(
            "ChainCRFLayer has no second derivative: its gradient cannot be differentiated"
        )
