"""Warn when a call cuts a tensor off from autograd."""

import sys

from latticemrf.backends.arrays import ArrayLike
from latticemrf.backends.public_calls import warn


def warn_of_lost_gradient(caller: str, layer: str, **values: ArrayLike) -> None:
    """Warn if autograd is recording, and a value, or an item of a sequence, expects a gradient."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.is_grad_enabled():
        return
    for name, value in values.items():
        items = value if isinstance(value, tuple | list) else (value,)
        if any(torch.is_tensor(item) and item.requires_grad for item in items):
            warn(
                f"{name} requires a gradient, but {caller} passes none back, so a loss on its "
                f"results trains nothing. To train through the CRF, use latticemrf.torch.{layer}. "
                f"Otherwise call {caller} under torch.no_grad(), or on detached tensors"
            )
            return
