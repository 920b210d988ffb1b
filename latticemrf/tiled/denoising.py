"""Restore a two-level image that is larger than memory."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from latticemrf.backends import arrays, checks
from latticemrf.backends.arrays import Array, ArrayLike, Origin
from latticemrf.backends.selection import choose_backend
from latticemrf.imaging import masks
from latticemrf.imaging.denoising.learned import Learned
from latticemrf.imaging.denoising.methods import DEFAULT_METHOD, method_for
from latticemrf.imaging.denoising.network import REACH, STRIDE
from latticemrf.imaging.denoising.restoration import (
    Threshold,
    check_options,
    fit_restoration,
    volume_spacing,
)
from latticemrf.imaging.grey import channels_last, count_spatial_axes, to_grey
from latticemrf.imaging.value_range import check_data_range
from latticemrf.imaging.windows import within
from latticemrf.tiled import solvers
from latticemrf.tiled.lazy import Lazy, LazyAccess, bounded, empty_like, in_chunks, take_lazily
from latticemrf.tiled.solving import solve
from latticemrf.tiled.tiling import Tile, Tiling

# Shorter tiles would be largely halo, and longer ones would take more than 0.3 GB.
_TILE_SIDES = {2: (1024, 2048), 3: (64, 128)}  # by the number of spatial axes
# More channels than this, and than a side has pixels, are taken for a mistake.
_MANY_CHANNELS = 64


def denoise(
    noisy: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    data_range: ArrayLike | None = None,
    noise: float | None = None,
    smoothness: float | None = None,
    method: str = DEFAULT_METHOD,
    halo: int | None = None,
    channel_axis: int | None = -1,
    rng: Any = None,
    backend: str | None = None,
) -> Lazy:
    """Do what `latticemrf.denoise` does, a tile at a time.

    The levels, and any parameters of the Potts model, are estimated at once for the whole image,
    which reads it a few times. The tiles are restored when the result is computed.

    Parameters
    ----------
    noisy : Dask or Zarr array of shape ([D,] H, W) or ([D,] H, W, C)
    mask : Dask, Zarr or NumPy array of shape ([D,] H, W), optional
        Not 0 where pixels count. The others may hold anything, and come back False.
    spacing, data_range, noise, smoothness, method, channel_axis, rng
        As for `latticemrf.denoise`.
    halo : int, optional
        As for `solve`. With the default method and halo, the chunks do not change the result.
    backend : {"cuda", "numba", "numpy"}, optional
        The workers' backend. The estimates are made in this process, on the CPU if need be.

    Returns
    -------
    bool Dask array of shape ([D,] H, W)
        True where the image is bright, in the chunks of `noisy`. A Zarr array's are merged.

    Examples
    --------
    >>> import dask.array as da
    >>> from latticemrf import tiled
    >>> flips = da.random.default_rng(0).random((600, 600), chunks=300) < 0.05
    >>> clean = tiled.denoise(flips ^ (da.arange(600, chunks=300) >= 200))
    >>> round(float(clean.mean().compute()), 2)
    0.67
    """
    given, given_range = check_options(noise, smoothness, method), check_data_range(data_range)
    generator = checks.generator(rng)
    if halo is not None:
        halo = checks.whole_number(halo, "halo")
    if isinstance(noisy, np.ma.MaskedArray):
        noisy = masks.take_image(noisy, "noisy")[0]
    image = take_lazily(noisy, "noisy")
    if isinstance(image._meta, np.ma.MaskedArray):
        raise ValueError(
            "noisy has masked entries: pass da.ma.getdata(noisy), "
            "and mask=~da.ma.getmaskarray(noisy)"
        )
    n_axes = count_spatial_axes(image, "noisy", channel_axis, spacing=spacing, layers=[mask])
    chosen, voxel = method_for(method, n_axes), volume_spacing(spacing, n_axes)
    options: dict[str, Any] = {k: value for k, value in chosen.options.items() if k != "tol"}
    options |= {"backend": backend} | ({"rng": generator} if chosen.is_random else {})
    solvers.complete_options(chosen.solver, options)
    image, access = _take_tiles(noisy, "noisy", n_axes), LazyAccess(n_axes)
    pixels = channels_last(image, "noisy", channel_axis, access, n_axes)
    if pixels.shape[-1] > max(_MANY_CHANNELS, min(pixels.shape[:-1])):
        raise ValueError(
            f"noisy has shape {image.shape}, which would be {pixels.shape[-1]:,} channels: "
            "name the axis of the channels with channel_axis"
        )
    chunks = pixels.chunks[:-1]
    counted = None if mask is None else _take_mask(mask, pixels)
    if image.dtype.kind == "f":
        inside = True if counted is None else counted
        if counted is not None and image.ndim > n_axes:
            inside = da.expand_dims(counted, channel_axis)
        _refuse_where(
            ~da.isfinite(image) & inside, image, "noisy", masks.FINITE_RULE.format("mask")
        )

    tiles = tuple(bounded(sides, *_TILE_SIDES[n_axes]) for sides in chunks)
    pixels, inside = (
        in_chunks(pixels, tiles),
        None if counted is None else in_chunks(counted, tiles),
    )
    grey = to_grey(pixels, inside, given_range, access)
    here = choose_backend(None if backend == "cuda" else backend, Origin(), 0)
    fitted, shades = fit_restoration(pixels, grey, given, voxel, here, access=access)
    if isinstance(fitted, Threshold):
        bright = fitted.restore(shades)
    elif isinstance(fitted, Learned):
        tiling = Tiling(tiles, REACH + STRIDE if halo is None else halo, 0, (STRIDE, STRIDE))
        results = tiling.map(partial(_restore_tile, fitted, backend), [shades])
        bright = tiling.part(results, 0, empty_like(shades, 2, bool))
    else:
        bright = solve(fitted.model, shades, solver=chosen.solver, halo=halo, **options).labels == 1
    return in_chunks(bright, chunks) if counted is None else in_chunks(bright, chunks) & counted


def _take_tiles(value: ArrayLike, name: str, n_axes: int) -> Lazy:
    return take_lazily(value, name, _TILE_SIDES[n_axes][0], n_axes)


def _take_mask(mask: ArrayLike, pixels: Lazy) -> Lazy:
    """Return where pixels count, in the chunks of `pixels` and on their device."""
    given = _take_tiles(mask, "mask", pixels.ndim - 1)
    masks.require_mask_shape(given.shape, pixels.shape[:-1])
    if given.dtype.kind == "f":
        _refuse_where(~da.isfinite(given), given, "mask", "it must be finite")
    counted, meta = in_chunks(given != 0, pixels.chunks[:-1]), empty_like(pixels, given.ndim, bool)
    masks.require_some_pixel(bool(counted.any().compute()))
    return counted.map_blocks(partial(arrays.beside, other=meta), meta=meta)


def _restore_tile(
    fitted: Learned, backend: str | None, tile: Tile, _: None, shades: Array
) -> list[Array]:
    # By the image's size, so that a small tile rounds as the others do.
    chosen = choose_backend(backend, arrays.take_in(shades, "noisy")[1], 2 * math.prod(tile.shape))
    with arrays.device_of(shades):
        return [fitted.restore(shades[None], chosen)[0][within(tile.core, tile.solved)].copy()]


def squeezed(stored: Any, n_axes: int) -> Lazy:
    """Drop the axes of length 1, such as the time and depth of a slide in OME-Zarr."""
    return _take_tiles(stored, "noisy", n_axes).squeeze()


def _refuse_where(faults: Lazy, image: Lazy, name: str, rule: str) -> None:
    if faults.any().compute():
        index: list[int] = []
        for _ in range(image.ndim):  # an axis at a time, which needs no flat copy
            line = faults[tuple(index)]
            index.append(int(line.any(axis=tuple(range(1, line.ndim))).compute().argmax()))
        value = np.float64(image[tuple(index)].compute())
        raise ValueError(f"{name} is {value} at index {tuple(index)}: {rule}")
