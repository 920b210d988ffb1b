"""What the layers on images and volumes share: their checks, precision, sizes and backends.

`prepare` is plain torch, so `torch.compile` traces it and autograd differentiates it. It reads no
value, and so never waits for the GPU. A NaN passes through a layer, as `GradScaler` expects.
`hand_over` belongs inside a custom operator.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array, Origin
from latticemrf.backends.cuda.sharing import torch_stream
from latticemrf.backends.selection import NAMES, Backend, choose_backend

# Stands for a log-probability of -inf in an interpolation, where 0 * inf would be NaN.
_IMPOSSIBLE = -1e4


def check_backend(backend: str | None) -> str | None:
    """Return a layer's `backend` option, if it is one."""
    if backend is not None and backend not in NAMES:
        raise ValueError(f"backend must be 'cuda', 'numba' or 'numpy', not {backend!r}")
    return backend


def prepare(
    logits: Tensor, image: Tensor, n_labels: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Check a layer's inputs. Return the logits at the image's size, and the standardised image.

    Both are contiguous, and of `working_dtype`. The logits may hold ``-inf``.
    """
    check_logits(logits, n_labels, device)
    check_image(image, logits)
    dtype = working_dtype(logits)
    return upsample(logits.to(dtype), tuple(image.shape[2:])), standardise(image, dtype)


def check_tensor(tensor: Tensor, name: str, device: torch.device) -> None:
    """Raise unless `tensor` is a dense, real tensor on the layer's device."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"{name} must be a torch.Tensor, not {type(tensor).__name__}: use torch.as_tensor"
        )
    if tensor.is_complex():
        raise TypeError(f"{name} must hold real numbers, not {tensor.dtype}")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, not a sparse or nested one")
    if tensor.device != device:
        raise ValueError(
            f"{name} is on {tensor.device}, but the layer is on {device}: "
            "move one of them with .to(device)"
        )


def check_logits(logits: Tensor, n_labels: int, device: torch.device) -> None:
    """Raise unless `logits` has shape ``(B, L, H, W)`` or ``(B, L, D, H, W)``."""
    check_tensor(logits, "logits", device)
    if not logits.is_floating_point():
        raise TypeError(
            f"logits must be floating-point scores, one per label, not {logits.dtype}: "
            "latticemrf.refine takes a map of labels"
        )
    if logits.ndim not in (4, 5) or logits.shape[1] != n_labels or 0 in logits.shape[2:]:
        hint = ""
        if logits.ndim in (4, 5) and logits.shape[1] == 1:
            hint = ". For a sigmoid's logits x, pass torch.cat([torch.zeros_like(x), x], dim=1)"
        raise ValueError(
            f"logits must have shape (B, {n_labels}, H, W) or (B, {n_labels}, D, H, W), "
            f"not {tuple(logits.shape)}{hint}"
        )


def check_image(image: Tensor, logits: Tensor) -> None:
    """Raise unless `image` has the batch and the axes of `logits`, and sides at least as long."""
    check_tensor(image, "image", logits.device)
    axes = "H, W" if logits.ndim == 4 else "D, H, W"
    if image.ndim != logits.ndim or image.shape[0] != logits.shape[0] or image.shape[1] == 0:
        raise ValueError(
            f"image must have shape ({logits.shape[0]}, C, {axes}) for logits of shape "
            f"{tuple(logits.shape)}, not {tuple(image.shape)}"
        )
    for axis in range(2, image.ndim):
        if image.shape[axis] < logits.shape[axis]:
            raise ValueError(
                f"image of shape {tuple(image.shape)} is smaller than logits of shape "
                f"{tuple(logits.shape)}: it must be (B, C, {axes}), with its channels before its "
                "sides, and as large as the logits or larger"
            )


def working_dtype(logits: Tensor) -> torch.dtype:
    """Return float64 for float64 logits, and otherwise float32, under autocast too."""
    return torch.float64 if logits.dtype == torch.float64 else torch.float32


def upsample(logits: Tensor, sides: tuple[int, ...]) -> Tensor:
    """Return contiguous logits with these sides, interpolated linearly between pixels' centres."""
    if tuple(logits.shape[2:]) != sides:
        finite = logits.log_softmax(dim=1).clamp(min=_IMPOSSIBLE)
        mode = "bilinear" if len(sides) == 2 else "trilinear"
        logits = torch.nn.functional.interpolate(finite, sides, mode=mode, align_corners=False)
    return logits.contiguous()


def standardise(image: Tensor, dtype: torch.dtype) -> Tensor:
    """Give each channel of each image a mean of 0 and a variance of 1. A flat one becomes 0.

    So 0..1, 0..255 and any normalisation by mean and deviation are the same image to a layer, and
    no image depends on the others in its batch.
    """
    values = image.to(torch.promote_types(image.dtype, dtype)).flatten(2)
    # The result ignores both of these steps. They make a flat channel exactly 0, and keep the
    # squares in range.
    values = values - values[..., :1].detach()
    reach = values.detach().abs().amax(dim=2, keepdim=True)
    values = values / torch.where(reach == 0, 1.0, reach)
    values = values - values.mean(dim=2, keepdim=True)
    variance = values.square().mean(dim=2, keepdim=True)
    values = values * torch.where(variance == 0, 1.0, variance).rsqrt()
    return values.reshape(image.shape).to(dtype).contiguous()


@dataclass(frozen=True)
class Handover:
    """A backend, and the way between its arrays and the tensors of one device."""

    backend: Backend
    origin: Origin

    def array(self, tensor: Tensor) -> Array:
        """Return a contiguous array on the backend. It may share memory, so do not write to it."""
        return self.backend.asarray(arrays.take_in(tensor.contiguous(), "a tensor")[0])

    def tensor(self, array: Array) -> Tensor:
        """Return an array of the backend as a tensor on the device, which may share its memory."""
        tensor: Tensor = self.origin.give_back(array)
        return tensor


@contextmanager
def hand_over(logits: Tensor, backend: str | None) -> Iterator[Handover]:
    """Choose the backend for a tensor of this size and device, and run it on torch's stream."""
    origin = Origin("torch", str(logits.device))
    chosen = choose_backend(backend, origin, logits.numel())
    with torch_stream(logits.device), chosen.activate():
        yield Handover(chosen, origin)
