"""Images larger than memory, solved tile by tile on any Dask scheduler.

`tiling` works out each tile's position from its block's index, because Dask's own coordinates
include the overlap. A halo is widened until its corner is at an even slice and row, and at a column
that is a multiple of 8. The tile then has the same colours as the image, and the same groups of
four sites that share a Philox call, so a sampler only has to add the corner to its counter.

`lm.denoise` and `tiled.denoise` share their estimates, which read pixels through an `Access`.
"""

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
