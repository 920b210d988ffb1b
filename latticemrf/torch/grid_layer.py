"""A CRF between neighbouring pixels as a network's last layer."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.grid.neighbourhood import Neighbourhood, Offset, check_spacing
from latticemrf.grid.unrolled.solver import METHODS
from latticemrf.torch import layer_inputs
from latticemrf.torch.grid_operators import log_marginals

_CHOICES = {"method": METHODS, "pairwise": ("table", "potts")}


class GridCRFLayer(torch.nn.Module):
    """Unrolled inference in a CRF between neighbouring pixels, whose pair costs are learned.

    Labels y have probability proportional to::

        exp(sum_p logits[p, y_p] - sum_(p,q) w_pq compatibility[y_p, y_q])

        w_pq = (constant_weight + contrast_weight * exp(-d_pq**2 / (scale * mean(d**2))))
               * 4 / (connectivity * length)

    where d is the distance between two neighbours' values, once each channel of the image is
    standardised, and `length` is that between their centres. The layer returns the log marginals
    that `latticemrf.mean_field` or `latticemrf.sum_product` finds in `n_iter` sweeps.

    The logits, the image, the edge weights and all parameters get the exact gradient of what is
    computed. There is no second derivative. Work and results are in float64 if the logits are, and
    otherwise in float32, also for half types and under autocast.

    Parameters
    ----------
    n_labels : int
        At least 2.
    method : {"mean_field", "sum_product"}
        Sum-product's marginals are less overconfident, and its evidence travels further. It holds
        a message per neighbour, and clips pair costs to ±30, and Potts weights at -10.
    pairwise : {"table", "potts"}
        Learn `compatibility`, or fix it at 1 where the labels differ and 0 where they agree. With
        a table, each message of sum-product takes L² exponentials, and not L.
    n_iter : int
        The number of sweeps, at least 1.
    connectivity : {4, 8, 6, 26}, optional
        The number of neighbours. By default, 4 for images and 6 for volumes.
    constant_weight, contrast_weight : float
        The parameters' first values. The defaults are weak enough that an untrained layer changes
        only labels that are in doubt. If both are 0, it is exactly a log-softmax.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit. Lengths are in units of the shortest.
    backend : {"cuda", "numba", "numpy"}, optional
        By default, tensors on a GPU stay there.

    Attributes
    ----------
    constant_weight, contrast_weight : Parameter of shape ()
    log_scale : Parameter of shape ()
        The logarithm of `scale`. It starts at 0.
    compatibility : Parameter of shape (L, L), or None for Potts
        The cost of each pair of labels, which is averaged with its transpose. It starts as Potts.

    References
    ----------
    Domke, "Learning graphical model parameters with approximate marginal inference", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 35(10), 2013.

    Zheng et al., "Conditional random fields as recurrent neural networks", ICCV 2015.

    Examples
    --------
    >>> import torch
    >>> from latticemrf.torch import GridCRFLayer
    >>> layer = GridCRFLayer(4)
    >>> logits, images = torch.randn(2, 4, 6, 8), torch.rand(2, 3, 24, 32)
    >>> layer(logits, images).shape
    torch.Size([2, 4, 24, 32])
    """

    def __init__(
        self,
        n_labels: int,
        *,
        method: Literal["mean_field", "sum_product"] = "mean_field",
        pairwise: Literal["table", "potts"] = "table",
        n_iter: int = 5,
        connectivity: int | None = None,
        constant_weight: float = 0.1,
        contrast_weight: float = 0.5,
        spacing: ArrayLike | None = None,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        self.n_labels = n_labels = checks.whole_number(n_labels, "n_labels", 2)
        for name, value in (("method", method), ("pairwise", pairwise)):
            if not isinstance(value, str) or value not in _CHOICES[name]:
                raise ValueError(f"{name} must be one of {_CHOICES[name]}, not {value!r}")
        self.method, self.n_iter = method, checks.whole_number(n_iter, "n_iter", 1)
        self.backend = layer_inputs.check_backend(backend)
        self._edges = _find_edges(connectivity, spacing)
        self._first_weights = (
            checks.real_number(constant_weight, "constant_weight"),
            checks.real_number(contrast_weight, "contrast_weight"),
        )
        self.constant_weight = torch.nn.Parameter(torch.empty(()))
        self.contrast_weight = torch.nn.Parameter(torch.empty(()))
        self.log_scale = torch.nn.Parameter(torch.empty(()))
        self.compatibility: torch.nn.Parameter | None = None
        if pairwise == "table":
            require_memory(np, 4 * n_labels**2, f"a table of {n_labels:,} labels")
            self.compatibility = torch.nn.Parameter(torch.empty(n_labels, n_labels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Give the parameters their first values again."""
        with torch.no_grad():
            self.constant_weight.fill_(self._first_weights[0])
            self.contrast_weight.fill_(self._first_weights[1])
            self.log_scale.zero_()
            if self.compatibility is not None:
                self.compatibility.fill_(1).fill_diagonal_(0)

    def forward(
        self, logits: Tensor, image: Tensor | None = None, *, weights: Tensor | None = None
    ) -> Tensor:
        """Return log-probabilities at the image's size, for `nll_loss` or `cross_entropy`.

        Parameters
        ----------
        logits : Tensor of shape (B, L, h, w) or (B, L, d, h, w)
            If they are coarser than the image, they are interpolated. ``-inf`` forbids a label.
        image : Tensor of shape (B, C, H, W) or (B, C, D, H, W), optional
            In any range. The channels may be features that a network computes.
        weights : Tensor of shape (B, K, H, W) or (B, K, D, H, W), optional
            Factors of w, of either sign, such as a network predicts. With no image, they are w
            itself. K is half the connectivity. Plane k holds the edges from each pixel to the one
            at ``GridMRF.offsets[k]``: right, then down. Edges that leave the grid are ignored.

        Returns
        -------
        Tensor of shape (B, L, H, W) or (B, L, D, H, W)
            float32, or float64 for float64 logits.
        """
        layer_inputs.check_logits(logits, self.n_labels, self.log_scale.device)
        edges, dtype = self._edges_of(logits), layer_inputs.working_dtype(logits)
        if image is not None:
            layer_inputs.check_image(image, logits)
        if weights is not None:
            _check_weights(weights, logits, image, len(edges))
            weights = torch.stack(
                [
                    _padded(_ends(weights[:, k].to(dtype), step)[0], step)
                    for k, (step, _) in enumerate(edges)
                ],
                dim=1,
            )
        if image is not None:
            own = self._weights(layer_inputs.standardise(image, dtype), edges)
            weights = own if weights is None else weights * own
        if weights is None:
            raise TypeError(
                "GridCRFLayer needs an image, weights or both: call layer(logits, image)"
            )
        scores = layer_inputs.upsample(logits.to(dtype), tuple(weights.shape[2:]))
        tables = self._tables(dtype, len(edges))
        return log_marginals(scores, weights, tables, self.method, self.n_iter, self.backend)

    def extra_repr(self) -> str:
        """Return the options that torch shows when the layer is printed."""
        pairwise = "potts" if self.compatibility is None else "table"
        return (
            f"n_labels={self.n_labels}, method={self.method!r}, pairwise={pairwise!r}, "
            f"n_iter={self.n_iter}"
        )

    def _edges_of(self, logits: Tensor) -> list[tuple[Offset, float]]:
        if logits.ndim - 2 not in self._edges:
            wanted = "a volume" if logits.ndim == 4 else "an image"
            raise ValueError(
                f"logits have shape {tuple(logits.shape)}, but the layer's connectivity or spacing "
                f"is that of {wanted}: an image has 4 or 8 neighbours, and a volume 6 or 26"
            )
        return self._edges[logits.ndim - 2]

    def _weights(self, image: Tensor, edges: list[tuple[Offset, float]]) -> Tensor:
        """Return w, which is 0 on edges that leave the grid."""
        squares = [torch.sub(*_ends(image, step)).square().sum(dim=1) for step, _ in edges]
        axes = tuple(range(1, image.ndim - 1))
        total = torch.stack([each.sum(dim=axes, keepdim=True) for each in squares]).sum(dim=0)
        count = sum([each.shape[1:].numel() for each in squares])
        constant, contrast, log_scale = (
            each.to(image.dtype)
            for each in (self.constant_weight, self.contrast_weight, self.log_scale)
        )
        rate = -count * torch.exp(-log_scale) / torch.where(total == 0, 1.0, total)
        share = 2 / len(edges)  # so that more neighbours do not pull harder
        planes = [
            _padded((constant + contrast * torch.exp(rate * square)) * (share / length), step)
            for square, (step, length) in zip(squares, edges, strict=True)
        ]
        return torch.stack(planes, dim=1)

    def _tables(self, dtype: torch.dtype, n_kinds: int) -> Tensor | None:
        if self.compatibility is None:
            return None
        table = self.compatibility.to(dtype)
        count = 1 if self.method == "mean_field" else n_kinds
        return ((table + table.T) / 2).repeat(count, 1, 1, 1)


