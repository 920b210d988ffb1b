"""A fully connected CRF as a network's last layer."""

import numpy as np
import torch
from torch import Tensor

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.memory import require_memory
from latticemrf.grid.neighbourhood import check_spacing
from latticemrf.imaging.refinement.options import check_sigmas, check_weight
from latticemrf.imaging.refinement.permutohedral import LEAST_SIGMA, MAX_CHANNELS
from latticemrf.torch.dense_operators import dense_messages
from latticemrf.torch.layer_inputs import check_backend, prepare

# Wider than any image. The bound keeps the gradient of a width finite.
_MOST_LOG_SIGMA = 30.0


class DenseCRFLayer(torch.nn.Module):
    """Unrolled mean-field in a fully connected CRF, whose kernels and compatibility are learned.

    From ``q = softmax(logits)``, each of `n_iter` iterations updates every pixel p::

        q_p(a) ∝ exp(logits[p, a] - sum_n K(p, n) sum_b compatibility[a, b] q_n(b))

        K = spatial_weight * G(spatial_sigma)
            + bilateral_weight * G(bilateral_sigma, intensity_sigma)

    This is the model of `latticemrf.refine`, on the same permutohedral lattice. The logits, the
    image and all parameters get the exact gradient of what is computed. There is no second
    derivative. The iterations run in float32, whatever the inputs' dtype.

    The weights and widths below are the parameters' first values. They are weak enough that an
    untrained layer changes only labels that are in doubt.

    Parameters
    ----------
    n_labels : int
        At least 2.
    n_iter : int
        The number of iterations, at least 1.
    spatial_sigma, bilateral_sigma : float, or one for each spatial axis
        The kernels' widths in units of a pixel's shortest side, at least 0.01. A pair is (rows,
        columns). As many widths are learned as are given.
    intensity_sigma : float, or one for each channel
        The bilateral kernel's width, in standard deviations of that channel in that image.
    spatial_weight, bilateral_weight : float
        From 0 to 1e6. If both are 0, the untrained layer is exactly a log-softmax.
    spacing : sequence of float, optional
        A pixel's side along each spatial axis, in any unit.
    backend : {"cuda", "numba", "numpy"}, optional
        By default, tensors on a GPU stay there.

    Attributes
    ----------
    spatial_weight, bilateral_weight : Parameter of shape ()
    log_spatial_sigma, log_bilateral_sigma, log_intensity_sigma : Parameter
        The logarithms of the widths, in the shape that was given.
    compatibility : Parameter of shape (L, L)
        The cost of each pair of labels, which is averaged with its transpose. It starts at 1 where
        they differ and 0 where they agree.

    References
    ----------
    Zheng et al., "Conditional random fields as recurrent neural networks", ICCV 2015.

    Krähenbühl and Koltun, "Parameter learning and convergent inference for dense random fields",
    ICML 2013.

    Examples
    --------
    >>> import torch
    >>> from latticemrf.torch import DenseCRFLayer
    >>> layer = DenseCRFLayer(4)
    >>> logits, images = torch.randn(2, 4, 6, 8), torch.rand(2, 3, 24, 32)
    >>> layer(logits, images).shape
    torch.Size([2, 4, 24, 32])
    """

    def __init__(
        self,
        n_labels: int,
        *,
        n_iter: int = 5,
        spatial_sigma: ArrayLike = 2.0,
        spatial_weight: float = 0.3,
        bilateral_sigma: ArrayLike = 10.0,
        intensity_sigma: ArrayLike = 0.25,
        bilateral_weight: float = 1.0,
        spacing: ArrayLike | None = None,
        backend: str | None = None,
    ) -> None:
        super().__init__()
        self.n_labels = checks.whole_number(n_labels, "n_labels", 2)
        self.n_iter = checks.whole_number(n_iter, "n_iter", 1)
        self.spacing = check_spacing(spacing, 2 if _shape_of(spacing, "spacing") == (2,) else 3)
        self.backend = check_backend(backend)
        require_memory(np, 4 * self.n_labels**2, f"a table of {self.n_labels:,} labels")
        self._first_values = {
            "spatial_weight": check_weight(spatial_weight, "spatial_weight"),
            "bilateral_weight": check_weight(bilateral_weight, "bilateral_weight"),
            "log_spatial_sigma": _log_sigmas(spatial_sigma, "spatial_sigma", "axis"),
            "log_bilateral_sigma": _log_sigmas(bilateral_sigma, "bilateral_sigma", "axis"),
            "log_intensity_sigma": _log_sigmas(intensity_sigma, "intensity_sigma", "channel"),
        }
        parameters = (torch.nn.Parameter(torch.tensor(v)) for v in self._first_values.values())
        self.spatial_weight, self.bilateral_weight = next(parameters), next(parameters)
        self.log_spatial_sigma, self.log_bilateral_sigma, self.log_intensity_sigma = parameters
        self.compatibility = torch.nn.Parameter(1 - torch.eye(self.n_labels))

    def reset_parameters(self) -> None:
        """Give the parameters their first values again."""
        with torch.no_grad():
            for name, value in self._first_values.items():
                self.get_parameter(name).copy_(torch.tensor(value))
            self.compatibility.fill_(1).fill_diagonal_(0)

    def forward(self, logits: Tensor, image: Tensor) -> Tensor:
        """Return log-probabilities at the image's size, for `nll_loss` or `cross_entropy`.

        Parameters
        ----------
        logits : Tensor of shape (B, L, h, w) or (B, L, d, h, w)
            If they are coarser than the image, they are interpolated. ``-inf`` forbids a label.
        image : Tensor of shape (B, C, H, W) or (B, C, D, H, W)
            Up to 32 channels, in any range. They may be features that a network computes.

        Returns
        -------
        Tensor of shape (B, L, H, W) or (B, L, D, H, W)
            float32, or float64 for float64 logits.
        """
        logits, image = prepare(logits, image, self.n_labels, self.compatibility.device)
        scores, table = logits.log_softmax(dim=1), self.compatibility.float()
        messages = dense_messages(
            scores.float().movedim(1, -1).contiguous(),
            image.float().movedim(1, -1).contiguous(),
            self._sigmas(image.ndim - 2, image.shape[1]),
            torch.stack([self.spatial_weight.float(), self.bilateral_weight.float()]),
            (table + table.T) / 2,
            self.n_iter,
            self.backend,
        )
        result: Tensor = (scores + messages.movedim(-1, 1)).log_softmax(dim=1)
        return result.contiguous()

    def extra_repr(self) -> str:
        """Return the options that torch shows when the layer is printed."""
        return f"n_labels={self.n_labels}, n_iter={self.n_iter}"

    def _sigmas(self, n_axes: int, n_channels: int) -> Tensor:
        """Return all widths in pixels, in the lattice's order: along columns first."""
        if n_channels > MAX_CHANNELS:
            raise ValueError(
                f"image must have 1 to {MAX_CHANNELS} channels, not {n_channels}: "
                "project it to fewer with a convolution"
            )
        if self.spacing is not None and len(self.spacing) != n_axes:
            raise ValueError(
                f"spacing has {len(self.spacing)} numbers, but image has {n_axes} spatial axes"
            )
        sides = self.spacing or (1.0,) * n_axes
        spatial = _widths(self.log_spatial_sigma, "spatial_sigma", n_axes, "spatial axes")
        bilateral = _widths(self.log_bilateral_sigma, "bilateral_sigma", n_axes, "spatial axes")
        intensity = _widths(self.log_intensity_sigma, "intensity_sigma", n_channels, "channels")
        places = [each[k] / sides[k] for each in (spatial, bilateral) for k in range(n_axes)[::-1]]
        return torch.cat([torch.stack(places), intensity]).clamp(min=LEAST_SIGMA)


def _shape_of(value: ArrayLike, name: str) -> tuple[int, ...]:
    return () if value is None else tuple(arrays.take_in(value, name)[0].shape)


def _log_sigmas(value: ArrayLike, name: str, each: str) -> float | list[float]:
    shape = _shape_of(value, name)
    logs = np.log(check_sigmas(value, name, max((*shape[:1], 1)), each))
    return [float(log) for log in logs] if shape else float(logs[0])


def _widths(logs: Tensor, name: str, count: int, things: str) -> Tensor:
    if logs.ndim and len(logs) != count:
        raise ValueError(
            f"{name} has {len(logs)} numbers, but image has {count} {things}: "
            "give the layer one number, or one for each"
        )
    return logs.float().clamp(max=_MOST_LOG_SIGMA).exp().expand(count)
