"""A linear-chain conditional random field as a torch layer."""

from collections.abc import Callable
from typing import Literal, ParamSpec, TypeVar

import numpy as np
import torch

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike
from latticemrf.backends.cuda.sharing import torch_stream
from latticemrf.backends.memory import require_memory
from latticemrf.backends.selection import NAMES
from latticemrf.chain.borrowed import BorrowedChains
from latticemrf.chain.padded import SCORE_RULE
from latticemrf.chain.rules import TagRules
from latticemrf.torch.autograd import LogLikelihood, borrow

_REDUCTIONS = ("sum", "mean", "token_mean", "none")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class ChainCRFLayer(torch.nn.Module):
    """A linear-chain conditional random field on top of a network's scores.

    The score of tags y, and their probability, are::

        s(y) = start_transitions[y_0] + sum_t emissions[t, y_t]
               + sum_(t>0) transitions[y_(t-1), y_t] + end_transitions[y_last]
        P(y) = exp(s(y)) / Z

    Skipped tokens are left out, whatever they hold, so their neighbours are joined. The batch axis
    comes first. Work and results are in float64 if the emissions are, and otherwise in float32,
    also for half types and under autocast.

    Parameters
    ----------
    n_labels : int
        The number of labels, L.
    constraints : TagRules, optional
        Fixed scores that are added to the three parameters, as `latticemrf.chain.tag_rules`
        returns them. ``-inf`` forbids a choice. They are not in the `state_dict`.
    unlabelled : int, optional
        The tag of a token whose label is unknown, such as -1. It cannot be from 0 to L - 1. Such a
        token stays in the chain, and the likelihood is summed over its labels. If it is -100, that
        tag no longer skips a token, so padding needs `mask` or `lengths`.
    backend : {"cuda", "numba", "numpy"}, optional
        Where to work. By default, the fastest that suits the emissions.

    Attributes
    ----------
    transitions : Parameter of shape (L, L)
        The score of going from the row's label to the column's.
    start_transitions, end_transitions : Parameter of shape (L,)
        All three start at 0. They have pytorch-crf's names, so its `state_dict` loads as it is.

    References
    ----------
    Lafferty, McCallum and Pereira, "Conditional random fields: probabilistic models for segmenting
    and labeling sequence data", ICML 2001.

    Lample, Ballesteros, Subramanian, Kawakami and Dyer, "Neural architectures for named entity
    recognition", NAACL 2016.

    Tsuboi, Kashima, Mori, Oda and Matsumoto, "Training conditional random fields using incomplete
    annotations", COLING 2008.

    Examples
    --------
    >>> import torch
    >>> from latticemrf.torch import ChainCRFLayer
    >>> layer = ChainCRFLayer(2)
    >>> emissions = torch.tensor([[[2.0, 0.0], [0.0, 1.0]]], requires_grad=True)
    >>> loss = -layer(emissions, torch.tensor([[0, 1]]))
    >>> loss.backward()
    >>> round(loss.item(), 3), layer.decode(emissions).tolist()
    (0.44, [[0, 1]])
    """

    unlabelled: int | None = None  # a pickle may lack it

    def __init__(
        self,
        n_labels: int,
        *,
        constraints: TagRules | None = None,
        unlabelled: int | None = None,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        self.n_labels = n_labels = checks.whole_number(n_labels, "n_labels", 1)
        if backend is not None and backend not in NAMES:
            raise ValueError(f"backend must be 'cuda', 'numba' or 'numpy', not {backend!r}")
        if unlabelled is not None:
            unlabelled = checks.whole_number(unlabelled, "unlabelled", -(2**31))
            if 0 <= unlabelled < n_labels:
                raise ValueError(
                    f"unlabelled must not be one of the labels, 0 to {n_labels - 1}, "
                    f"but is {unlabelled}: use -1"
                )
        self.unlabelled, self.backend = unlabelled, backend
        require_memory(np, 4 * n_labels**2, f"a table of {n_labels:,} labels")
        self.start_transitions = torch.nn.Parameter(torch.zeros(n_labels))
        self.end_transitions = torch.nn.Parameter(torch.zeros(n_labels))
        self.transitions = torch.nn.Parameter(torch.zeros(n_labels, n_labels))
        # Not a buffer: loaders that build a model on the meta device leave those unset.
        self._constraints = None if constraints is None else _stack(constraints, n_labels)
        self._placed_constraints: torch.Tensor | None = None

    def reset_parameters(self) -> None:
        """Set the three parameters to 0."""
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)

    def forward(
        self,
        emissions: torch.Tensor,
        tags: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        reduction: Literal["sum", "mean", "token_mean", "none"] = "sum",
    ) -> torch.Tensor:
        """Return the log-likelihood ``s(tags) - log Z``. Its negative is the loss.

        Where tags are partly known, ``s(tags)`` is ``log sum_y exp(s(y))`` over the y that agree.
        It has a first derivative, and no second. Tags of probability 0 raise `ValueError`.

        Parameters
        ----------
        emissions : Tensor of shape (B, T, L) or (T, L)
            The score of each label at each token. ``-inf`` forbids a label.
        tags : array_like of shape (B, T), or of booleans (B, T, L)
            Whole numbers from 0 to L - 1, or the layer's `unlabelled`. A tag of -100 skips its
            token, as the mask does. Booleans mark the labels that each token may have.
        mask : array_like of shape (B, T), optional
            True or 1 at the kept tokens, in any pattern.
        lengths : array_like of shape (B,), optional
            How many leading tokens each sequence keeps. It takes the place of `mask`.
        reduction : {"sum", "mean", "token_mean", "none"}
            The sum over the batch, that sum divided by B, that sum divided by the number of kept
            tokens that have a label or rule one out, or one value per sequence. A sequence or
            batch with no such token gives 0.

        Returns
        -------
        Tensor of shape (), or (B,) if reduction is "none"
        """
        if not isinstance(reduction, str) or reduction not in _REDUCTIONS:
            raise ValueError(f"reduction must be one of {_REDUCTIONS}, not {reduction!r}")
        values, labelled = _eagerly(self._log_likelihoods)(emissions, tags, lengths, mask)
        if reduction == "none":
            return values
        if reduction == "sum":
            return values.sum()
        count: torch.Tensor | int = (
            max(values.numel(), 1) if reduction == "mean" else labelled.sum().clamp(min=1)
        )
        return values.sum() / count

    def decode(
        self,
        emissions: torch.Tensor,
        *,
        mask: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
    ) -> torch.Tensor:
        """Return the likeliest tags, ``argmax_y s(y)``, with -1 at skipped tokens.

        Parameters
        ----------
        emissions, mask, lengths
            As for `forward`.

        Returns
        -------
        int64 Tensor of shape (B, T)

        References
        ----------
        Viterbi, "Error bounds for convolutional codes and an asymptotically optimum decoding
        algorithm", IEEE Transactions on Information Theory, 1967.
        """
        tags: torch.Tensor = _eagerly(self._query)(BorrowedChains.decode, emissions, lengths, mask)
        return tags.long()

    def marginals(
        self,
        emissions: torch.Tensor,
        *,
        mask: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
    ) -> torch.Tensor:
        """Return ``P(y_t = label)``, which is 0 at a skipped token, and carries no gradient.

        Parameters
        ----------
        emissions, mask, lengths
            As for `forward`.

        Returns
        -------
        Tensor of shape (B, T, L)

        References
        ----------
        Rabiner, "A tutorial on hidden Markov models and selected applications in speech
        recognition", Proceedings of the IEEE, 1989.
        """
        return _eagerly(self._query)(BorrowedChains.marginals, emissions, lengths, mask)

    def extra_repr(self) -> str:
        """Return the options that torch shows when the layer is printed."""
        constrained = "" if self._constraints is None else ", constrained"
        marker = "" if self.unlabelled is None else f", unlabelled={self.unlabelled}"
        return f"n_labels={self.n_labels}{constrained}{marker}"

    def _log_likelihoods(
        self,
        emissions: torch.Tensor,
        tags: ArrayLike,
        lengths: ArrayLike | None,
        mask: ArrayLike | None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        values, labelled = LogLikelihood.apply(  # type: ignore[no-untyped-call]
            *self._scores(emissions), tags, lengths, mask, self.unlabelled, self.backend
        )
        return values, labelled

    def _query(
        self,
        query: Callable[[BorrowedChains], Array],
        emissions: torch.Tensor,
        lengths: ArrayLike | None,
        mask: ArrayLike | None,
    ) -> torch.Tensor:
        with torch.no_grad():
            emissions, table = self._scores(emissions)
        with torch_stream(emissions.device):
            chains, origin = borrow(emissions, table, lengths, mask, self.backend)
            result: torch.Tensor = origin.give_back(query(chains))
        return result

    def _scores(self, emissions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return contiguous emissions and the table of parameters, in the dtype used to compute."""
        self._check(emissions)
        dtype = torch.float64 if emissions.dtype == torch.float64 else torch.float32
        parts = self.transitions, self.start_transitions, self.end_transitions
        table = torch.vstack([part.to(dtype) for part in parts])
        if self._constraints is not None:
            placed = self._placed_constraints
            if placed is None or (placed.device, placed.dtype) != (table.device, dtype):
                placed = torch.tensor(self._constraints, dtype=dtype, device=table.device)
                self._placed_constraints = placed
            table = table + placed
        if emissions.is_cpu and (emissions.dtype != dtype or not emissions.is_contiguous()):
            require_memory(np, emissions.numel() * dtype.itemsize, "a copy of emissions")
        return emissions.to(dtype).contiguous(), table

    def _check(self, emissions: torch.Tensor) -> None:
        if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
            raise RuntimeError(
                "ChainCRFLayer cannot be traced, as the trace would keep this input's result: "
                "trace the network up to its emissions, and call the layer on those"
            )
        if not isinstance(emissions, torch.Tensor):
            raise TypeError(
                f"emissions must be a torch.Tensor, not {type(emissions).__name__}: "
                "latticemrf.chain.Chain takes other arrays"
            )
        if emissions.is_complex():
            raise TypeError(f"emissions must hold real numbers, not {emissions.dtype}")
        if emissions.layout != torch.strided or emissions.is_nested:
            raise TypeError("emissions must be a dense, padded tensor, not a sparse or nested one")
        if emissions.ndim not in (2, 3) or emissions.shape[-1] != self.n_labels:
            raise ValueError(
                f"emissions must have shape (B, T, {self.n_labels}) or (T, {self.n_labels}), "
                f"not {tuple(emissions.shape)}"
            )
        if emissions.device != self.transitions.device:
            raise ValueError(
                f"emissions are on {emissions.device}, but the layer is on "
                f"{self.transitions.device}: move it with layer.to(emissions.device)"
            )


def _eagerly(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Hide a function from torch.compile. As a decorator, this would slow the import."""
    if torch.compiler.is_compiling():
        function = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
    return function


def _stack(constraints: TagRules, n_labels: int) -> Array:
    """Check the constraints, and lay them out as the table of parameters."""
    if not isinstance(constraints, tuple) or len(constraints) != len(TagRules._fields):
        raise TypeError(
            "constraints must be what tag_rules returns, or a tuple (transitions, start, end), "
            f"not {type(constraints).__name__}"
        )
    parts = []
    for field, value in zip(TagRules._fields, constraints, strict=True):
        name, shape = f"constraints.{field}", (n_labels,) * (2 if field == "transitions" else 1)
        scores = arrays.to_host(arrays.take_in(value, name)[0])
        if scores.dtype.kind == "b":
            raise TypeError(f"{name} must hold scores, 0 to allow and -inf to forbid, not booleans")
        if scores.shape != shape:
            raise ValueError(
                f"{name} must have shape {shape} for {n_labels} labels, not {scores.shape}"
            )
        checks.refuse_where(~(scores < np.inf), scores, name, SCORE_RULE)
        parts.append(scores)
    return np.vstack(parts, dtype=np.float64)
