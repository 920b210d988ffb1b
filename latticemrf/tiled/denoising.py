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
from latticemrf.imaging.denoising.methods import DEFAULT_METHOD, METHODS
from latticemrf.imaging.denoising.network import REACH, STRIDE
from latticemrf.imaging.denoising.restoration import Threshold, check_options, fit_restoration
from latticemrf.imaging.grey import channels_last, refuse_volume, to_grey
from latticemrf.imaging.value_range import check_data_range
from latticemrf.tiled import solvers
from latticemrf.tiled.lazy import Lazy, LazyAccess, bounded, empty_like, in_chunks, take_lazily
from latticemrf.tiled.solving import solve
from latticemrf.tiled.tiling import Tile, Tiling, within

# Shorter tiles would be largely halo, and longer ones would take more than 0.3 GB.
_LEAST_SIDE, _MOST_SIDE = 1024, 2048
# More channels than this, and than a side has pixels, are taken for a mistake.
_MANY_CHANNELS = 64


def denoise(
    noisy: ArrayLike,
    *,
    mask: ArrayLike | None = None,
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
    noisy : Dask or Zarr array of shape (H, W) or (H, W, C)
    mask : Dask, Zarr or NumPy array of shape (H, W), optional
        Not 0 where pixels count. The others may hold anything, and come back False.
    data_range, noise, smoothness, method, channel_axis, rng
        As for `latticemrf.denoise`.
    halo : int, optional
        As for `solve`. With the default method and halo, the chunks do not change the result.
    backend : {"cuda", "numba", "numpy"}, optional
        The workers' backend. The estimates are made in this process, on the CPU if need be.

    Returns
    -------
    bool Dask array of shape (H, W)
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
    chosen, generator = METHODS[method], checks.generator(rng)
    options: dict[str, Any] = {k: value for k, value in chosen.options.items() if k != "tol"}
    options |= {"backend": backend} | ({"rng": generator} if chosen.is_random else {})
    solvers.complete_options(chosen.solver, options)
    if halo is not None:
        halo = checks.whole_number(halo, "halo")
    if isinstance(noisy, np.ma.MaskedArray):
        noisy = masks.take_image(noisy, "noisy")[0]
    image, access = take_lazily(noisy, "noisy", _LEAST_SIDE), LazyAccess()
    if isinstance(image._meta, np.ma.MaskedArray):
        raise ValueError(
            "noisy has masked entries: pass da.ma.getdata(noisy), "
            "and mask=~da.ma.getmaskarray(noisy)"
        )
    pixels = channels_last(image, "noisy", channel_axis, access)
    if pixels.shape[2] > max(_MANY_CHANNELS, min(pixels.shape[:2])):
        raise ValueError(
            f"noisy has shape {image.shape}, which would be {pixels.shape[2]:,} channels: "
            "name the axis of the channels with channel_axis"
        )
    chunks = pixels.chunks[:2]
    counted = None if mask is None else _take_mask(mask, pixels)
    if image.dtype.kind == "f":
        inside = True if counted is None else counted
        if counted is not None and image.ndim == 3:
            inside = da.expand_dims(counted, channel_axis)
        _refuse_where(
            ~da.isfinite(image) & inside, image, "noisy", masks.FINITE_RULE.format("mask")
        )
    refuse_volume(image, "noisy", channel_axis, counted)

    pixels = in_chunks(pixels, tuple(bounded(sides, _LEAST_SIDE, _MOST_SIDE) for sides in chunks))
    grey = to_grey(
        pixels, None if counted is None else in_chunks(counted, pixels.chunks), given_range, access
    )
    here = choose_backend(None if backend == "cuda" else backend, Origin(), 0)
    fitted, shades = fit_restoration(pixels, grey, given, here, access=access)
    if isinstance(fitted, Threshold):
        bright = fitted.restore(shades)
    elif isinstance(fitted, Learned):
        tiling = Tiling(
            pixels.chunks, REACH + STRIDE if halo is None else halo, 0, (STRIDE, STRIDE)
        )
        results = tiling.map(partial(_restore_tile, fitted, backend), [shades])
        bright = tiling.part(results, 0, empty_like(shades, 2, bool))
    else:
        bright = solve(fitted.model, shades, solver=chosen.solver, halo=halo, **options).labels == 1
    return in_chunks(bright, chunks) if counted is None else in_chunks(bright, chunks) & counted


def _take_mask(mask: ArrayLike, pixels: Lazy) -> Lazy:
    """Return where pixels count, in the chunks of `pixels` and on their device."""
    given = take_lazily(mask, "mask", _LEAST_SIDE)
    masks.require_mask_shape(given.shape, pixels.shape[:2])
    if given.dtype.kind == "f":
        _refuse_where(~da.isfinite(given), given, "mask", "it must be finite")
    counted, meta = in_chunks(given != 0, pixels.chunks), empty_like(pixels, 2, bool)
    masks.require_some_pixel(bool(counted.any().compute()))
    return counted.map_blocks(partial(arrays.beside, other=meta), meta=meta)


def _restore_tile(
    fitted: Learned, backend: str | None, tile: Tile, _: None, shades: Array
) -> list[Array]:
    # By the image's size, so that a small tile rounds as the others do.
    chosen = choose_backend(backend, arrays.take_in(shades, "noisy")[1], 2 * math.prod(tile.shape))
    with arrays.device_of(shades):
        return [fitted.restore(shades[None], chosen)[0][within(tile.core, tile.solved)].copy()]


def squeezed(stored: Any) -> Lazy:
    """Drop the axes of length 1, such as the time and depth of a slide in OME-Zarr."""
    return take_lazily(stored, "noisy", _LEAST_SIDE).squeeze()


def _refuse_where(faults: Lazy, image: Lazy, name: str, rule: str) -> None:
    if faults.any().compute():
        index: list[int] = []
        for _ in range(image.ndim):  # an axis at a time, which needs no flat copy
            line = faults[tuple(index)]
            index.append(int(line.any(axis=tuple(range(1, line.ndim))).compute().argmax()))
        value = np.float64(image[tuple(index)].compute())
        raise ValueError(f"{name} is {value} at index {tuple(index)}: {rule}")
