"""Conditional random fields as torch layers."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"latticemrf.torch needs PyTorch ({error}). Install it with: pip install torch",
        name=error.name,
    ) from error

from latticemrf.torch.chain_layer import ChainCRFLayer
from latticemrf.torch.dense_layer import DenseCRFLayer
from latticemrf.torch.grid_layer import GridCRFLayer

__all__ = ["ChainCRFLayer", "DenseCRFLayer", "GridCRFLayer"]
