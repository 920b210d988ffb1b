"""Images larger than memory, solved tile by tile on any Dask scheduler."""

try:
    import dask.array  # noqa: F401
    import zarr  # noqa: F401
except ImportError as error:
    raise ModuleNotFoundError(
        f"latticemrf.tiled needs Dask and Zarr ({error}). "
        'Install the dask extra, or: pip install "dask[array,distributed]" zarr',
        name=error.name,
    ) from error

from latticemrf.tiled.denoising import denoise
from latticemrf.tiled.solving import Solution, solve

__all__ = ["Solution", "denoise", "solve"]
