"""Build the user's model for a tile, and check that all tiles describe the same model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array
from latticemrf.grid.model import GridMRF
from latticemrf.grid.pairwise import Seam
from latticemrf.grid.terms import Terms
from latticemrf.imaging.windows import Window, within
from latticemrf.tiled.lazy import warn
from latticemrf.tiled.tiling import Tile, size_of

Build: TypeAlias = Callable[..., GridMRF]

# The side of the patch whose costs are built a second time, as a check.
_PATCH = 16


def terms_of(build: Build, pixels: Sequence[Array]) -> Terms:
    """Call `build` on copies, since Dask shares its chunks between tasks."""
    mrf = build(*(block.copy() for block in pixels))
    if not isinstance(mrf, GridMRF):
        raise TypeError(f"build must return a GridMRF, not {type(mrf).__name__}")
    shape = pixels[0].shape[: mrf._terms.neighbourhood.n_axes]
    if mrf.shape != shape:
        raise ValueError(
            f"build must return a model of its pixels' shape {shape}, not {mrf.shape}"
            + (". A volume needs connectivity=6 or 26" if mrf.shape == pixels[0].shape[:3] else "")
        )
    if mrf.periodic:
        raise ValueError("build returned a periodic model, which cannot be cut into tiles")
    return mrf._terms


def as_model(terms: Terms) -> GridMRF:
    mrf = GridMRF.__new__(GridMRF)
    mrf._terms = terms
    return mrf


def tile_terms(terms: Terms, tile: Tile) -> Terms:
    """Drop the margin from the terms of a tile, and place them in the image."""
    if tile.solved != tile.seen:
        terms = cropped(terms, within(tile.solved, tile.seen))
    return replace(terms, corner=tuple(span.start for span in tile.solved))


def is_local(build: Build, pixels: Sequence[Array], terms: Terms, margin: int) -> bool:
    """Test that a patch of the tile gets the same costs when it is built alone, or warn."""
    centres = _sharpest_pixel(terms)
    patch, seen = zip(*map(partial(_patch_spans, margin), centres, terms.shape), strict=True)
    try:
        with np.errstate(all="ignore"):
            alone = terms_of(build, [block[seen] for block in pixels])
    except ValueError:  # such as NaN from dividing by a flat patch's range
        alone = None
    if alone is not None and _agree(cropped(terms, patch), cropped(alone, within(patch, seen))):
        return True
    warn(
        "build gives the same pixels different costs in different tiles, so seams may show and "
        "certain cannot be trusted. Give contrast_weights a scale, take no statistics of a tile, "
        "and set margin to the radius of any filter"
    )
    return False


def is_unchanged(build: Build, corner: Sequence[Array], trial: Terms) -> bool:
    """Test that the corner gets the costs that it got when `solve` was called, or warn."""
    if _agree(terms_of(build, corner), trial):
        return True
    warn(
        "build gives other costs than when solve was called, so no label is certain. It must not "
        "be random, or read a variable that has changed: bind a loop's with functools.partial"
    )
    return False


def _patch_spans(margin: int, centre: int, length: int) -> tuple[slice, slice]:
    """Return the spans of a patch along one axis, without its margin and with it."""
    side = min(_PATCH, (length - 2 * margin + 1) // 2)
    if side < 1:  # the image itself is this thin
        return slice(0, length), slice(0, length)
    start = min(max(centre - side // 2, margin), length - margin - side)
    return slice(start, start + side), slice(start - margin, start + side + margin)


def _sharpest_pixel(terms: Terms) -> tuple[int, ...]:
    """Return a pixel on the sharpest edge, since a flat patch would hide a per-tile scale."""
    with arrays.device_of(terms.unary), np.errstate(invalid="ignore"):
        plane = terms.weights[0] if terms.weights else terms.unary[..., 0]
        if not terms.weights:
            plane = -abs(plane[..., 1:] - plane[..., :-1])
        if not plane.size:
            return (0,) * len(terms.shape)
        return tuple(map(int, np.unravel_index(int(plane.argmin()), plane.shape)))


def cropped(terms: Terms, region: Window) -> Terms:
    sides = size_of(region)

    def crop(array: Array, shape: tuple[int, ...]) -> Array:
        starts = [span.start * (n > 1) for span, n in zip(region, array.shape, strict=False)]
        return array[*(slice(at, at + n) for at, n in zip(starts, shape, strict=True))].copy()

    def crop_edges(values: tuple[Array, ...]) -> tuple[Array, ...]:
        shapes = (terms.neighbourhood.edge_shape(kind, sides) for kind in terms.kinds)
        return tuple(map(crop, values, shapes))

    pairwise = terms.pairwise
    with arrays.device_of(terms.unary):
        if isinstance(pairwise, tuple):
            pairwise = crop_edges(pairwise)
        elif isinstance(pairwise, Seam):
            pairwise = Seam(crop(pairwise.images, sides))
        return replace(
            terms,
            shape=sides,
            unary=crop(terms.unary, sides),
            pairwise=pairwise,
            weights=terms.weights and crop_edges(terms.weights),
        )


def _agree(first: Terms, second: Terms) -> bool:
    """Compare costs, with room for the rounding that depends on an array's shape."""
    ours, theirs = list(_cost_arrays(first)), list(_cost_arrays(second))
    return len(ours) == len(theirs) and all(
        np.allclose(a, b, rtol=1e-4, atol=1e-6 * abs(a[np.isfinite(a)]).max(initial=0))
        for a, b in zip(ours, theirs, strict=True)
    )


def _cost_arrays(terms: Terms) -> Iterator[Array]:
    pairwise = terms.pairwise
    if isinstance(pairwise, Seam):
        pairwise = (pairwise.images,)
    elif not isinstance(pairwise, tuple):
        pairwise = (terms.shared_host_costs(),)
    return map(arrays.to_host, (terms.unary, *pairwise, *(terms.weights or ())))