def _find_edges(
    connectivity: int | None, spacing: ArrayLike | None
) -> dict[int, list[tuple[Offset, float]]]:
    """Return the offset and the length of each kind of edge, by the number of spatial axes."""
    choices = [
        Neighbourhood.of(each) for each in ((4, 6) if connectivity is None else (connectivity,))
    ]
    if connectivity is None and spacing is not None:
        choices = [choices[arrays.take_in(spacing, "spacing")[0].size > 2]]
    sides = check_spacing(spacing, choices[0].n_axes)
    return {
        each.n_axes: [(each.edge_offset(k), each.edge_length(k, sides)) for k in each.kinds]
        for each in choices
    }


def _check_weights(weights: Tensor, logits: Tensor, image: Tensor | None, n_kinds: int) -> None:
    layer_inputs.check_tensor(weights, "weights", logits.device)
    if image is None:
        fits = weights.ndim == logits.ndim and all(
            weights.shape[axis] >= logits.shape[axis] for axis in range(2, logits.ndim)
        )
    else:
        fits = weights.shape[2:] == image.shape[2:]
    if not fits or tuple(weights.shape[:2]) != (len(logits), n_kinds):
        sides = tuple((logits if image is None else image).shape[2:])
        raise ValueError(
            f"weights must have shape {(len(logits), n_kinds, *sides)}"
            f"{' or longer sides' if image is None else ''}, with a plane for each kind of edge, "
            f"not {tuple(weights.shape)}"
        )


def _ends(values: Tensor, step: Offset) -> tuple[Tensor, Tensor]:
    """Return the values at the pixels that the edges along `step` leave, and enter."""
    first = second = values
    for axis, move in enumerate(step, -len(step)):
        count = values.shape[axis] - abs(move)
        first = first.narrow(axis, max(-move, 0), count)
        second = second.narrow(axis, max(move, 0), count)
    return first, second


def _padded(values: Tensor, step: Offset) -> Tensor:
    """Put each edge's value at the pixel that it leaves, and 0 at the other pixels."""
    widths = [max(sign * move, 0) for move in reversed(step) for sign in (-1, 1)]
    return torch.nn.functional.pad(values, widths)
